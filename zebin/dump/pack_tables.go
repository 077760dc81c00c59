package dump

import (
	"debug/elf"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/zebin"
)

// A symbolRow is a symbol as it is packed, and where it was before code moved.
type symbolRow struct {
	zebin.Symbol
	line             int
	oldValue, oldEnd uint64
	untouched        bool     // its value was not edited
	follower         follower // what moved it, if anything did
}

func (p *packer) packTables() {
	var symbolTable *part
	var symbols []symbolRow
	for _, part := range p.parts {
		switch {
		case part.section.Type != elf.SHT_SYMTAB:
		case symbolTable != nil:
			p.problem(sectionsFile, part.line, "a zebin has one symbol table, and %s is it", symbolTable.name)
		default:
			if symbolTable = part; part.file != "" {
				symbols = p.packSymbols(part)
			}
		}
	}
	for _, part := range p.parts {
		if part.section.IsRelocations() && part.file != "" {
			p.packRelocations(part, symbolTable, symbols)
		}
	}
}

// A symbolKey is a symbol's name and section, as the table shows them.
type symbolKey struct{ name, section string }

func (p *packer) keyOf(s zebin.Symbol) symbolKey {
	return symbolKey{symbolName(s.Name), sectionOf(s, p.oldNames)}
}

func (p *packer) packSymbols(part *part) []symbolRow {
	t, rows := p.openTable(part.file, symbolsHeading, splitRows(part.data))
	old := p.was.symbols[part.origin]
	byKey := make(map[symbolKey]int)
	for id, s := range slices.Backward(old) {
		byKey[p.keyOf(s)] = id
	}

	symbols := make([]symbolRow, len(rows))
	for _, r := range rows {
		before := len(p.problems)
		if !t.complete(r) {
			continue
		}
		id, shown := t.number(r, 0, 32), symbolKey{r.fields[1], r.fields[2]}
		value, kind, visibility, binding := t.number(r, 3, addressBits(p.file)), t.number(r, 4, 4), t.number(r, 5, 2), t.number(r, 6, 4)
		section := p.byName[shown.section]
		switch {
		case section == nil && shown.section != undefined:
			p.problem(t.file, r.line, "the section %s is not in %s", shown.section, sectionsFile)
		case len(p.problems) > before:
		case id >= uint64(len(symbols)):
			p.problem(t.file, r.line, "Id is %d, but %d symbols are numbered from 0 to %d", id, len(symbols), len(symbols)-1)
		case symbols[id].line != 0:
			p.problem(t.file, r.line, "Id %d is already on line %d", id, symbols[id].line)
		}
		if len(p.problems) > before {
			continue
		}

		// The symbol that this row was gives what the table lacks, such as its
		// size. It may have been renumbered, or else renamed.
		s := &symbols[id]
		was, known := byKey[shown]
		if id < uint64(len(old)) && (p.keyOf(old[id]) == shown || !known && old[id].Value == value && old[id].Type == elf.SymType(kind)) {
			was, known = int(id), true
		}
		if known {
			s.Symbol = old[was]
		}
		switch {
		case section != nil:
			s.Section = section.index
		case p.keyOf(s.Symbol).section == undefined:
			s.Section = p.newIndex(s.Section)
		default:
			s.Section = 0
		}
		if symbolName(s.Name) != shown.name {
			if s.Name = shown.name; s.Name == undefined {
				s.Name = ""
			}
		}
		s.Type, s.Binding, s.Other = elf.SymType(kind), elf.SymBind(binding), s.Other&^3|uint8(visibility)
		s.untouched, s.oldEnd = !p.KeepOffsets && (known && s.Value == value || p.manifest == nil), s.Value+s.Size
		s.line, s.Value, s.oldValue = r.line, value, value
	}
	p.repairMisread(part.file, symbols)
	for i, resolved := range p.file.Resolve(plainSymbols(symbols)) {
		if s, kernel := &symbols[i], p.byIndex[resolved.Section]; kernel != nil && kernel.follower != nil {
			if err := s.move(kernel); err != nil {
				p.problem(t.file, s.line, "cannot move the symbol %s: %v", s.Name, err)
			}
		}
	}
	p.setSymbols(part, old, symbols)
	return symbols
}

// move follows a symbol into a kernel's new code, or only checks one whose value was edited.
func (s *symbolRow) move(kernel *part) (err error) {
	start, end := s.Value, s.Value+s.Size
	if s.untouched {
		start, err = kernel.follower.place(start)
	}
	// The table has no column in which the user could have corrected the size.
	if err == nil && s.Size > 0 && s.oldEnd > 0 {
		if moved, endErr := kernel.follower.place(s.oldEnd); s.untouched || endErr == nil && moved > start {
			end, err = moved, endErr
		}
	}
	size := uint64(len(kernel.section.Data))
	switch {
	case err != nil:
		return err
	case start > size:
		return fmt.Errorf("offset %d is outside the kernel's %d bytes", start, size)
	case s.Size > 0 && end < start:
		return fmt.Errorf("its end is marked before its start in %s", kernel.file)
	}
	if s.Value = start; s.Size > 0 {
		s.Size = min(end, size) - start
	}
	if s.untouched {
		s.follower = kernel.follower
	}
	return nil
}

func plainSymbols(rows []symbolRow) []zebin.Symbol {
	symbols := make([]zebin.Symbol, len(rows))
	for i := range rows {
		symbols[i] = rows[i].Symbol
	}
	return symbols
}

func (p *packer) setSymbols(part *part, old []zebin.Symbol, rows []symbolRow) {
	symbols, locals := plainSymbols(rows), 0
	for i := range symbols {
		if symbols[i].Binding == elf.STB_LOCAL {
			locals = i + 1
		}
	}
	if !slices.EqualFunc(old, symbols, func(a, b zebin.Symbol) bool { return a.Binding == b.Binding }) {
		part.section.Info = uint32(locals)
	}
	if err := p.file.SetSymbols(part.section, symbols); err != nil {
		p.problem(part.file, 0, "%v", err)
	}
}

func (t table) relocation(r row) (_ zebin.Relocation, ok bool) {
	before := len(t.problems)
	if !t.complete(r) {
		return zebin.Relocation{}, false
	}
	bits, typeBits, symbolBits := addressBits(t.packer.file), 32, 32
	if bits == 32 {
		typeBits, symbolBits = 8, 24
	}
	parsed := zebin.Relocation{
		Offset: t.number(r, 0, bits),
		Type:   zebin.RelocationType(t.number(r, 1, typeBits)),
		Symbol: uint32(t.number(r, 2, symbolBits)),
	}
	if len(r.fields) > 3 {
		parsed.Addend = t.signed(r, 3, bits)
	}
	return parsed, len(t.problems) == before
}

func (p *packer) packRelocations(part, symbolTable *part, symbols []symbolRow) {
	t, rows := p.openTable(part.file, headingOf(part.section), splitRows(part.data))
	old := p.was.relocations[part.origin]
	wasThere, wasAt := make(map[zebin.Relocation]bool), make(map[uint64]zebin.RelocationType)
	for _, r := range old {
		wasThere[r], wasAt[r.Offset] = true, r.Type
	}
	target := p.byIndex[int(part.section.Info)]
	// A target that could not be read or assembled has been reported.
	hasTarget := target != nil && target.file != "" && (target.follower != nil || !target.edited || !target.section.IsKernel())
	lineAt := make(map[uint64]int)

	relocations := make([]zebin.Relocation, len(rows))
	for i, row := range rows {
		r, ok := t.relocation(row)
		if !ok {
			continue
		}
		// Rows pair with the old ones by position. After rows were added or
		// removed, one with an old offset and type is that old relocation.
		untouched, paired := wasThere[r], len(rows) == len(old)
		oldType, isOldOffset := wasAt[r.Offset]
		sameOffset := untouched || p.manifest == nil || paired && old[i].Offset == r.Offset || !paired && isOldOffset && oldType == r.Type
		sameAddend := untouched || p.manifest == nil || paired && old[i].Addend == r.Addend

		var symbol symbolRow
		if int64(r.Symbol) < int64(len(symbols)) {
			symbol = symbols[r.Symbol]
		} else if symbolTable == nil && len(p.was.symbols) > 0 || !untouched && (symbolTable == nil || symbolTable.file != "") || symbolTable != nil && symbolTable.edited {
			p.problem(t.file, row.line, "SymbolIdx is %d, but there are only %d symbols", r.Symbol, len(symbols))
		}
		if symbol.follower != nil && sameAddend && r.Addend != 0 {
			at, err := symbol.follower.place(symbol.oldValue + uint64(r.Addend))
			if err != nil {
				p.problem(t.file, row.line, "cannot move the address %s+%d: %v", symbol.Name, r.Addend, err)
			}
			r.Addend = int64(at - symbol.Value)
		}
		if hasTarget && target.follower != nil && sameOffset && !p.KeepOffsets {
			at, err := target.follower.relocation(r.Offset, r.Type.Width())
			if err != nil {
				p.problem(t.file, row.line, "cannot move the relocation of %s at offset %d: %v", symbol.Name, r.Offset, err)
				continue
			}
			r.Offset = at
		}
		if hasTarget && (target.edited || !untouched) {
			if fault := checkField(target, r, lineAt[r.Offset]); fault != "" {
				p.problem(t.file, row.line, "the relocation at offset %d %s", r.Offset, fault)
			}
		}
		relocations[i], lineAt[r.Offset] = r, row.line
	}
	if err := p.file.SetRelocations(part.section, relocations); err != nil {
		p.problem(part.file, 0, "%v", err)
	}
}

// checkField says why the driver could not apply r, if it could not.
func checkField(target *part, r zebin.Relocation, rival int) string {
	s := target.section
	size, width := max(uint64(len(s.Data)), s.ZeroSize), uint64(r.Type.Width())
	switch {
	case r.Offset > size || width > size-r.Offset:
		return "is outside " + target.name
	case !s.IsKernel() || r.Type == zebin.RelocNone || r.Type == zebin.RelocSend:
		return ""
	case rival != 0:
		return fmt.Sprintf("falls on that of line %d", rival)
	}
	if target.offsets == nil {
		target.offsets = withoutPadding(s.Data)
	}
	// Immediates are in the second half of a full-length instruction.
	i := instructionAt(target.offsets, r.Offset)
	if i+1 == len(target.offsets) || r.Offset < uint64(target.offsets[i])+8 || r.Offset+width > uint64(target.offsets[i+1]) {
		return "is not on an instruction's immediate operand in " + target.file
	}
	return ""
}

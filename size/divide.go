package size

import (
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/dwarf"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/internal/symbols"
)

// The ranks of claims. An inlined call's is below these, the lower the deeper.
const (
	ofSymbol = iota
	ofConstant
	ofPadding
)

// An owner is a function or variable, with what it has of the file.
type owner struct {
	row    string
	claims []claim
	// uses are the variables that it refers to.
	uses []int32
}

// divide returns the rows of one file. data is nil for what has no file.
func (t *tally) divide(s *code.Source, data []byte) (map[string]uint64, error) {
	if data == nil {
		return t.divideSymbols(s)
	}
	f := openFile(s.Name, data)
	if t.By == Section || s.Arch == "" {
		return f.settle(nil, t.By), nil
	}
	var info *dwarf.Data
	if f.elf != nil && (t.By == Unit || t.By == Inlined) {
		table := symbols.New(f.elf, s.Name, &symbols.Search{Dirs: t.DebugDirs, Debuginfod: t.Debuginfod})
		defer table.Close()
		if slices.ContainsFunc(f.sections, func(s section) bool { return s.address != 0 }) {
			info = table.DWARF()
		}
	}
	if info == nil && (t.By == Unit || t.By == Inlined) {
		t.warnf("%s is not a linked ELF file with DWARF, so it has no units or inlined calls; see %v", s.Name, advice.DebugDirs)
	}
	owners, rows := make([]owner, len(s.Symbols)), make([]string, len(s.Symbols))
	err := parallel.Do(func() error { // which first reads debug information, on one processor
		return parallel.For(len(rows), func(i int) error {
			if symbol := &s.Symbols[i]; !symbol.Alias {
				rows[i] = t.rowOf(s, symbol, info)
			}
			return nil
		})
	}, func() error {
		return parallel.ForWith(len(owners), func(loaded *code.Function, i int) error {
			if !s.Symbols[i].Alias && s.Load(i, code.Code.Set()|code.Data.Set(), loaded) == nil {
				owners[i] = f.ownerOf(s, loaded)
			}
			return nil
		})
	})
	for i := range owners {
		owners[i].row = rows[i]
	}
	adopt(owners)
	count := len(f.sections) + 1
	for i := range owners {
		count += len(owners[i].claims)
	}
	claims := make([]claim, 0, count)
	for _, o := range owners {
		for _, c := range o.claims {
			if c.row = o.row; c.row != "" {
				claims = append(claims, c)
			}
		}
	}
	if t.By == Inlined && info != nil && err == nil {
		claims, err = t.appendInlined(claims, s, f, info)
	}
	return f.settle(claims, t.By), err
}

func (f *file) ownerOf(s *code.Source, loaded *code.Function) (o owner) {
	const alignment = 16
	for rank, blocks := range [...][]code.Block{ofSymbol: loaded.Blocks, ofConstant: loaded.Constants} {
		for i := range blocks {
			b := &blocks[i]
			if start, ok := f.offsetOf(b); ok && len(b.Bytes) > 0 {
				end := start + uint64(len(b.Bytes))
				o.claims = append(o.claims, claim{start: start, end: end, rank: rank})
				if rank == ofSymbol && loaded.Arch != "" && end%alignment != 0 { // the padding that it makes the next need
					o.claims = append(o.claims, claim{start: end, end: end&^(alignment-1) + alignment, rank: ofPadding})
				}
			}
			for j := range b.Refs {
				if t := &b.Refs[j].Target; t.Kind == code.Defined && s.Symbols[t.Index].Datum {
					o.uses = append(o.uses, t.Index)
				}
			}
		}
	}
	return o
}

// rowOf is empty for a symbol that does not show whose it is.
func (t *tally) rowOf(s *code.Source, symbol *code.Symbol, info *dwarf.Data) string {
	switch {
	case t.By == Unit && info != nil && !symbol.Datum:
		name, err := info.UnitName(symbol.Address)
		if err != nil {
			t.warnf("%s: %v", s.Name, err)
		}
		return name
	case t.By == Unit, symbol.Anonymous && symbol.Datum:
		return ""
	case symbol.Anonymous:
		return "[nameless functions]"
	}
	return rowOfName(symbols.Demangle(symbol.PairKey()), t.By)
}

// adopt gives each variable that has no row that of the first user that does.
func adopt(owners []owner) {
	var pending []int32
	for i := range owners {
		if owners[i].row != "" {
			pending = append(pending, int32(i))
		}
	}
	for ; len(pending) > 0; pending = pending[1:] {
		user := &owners[pending[0]]
		for _, used := range user.uses {
			if owners[used].row == "" {
				owners[used].row, pending = user.row, append(pending, used)
			}
		}
	}
}

func (t *tally) appendInlined(claims []claim, s *code.Source, f *file, info *dwarf.Data) ([]claim, error) {
	var units []*dwarf.Unit
	for u, err := range info.Units() {
		if err != nil {
			t.warnf("%s: %v", s.Name, err)
		} else {
			units = append(units, u)
		}
	}
	found := make([][]claim, len(units))
	err := parallel.For(len(units), func(i int) error {
		calls, err := units[i].InlinedCalls()
		if err != nil {
			t.warnf("%s: %v", s.Name, err)
		}
		rows := map[dwarf.Names]string{}
		for order, call := range calls {
			if rows[call.Names] == "" {
				rows[call.Names] = rowOfName(cmp.Or(symbols.Demangle(call.LinkageName), call.Name, Unattributed), Inlined)
			}
			for _, r := range call.Ranges {
				if start, ok := f.offsetAt(r.Low); ok {
					found[i] = append(found[i], claim{start, start + min(r.High-r.Low, uint64(len(f.data))), -1 - order, rows[call.Names]})
				}
			}
		}
		return nil
	})
	return append(claims, slices.Concat(found...)...), err
}

// divideSymbols measures a process's compiled code, or a snapshot.
func (t *tally) divideSymbols(s *code.Source) (map[string]uint64, error) {
	if len(s.Symbols) > 0 && s.Arch != "" && (t.By == Unit || t.By == Inlined) {
		return nil, advice.Errorf("%s has no file, and so no units or inlined calls; measure it by function, template or package", s.Name)
	}
	sizes := map[string]uint64{}
	for i := range s.Symbols {
		symbol, row := &s.Symbols[i], "[functions]"
		switch {
		case symbol.Alias:
			continue
		case s.Arch == "":
			row = "[not code]"
		case t.By != Section:
			row = cmp.Or(t.rowOf(s, symbol, nil), Unattributed)
		case symbol.Datum:
			row = "[data]"
		}
		sizes[row] += symbol.Size
	}
	return sizes, nil
}

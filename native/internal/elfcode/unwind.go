package elfcode

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"sort"
	"strconv"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/cfi"
	"github.com/sonde-tools/sonde/internal/permute"
)

// An unwindTable indexes .eh_frame by address.
type unwindTable struct {
	table   *cfi.Table
	entries []frameEntry
}

// A frameEntry is an FDE.
type frameEntry struct {
	span
	offset uint64
	lsda   uint64
}

func (f *file) readUnwindTable() error {
	i := slices.IndexFunc(f.regions, func(r region) bool { return r.section.Name == ".eh_frame" })
	if i < 0 {
		return nil
	}
	r := &f.regions[i]
	const typicalEntry = 40
	u := unwindTable{cfi.EHFrame(f.Name+": .eh_frame", r.data, r.start), make([]frameEntry, 0, len(r.data)/typicalEntry)}
	for fde, err := range u.table.FDEs() {
		if err != nil {
			return err
		}
		if fde.Start < fde.End && fde.Start != 0 {
			u.entries = append(u.entries, frameEntry{span{fde.Start, fde.End}, fde.Offset, fde.LSDA})
		}
	}
	permute.SortBy(u.entries, func(e *frameEntry) uint64 { return e.start })
	// A function that the linker folded into another may leave its entry behind.
	u.entries = slices.CompactFunc(u.entries, func(a, b frameEntry) bool { return a.span == b.span })
	if len(u.entries) < cap(u.entries)*3/4 {
		u.entries = slices.Clone(u.entries)
	}
	f.unwind = u
	return nil
}

// overlapping returns the entries that cover any of a span.
func (u *unwindTable) overlapping(s span) []frameEntry {
	first := sort.Search(len(u.entries), func(i int) bool { return u.entries[i].start >= s.start })
	last := first
	for last < len(u.entries) && u.entries[last].start < s.end {
		last++
	}
	if first > 0 && u.entries[first-1].end > s.start {
		first--
	}
	return u.entries[first:last]
}

// startsInFrame reports whether code begins with more on the stack than a call leaves there.
func (u *unwindTable) startsInFrame(address uint64) bool {
	entries := u.overlapping(span{address, address + 1})
	if len(entries) == 0 {
		return false
	}
	fde, err := u.table.At(entries[0].offset)
	if err != nil {
		return false
	}
	row, err := cfi.RowAt(&fde, address)
	return err == nil && (row.CFA.Offset > 8 || len(row.Rules) > 1)
}

// addUnwindFacts adds the rules that the function's unwind entries come to, and
// its exception tables.
func (l *loader) addUnwindFacts() {
	for part, own := range l.parts {
		for _, e := range l.unwind.overlapping(own) {
			if err := l.addFrame(part, &e); err != nil {
				l.function.Unknown = err.Error()
			}
		}
	}
}

func (l *loader) addFrame(part int, e *frameEntry) error {
	fn, own := l.function, l.parts[part]
	fde, err := l.unwind.table.At(e.offset)
	if err != nil {
		return err
	}
	place := func(address uint64) code.Target { return code.At(part, int64(max(address, own.start)-own.start)) }
	if fde.CIE.Personality != 0 {
		fn.AddFact(code.EH, "personality", "", l.handlerTarget(fde.CIE.Personality, fde.CIE.PersonalityIndirect))
	}
	if cie := fde.CIE; cie.Signal || cie.KeyB || cie.ReturnAddress != returnColumn(l.arch) {
		fn.AddFact(code.EH, "frame", fmt.Sprintf("signal %t, key B %t, returns through column %d", cie.Signal, cie.KeyB, cie.ReturnAddress))
	}
	var last string
	err = l.machine.Run(&fde, func(row *cfi.Row) bool {
		if row.End > own.start && row.Start < own.end {
			if text := l.rowText(row); text != last {
				fn.AddFact(code.EH, "unwind", text, place(row.Start))
				last = text
			}
		}
		return row.End < own.end
	})
	if e.end < own.end {
		fn.AddFact(code.EH, "unwind", "no rules", place(e.end))
	}
	return cmp.Or(err, l.addHandlers(part, e))
}

func returnColumn(arch string) uint16 {
	if arch == code.ARM64 {
		return 30
	}
	return 16
}

// maxRowTexts bounds what a loader remembers. Real programs have a few thousand different rows.
const maxRowTexts = 1 << 14

func (l *loader) rowText(row *cfi.Row) string {
	key := appendRuleKey(append(l.key[:0], l.arch[0]), &row.CFA)
	for i := range row.Rules {
		key = appendRuleKey(key, &row.Rules[i])
	}
	if row.ArgsSize != 0 || row.Signed {
		key = strconv.AppendBool(binary.AppendUvarint(key, row.ArgsSize), row.Signed)
	}
	l.key = key
	if text, ok := l.rowTexts[string(key)]; ok {
		return text
	}
	text := "cfa=" + l.ruleText(&row.CFA)
	for i := range row.Rules {
		text += " " + l.columnName(row.Rules[i].Column) + "=" + l.ruleText(&row.Rules[i])
	}
	if row.ArgsSize != 0 {
		text += fmt.Sprint(" args=", row.ArgsSize)
	}
	if row.Signed {
		text += " signed"
	}
	if len(l.rowTexts) >= maxRowTexts {
		clear(l.rowTexts)
	}
	l.rowTexts[string(key)] = text
	return text
}

func appendRuleKey(key []byte, r *cfi.Rule) []byte {
	if r.Column < 0x80 && r.From < 0x80 && r.Offset == int64(int16(r.Offset)) && r.Expression == nil {
		return append(key, byte(r.Kind), byte(r.Column), byte(r.From), byte(r.Offset), byte(r.Offset>>8))
	}
	return fmt.Append(append(key, 0xff), *r)
}

func (l *loader) ruleText(r *cfi.Rule) string {
	switch r.Kind {
	case cfi.SameValue:
		return "same"
	case cfi.AtOffset:
		return fmt.Sprintf("[cfa%+d]", r.Offset)
	case cfi.IsOffset:
		return fmt.Sprintf("cfa%+d", r.Offset)
	case cfi.InRegister:
		return fmt.Sprintf("%s%+d", l.columnName(r.From), r.Offset)
	case cfi.AtExpression:
		return fmt.Sprintf("[expr(%x)]", r.Expression)
	case cfi.IsExpression:
		return fmt.Sprintf("expr(%x)", r.Expression)
	}
	return "undefined"
}

// columnName follows the DWARF register numbers of the two psABIs.
func (f *file) columnName(column uint16) string {
	const firstVector = 64
	switch {
	case f.arch == code.AMD64 && column < 8:
		return [...]string{"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"}[column]
	case f.arch == code.AMD64 && column == 16:
		return "ra"
	case f.arch == code.ARM64 && column < 31:
		return fmt.Sprint("x", column)
	case f.arch == code.ARM64 && column == 31:
		return "sp"
	case f.arch == code.ARM64 && column >= firstVector && column < firstVector+32:
		return fmt.Sprint("v", column-firstVector)
	}
	return fmt.Sprint("r", column)
}

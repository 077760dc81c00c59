package diff

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"path"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/code"
)

// This file finds the changes that are only source line numbers which a program has built in.
// It blanks each field that is evidently one, and compares the pair again.

// A lineSite is a field that holds a line number.
type lineSite struct {
	// field is in a copy of the function's bytes.
	field []byte
	line  uint32
	// For an argument of a call: the file that is passed before it, and who gets the two.
	file   string
	callee code.Target
	// proven says that the structure it is in leaves no doubt.
	proven bool
}

// highestLine is above the lines of any source file, and below most flags and addresses.
const highestLine = 1 << 20

func isSourceFile(name string) bool {
	return !strings.ContainsAny(name, " %\n") && slices.Contains([]string{".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".inc", ".inl", ".ipp", ".tcc", ".def", ".y", ".l", ".rs"}, path.Ext(name))
}

// stringAt returns the bytes from a reference into a constant on.
func stringAt(f *code.Function, t *code.Target) []byte {
	if t.Kind != code.Constant || t.Offset < 0 || t.Offset >= int64(len(f.Constants[t.Index].Bytes)) {
		return nil
	}
	return f.Constants[t.Index].Bytes[t.Offset:]
}

// mayHaveLines spares loading most functions again. Outside the kernel's table, a line goes with the name of its file.
func mayHaveLines(f *code.Function) bool {
	hasDot := func(constant code.Block) bool { return bytes.IndexByte(constant.Bytes, '.') >= 0 }
	return slices.ContainsFunc(f.Constants, hasDot) || isBugTable(f)
}

func isBugTable(f *code.Function) bool {
	return f.Arch == "" && strings.Contains(f.Name, "__bug_table")
}

// lineSites gives f its own copy of its bytes, and returns the line numbers among them.
func lineSites(f *code.Function) (sites []lineSite) {
	f.Blocks, f.Constants = slices.Clone(f.Blocks), slices.Clone(f.Constants)
	for _, blocks := range [2][]code.Block{f.Blocks, f.Constants} {
		for i := range blocks {
			blocks[i].Bytes = slices.Clone(blocks[i].Bytes)
		}
	}
	for i := range f.Blocks {
		switch b := &f.Blocks[i]; {
		case f.Arch == code.AMD64:
			sites = appendArguments(sites, f, b)
		case isBugTable(f):
			sites = appendBugs(sites, b)
		case f.Arch == "":
			sites = appendLocations(sites, f, b)
		}
	}
	for i := range f.Constants {
		sites = appendLocations(sites, f, &f.Constants[i])
	}
	return sites
}

// appendLocations finds Rust's core::panic::Location: a file's name and its length, a line and a column.
func appendLocations(sites []lineSite, f *code.Function, b *code.Block) []lineSite {
	const size, toColumn = 24, 20
	for _, r := range b.Refs {
		if int(r.Offset)+toColumn >= len(b.Bytes) || r.Width != 8 {
			continue
		}
		var location [size]byte // a constant's last zeros are not among its bytes
		stored, name := b.Bytes[r.Offset:][:copy(location[:], b.Bytes[r.Offset:])], stringAt(f, &r.Target)
		length, line := binary.LittleEndian.Uint64(location[8:]), binary.LittleEndian.Uint32(location[16:])
		column := binary.LittleEndian.Uint32(location[20:])
		if length <= uint64(len(name)) && bytes.HasSuffix(bytes.TrimSuffix(name[:length], []byte{0}), []byte(".rs")) && line-1 < highestLine && column-1 < highestLine {
			sites = append(sites, lineSite{field: stored[16:], line: line, proven: true})
		}
	}
	return sites
}

// appendBugs reads the kernel's struct bug_entry: the distances to the trap and to the file's name, a line and flags.
func appendBugs(sites []lineSite, b *code.Block) []lineSite {
	const size, toLine = 12, 8
	if len(b.Refs) != 2*((len(b.Bytes)+size-1)/size) {
		return sites
	}
	for entry := range slices.Chunk(b.Bytes, size) { // the last may lack its last zeros
		field := entry[min(toLine, len(entry)):min(toLine+2, len(entry))]
		var line [2]byte
		copy(line[:], field)
		sites = append(sites, lineSite{field: field, line: uint32(binary.LittleEndian.Uint16(line[:])), proven: true})
	}
	return sites
}

// A lineChange is a site that differs.
type lineChange struct {
	lineSite
	to uint32
}

// onlyLines returns the changed sites of a pair that differs in nothing else.
func (c *comparer) onlyLines(a, b int32) (changes []lineChange) {
	if c.load(a, b) != nil {
		return nil
	}
	defer func(fa, fb code.Function) { c.fa, c.fb = fa, fb }(c.fa, c.fb) // a loader must not get back the copies
	before := lineSites(&c.fa)
	if len(before) == 0 {
		return nil
	}
	after := lineSites(&c.fb)
	if len(before) != len(after) {
		return nil
	}
	for i, site := range before {
		if !bytes.Equal(site.field, after[i].field) {
			changes = append(changes, lineChange{site, after[i].line})
		}
	}
	for _, site := range slices.Concat(before, after) {
		clear(site.field)
	}
	c.addresses = [2]uint64{c.a.symbol(a).Address, c.b.symbol(b).Address}
	if len(changes) == 0 {
		return nil
	} else if out := c.compare(); out.status() != Same {
		return nil
	}
	return changes
}

// markLineNumbers sets onlyLines in the outcomes that have earned it.
//
// A file's name and a number could also be the arguments of open. So the callee must be one that
// takes a failed assertion, or have several such calls that changed; and each file's lines must keep their order.
func (j *job) markLineNumbers(p *pairing, outcomes []outcome) error {
	var changed []int32
	for a, b := range p.a.partner {
		if b != none && outcomes[a].hasLines && outcomes[a].changed&^(code.Code.Set()|code.Data.Set()) == 0 && p.a.symbol(int32(a)).Size == p.b.symbol(b).Size {
			changed = append(changed, int32(a))
		}
	}
	found := make([][]lineChange, len(changed))
	err := inBatches(len(changed), func(c *comparer, i int) {
		c.pairing, c.facets, c.final = p, j.facets, true
		found[i] = c.onlyLines(changed[i], p.a.partner[changed[i]])
	})
	linesOf, byFile := map[code.Target]map[uint32]bool{}, map[string][]lineChange{}
	for _, change := range slices.Concat(found...) {
		if linesOf[change.callee] == nil {
			linesOf[change.callee] = map[uint32]bool{}
		}
		linesOf[change.callee][change.line], byFile[change.file] = true, append(byFile[change.file], change)
	}
	inOrder := map[string]bool{}
	for file, changes := range byFile {
		slices.SortFunc(changes, func(x, y lineChange) int { return cmp.Or(cmp.Compare(x.line, y.line), cmp.Compare(y.to, x.to)) })
		inOrder[file] = slices.IsSortedFunc(changes, func(x, y lineChange) int { return cmp.Compare(x.to, y.to) })
	}
	const several = 3
	inDoubt := func(change lineChange) bool {
		name := change.callee.Name
		if change.callee.Kind == code.Defined {
			name = p.a.symbol(change.callee.Index).Name
		}
		takesLines := strings.Contains(name, "assert") || len(linesOf[change.callee]) >= several
		return !change.proven && (!inOrder[change.file] || !takesLines)
	}
	for i, changes := range found {
		outcomes[changed[i]].onlyLines = len(changes) > 0 && !slices.ContainsFunc(changes, inDoubt)
	}
	return err
}

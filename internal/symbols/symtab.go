package symbols

import (
	"bytes"
	"cmp"
	stdelf "debug/elf"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mikelolasagasti/xz"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/interval"
)

// scansBeforeSorting is about how many passes over a symbol table cost as much
// as sorting it. A stack dump mostly asks for fewer addresses than that.
const scansBeforeSorting = 256

// A symbolTable finds functions in .symtab or .dynsym.
//
// The innermost symbol that covers an address wins. A symbol without a size, as
// assembly often has, reaches to the next one, but only if the table is
// complete: in any other, what follows may be a function whose name is gone.
type symbolTable struct {
	elf.SymbolTable
	file     *elf.File
	complete bool

	extents func() []extent
	scans   atomic.Int64
	index   func() *interval.Index[match]
	byName  func() *nameIndex
}

// A match is a symbol that covers an address.
type match struct {
	elf.Symbol
	unsized bool // its size is only the distance to the next symbol
}

// An extent is the little of a code symbol that a scan looks at.
type extent struct {
	start       uint64
	size, index uint32
}

func newSymbolTable(file *elf.File, entries elf.SymbolTable, complete bool) *symbolTable {
	s := &symbolTable{SymbolTable: entries, file: file, complete: complete}
	s.extents = sync.OnceValue(s.readExtents)
	s.index = sync.OnceValue(s.sort)
	s.byName = sync.OnceValue(s.indexNames)
	return s
}

// openSymbolTables returns the module's tables, the best first.
func (t *Table) openSymbolTables() (tables []*symbolTable) {
	for _, file := range []*elf.File{t.file, t.Debug()} {
		if file == nil {
			continue
		}
		if entries := file.Symbols(); hasLocalFunctions(&entries) {
			tables = slices.Insert(tables, 0, newSymbolTable(file, entries, true))
		} else if entries.Len() > 0 {
			tables = append(tables, newSymbolTable(file, entries, false))
		}
	}
	if t.file == nil {
		return tables
	}
	if section := t.file.Section(".gnu_debugdata"); section != nil && len(tables) == 0 {
		if mini, err := readMiniDebugInfo(section.Data); err != nil {
			t.warnf("cannot read its MiniDebugInfo: %v", err)
		} else {
			tables = append(tables, newSymbolTable(mini, mini.Symbols(), false))
		}
	}
	return append(tables, newSymbolTable(t.file, t.file.DynamicSymbols(), false))
}

// hasLocalFunctions tells a whole table from one that strip -x has thinned.
func hasLocalFunctions(entries *elf.SymbolTable) bool {
	for i := 0; i < entries.Len() && entries.At(i).Bind() == stdelf.STB_LOCAL; i++ {
		if entries.At(i).Type() == stdelf.STT_FUNC {
			return true
		}
	}
	return false
}

// readMiniDebugInfo unpacks the ELF file, with the symbols that .dynsym lacks,
// that Fedora and Android leave in a stripped one.
func readMiniDebugInfo(compressed []byte) (*elf.File, error) {
	const maxRatio = 200 // real ones stay below 20
	limit := 1<<20 + maxRatio*int64(len(compressed))
	stream, err := xz.NewReader(bytes.NewReader(compressed), xz.DefaultDictMax)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(stream, limit))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) == limit {
		return nil, fmt.Errorf("it unpacks to more than %d times its size", maxRatio)
	}
	return elf.Parse(".gnu_debugdata", data)
}

func (t *Table) findSymbol(address uint64) (Symbol, bool) {
	for _, table := range t.symbolTables() {
		if found, ok := table.find(address); ok && (!found.unsized || !t.startsFunction(found.Value, address)) {
			return table.export(found.Symbol), true
		}
	}
	return Symbol{}, false
}

// startsFunction reports whether the unwind tables show a function that starts
// after a symbol and holds address. It came from an object that was stripped
// before it was linked.
func (t *Table) startsFunction(after, address uint64) bool {
	if t.file == nil {
		return false
	}
	fde, found, _ := t.unwindTable().Find(address)
	return found && fde.Start > after
}

func (s *symbolTable) export(symbol elf.Symbol) Symbol {
	name, _, _ := bytes.Cut(s.Name(symbol), []byte("@"))
	return Symbol{Name: string(name), Start: symbol.Value, Size: symbol.Size, Indirect: symbol.Type() == stdelf.STT_GNU_IFUNC}
}

func (s *symbolTable) functions() iter.Seq[Symbol] {
	return func(yield func(Symbol) bool) {
		for i := range s.Len() {
			if symbol := s.At(i); s.isCode(symbol) && symbol.Type() != stdelf.STT_NOTYPE && !yield(s.export(symbol)) {
				return
			}
		}
	}
}

// isCode reports whether a symbol is a function, or a label in assembly.
func (s *symbolTable) isCode(symbol elf.Symbol) bool {
	switch symbol.Type() {
	case stdelf.STT_FUNC, stdelf.STT_GNU_IFUNC:
		return symbol.Defined() && symbol.NameOffset != 0
	case stdelf.STT_NOTYPE:
		if int(symbol.Section) >= len(s.file.Sections) || s.file.Sections[symbol.Section].Flags&stdelf.SHF_EXECINSTR == 0 {
			return false
		}
		// arm64's $x and $d, and annobin's marks, are no names.
		name := s.Name(symbol)
		return len(name) > 0 && name[0] != '$' && name[0] != '.'
	}
	return false
}

// rank orders the aliases of one function as eu-stack does: global, weak, local.
// Of equals, the first in the table wins.
func rank(symbol elf.Symbol) (rank int) {
	if symbol.Type() == stdelf.STT_FUNC {
		rank = 3
	}
	switch symbol.Bind() {
	case stdelf.STB_LOCAL:
		return rank
	case stdelf.STB_WEAK:
		return rank + 1
	}
	return rank + 2
}

// find returns the symbol that covers address, with its size filled in.
func (s *symbolTable) find(address uint64) (match, bool) {
	if s.scans.Add(1) > scansBeforeSorting {
		return s.index().Find(address)
	}
	return s.scan(address)
}

func (s *symbolTable) readExtents() []extent {
	extents := make([]extent, 0, s.Len())
	for i := range s.Len() {
		if symbol := s.At(i); s.isCode(symbol) && symbol.Size <= math.MaxUint32 {
			extents = append(extents, extent{symbol.Value, uint32(symbol.Size), uint32(i)})
		}
	}
	return extents
}

func (s *symbolTable) scan(address uint64) (match, bool) {
	var covering, nearest elf.Symbol
	next := uint64(math.MaxUint64)
	for _, e := range s.extents() {
		covers := address-e.start < uint64(e.size)
		if !covers && e.start-nearest.Value >= next-nearest.Value { // one test, which is seldom false
			continue
		}
		symbol := s.At(int(e.index))
		if symbol.Value > address {
			next = symbol.Value
			continue
		}
		if covers && (!covering.Defined() || compareSymbols(symbol, covering) > 0) {
			covering = symbol
		}
		if !nearest.Defined() || compareSymbols(symbol, nearest) > 0 {
			nearest = symbol
		}
	}
	if covering.Defined() || !nearest.Defined() || nearest.Size != 0 {
		return match{Symbol: covering}, covering.Defined()
	}
	nearest.Size = s.reach(nearest, next)
	return match{nearest, true}, address-nearest.Value < nearest.Size
}

// compareSymbols puts last the symbol that should name the later one's start.
func compareSymbols(a, b elf.Symbol) int {
	if a.Value != b.Value {
		return cmp.Compare(a.Value, b.Value)
	}
	// Subtracting 1 makes no size at all the largest.
	return cmp.Or(cmp.Compare(b.Size-1, a.Size-1), cmp.Compare(rank(a), rank(b)))
}

// reach returns the size to give a symbol that has none.
func (s *symbolTable) reach(symbol elf.Symbol, next uint64) uint64 {
	if int(symbol.Section) >= len(s.file.Sections) {
		return 1
	}
	section := &s.file.Sections[symbol.Section]
	if symbol.Value-section.Addr >= section.Size {
		return 0
	}
	if !s.complete {
		return 1
	}
	return min(next-symbol.Value, section.Size-(symbol.Value-section.Addr))
}

// sort builds an index that gives the same answers as scan.
func (s *symbolTable) sort() *interval.Index[match] {
	sorted := slices.Clone(s.extents())
	slices.SortFunc(sorted, func(a, b extent) int {
		if a.start != b.start {
			return cmp.Compare(a.start, b.start)
		}
		return cmp.Or(compareSymbols(s.At(int(a.index)), s.At(int(b.index))), cmp.Compare(b.index, a.index))
	})
	index := &interval.Index[match]{}
	var covered uint64 // the end of the sized symbols so far
	index.Grow(len(sorted))
	for i, e := range sorted {
		symbol, next := s.At(int(e.index)), uint64(math.MaxUint64)
		if i+1 < len(sorted) {
			next = sorted[i+1].start
		}
		start, unsized := symbol.Value, symbol.Size == 0
		if unsized {
			start, symbol.Size = max(start, covered), s.reach(symbol, next)
			if next == symbol.Value {
				continue
			}
		} else {
			covered = max(covered, symbol.Value+symbol.Size)
		}
		index.Add(start, symbol.Value+symbol.Size, match{symbol, unsized})
	}
	index.Seal()
	return index
}

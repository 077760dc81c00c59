package jit

import (
	"bytes"
	"cmp"
	stdelf "debug/elf"
	"encoding/binary"
	"fmt"
	"path"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/internal/symbols"
	"github.com/sonde-tools/sonde/process"
)

// addressNames names what lies outside a method and outside the Java heap: the
// VM's stubs, functions and variables.
type addressNames struct {
	target  *process.Target
	library *process.Module
	// bases are the addresses that compiled code adds to others.
	bases     map[process.Addr]string
	registers []string // by VMReg

	mu      sync.Mutex
	r       *vm.Reader
	known   map[process.Addr][]code.Target
	modules map[*process.Module]*moduleSymbols
	// globals is a copy of the VM's variables.
	globals []code.Block
}

type cardTableLayout struct {
	Barriers     vm.Field `vm:"?BarrierSet::_barrier_set"`
	HeapBarriers vm.Field `vm:"?CollectedHeap::_barrier_set"`
	Table        vm.Field `vm:"?CardTableBarrierSet::_card_table"`
	Base         vm.Field `vm:"CardTable::_byte_map_base|CardTableModRefBS::byte_map_base"`
}

type pollingLayout struct {
	Page vm.Field `vm:"os::_polling_page"`
}

func newAddressNames(r *vm.Reader, target *process.Target, library *process.Module) *addressNames {
	n := &addressNames{
		target: target, library: library, r: r.NewReader(), registers: r.RegisterNames(),
		known: map[process.Addr][]code.Target{}, modules: map[*process.Module]*moduleSymbols{},
	}
	h := &r.Heap
	n.bases = map[process.Addr]string{
		h.OopBase: "the heap's base", -h.OopBase: "minus the heap's base",
		h.KlassBase >> h.KlassShift: "the class space's base, shifted", -h.KlassBase: "minus the class space's base",
	}
	n.bases[h.KlassBase] = "the class space's base"
	if l := new(cardTableLayout); !h.MovesConcurrently() && h.Collector != "Epsilon" && r.Bind(l) == nil {
		table := r.StaticAddr(l.Barriers) | r.Addr(h.Addr, l.HeapBarriers)
		if l.Table.OK {
			table = r.Addr(table, l.Table)
		}
		n.bases[r.Addr(table, l.Base)] = "the card table"
	}
	delete(n.bases, 0)
	return n
}

// find returns what an address may mean, the best first.
func (n *addressNames) find(addr process.Addr) []code.Target {
	n.mu.Lock()
	defer n.mu.Unlock()
	targets := n.known[addr]
	if targets == nil {
		if n.r.Try(func() { targets = n.search(addr) }) != nil || len(targets) == 0 {
			targets = []code.Target{{Kind: code.Address, Offset: int64(addr), Name: "points to memory of the VM that has no name"}}
		}
		n.known[addr] = slices.Clip(targets)
	}
	return targets
}

func (n *addressNames) search(addr process.Addr) []code.Target {
	r := n.r
	if name, ok := n.bases[addr]; ok {
		return []code.Target{code.Name(name)}
	}
	if m := n.target.ModuleAt(addr); m != nil {
		return []code.Target{n.inModule(m, addr)}
	}
	// The variables that start as zero lie past the end of the library's file.
	if n.symbolsOf(n.library).spans(uint64(addr - n.library.Bias)) {
		return []code.Target{n.inModule(n.library, addr)}
	}
	if !slices.ContainsFunc(r.CodeRanges(), func(cache process.Range) bool { return cache.Contains(addr) }) {
		// JDK 8 polls at an offset in a page, which its tables give even if it is stripped.
		const page = 4096
		if l := new(pollingLayout); r.Release == 8 && r.Bind(l) == nil && addr-r.StaticAddr(l.Page) < page {
			return []code.Target{{Kind: code.Named, Name: "*os::_polling_page", Offset: int64(addr % page)}}
		}
		return n.pointersTo(addr)
	}
	b := r.BlobAt(addr)
	inBlob := code.Target{Kind: code.Named, Name: b.Name, Offset: int64(addr - b.Code.Start)}
	if b.NMethod != nil {
		inBlob.Name = r.Method(b.Method).Name
	} else if strings.HasPrefix(b.Name, "StubRoutines") || b.Kind == vm.InterpreterBlob {
		// Stubs lie end to end in one blob, and each has a variable that points to it.
		if targets := n.pointersTo(addr); len(targets) > 0 {
			return targets
		}
	}
	return []code.Target{inBlob}
}

// pointersTo names an address by the VM's variables that hold it.
func (n *addressNames) pointersTo(addr process.Addr) (targets []code.Target) {
	table := n.symbolsOf(n.library)
	if n.globals == nil && table.file != nil {
		for _, s := range table.file.Segments {
			if start := s.Addr&^(vm.Word-1) + uint64(n.library.Bias); s.Type == stdelf.PT_LOAD && s.Flags&stdelf.PF_W != 0 {
				n.globals = append(n.globals, code.Block{Address: start, Bytes: n.r.Bytes(process.Addr(start), s.Size)})
			}
		}
	}
	word := binary.LittleEndian.AppendUint64(nil, uint64(addr))
	for _, segment := range n.globals {
		for at := 0; ; at++ {
			i := bytes.Index(segment.Bytes[at:], word)
			if i < 0 {
				break
			}
			at += i
			if t, ok := table.find(segment.Address + uint64(at) - uint64(n.library.Bias)); ok && at%vm.Word == 0 {
				if t.Offset != 0 {
					t.Name += fmt.Sprintf("[%d]", t.Offset/vm.Word)
				}
				targets = append(targets, code.Name("*"+t.Name))
			}
		}
	}
	slices.SortFunc(targets, func(a, b code.Target) int { return strings.Compare(a.Name, b.Name) })
	return targets
}

func (n *addressNames) inModule(m *process.Module, addr process.Addr) code.Target {
	table, offset := n.symbolsOf(m), uint64(addr-m.Bias)
	if t, ok := table.find(offset); ok {
		return t
	}
	if mapping := n.target.MappingAt(addr); mapping != nil && !mapping.Writable && table.file != nil {
		// A message for a failure that should never happen.
		text, _, _ := bytes.Cut(table.file.From(offset), []byte{0})
		if len(text) > 3 && !bytes.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' }) {
			return code.Name(strconv.Quote(string(text)))
		}
	}
	return code.Target{Kind: code.Address, Offset: int64(offset), Name: "is an offset in " + path.Base(m.Path) + ", which has no symbol there"}
}

// moduleSymbols has a module's functions and variables in address order.
type moduleSymbols struct {
	file   *elf.File
	table  elf.SymbolTable
	sorted []elf.Symbol
}

func (n *addressNames) symbolsOf(m *process.Module) *moduleSymbols {
	if s := n.modules[m]; s != nil {
		return s
	}
	s := &moduleSymbols{}
	n.modules[m] = s
	if file, err := modulefile.Of(m); err == nil {
		if s.file, s.table = file, file.Symbols(); s.table.Len() == 0 {
			s.table = file.DynamicSymbols()
		}
	}
	for i := range s.table.Len() {
		if symbol := s.table.At(i); symbol.Defined() && symbol.Type() <= stdelf.STT_FUNC && symbol.Size > 0 {
			s.sorted = append(s.sorted, symbol)
		}
	}
	slices.SortFunc(s.sorted, func(a, b elf.Symbol) int {
		if a.Value != b.Value {
			return cmp.Compare(a.Value, b.Value)
		}
		return bytes.Compare(s.table.Name(a), s.table.Name(b))
	})
	return s
}

// spans reports whether one of the module's segments has an address of its file.
func (s *moduleSymbols) spans(addr uint64) bool {
	return s.file != nil && slices.ContainsFunc(s.file.Segments, func(segment elf.Segment) bool {
		return segment.Type == stdelf.PT_LOAD && addr-segment.Addr < segment.Size
	})
}

func (s *moduleSymbols) find(addr uint64) (code.Target, bool) {
	i := sort.Search(len(s.sorted), func(i int) bool { return s.sorted[i].Value > addr }) - 1
	if i < 0 || addr-s.sorted[i].Value >= s.sorted[i].Size {
		return code.Target{}, false
	}
	return code.Target{Kind: code.Named, Name: symbols.Demangle(string(s.table.Name(s.sorted[i]))), Offset: int64(addr - s.sorted[i].Value)}, true
}

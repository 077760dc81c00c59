// Package jitcode describes the methods that CoreCLR's JIT has compiled in a process
// as functions of package code, with each address replaced by what it names.
package jitcode

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
)

// A source is the JIT code of one process. Compiled code never changes, so the
// process is not paused; code that can be freed is read at once and then checked.
type source struct {
	vm     *vm.VM
	memory memory

	contexts sync.Map // the names of load contexts, by module
	helpers  func() helpers
	index    func() *index
	names    sync.Map // what an address means, by operand
}

// memory refuses at once what can be no address. Naming an address means trying what
// it could be, and most wrong tries follow a number as if it were a pointer.
type memory struct{ *process.Cache }

func (m memory) View(addr process.Addr) ([]byte, error) {
	const lowest, highest = 1 << 16, 1 << 47
	if addr < lowest || addr >= highest {
		return nil, &process.UnreadableError{Addr: addr, Reason: "it is no address"}
	}
	return m.Cache.View(addr)
}

// A body is one compilation of a method.
type body struct {
	section *vm.Section
	start   vm.Addr

	symbol code.Symbol
	code   *vm.Code // nil for a block of stubs
	method *vm.Method
	tier   vm.Tier
	// kept is the function of collectible code.
	kept *code.Function
	err  error
}

// Open lists the compiled methods. The source reads the target until it is closed.
func Open(runtime *vm.VM) (*code.Source, error) {
	s := &source{vm: runtime, memory: memory{runtime.Target.NewCache()}}
	s.helpers, s.index = sync.OnceValue(s.readHelpers), sync.OnceValue(s.readIndex)
	bodies, err := s.list()
	if err != nil && runtime.Target.Core != "" {
		return nil, advice.Errorf("cannot list the JIT's code: %w; the dump must have the heap, as createdump --withheap writes it", err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot list the JIT's code: %w", err)
	}
	err = runtime.Batch(func() error {
		return parallel.For(len(bodies), func(i int) error { s.identify(&bodies[i]); return nil })
	})
	if err != nil {
		return nil, err
	}

	out := &code.Source{Arch: code.AMD64, Partial: true}
	after := runtime.Target.NewCache()
	bodies = slices.DeleteFunc(bodies, func(b body) bool {
		if b.kept != nil && !s.unchanged(&b, after) {
			b.err = fmt.Errorf("it was freed while it was being read")
		}
		if b.err != nil {
			out.Skipped = append(out.Skipped, code.Skip{Name: cmp.Or(b.symbol.Name, b.start.String()), Reason: b.err.Error()})
		}
		return b.err != nil || b.code == nil
	})
	slices.SortStableFunc(bodies, func(a, b body) int { return strings.Compare(a.symbol.Name, b.symbol.Name) })
	out.Symbols = make([]code.Symbol, len(bodies))
	for i := range bodies {
		out.Symbols[i] = bodies[i].symbol
	}
	out.Loader = func(i int, want code.Facets, f *code.Function) error {
		if b := &bodies[i]; b.kept == nil {
			return s.describe(b, want, f)
		}
		copyFunction(f, bodies[i].kept)
		return nil
	}
	s.helpers() // so that a warning about them comes now
	return out, nil
}

// list finds the blocks in the code heaps. The runtime enters a method in a heap's
// map once it is complete, so the maps are read before, and apart from, all else.
func (s *source) list() (bodies []body, err error) {
	v := s.vm.View(s.vm.Target.NewCache())
	var used []process.Range
	for _, section := range v.Sections() {
		if !section.IsHeap() {
			continue
		}
		heap := v.Fork()
		for start := range heap.Blocks(section) {
			bodies = append(bodies, body{section: section, start: start})
		}
		used = append(used, heap.Used(section))
		if heap.Err != nil {
			bodies = append(bodies, body{start: section.Start, err: fmt.Errorf("a whole code heap: %w", heap.Err)})
		}
	}
	s.memory.Prefetch(used...)
	return bodies, v.Err
}

func (s *source) identify(b *body) {
	if b.err != nil {
		return
	}
	v := s.vm.View(s.memory)
	if b.code = v.Block(b.section, b.start); b.code == nil || v.Err != nil {
		b.err = v.Err
		return
	}
	if b.method = v.Method(b.code.Method); v.Err != nil {
		b.err = v.Err
		return
	}
	b.tier = v.Tier(b.code, b.method)
	version := b.tier.Name
	if b.tier.Name == vm.OSR {
		version += fmt.Sprintf(" IL_%04x", b.tier.OSREntry)
	}
	if context := s.loadContext(b.method.Type.Module); context != "" {
		version += " in " + context
	}
	parameters, result := v.Signature(b.method)
	b.symbol = code.Symbol{
		Name:    fmt.Sprintf("%s%s [%s]", b.method.Instantiated(), parameters, version),
		Key:     fmt.Sprintf("%s %s [%s]", v.Identity(b.method), result, version),
		Address: uint64(b.start), Size: b.code.Size(),
	}
	if b.section.Collectible {
		b.kept = new(code.Function)
		b.err = s.describe(b, code.AllFacets, b.kept)
	}
}

func (s *source) loadContext(m *vm.Module) string {
	if m == nil {
		return ""
	}
	if name, ok := s.contexts.Load(m.Addr); ok {
		return name.(string)
	}
	names, settled := vm.Steady(s.vm, 1, func(v *vm.View, _ int) string { return v.LoadContext(m) })
	if !settled[0] {
		names[0] = "an unknown load context"
	}
	name, _ := s.contexts.LoadOrStore(m.Addr, names[0])
	return name.(string)
}

// unchanged reports whether collectible code is still in its place.
func (s *source) unchanged(b *body, now process.Memory) bool {
	v := s.vm.View(now)
	return v.CodeAt(b.section, b.start) != nil && bytes.Equal(v.Stamp(b.code), s.vm.View(s.memory).Stamp(b.code))
}

// copyFunction fills f so that it shares no storage that a later Reset would reuse.
func copyFunction(f, from *code.Function) {
	*f = *from
	f.Blocks, f.Constants, f.Facts = slices.Clone(f.Blocks), slices.Clone(f.Constants), slices.Clone(f.Facts)
	for _, blocks := range [][]code.Block{f.Blocks, f.Constants} {
		for i := range blocks {
			blocks[i].Refs = slices.Clone(blocks[i].Refs)
		}
	}
	for i := range f.Facts {
		f.Facts[i].Targets = slices.Clone(f.Facts[i].Targets)
	}
}

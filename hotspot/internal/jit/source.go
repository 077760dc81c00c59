// Package jit presents the methods that HotSpot has compiled as a code.Source.
//
// Two runs of one program put everything at other addresses, and patch their
// call sites and barriers at other moments. So each address is replaced by what
// it names, and each patched field by what the bytecode asks for there.
package jit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
)

// A compiled is a copy of one nmethod, with all that it refers to named.
type compiled struct {
	blob   *vm.Blob
	symbol code.Symbol
	// blocks are the instructions and the stubs. constants may be empty.
	blocks    [2]code.Block
	constants code.Block
	// methods has the metadata entries that are methods, by index.
	methods []*method
	// objects has the oop table's entries by index, and then the references that
	// only the code has. Until they are named, a target's Index points here.
	objects []objectUse
	// handlers and nullChecks are the exception tables.
	handlers, nullChecks []int32
	unknown              string
}

// A method is a Java method under a name that is the same in every run.
type method struct {
	*vm.Method
	name     string // with its descriptor
	counters process.Addr
	locals   []vm.Local
	operands map[int]string // by bci
}

// Open copies the compiled methods that are in use. It stops nothing: a method
// that is replaced while it is being read is left out.
func Open(target *process.Target, library *process.Module, newReader func() *vm.Reader) (*code.Source, error) {
	r := newReader()
	var addrs []process.Addr
	var names *addressNames
	if err := r.Try(func() {
		names = newAddressNames(r, target, library)
		for block := range r.Blocks() {
			addrs = append(addrs, block.Start)
		}
	}); err != nil {
		return nil, fmt.Errorf("cannot read the code cache: %w", err)
	}
	all, skipped, err := copyAll(addrs, names, newReader)
	if err != nil {
		return nil, err
	}
	port := portOf(r.VM)
	s := &code.Source{Arch: port.arch, Partial: true, Skipped: skipped}
	if err := nameObjects(r, all); err != nil {
		s.Warnings = append(s.Warnings, fmt.Sprintf("the objects that compiled code refers to are not named: %v", err))
	}
	slices.SortFunc(all, func(a, b *compiled) int {
		return cmp.Or(strings.Compare(a.symbol.Name, b.symbol.Name), strings.Compare(a.symbol.Key, b.symbol.Key), a.blob.CompileID-b.blob.CompileID)
	})
	for _, c := range all {
		s.Symbols = append(s.Symbols, c.symbol)
	}
	writers := sync.Pool{New: func() any { return &factWriter{r: newReader(), port: port, registers: names.registers} }}
	s.Loader = func(i int, want code.Facets, f *code.Function) error {
		w := writers.Get().(*factWriter)
		defer writers.Put(w)
		return w.load(all[i], want, f)
	}
	return s, nil
}

// A copier copies methods on one goroutine.
type copier struct {
	*classNames
	names    *addressNames
	methods  map[process.Addr]*method
	metadata map[process.Addr]string
	unloaded vm.Count // as of when the maps were empty
}

func copyAll(addrs []process.Addr, names *addressNames, newReader func() *vm.Reader) (all []*compiled, skipped []code.Skip, err error) {
	const batch = 64 // neighbours share their cached memory
	var mu sync.Mutex
	err = parallel.ForWith((len(addrs)+batch-1)/batch, func(cp *copier, n int) error {
		// What is cached may belong to a class that has made way for another.
		if cp.names == nil || cp.unloaded.Blind || cp.r.Unloaded() != cp.unloaded {
			r := newReader()
			*cp = copier{newClassNames(r), names, map[process.Addr]*method{}, map[process.Addr]string{}, r.Unloaded()}
		}
		for _, addr := range addrs[n*batch : min((n+1)*batch, len(addrs))] {
			c, err := cp.copyChecked(addr)
			mu.Lock()
			if err != nil {
				skipped = append(skipped, code.Skip{Name: cmp.Or(c.symbol.Name, fmt.Sprintf("the method at %v", addr)), Reason: err.Error()})
			} else if c != nil {
				all = append(all, c)
			}
			mu.Unlock()
		}
		return nil
	})
	slices.SortFunc(skipped, func(a, b code.Skip) int { return strings.Compare(a.Name, b.Name) })
	return all, skipped, err
}

// copyChecked returns nil for a blob that is not, or no longer, a method in use.
func (cp *copier) copyChecked(addr process.Addr) (c *compiled, err error) {
	r := cp.r
	for range 2 {
		c = &compiled{}
		if r.Try(func() { c.blob = r.Blob(addr) }) != nil || c.blob.NMethod == nil || !c.blob.InUse {
			return nil, nil
		}
		err = r.Try(func() { cp.copy(c) })
		gone := false
		if r.Try(func() { gone = !r.Still && !r.Unchanged(c.blob) }) != nil || gone {
			return nil, nil
		}
		if err == nil {
			break
		}
		r.Refresh() // the method may be newer than the cache
	}
	return c, err
}

func (cp *copier) copy(c *compiled) {
	r, b := cp.r, c.blob
	root := cp.method(b.Method)
	variant := b.Compiler + profilingOf(b.Level)
	if b.Kind == vm.CompiledBlob && b.EntryBCI >= 0 {
		variant += fmt.Sprintf(":osr@%d", b.EntryBCI)
	}
	c.symbol = code.Symbol{
		Name:    strings.TrimSuffix(root.name, root.Descriptor) + root.Signature() + ":" + variant,
		Key:     root.name + ":" + variant,
		Address: uint64(b.Code.Start), Size: b.Code.Size(),
	}
	if c.symbol.Scope = cp.loaderName(root.Class); c.symbol.Scope != "" {
		c.symbol.Key = c.symbol.Scope + "/" + c.symbol.Key
	}
	content := slices.Clone(r.Read(process.Range{Start: b.Constants.Start, End: b.Code.End})) // its patch sites get settled
	stubs := b.Stubs
	if b.Kind == vm.NativeWrapperBlob && (stubs <= b.Code.Start || stubs > b.Code.End) {
		stubs = b.Code.End
	}
	if b.Constants.Start > b.Code.Start || stubs < b.Code.Start || stubs > b.Code.End {
		r.Failf("its sections are out of order")
	}
	if !r.OK() {
		return
	}
	block := func(name string, start, end process.Addr) code.Block {
		return code.Block{Name: name, Address: uint64(start), Bytes: content[start-b.Constants.Start : end-b.Constants.Start]}
	}
	c.constants = block("constants", b.Constants.Start, b.Code.Start)
	c.blocks = [2]code.Block{block("", b.Code.Start, stubs), block("stubs", stubs, b.Code.End)}
	r.Preload(b)
	if b.Kind == vm.CompiledBlob {
		c.handlers, c.nullChecks = r.Int32s(b.Handlers), r.Int32s(b.NullChecks)
	}
	c.methods = make([]*method, 1+r.Count(b.Metadata.Size()/vm.Word, "metadata table"))
	c.methods[0] = root
	for _, desc := range r.PCDescs(b) {
		scopes := r.Scopes(b, desc)
		r.CheckScopes(b, scopes)
		for _, scope := range scopes {
			if entry := r.Slot(b.Metadata, scope.Method); r.OK() && c.methods[scope.Method] == nil {
				c.methods[scope.Method] = cp.method(entry)
			}
		}
	}
	c.objects = make([]objectUse, 1+r.Count(b.Oops.Size()/vm.Word, "oop table"))
	for i := 1; i < len(c.objects); i++ {
		c.objects[i] = objectUse{at: b.Oops.Start + process.Addr(i-1)*vm.Word, size: vm.Word}
	}
	if r.OK() {
		(&linker{copier: cp, c: c}).link()
	}
}

// profilingOf says what the code of a CompLevel records as it runs.
func profilingOf(level int) string {
	switch level {
	case 2:
		return "-counting"
	case 3:
		return "-profiling"
	}
	return ""
}

func (cp *copier) method(addr process.Addr) *method {
	if m := cp.methods[addr]; m != nil {
		return m
	}
	r := cp.r
	m := &method{Method: r.Method(addr), operands: map[int]string{}}
	m.name = cp.className(m.Class) + strings.TrimPrefix(m.Name, m.Class.Name) + m.Descriptor
	if m.counters, m.locals = r.MethodCounters(m.Method), r.Locals(m.Method); r.OK() {
		cp.methods[addr] = m
	}
	return m
}

// metadataName names a class, a method or a method's profile. Only a vtable says
// which it is, and those have no symbols in a stripped VM; but each has a shape
// that the others cannot have.
func (cp *copier) metadataName(addr process.Addr) (name string) {
	if name, ok := cp.metadata[addr]; ok {
		return name
	}
	r := cp.r
	for _, read := range [...]func(){
		func() { name = "method " + cp.method(addr).name },
		func() {
			if m := r.ProfiledMethod(addr); m != nil {
				name = "profile of " + cp.method(m.Addr).name
			}
		},
		func() {
			if class := r.Class(addr); r.Ancestor(class, "java.lang.Object") != nil {
				name = "class " + cp.className(class)
			}
		},
	} {
		if name = ""; r.Try(read) == nil && name != "" {
			cp.metadata[addr] = name
			return name
		}
	}
	return ""
}

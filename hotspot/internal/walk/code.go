// Package walk steps through HotSpot's frames: the interpreter's, the compilers', and
// those of the stubs between them. amd64.go and arm64.go have what differs by architecture.
//
// A frame that is at a call has the size its blob states. One that was stopped
// anywhere else may be half built, so its caller is found by running the code
// ahead until the frame's shape is certain (see lookahead.go).
package walk

import (
	"slices"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

// Code remembers what each place in a VM's generated code means. It serves many
// steppers at once.
type Code struct {
	// Fixed after NewCode.
	vm             *vm.VM
	cpu            *processor
	ranges         []process.Range
	layout         vm.InterpreterFrame
	callStubReturn process.Addr
	// everyPC is set if the compilers describe every instruction, and not only safepoints.
	everyPC bool

	mu      sync.Mutex
	r       *vm.Reader
	sites   map[process.Addr]*site
	methods map[process.Addr]*method
	shapes  map[process.Addr]*codeletShape
	// entrySize is read when a virtual thread is first met.
	entrySize process.Addr
	history
	slotCache
}

// NewCode takes over a reader.
func NewCode(r *vm.Reader) (*Code, error) {
	c := &Code{
		vm: r.VM, cpu: processorOf(r.VM), r: r, layout: r.InterpreterFrame(),
		sites: map[process.Addr]*site{}, methods: map[process.Addr]*method{}, shapes: map[process.Addr]*codeletShape{},
	}
	return c, r.Try(func() {
		c.ranges, c.callStubReturn = r.CodeRanges(), r.CallStubReturn()
		c.everyPC = r.Enabled("DebugNonSafepoints")
		c.observeLocked()
	})
}

// contains reports whether pc is in the code cache.
func (c *Code) contains(pc process.Addr) bool {
	for _, r := range c.ranges {
		if r.Contains(pc) {
			return true
		}
	}
	return false
}

// resolve runs fn, which reads code and metadata and must be called with the
// lock held. It tries again if the cache may be at fault: the code may be newer
// than it, or may have been freed meanwhile.
func (c *Code) resolve(fn func()) error {
	const attempts = 3
	var err error
	for attempt := range attempts {
		err = c.r.Try(fn)
		if !c.observeLocked() && (err == nil || attempt > 0 || c.r.Still) {
			break
		}
		c.r.Refresh()
	}
	return err
}

// A method is a Java method, ready to go into a frame.
type method struct {
	*vm.Method
	signature string
	permanent struct{ is, known bool } // see wasLoaded
	variables map[int][]Variable       // by bci, once they are asked for
}

// adopt must be called with the lock held.
func (c *Code) adopt(m *vm.Method) *method {
	if known := c.methods[m.Addr]; known != nil && known.Method == m {
		return known
	}
	adopted := &method{Method: m, signature: m.Signature()}
	if c.r.OK() {
		c.methods[m.Addr] = adopted
	}
	return adopted
}

func (c *Code) method(addr process.Addr) (m *method, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m = c.methods[addr]; m == nil {
		err = c.resolve(func() { m = c.adopt(c.r.Method(addr)) })
	}
	return m, err
}

// Classes returns, by name, the classes whose methods have been met in frames.
func (c *Code) Classes() (classes []*vm.Class) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.methods {
		classes = append(classes, m.Class)
	}
	slices.SortFunc(classes, func(a, b *vm.Class) int { return strings.Compare(a.Name, b.Name) })
	return slices.Compact(classes)
}

// A site is one address in generated code.
type site struct {
	blob *vm.Blob
	// root is the method of compiled code, and scopes are the methods active there if
	// it is a safepoint. They are read only for a frame, not for a word that is tried as one.
	root   *method
	scopes []scope
	// entersContinuation marks the code of Continuation.enterSpecial.
	entersContinuation bool
	// settled says that the frame has its blob's size there.
	settled bool
	// returnedTo says that a return address can have this value.
	returnedTo bool
	// barrier marks the stub that a virtual thread returns through when its
	// older frames are in the heap.
	barrier bool
	// inHandler and inTrampoline mark two kinds of code among a compiled method's stubs.
	inHandler, inTrampoline bool
	codelet                 vm.Codelet
}

type scope struct {
	method    *method
	bci, line int
	monitors  []vm.MonitorValue
	locals    uint32 // as in vm.Scope
}

// site returns the site of a frame, or nil and the reason.
func (c *Code) site(pc process.Addr) (s *site, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s = c.sites[pc]; s != nil && (s.root != nil || s.blob.NMethod == nil) {
		return s, nil
	}
	return c.keepSite(pc, func() *site { return c.withMethods(c.readSite(pc), pc) })
}

// inSameBlob is for a pc in the code cache.
func (c *Code) inSameBlob(pc, other process.Addr) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, err := c.siteLocked(pc)
	return err == nil && s.blob.Code.Contains(other)
}

// siteLocked returns a site that may lack its methods.
func (c *Code) siteLocked(pc process.Addr) (s *site, err error) {
	if s = c.sites[pc]; s != nil {
		return s, nil
	}
	return c.keepSite(pc, func() *site { return c.readSite(pc) })
}

func (c *Code) keepSite(pc process.Addr, read func() *site) (s *site, err error) {
	if err = c.resolve(func() { s = read() }); err != nil {
		return nil, err
	}
	c.sites[pc] = s
	c.noteSeen(s.blob.ID())
	return s, nil
}

func (c *Code) withMethods(s *site, pc process.Addr) *site {
	if b := s.blob; b.NMethod != nil {
		s.root = c.adopt(c.r.Method(b.Method))
		s.entersContinuation = s.root.Name == EnterSpecial
		if desc, ok := c.r.PCDescFrom(b, pc); ok && desc.PC == pc {
			s.scopes = c.scopes(b, desc)
		}
	}
	return s
}

// entryFrameSize returns the size of enterSpecial's frame, or zero if it cannot be told.
func (c *Code) entryFrameSize() process.Addr {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entrySize == 0 {
		_ = c.r.Try(func() { c.entrySize = c.r.EntryFrameSize() })
	}
	return c.entrySize
}

func (c *Code) readSite(pc process.Addr) *site {
	r := c.r
	b := r.BlobAt(pc)
	s := &site{blob: b}
	if pc < b.Code.Start || pc > b.Code.End {
		r.Failf("%v is not in the code of a blob", pc)
		return s
	}
	marks := c.marksAt(b, pc)
	s.settled = c.isSettled(b, pc)
	s.returnedTo = s.settled || marks.followsCall
	switch b.Kind {
	case vm.InterpreterBlob:
		s.codelet = r.CodeletAt(pc)
		s.returnedTo = s.returnedTo || s.resumesInterpreter()
	case vm.CompiledBlob:
		s.returnedTo = s.returnedTo || s.deoptimizes(pc)
		s.inHandler, s.inTrampoline = c.isInHandler(b, pc), marks.inTrampoline
	case vm.StubBlob:
		s.barrier = strings.HasPrefix(b.Name, "StubRoutines") && marks.loadsEntry
		s.returnedTo = s.returnedTo || s.barrier
	}
	return s
}

func (c *Code) marksAt(b *vm.Blob, pc process.Addr) marks {
	code := c.r.Read(process.Range{Start: pc - marksWithin, End: min(pc+marksWithin, b.Code.End)})
	if len(code) < marksWithin {
		return marks{}
	}
	return c.cpu.readMarks(code[:marksWithin], code[marksWithin:])
}

// isSettled reports whether a frame has its blob's size at pc.
func (c *Code) isSettled(b *vm.Blob, pc process.Addr) bool {
	_, isSafepoint := c.r.OopMapAt(b, pc)
	return isSafepoint && (b.NMethod != nil || !c.marksAt(b, pc).dropsSlack)
}

// isInHandler tells a method's handlers of exceptions and deoptimisation from the stubs
// of its calls, which lie before and after them.
func (c *Code) isInHandler(b *vm.Blob, pc process.Addr) bool {
	for _, handler := range [...]process.Addr{b.ExceptionHandler, b.DeoptHandler, b.DeoptMHHandler} {
		if handler < b.Stubs || handler > pc {
			continue
		}
		code := c.r.Read(process.Range{Start: handler, End: pc})
		for p := range paths(machine{cpu: c.cpu, pc: handler}, handler, code, func(at process.Addr) bool { return at == pc }) {
			if p.ending == arrived {
				return true
			}
		}
	}
	return false
}

func (c *Code) scopes(b *vm.Blob, desc vm.PCDesc) []scope {
	var scopes []scope
	all := c.r.Scopes(b, desc)
	c.r.CheckScopes(b, all)
	for _, s := range all {
		m := c.r.Method(c.r.Slot(b.Metadata, s.Method))
		scopes = append(scopes, scope{c.adopt(m), s.BCI, m.Line(s.BCI), c.r.Monitors(b, s.Monitors), s.Locals})
	}
	return scopes
}

// resumesInterpreter reports whether the site is one that the interpreter pushes
// as a return address, without a call.
func (s *site) resumesInterpreter() bool {
	return strings.HasSuffix(s.codelet.Name, "return entry points") || s.codelet.Name == "deoptimization entry points"
}

func (s *site) deoptimizes(pc process.Addr) bool {
	return s.blob.Kind == vm.CompiledBlob && (pc == s.blob.DeoptHandler || pc == s.blob.DeoptMHHandler)
}

// invokes reports whether a call site names a method of the callee's name and descriptor.
func (c *Code) invokes(from callSite, callee *method) (does bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	want := strings.TrimPrefix(callee.Name, callee.Class.Name) + callee.Descriptor
	err := c.r.Try(func() {
		does = strings.HasSuffix(c.r.Operand(from.method.Method, from.bci, vm.MethodOperand, func(string) string { return "" }), want)
	})
	return does && err == nil
}

// savedRegister says where, from its SP, a stub's frame keeps a register of its caller.
func (c *Code) savedRegister(b *vm.Blob, pc process.Addr, register uint32) (offset process.Addr, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.r.Try(func() {
		m, _ := c.r.OopMapAt(b, pc)
		for _, v := range c.r.Values(m) {
			if v.Kind == vm.SavedRegister && v.Base.Index == register && v.Place.OnStack {
				offset, ok = process.Addr(v.Place.Index), true
			}
		}
	})
	return offset, ok && err == nil
}

// Package walk steps through HotSpot's frames on x86-64: the interpreter's, the
// compilers', and those of the stubs between them.
//
// A frame that is at a call has the size its blob states. One that was stopped
// anywhere else may be half built, so its caller is found by running the code
// ahead until the frame's shape is certain (see lookahead.go).
package walk

import (
	"strings"
	"sync"
	"time"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

// Code remembers what each place in a VM's generated code means. It serves many
// steppers at once.
type Code struct {
	// Fixed after NewCode.
	vm             *vm.VM
	ranges         []process.Range
	layout         vm.InterpreterFrame
	callStubReturn process.Addr
	// everyPC is set if the compilers describe every instruction, and not only safepoints.
	everyPC bool

	mu        sync.Mutex
	r         *vm.Reader
	sites     map[process.Addr]*site
	methods   map[process.Addr]*method
	shapes    map[process.Addr]*codeletShape
	refreshed time.Time

	// A class that was unloaded after a stack was copied may have left its memory
	// to another. So a method that is first seen after an unloading is trusted only
	// in stacks copied since, unless it cannot be unloaded.
	unloaded   uint64
	unloadedAt time.Time // when that was last seen to change
}

const (
	// maxAge is how long what was read of a live VM's code is taken to hold.
	maxAge = 10 * time.Millisecond
	// maxSampleAge is how long before its walk a stack may have been copied.
	maxSampleAge = time.Second
)

// NewCode takes over a reader.
func NewCode(r *vm.Reader) (*Code, error) {
	c := &Code{
		vm: r.VM, r: r, layout: r.InterpreterFrame(), refreshed: time.Now(),
		sites: map[process.Addr]*site{}, methods: map[process.Addr]*method{}, shapes: map[process.Addr]*codeletShape{},
	}
	return c, r.Try(func() {
		c.ranges, c.callStubReturn, c.unloaded = r.CodeRanges(), r.CallStubReturn(), r.Unloaded()
		c.everyPC = r.Enabled("DebugNonSafepoints")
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

// Refresh catches up with the VM, so that no class unloaded so far casts doubt
// on a stack that is copied from now on.
func (c *Code) Refresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refresh()
}

func (c *Code) age() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.r.Still && time.Since(c.refreshed) > maxAge {
		c.refresh()
	} else {
		c.noteUnloading() // what is cached must not be older than the stack
	}
}

func (c *Code) refresh() {
	c.r.Refresh()
	clear(c.sites)
	c.refreshed = time.Now()
	c.noteUnloading()
}

// noteUnloading forgets all classes if any has been unloaded, and says so.
func (c *Code) noteUnloading() bool {
	now := c.unloaded
	if c.r.Still || c.r.Try(func() { now = c.r.Unloaded() }) != nil || now == c.unloaded {
		return false
	}
	c.unloaded, c.unloadedAt = now, time.Now()
	c.r.Forget()
	clear(c.sites)
	clear(c.methods)
	return true
}

// resolve runs fn, which reads code and metadata and must be called with the
// lock held. It tries again if the cache may be at fault: the code may be newer
// than it, or classes were unloaded meanwhile.
func (c *Code) resolve(fn func()) error {
	const attempts = 3
	var err error
	for attempt := range attempts {
		err = c.r.Try(fn)
		if !c.noteUnloading() && (err == nil || attempt > 0 || c.r.Still) {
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
	// since is the time before which another method may have had its address.
	since time.Time
}

// adopt must be called with the lock held.
func (c *Code) adopt(m *vm.Method) *method {
	if known := c.methods[m.Addr]; known != nil && known.Method == m {
		return known
	}
	adopted := &method{Method: m, signature: m.Signature()}
	if !c.unloadedAt.IsZero() {
		permanent := false
		_ = c.r.Try(func() { permanent = c.r.Permanent(m.Class) }) // unreadable is not permanent
		if !permanent {
			adopted.since = c.unloadedAt
		}
	}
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

// A site is one address in generated code.
type site struct {
	blob *vm.Blob
	// scopes are the methods active there, if it is a safepoint of compiled code.
	scopes []scope
	// settled says that the frame has its blob's size there.
	settled bool
	// returnedTo says that a return address can have this value.
	returnedTo bool
	// barrier marks the stub that a virtual thread returns through when its
	// older frames are in the heap.
	barrier bool
	codelet vm.Codelet
}

type scope struct {
	method   *method
	line     int
	monitors []vm.MonitorValue
}

func (c *Code) site(pc process.Addr) (s *site, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.siteLocked(pc)
}

func (c *Code) siteLocked(pc process.Addr) (s *site, err error) {
	if s = c.sites[pc]; s == nil {
		if err = c.resolve(func() { s = c.readSite(pc) }); err == nil {
			c.sites[pc] = s
		}
	}
	return s, err
}

// barrierStart is "mov rsp, [r15+disp32]", which loads the continuation's entry.
const barrierStart = "\x49\x8b\xa7"

func (c *Code) readSite(pc process.Addr) *site {
	r := c.r
	b := r.BlobAt(pc)
	s := &site{blob: b}
	if pc < b.Code.Start || pc > b.Code.End {
		r.Failf("%v is not in the code of a blob", pc)
		return s
	}
	if b.NMethod != nil {
		if desc, ok := r.PCDescFrom(b, pc); ok && desc.PC == pc {
			s.scopes = c.scopes(b, desc)
		}
	}
	_, s.settled = r.OopMapAt(b, pc)
	s.returnedTo = s.settled || followsCall(r.Bytes(pc-longestCall, longestCall))
	switch b.Kind {
	case vm.InterpreterBlob:
		s.codelet = r.CodeletAt(pc)
		s.returnedTo = s.returnedTo || s.resumesInterpreter()
	case vm.CompiledBlob:
		s.returnedTo = s.returnedTo || s.deoptimizes(pc)
	case vm.StubBlob:
		s.barrier = strings.HasPrefix(b.Name, "StubRoutines") && string(r.Bytes(pc, uint64(len(barrierStart)))) == barrierStart
		s.returnedTo = s.returnedTo || s.barrier
	}
	return s
}

func (c *Code) scopes(b *vm.Blob, desc vm.PCDesc) []scope {
	var scopes []scope
	for _, s := range c.r.Scopes(b, desc) {
		m := c.r.Method(c.r.Slot(b.Metadata, s.Method))
		scopes = append(scopes, scope{c.adopt(m), m.Line(s.BCI), c.r.Monitors(b, s.Monitors)})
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

const longestCall = 6

// followsCall reports whether the bytes end in one of the calls that HotSpot emits.
func followsCall(before []byte) bool {
	if len(before) != longestCall {
		return false
	}
	indirect := func(length int, mod byte) bool {
		return before[longestCall-length] == 0xff && before[longestCall-length+1]&0xf8 == mod<<6|2<<3
	}
	return before[1] == 0xe8 || indirect(2, 3) || indirect(2, 0) || indirect(3, 1) || indirect(6, 2) || indirect(6, 0)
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

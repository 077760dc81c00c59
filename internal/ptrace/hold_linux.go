package ptrace

import (
	"errors"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/mapfile"
)

// Why an order fails.
var (
	ErrGone   = errors.New("the thread exited")
	ErrLapsed = errors.New("sonde was suspended, so the process was let go")
	ErrStuck  = errors.New("the thread does not run; its cgroup may be frozen")
	ErrTaken  = errors.New("the process has just taken that address")
)

// A Thread is what became of a thread that was to be held.
type Thread struct {
	TID   int
	State State
	// PC and SP are where it is, if it is held.
	PC, SP uint64
	// Regs is set if it is Stopped or Finishing.
	Regs Regs
	// TLS is its thread pointer, from All. It is 0 where that is not known.
	TLS uint64
	// GroupStop says that the process is stopped by job control. It stays so.
	GroupStop bool
}

// A State is how far a thread is held.
type State int

const (
	// Stopped is in a ptrace stop.
	Stopped State = iota
	// Finishing is in the kernel, doing the rest of a call that an earlier stop cut. It is held, but cannot be moved.
	Finishing
	// Asleep was left in its call. All holds it there, and Stop does not.
	Asleep
	// Late has not stopped yet. From All, it is in uninterruptible sleep, and will stop before it runs any code.
	Late
	// Refused may not be traced.
	Refused
	// Gone has exited, or never runs user code.
	Gone
)

// An Edit gives a stopped thread the registers in Data, or without a TID writes Data to memory, whatever its protection.
type Edit struct {
	TID  int
	Addr uint64
	Data []byte
}

// A Call is a system call for the process to make.
type Call struct {
	Number uint64
	Args   [6]uint64
	// String, if set, is put at StubString.
	String string
	// Opens says that the result is a descriptor, which the process closes when the hold ends.
	Opens bool
}

// Name names the call.
func (c Call) Name() string { return Host().SyscallName(int(c.Number)) }

// A Hold is a time in which threads stand still. The tracer ends it by itself if
// sonde is suspended; every order then fails with ErrLapsed, and has no effect.
type Hold struct {
	ask      func(*order) *answer
	pid      int
	begun    bool
	released bool
	err      error // of the release
	pause    time.Duration
	gates    gates
}

// Hold calls fn, releases every thread, and returns the longest time for which one was held.
func (h *Helper) Hold(pid int, fn func(*Hold) error) (time.Duration, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.start(pid); err != nil {
		return 0, err
	}
	// With the privilege, do not be preempted while others wait.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if priority, err := unix.Getpriority(unix.PRIO_PROCESS, unix.Gettid()); err == nil && unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), -20) == nil {
		const bias = 20 // the call returns 20 minus the nice value
		defer func() { _ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), bias-priority) }()
	}
	return (&Hold{ask: h.ask, pid: pid}).run(fn)
}

func (h *Hold) run(fn func(*Hold) error) (pause time.Duration, err error) {
	defer func() {
		_ = h.Release() // fn has asked, if it matters
		pause = h.pause
	}()
	return 0, mapfile.Guard(func() error { return fn(h) })
}

func (h *Hold) order(o *order) *answer {
	o.first, h.begun = !h.begun, true
	a := h.ask(o)
	if errors.Is(a.err, errHelperLost) {
		h.gates.liftIn(h.pid)
	}
	h.pause, h.gates = max(h.pause, a.pause), gates{}
	for _, gate := range a.gates {
		h.gates[gate.Addr] = gate.Data
	}
	return a
}

// Release ends the hold. An error says that it had ended before, so that what was read meanwhile may be torn.
func (h *Hold) Release() error {
	if !h.released {
		h.released, h.err = true, h.order(&order{op: opRelease}).err
	}
	return h.err
}

// Stop releases the threads of the last Stop, and returns those of some others
// that stop first, sleep, or cannot be stopped; none if the patience is spent.
// With sleepers it also stops those that sleep where that does no harm.
func (h *Hold) Stop(tids []int, sleepers bool, patience time.Duration) ([]Thread, error) {
	a := h.order(&order{op: opStop, tids: tids, flag: sleepers, patience: patience})
	return a.threads, a.err
}

// All keeps every thread from running user code, or returns one that is Refused.
// With toChange none is Late, so that it is known where each one is.
func (h *Hold) All(patience time.Duration, toChange bool) ([]Thread, error) {
	a := h.order(&order{op: opHoldAll, flag: toChange, patience: patience})
	return slices.DeleteFunc(a.threads, func(t Thread) bool { return t.State == Gone }), a.err
}

// Uncover corrects data, which was read from addr, where All has changed the code.
func (h *Hold) Uncover(addr uint64, data []byte) {
	h.gates.overlap(addr, data, func(b *byte, covered []byte, i int) { *b = covered[i] })
}

// Edit makes changes in order, until one fails. Suspending or killing sonde does not part them.
func (h *Hold) Edit(edits []Edit) error { return h.order(&order{op: opEdit, edits: edits}).err }

// A Caller is the thread that makes a hold's system calls.
type Caller struct {
	Thread
	// Filters are its seccomp programs, and AllFilters says that there are no others.
	Filters    [][]byte
	AllFilters bool
}

// Borrow picks the Caller, after All.
func (h *Hold) Borrow(patience time.Duration) (*Caller, error) {
	a := h.order(&order{op: opBorrow, patience: patience})
	if a.err != nil {
		return nil, a.err
	}
	return &Caller{a.threads[0], a.programs, a.flag}, nil
}

// Call has the Caller make system calls until one fails, from StubSize unused bytes of code at stub.
func (h *Hold) Call(stub uint64, calls []Call) ([]uint64, error) {
	a := h.order(&order{op: opCall, addr: stub, calls: calls})
	return a.results, a.err
}

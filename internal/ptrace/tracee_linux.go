package ptrace

import (
	"encoding/binary"
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/process/arch"
)

// A tracee is a thread as the tracer knows it.
type tracee struct {
	tracer *tracer
	tid    int
	state  state
	// watcher is the OS thread that seized it, or nil for the tracer's own.
	watcher *watcher

	// As of its last stop. regs are the program's own, even while the thread finishes a call.
	regs      Regs
	signal    unix.Signal // it was about to take this, and gets it back
	groupStop bool        // job control has stopped the process, which stays so
	since     time.Time

	cut    *call
	finish finish
	taken  takenError

	// asleep is where it slept when a gate was known to be in its way, and wasGated says that this is so.
	asleep   place
	wasGated bool

	// seenAsleep says that it has slept in a call since this hold seized it.
	seenAsleep bool
	// uncuttable says that it was interrupted in a wait that no stop ends.
	uncuttable bool

	progress progress
	// sleptIn is the call in which it was last seen asleep, and noted the sleep in which it was seized.
	sleptIn *call
	noted   sleep
	woke    wake
	seized  activity // see isPastSigreturn
	flags   uint64   // the kernel's PF_ bits, once read
	refusal error
	refused time.Time
}

type state int

const (
	free        state = iota
	seized            // traced, but not disturbed
	interrupted       // told to stop
	stopped
	finishing // in a step of its cut call
	dead
)

// request makes a ptrace request, from the OS thread that may.
func (t *tracee) request(request int, addr uintptr, data unsafe.Pointer) (err error) {
	t.watcher.do(func() {
		if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t.tid), addr, uintptr(data), 0, 0); errno != 0 {
			err = errno
		}
	})
	return err
}

// command makes a request whose data is a number.
func (t *tracee) command(request int, data uintptr) (err error) {
	t.watcher.do(func() {
		// PTRACE_SEIZE can block, so the scheduler is told.
		if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t.tid), 0, data, 0, 0); errno != 0 {
			err = errno
		}
	})
	return err
}

func (t *tracee) regset(request int, note uintptr, data []byte) error {
	vector := unix.Iovec{Base: &data[0]}
	vector.SetLen(len(data))
	return t.request(request, note, unsafe.Pointer(&vector))
}

const ntPRStatus = 1

func (t *tracee) load() (Regs, error) {
	regs := make(Regs, 8*Host().PRStatus.Words)
	return regs, t.regset(unix.PTRACE_GETREGSET, ntPRStatus, regs)
}

func (t *tracee) store(regs Regs) error { return t.regset(unix.PTRACE_SETREGSET, ntPRStatus, regs) }

// threadPointer returns 0 if it cannot be read without a stop.
func (t *tracee) threadPointer() uint64 {
	const wordFSBase, ntARMTLS = 21, 0x401
	pointer := make(Regs, 8)
	switch {
	case Host() == arch.AMD64 && (t.state == stopped || t.state == finishing):
		return t.regs.Word(wordFSBase)
	case t.state == stopped:
		_ = t.regset(unix.PTRACE_GETREGSET, ntARMTLS, pointer) // fails only if the thread was killed
	}
	return pointer.Word(0)
}

// words reads memory, and gives zeros where it cannot.
func (t *tracee) words(addr uint64, n int) []uint64 {
	data, words := make([]byte, 8*n), make([]uint64, n)
	if n > 0 && t.tracer.read(addr, data) == nil {
		_, _ = binary.Decode(data, binary.LittleEndian, words)
	}
	return words
}

func (t *tracee) writeWords(addr uint64, words []uint64) error {
	data, _ := binary.Append(nil, binary.LittleEndian, words)
	return t.write(addr, data)
}

func (t *tracee) write(addr uint64, data []byte) error { return t.tracer.write(addr, data) }

// seize takes hold of a free thread, which runs or sleeps on, and reports whether it is held.
func (t *tracee) seize(w *watcher) bool {
	if t.state != free {
		return t.state != dead
	}
	t.watcher = w
	// A system-call stop then shows as no valid signal, which the kernel drops if the tracer dies.
	options := uintptr(unix.PTRACE_O_TRACESYSGOOD)
	if t.tracer.all {
		options |= unix.PTRACE_O_TRACEFORK // see spareChild
	}
	switch t.refusal = t.command(unix.PTRACE_SEIZE, options); {
	case t.refusal == nil:
		t.state, t.refused, t.seized, t.noted = seized, time.Time{}, activity{}, sleep{}
		t.tracer.track(t)
	case errors.Is(t.refusal, unix.ESRCH), t.hasExited():
		t.state = dead
	case t.refused.IsZero():
		t.refused = time.Now()
	}
	return t.state == seized
}

// interrupt tells a thread to stop.
func (t *tracee) interrupt() {
	if t.seize(nil) && t.state == seized {
		t.state, t.since = interrupted, time.Now()
		_ = t.command(unix.PTRACE_INTERRUPT, 0) // an exit shows at the next poll
	}
}

// resume lets a stopped thread run, still traced, with the signal that it was about to take.
func (t *tracee) resume(request int) error {
	signal := t.signal
	t.signal = 0
	return t.command(request, uintptr(signal))
}

// A stop is the si_code of a ptrace stop.
type stop int32

func (s stop) atSyscall() bool { return s == stop(unix.SIGTRAP)|0x80 }
func (s stop) event() int      { return int(max(s, 0) >> 8) }

// nextStop reports a stop that the thread is in, or marks it dead.
func (t *tracee) nextStop() (stop, bool) {
	// A watcher is asked only if there is news. Otherwise PTRACE_GETSIGINFO comes
	// first, because a wait of the program's own for its child may have collected the stop.
	if t.watcher != nil {
		if e, err := peek(t.tid, unix.WSTOPPED|unix.WEXITED); err == nil && e.pid == 0 {
			return 0, false
		}
	}
	var info unix.Siginfo
	switch err := t.request(unix.PTRACE_GETSIGINFO, 0, unsafe.Pointer(&info)); {
	case errors.Is(err, unix.EINVAL): // the group stop of a command from Start, which was not seized
		t.signal, t.groupStop = 0, true
		return unix.PTRACE_EVENT_STOP << 8, true
	case err != nil:
		t.checkAlive()
		return 0, false
	}
	s := stop(info.Code)
	t.signal, t.groupStop = 0, s.event() == unix.PTRACE_EVENT_STOP && unix.Signal(info.Signo) != unix.SIGTRAP
	if s.event() == 0 && !s.atSyscall() {
		t.signal = unix.Signal(info.Signo)
	}
	return s, true
}

func (t *tracee) checkAlive() {
	switch e, err := peek(t.tid, unix.WEXITED); {
	case err != nil && t.tid != t.tracer.pid:
		t.tracer.rename(t) // a thread that execs takes the process's number
	case err != nil || e.exited():
		t.state = dead
	}
}

// poll takes any stop that a traced thread has come to.
func (t *tracee) poll() {
	if t.state == free || t.state == stopped || t.state == dead {
		return
	}
	s, ok := t.nextStop()
	switch {
	case !ok:
		t.since = time.Now() // it ran until now at least
	case s.event() == unix.PTRACE_EVENT_FORK:
		t.spareChild()
	case t.state == finishing:
		t.followStep(s.atSyscall())
	case s.atSyscall() && t.taken.result != 0:
		t.giveError()
	default:
		var err error
		if t.regs, err = t.load(); err != nil {
			return // it was killed
		}
		wasTold := t.state == interrupted
		if t.markStopped(); !t.groupStop {
			t.findCut(wasTold)
		}
	}
}

func (t *tracee) markStopped() {
	if t.state != interrupted {
		t.since = time.Now()
	}
	t.state = stopped
	t.progress.stops++
}

// stepPatience bounds the wait for a thread that has only a few instructions to run.
const stepPatience = 5 * time.Second

// runUntil runs a stopped thread to a wanted stop. It is given its signal, and any that arrive meanwhile.
func (t *tracee) runUntil(request int, patience time.Duration, wanted func(stop) bool) error {
	for {
		if t.resume(request) != nil {
			return ErrGone
		}
		t.state = seized
		s, ok := t.nextStop()
		for start := time.Now(); !ok; s, ok = t.nextStop() {
			if t.state == dead {
				return ErrGone
			}
			if time.Since(start) > patience {
				t.interrupt()
				return ErrStuck
			}
			nap(start)
		}
		if t.state = stopped; wanted(s) {
			return nil
		}
	}
}

// release lets a stopped thread go: into the rest of its call, if that was cut, and otherwise for good.
func (t *tracee) release() {
	if !t.beginStep() && !t.trail() {
		t.detach()
	}
}

func (t *tracee) detach() {
	t.cut, t.wasGated, t.uncuttable = nil, false, false
	if t.state = free; t.resume(unix.PTRACE_DETACH) != nil {
		t.state = seized // it was killed, and is ours to collect
	}
}

// An event is the part of a siginfo_t that waitid fills.
type event struct {
	_, _, code, _  int32
	pid, _, status int32
	_              [100]byte
}

func (e *event) exited() bool {
	const cldExited, cldKilled, cldDumped = 1, 2, 3
	const stopMark = 0x7f // of a wait status, which gVisor gives as the signal that killed a thread in a ptrace stop
	return e.pid != 0 && (e.code == cldExited || e.code == cldKilled && e.status != stopMark || e.code == cldDumped)
}

func peek(tid, options int) (e event, err error) {
	if _, _, errno := unix.RawSyscall6(unix.SYS_WAITID, unix.P_PID, uintptr(tid), uintptr(unsafe.Pointer(&e)),
		uintptr(options|unix.WNOHANG|unix.WNOWAIT|unix.WALL), 0, 0); errno != 0 {
		err = errno
	}
	return e, err
}

// nap sleeps for a part of the time that a wait has taken so far. The thread
// that is waited for is often woken on our own processor, so this beats spinning.
func nap(start time.Time) {
	length := unix.NsecToTimespec(int64(napLength(start)))
	_ = unix.Nanosleep(&length, nil)
}

func napLength(start time.Time) time.Duration {
	return min(time.Since(start)/8+5*time.Microsecond, 2*time.Millisecond)
}

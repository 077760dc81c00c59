// Package ptrace stops threads in a way that cannot outlive the caller.
//
// It seizes and never attaches, so no stop signal is sent. It looks at a stop
// without collecting it (WNOWAIT), so a signal that a thread was about to take
// stays with the thread even if sonde is killed. And the tracer is an OS thread
// of its own, whose end makes the kernel let go of any thread that never stopped.
package ptrace

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/process/arch"
)

// Host returns the architecture that sonde runs on, or nil if it reads no process there.
func Host() *arch.Arch {
	switch runtime.GOARCH {
	case "amd64":
		return arch.AMD64
	case "arm64":
		return arch.ARM64
	}
	return nil
}

// Why a thread is not stopped.
var (
	ErrGone    = errors.New("the thread exited")
	ErrTimeout = errors.New("the thread did not stop in time")
)

// A Tracer holds threads. Its methods and theirs work only inside Run's function, on that goroutine.
type Tracer struct {
	mu      sync.Mutex
	tracees []*Tracee
	longest time.Duration
}

// A Tracee is a seized thread.
type Tracee struct {
	TID int
	// Err is nil once the thread has stopped, and otherwise says why it has not.
	Err error
	// Signal is the signal that the thread was about to take. Releasing it hands it back.
	Signal unix.Signal
	// GroupStop says that the process is stopped by job control. It stays so.
	GroupStop bool
	// Regs is NT_PRSTATUS, as of the stop.
	Regs []byte

	tracer      *Tracer
	interrupted time.Time
	stopped     time.Time
	released    bool
	call        []string // see noteCall
	regs        [34 * 8]byte
}

// Run calls fn as the tracer, releases every thread, and returns the longest time for which one was stopped.
func Run(fn func(*Tracer) error) (pause time.Duration, err error) {
	tracer := new(Tracer)
	done := make(chan struct{})
	var tid int
	onDisposableThread(func() {
		defer close(done)
		tid = unix.Gettid()
		// With the privilege, do not be preempted while others wait.
		_ = unix.Setpriority(unix.PRIO_PROCESS, tid, -20)
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
		defer tracer.releaseAll()
		err = mapfile.Guard(func() error { return fn(tracer) })
	})
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			tracer.reapExited()
		case <-done:
			for tracer.holdsAny() && unix.Tgkill(os.Getpid(), tid, 0) == nil {
				time.Sleep(50 * time.Microsecond)
			}
			return tracer.longest, err
		}
	}
}

// onDisposableThread runs fn on an OS thread that ends with it, which the main thread would not.
func onDisposableThread(fn func()) {
	started := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			defer runtime.UnlockOSThread()
			defer close(started)
			onDisposableThread(fn)
			return
		}
		close(started)
		fn()
	}()
	<-started
}

func (t *Tracer) holdsAny() bool {
	for _, tracee := range t.tracees {
		if !tracee.released {
			return true
		}
	}
	return false
}

// reapExited ends a deadlock of the kernel's: an exec waits for its dead
// siblings' tracer to collect them, and holds a lock that PTRACE_SEIZE waits for.
func (t *Tracer) reapExited() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, tracee := range t.tracees {
		// A process's exit status is its parent's; only a thread that leads none is collected.
		if event, err := peek(tracee.TID, unix.WEXITED); err == nil && event.exited() && errors.Is(unix.Tgkill(tracee.TID, tracee.TID, 0), unix.ESRCH) {
			_, _ = unix.Wait4(tracee.TID, nil, unix.WALL|unix.WNOHANG, nil)
		}
	}
}

// Request makes a ptrace request.
func Request(request, tid int, addr, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), addr, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// Seize takes hold of a thread, which runs on. A refusal is in the result's Err.
func (t *Tracer) Seize(tid int) *Tracee {
	tracee := &Tracee{TID: tid, tracer: t, Err: ErrTimeout}
	// This request can block, so the scheduler is told of it.
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(tid), 0, 0, 0, 0); errno != 0 {
		tracee.Err, tracee.released = errno, true
		if errno == unix.ESRCH {
			tracee.Err = ErrGone
		}
		return tracee
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tracees = append(t.tracees, tracee)
	return tracee
}

// Stop interrupts seized threads together, and waits until all have stopped or the patience is spent.
func (t *Tracer) Stop(tracees []*Tracee, patience time.Duration) {
	for _, tracee := range tracees {
		if tracee.Pending() {
			tracee.noteCall()
			tracee.interrupted = time.Now()
			_ = Request(unix.PTRACE_INTERRUPT, tracee.TID, 0, 0) // an exit shows in the wait
		}
	}
	t.Await(tracees, len(tracees), patience)
}

// Await waits until enough of the interrupted threads are no longer Pending, or the patience is spent.
func (t *Tracer) Await(tracees []*Tracee, enough int, patience time.Duration) {
	// A thread on another processor stops within microseconds. One on ours needs us to sleep.
	const spin, longestNap = 40 * time.Microsecond, 100 * time.Microsecond
	for start := time.Now(); ; {
		done := 0
		for _, tracee := range tracees {
			if !tracee.Pending() || tracee.poll() {
				done++
			}
		}
		waited := time.Since(start)
		if done >= enough || waited > patience {
			return
		}
		if waited > spin {
			nap := unix.NsecToTimespec(int64(min(waited/4, longestNap)))
			_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&nap)), 0, 0)
		}
	}
}

// Pending reports whether the thread is seized and has neither stopped nor exited.
func (t *Tracee) Pending() bool { return !t.released && errors.Is(t.Err, ErrTimeout) }

// An event is the part of a siginfo_t that waitid fills.
type event struct {
	_, _, code, _  int32
	pid, _, status int32
	_              [100]byte
}

func (e *event) exited() bool {
	const cldExited, cldDumped = 1, 3
	return e.pid != 0 && e.code >= cldExited && e.code <= cldDumped
}

func peek(tid, options int) (e event, err error) {
	if _, _, errno := unix.RawSyscall6(unix.SYS_WAITID, unix.P_PID, uintptr(tid), uintptr(unsafe.Pointer(&e)),
		uintptr(options|unix.WNOHANG|unix.WNOWAIT|unix.WALL), 0, 0); errno != 0 {
		err = errno
	}
	return e, err
}

// poll reports whether the wait for the thread is over. It asks by
// PTRACE_GETSIGINFO, which works only on a stopped tracee, because the
// caller's own wait for a child may have collected the stop.
func (t *Tracee) poll() bool {
	var info unix.Siginfo
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GETSIGINFO, uintptr(t.TID), 0, uintptr(unsafe.Pointer(&info)), 0, 0); errno != 0 {
		if e, err := peek(t.TID, unix.WEXITED); err != nil || e.exited() {
			t.Err = ErrGone
			return true
		}
		t.interrupted = time.Now() // it ran until now at least
		return false
	}
	t.stopped = t.interrupted
	if info.Code>>8 == unix.PTRACE_EVENT_STOP {
		t.GroupStop = unix.Signal(info.Signo) != unix.SIGTRAP
	} else {
		t.Signal = unix.Signal(info.Signo)
	}
	t.Regs = t.regs[:8*Host().PRStatus.Words]
	if t.Err = t.Regset(unix.PTRACE_GETREGSET, ntPRStatus, t.Regs); t.Err == nil && !t.GroupStop {
		t.undoEINTR()
	}
	return true
}

const ntPRStatus = 1

// Regset reads or writes a register set, by PTRACE_GETREGSET or PTRACE_SETREGSET.
func (t *Tracee) Regset(request, note int, data []byte) error {
	vector := unix.Iovec{Base: &data[0]}
	vector.SetLen(len(data))
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t.TID), uintptr(note), uintptr(unsafe.Pointer(&vector)), 0, 0); errno != 0 {
		if errno == unix.ESRCH {
			return ErrGone
		}
		return errno
	}
	return nil
}

// Word returns a word of Regs.
func (t *Tracee) Word(index int) uint64 { return binary.LittleEndian.Uint64(t.Regs[8*index:]) }

// SetWord changes a word of Regs. StoreRegs gives the change to the thread.
func (t *Tracee) SetWord(index int, value uint64) {
	binary.LittleEndian.PutUint64(t.Regs[8*index:], value)
}

// StoreRegs writes Regs to the thread.
func (t *Tracee) StoreRegs() error { return t.Regset(unix.PTRACE_SETREGSET, ntPRStatus, t.Regs) }

// release lets a stopped thread go, with the signal that it was about to take.
func (t *Tracee) release() {
	if t.released || t.Pending() && !t.poll() {
		return
	}
	t.released = Request(unix.PTRACE_DETACH, t.TID, 0, uintptr(t.Signal)) == nil
	if !t.stopped.IsZero() && !t.GroupStop {
		t.tracer.longest = max(t.tracer.longest, time.Since(t.stopped))
	}
}

// ReleaseStopped lets go of the threads that have been seen to stop.
func (t *Tracer) ReleaseStopped() {
	for _, tracee := range t.tracees {
		if !tracee.Pending() {
			tracee.release()
		}
	}
}

// releaseAll lets every stopped thread go.
func (t *Tracer) releaseAll() {
	for _, tracee := range t.tracees {
		tracee.release()
	}
}

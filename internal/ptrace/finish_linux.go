package ptrace

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/process/arch"
)

// This file makes a thread finish a call that a stop has cut. The thread runs
// from system call to system call, and none of its own code until it has the result.

// The kernel's own results for a call that is to be made again (include/linux/errno.h).
const restartSys, restartUnlessHandled, restartBlock = -512, -514, -516

func wasInterrupted(result int64) bool {
	return result == -int64(unix.EINTR) || restartBlock <= result && result <= restartSys
}

// findCut looks at the call, if any, that a thread has been stopped on its way out of.
func (t *tracee) findCut(wasTold bool) {
	c := t.lastCall()
	switch {
	case c == nil:
		return
	case c.result >= 0 && t.wasGated && t.sleptIn == nil:
		return // it is at its gate, and its timeout may have ended the call; see mayBeInTimedTransfer
	case c.next() != nil:
	case c.result == failure(unix.EINTR) && mayRepeat(c.name()):
		c.repeat = true
	case t.noted.began != 0 && c.restartsItsTimeout():
		c.repeat = true
	default:
		return
	}
	if c.patience = c.timeout(); c.patience.length != 0 {
		c.slept = t.cutSleep(wasTold)
	}
	switch {
	case !c.repeat, c.slept.began != 0, Host() != arch.AMD64:
		t.cut = c
	case c.result == failure(unix.EINTR):
		t.undoEINTR()
	}
}

func (t *tracee) lastCall() *call {
	host := Host()
	c := &call{thread: t, number: t.regs.callNumber(), result: int64(t.regs.Word(resultWord())), scratch: (t.regs.SP() - host.RedZone - 8*scratchWords) &^ 15}
	for i, reg := range host.SyscallArgs {
		c.args[i] = t.regs.Get(reg)
	}
	// The check of the instruction also rules out x86's 32-bit calls, whose numbers differ.
	instruction := syscallInstruction()
	before := make([]byte, len(instruction))
	if c.number < 0 || t.tracer.read(t.regs.PC()-uint64(len(before)), before) != nil || string(before) != instruction {
		return nil
	}
	if host == arch.ARM64 && !t.recall(c) {
		return nil
	}
	return c
}

// undoEINTR has the kernel make the call again, unless a real signal ends it anyway.
// It takes a step to do that on arm64, which has already decided against a restart.
func (t *tracee) undoEINTR() {
	result := int64(restartUnlessHandled)
	t.regs.SetWord(resultWord(), uint64(result))
	_ = t.store(t.regs) // fails only if the thread was killed
}

// regsFor returns the registers with which the thread repeats its last system call instruction.
func (t *tracee) regsFor(number int, args [6]uint64) Regs {
	host, regs := Host(), slices.Clone(t.regs)
	regs.SetWord(host.PRStatus.PC, regs.PC()-uint64(len(syscallInstruction())))
	regs.setCall(number, args)
	return regs
}

// A finish is a step under way.
type finish struct {
	*step
	began   time.Time
	entered bool
	expired bool     // the tracer has ended it; see keepDeadline
	saved   []uint64 // what the scratch held
}

// beginStep lets a stopped thread go into the next step of its cut call, and reports whether there is one.
func (t *tracee) beginStep() bool {
	c := t.cut
	if c == nil || t.signalEndsCall() {
		return false
	}
	s := c.next()
	if s == nil {
		return false
	}
	t.finish = finish{step: s, began: time.Now(), saved: t.words(c.scratch, len(s.scratch))}
	if t.writeWords(c.scratch, s.scratch) != nil {
		return false
	}
	if t.store(t.regsFor(c.number, s.args)) != nil || t.resume(unix.PTRACE_SYSCALL) != nil {
		return false // it was killed
	}
	t.state = finishing
	return true
}

// followStep takes a stop of a finishing thread. Unless that is the step's start, the
// thread is left stopped with its own registers and the result so far.
func (t *tracee) followStep(atSyscall bool) {
	if atSyscall && !t.finish.entered {
		t.enterStep()
		return
	}
	c, result := t.cut, int64(0)
	if regs, err := t.load(); err == nil && atSyscall {
		result = int64(regs.Word(resultWord()))
		t.account(result)
	}
	_ = t.writeWords(c.scratch, t.finish.saved)
	t.regs.SetWord(resultWord(), uint64(c.result))
	_ = t.store(t.regs)
	t.markStopped()
	// A socket raises SIGPIPE only if a call has sent nothing, and the program's call has.
	if t.sendsToStream() {
		t.dropSIGPIPE(result)
	}
}

// dropSIGPIPE takes away the signal that came with a result.
func (t *tracee) dropSIGPIPE(result int64) {
	if result == failure(unix.EPIPE) && t.dueSignals()&signalBit(unix.SIGPIPE) != 0 {
		if t.runUntil(unix.PTRACE_CONT, stepPatience, func(stop) bool { return true }) == nil && t.signal == unix.SIGPIPE {
			t.signal = 0
		}
	}
}

// enterStep takes the stop at which the thread enters the kernel. From here on a signal ends the call by itself.
func (t *tracee) enterStep() {
	t.finish.entered = true
	if c := t.cut; c.repeat && c.slept.began == 0 && c.waitsSince.IsZero() { // there is no deadline to keep
		if t.tracer.all {
			// The thread must stay held, so the call ends once more, and is repeated after the hold.
			_ = t.command(unix.PTRACE_INTERRUPT, 0)
		} else if t.watcher != nil {
			// Its watcher's end frees it. PTRACE_DETACH wakes as a signal does (__ptrace_unlink), and would end epoll_pwait again.
			t.state, t.cut, t.wasGated = seized, nil, false
			_ = t.resume(unix.PTRACE_CONT)
			return
		}
	}
	_ = t.resume(unix.PTRACE_SYSCALL) // an exit shows at the next poll
}

func (t *tracee) sendsToStream() bool {
	for _, f := range t.cut.files {
		if f.kind == stream {
			return true
		}
	}
	return false
}

// account adds a step's result to the call's. An error after some progress is not reported, as in the kernel.
func (t *tracee) account(result int64) {
	c, s, inFull := t.cut, t.finish.step, false
	switch {
	case wasInterrupted(result) && t.finish.expired:
		c.over = true
		if c.result < 0 {
			c.result = c.patience.result
		}
		return
	case wasInterrupted(result):
		if c.waitsSince.IsZero() && !c.repeat {
			c.waitsSince = t.finish.began
		}
		return // the signal that did it decides
	case s.took != nil:
		inFull = s.took(result)
	case result > 0:
		c.result, c.peeked = c.result+result, 0
		inFull = uint64(result) >= s.count
	default:
		c.over = true
	}
	c.slept, c.waitsSince = sleep{}, time.Time{}
	if result < 0 {
		t.noteError(result)
	}
	// Even an ignored signal ends a call of a traced thread. Otherwise a short step has met the call's true end.
	if !inFull && !t.finish.expired && t.dueSignals() == 0 {
		c.over = true
	}
}

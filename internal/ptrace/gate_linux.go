package ptrace

import (
	"fmt"
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process/arch"
)

// This file holds a whole process without waking the threads that sleep in a call.
//
// Such a thread has two ways back to user code. A signal handler is barred by
// seizing the thread, which it does not notice. The call's return is barred by a
// gate: an instruction that jumps to itself, written where the call returns to.
// A breakpoint would not do, since it resets the handler of a blocked SIGTRAP.

// gates holds the bytes that each gate covers, by its address.
type gates map[uint64][]byte

func gateInstruction() []byte {
	if Host() == arch.ARM64 {
		return []byte{0, 0, 0, 0x14} // b .
	}
	return []byte{0xeb, 0xfe} // jmp .
}

// overlap calls fn with each byte of data, which lies at addr, that a gate covers, and with its place in the gate.
func (g gates) overlap(addr uint64, data []byte, fn func(b *byte, covered []byte, i int)) {
	for at, covered := range g {
		for i := range covered {
			if offset := at + uint64(i) - addr; offset < uint64(len(data)) {
				fn(&data[offset], covered, i)
			}
		}
	}
}

// lift puts the covered bytes back in the memory of a process that has the gates.
func (g gates) lift(memory *os.File) {
	now := gateInstruction()
	for at, covered := range g {
		if _, err := memory.ReadAt(now, int64(at)); err == nil && slices.Equal(now, gateInstruction()) {
			_, _ = memory.WriteAt(covered, int64(at)) // as the gate was written, so is this
		}
	}
}

func (g gates) liftIn(pid int) {
	if memory, err := os.OpenFile(fmt.Sprintf("/proc/%d/mem", pid), os.O_RDWR, 0); err == nil {
		defer memory.Close()
		g.lift(memory)
	}
}

func (tr *tracer) liftGates() {
	if tr.memory != nil {
		tr.gates.lift(tr.memory)
	}
}

// placeGate reports whether it could.
func (tr *tracer) placeGate(pc uint64) bool {
	gate := gateInstruction()
	code := make([]byte, 16)
	if tr.read(pc, code) != nil && tr.read(pc, code[:len(gate)]) != nil {
		return false
	}
	// A thread that has yet to stop could be about to run the instruction after one of a single byte.
	var first x86.Inst
	if Host() == arch.AMD64 && (!first.Scan(code) || first.Len == 1 && first.Flow.FallsThrough()) {
		return false
	}
	if tr.began.IsZero() {
		tr.began = time.Now()
	}
	if tr.write(pc, gate) != nil {
		return false
	}
	tr.gates[pc] = code[:len(gate)]
	return true
}

// writeCode writes memory so that the gates stay, and the new bytes show when they are lifted.
func (tr *tracer) writeCode(addr uint64, data []byte) error {
	gate, wanted := gateInstruction(), slices.Clone(data)
	tr.gates.overlap(addr, data, func(b *byte, _ []byte, i int) { *b = gate[i] })
	if err := tr.write(addr, data); err != nil {
		return err
	}
	tr.gates.overlap(addr, wanted, func(b *byte, covered []byte, i int) { covered[i] = *b })
	return nil
}

// spareChild takes the gates out of a process that a thread has forked before it could be stopped.
func (t *tracee) spareChild() {
	var pid uint64
	if t.request(unix.PTRACE_GETEVENTMSG, 0, unsafe.Pointer(&pid)) == nil {
		t.tracer.gates.liftIn(int(pid))
		child := &tracee{tracer: t.tracer, tid: int(pid), state: seized, watcher: t.watcher}
		for start := time.Now(); child.state != dead && time.Since(start) < stepPatience; nap(start) {
			if _, ok := child.nextStop(); ok {
				_ = child.resume(unix.PTRACE_DETACH)
				break
			}
		}
		t.tracer.collect(child)
	}
	// The thread is still inside fork, and stops again on its way out.
	t.state = seized
	t.interrupt()
	_ = t.resume(unix.PTRACE_CONT)
}

// holdAll keeps every thread from running user code, those that start meanwhile too.
//
// A fork would copy the gates, and the kernel reports only one that begins after
// its thread was seized. So none is placed until each thread has stopped, or has been seen asleep since.
func (tr *tracer) holdAll(patience time.Duration, toChange bool) ([]Thread, error) {
	tr.holding, tr.all, tr.gates = true, true, gates{}
	threads, gating := tr.survey(), false
	for start := time.Now(); ; {
		var late *tracee
		for _, t := range threads {
			if !t.secure(gating, toChange) && (late == nil || t.isRefused()) {
				late = t
			}
		}
		switch {
		case late == nil:
			all := tr.list()
			if gating && slices.Equal(all, threads) {
				return reports(all), nil
			}
			threads, gating = all, gating || slices.Equal(all, threads)
		case late.isRefused():
			return reports([]*tracee{late}), nil
		case tr.ownerAway():
			return nil, ErrLapsed
		case time.Since(start) > patience:
			return nil, late.explainLate(patience)
		default:
			tr.catchWoken()
			nap(start)
		}
	}
}

func reports(threads []*tracee) []Thread {
	all := make([]Thread, len(threads))
	for i, t := range threads {
		all[i] = t.report()
		all[i].TLS = t.threadPointer()
	}
	return all
}

// survey does what can be done before any thread is kept waiting, and returns the threads.
func (tr *tracer) survey() []*tracee {
	const turns = 50 * time.Millisecond // for each runnable thread to get a processor
	const glance = 3 * time.Millisecond // for one that is in a transfer to wait again, and so to show its call
	threads := tr.list()
	waiting := slices.Clone(threads)
	for start := time.Now(); time.Since(start) < turns; nap(start) {
		waiting = slices.DeleteFunc(waiting, func(t *tracee) bool {
			return t.state > seized || !t.look().running || t.mayStop() && (time.Since(start) > glance || !t.sleepsOften())
		})
		if len(waiting) == 0 {
			break
		}
	}
	inCall := func(t *tracee) bool {
		p := t.look()
		return p.call != nil && !copiesCode(p.call.name())
	}
	sleeping := slices.DeleteFunc(slices.Clone(threads), func(t *tracee) bool { return t.state != free || !inCall(t) })
	tr.watchSleepers(sleeping)
	for _, t := range sleeping {
		t.seenAsleep = t.state == seized && inCall(t)
	}
	return threads
}

func (t *tracee) isHeld() bool {
	return t.state == stopped || t.state == finishing || t.state == dead || t.wasGated && t.state == seized
}

// secure takes a thread one step towards being held, and reports whether it is. Before gating, to be asleep is enough.
func (t *tracee) secure(gating, toChange bool) bool {
	if t.isHeld() || t.seenAsleep && !gating {
		return true
	}
	if t.poll(); t.state == interrupted {
		// From uninterruptible sleep it can only go into the stop.
		return time.Since(t.tracer.began) > together && (t.noteExit() || !toChange && t.letter() == 'D' && !t.look().mayFork())
	}
	if t.isHeld() {
		return true
	}
	tr := t.tracer
	t.uncuttable = false
	switch p := t.look(); {
	case p.running && !t.mayStop():
		return false
	case p.running:
	case p.pc != 0 && (p.call == nil || p.call.awaitsVfork()):
		// It may sleep for long, and nothing can be cut, so the watcher's end may free it.
		tr.watch(t)
		t.uncuttable = t.letter() == 'D'
	case p.pc != 0 && copiesCode(p.call.name()):
	case p.pc == 0:
		if t.asleep = p; t.letter() != 'T' {
			return t.noteExit()
		}
	case t.state == free:
		tr.watch(t)
		return false
	case !gating:
		t.seenAsleep = true
		return true
	case tr.gates[p.pc] != nil: // since before this look
		t.asleep, t.wasGated = p, !toChange || !t.mustShowTLS(p)
		if t.wasGated {
			return true
		}
	case tr.placeGate(p.pc), !p.mayWake():
		t.asleep = p
		return false
	}
	if t.interrupt(); tr.began.IsZero() {
		tr.began = time.Now()
	}
	return false
}

// mustShowTLS picks the sleeping threads to stop for their thread pointer, which
// probes rely on. One with a robust list is glibc's, and has a pointer of its own.
func (t *tracee) mustShowTLS(p place) bool { return !HasOwnTLS(t.tid) && p.mayWake() }

// HasOwnTLS reports whether a thread is known, without a stop, to have been set up by a C library.
func HasOwnTLS(tid int) bool {
	var head, size uintptr
	_, _, errno := unix.RawSyscall(unix.SYS_GET_ROBUST_LIST, uintptr(tid), uintptr(unsafe.Pointer(&head)), uintptr(unsafe.Pointer(&size)))
	return errno == 0 && head != 0
}

func (t *tracee) explainLate(patience time.Duration) error {
	pid := t.tracer.pid
	switch state, p := t.letter(), t.look(); {
	case !t.refused.IsZero():
		return advice.Errorf("thread %d of process %d is finishing a call for another sonde; try again", t.tid, pid)
	case state == 'D':
		return advice.Errorf("thread %d of process %d is in uninterruptible sleep; try again later", t.tid, pid)
	case state == 'S' && t.state != interrupted && !p.running && p.pc == t.asleep.pc:
		return advice.Errorf("thread %d of process %d waits in %v, which a stop could end early, and cannot be held in any other way; try again when it is not there", t.tid, pid, t.asleep)
	}
	return advice.Errorf("thread %d of process %d did not stop within %v; try again", t.tid, pid, patience)
}

// catchWoken stops the threads that spin at a gate, so that they keep no processor from sonde, or from a thread that has yet to stop.
func (tr *tracer) catchWoken() {
	if len(tr.gates) == 0 || time.Since(tr.began) < time.Millisecond {
		return
	}
	const schedulerClock = 2 // CPUCLOCK_SCHED, as clock_getcpuclockid makes it
	var cpu unix.Timespec
	if unix.ClockGettime(int32(^tr.pid<<3|schedulerClock), &cpu) == nil && cpu == tr.cpu {
		return
	}
	tr.cpu = cpu
	for _, t := range tr.traced {
		if t.poll(); t.state == seized && t.spins() {
			t.interrupt()
		}
	}
}

// spins reports whether a gated thread has woken, and can be stopped. If its call
// can end early with a count, it must have run from one look to the next without
// sleeping. It may yet be busy inside that call, which is then cut and finished.
func (t *tracee) spins() bool {
	before := t.progress
	switch {
	case !t.wasGated || !t.look().running:
		return false
	case ruleFor(t.asleep.call.name()).rest == nil:
		return t.asleep.mayWake() || t.hasRun()
	case !t.hasRun() || t.mayBeInTimedTransfer():
		return false
	}
	return before.ran && before.sleeps == t.progress.sleeps && before.nanoseconds != t.progress.nanoseconds || t.progress.nanoseconds == 0
}

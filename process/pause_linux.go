package process

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/ptrace"
)

// pause stops threads in waves. It copies each wave, calls during with it, and
// lets it go. A thread that has gone to sleep is copied where it is instead.
func (p *proc) pause(looks []*look, plan *Plan, during func([]*look)) (time.Duration, error) {
	// The space for the copies is touched now, so that the pause takes no page faults.
	const mostRoom = 16 << 20
	size := uint64(0)
	for _, l := range looks {
		size += stoppedStackBytes + blockedStackBytes + 2*pageSize
		for _, r := range l.extra {
			size += min(r.Size(), mostRoom)
		}
	}
	room := make([]byte, min(size, mostRoom))
	for i := 0; i < len(room); i += pageSize {
		room[i] = 1
	}
	if frozen := p.frozen.Load(); frozen != nil {
		p.copyFrozen(looks, *frozen, &room)
		during(looks)
		return 0, nil
	}
	w := &waves{proc: p, plan: plan, during: during, room: room, waiting: map[int]*look{}}
	for _, l := range looks {
		w.waiting[l.TID] = l
	}
	var longest time.Duration
	var err error
	for again := true; again; again = errors.Is(err, ptrace.ErrLapsed) {
		var pause time.Duration
		pause, err = p.helper.Hold(p.target.PID, w.run)
		longest = max(longest, pause)
	}
	for _, l := range w.waiting {
		l.gone = errors.Is(err, ptrace.ErrGone)
		l.cannotStop(fmt.Sprintf("it did not stop within %v; %v allows it longer", plan.MaxPause, advice.MaxPause))
	}
	for _, l := range w.refused {
		refusal := p.explainRefusal(l.TID)
		l.cannotStop(refusal.Error())
		p.target.Warnf("%v", refusal)
	}
	if errors.Is(err, ptrace.ErrGone) {
		err = nil
	}
	return longest, err
}

// waves is a pause under way.
type waves struct {
	*proc
	plan    *Plan
	during  func([]*look)
	room    []byte
	waiting map[int]*look
	refused []*look
}

// run takes a wave for good only once the next order has shown that it stood still while it was copied.
func (w *waves) run(hold *ptrace.Hold) error {
	var wave []*look
	for deadline := time.Now().Add(w.plan.MaxPause); ; {
		var threads []ptrace.Thread
		var err error
		last := len(w.waiting) == 0 || time.Now().After(deadline)
		if last {
			err = hold.Release()
		} else {
			threads, err = hold.Stop(slices.Sorted(maps.Keys(w.waiting)), w.plan.Stop == StopHarmless, time.Until(deadline))
		}
		if err != nil {
			for _, l := range wave {
				l.Stack, w.waiting[l.TID] = nil, l
			}
		}
		if last || err != nil {
			return err
		}
		if wave = w.copy(threads); len(wave) > 0 {
			w.during(wave)
		}
	}
}

func (w *waves) copy(threads []ptrace.Thread) (wave []*look) {
	var buffer [4096]byte
	for _, t := range threads {
		l := w.waiting[t.TID]
		switch {
		case t.State == ptrace.Gone:
			l.gone = true
		case t.State == ptrace.Refused:
			w.refused = append(w.refused, l)
		case t.State != ptrace.Asleep:
			w.copyStopped(l, t, &w.room)
			wave = append(wave, l)
		case w.hidesCalls:
			l.spare(callHidden)
			wave = append(wave, l)
		default:
			// What the first look copied is stale if the thread has run since.
			if l.Stack = nil; !w.catchBlocked(l, buffer[:]) {
				continue // it is awake again
			}
			wave = append(wave, l)
		}
		delete(w.waiting, t.TID)
	}
	return wave
}

func (l *look) cannotStop(reason string) {
	if l.NoStop = reason; l.Stack == nil {
		l.Problem, l.Syscall = reason, nil
	}
}

func (p *proc) copyStopped(l *look, tracee ptrace.Thread, room *[]byte) {
	asleep := *l.Thread
	l.loadPRStatus(p.target.Arch, tracee.Regs)
	// arm64's registers do not show the call, but the stop wound it back by one instruction, or made it fail for now.
	if asleep.Stack != nil && l.Syscall == nil && (l.PC == asleep.PC-4 || l.PC == asleep.PC && l.failedWithEINTR()) {
		l.Syscall = asleep.Syscall
	}
	if asleep.Stack == nil && !tracee.GroupStop {
		l.State = Running
	}
	stack := p.copyStack(l, stoppedStackBytes, room)
	p.copyLinkedStacks(stack, l.Regs, room)
	l.Stack, l.activity, l.NoStop = stack, "", ""
}

// copyLinkedStacks copies the stacks that the frame pointers lead on to. A Go
// thread switches between its own stack and goroutines' too often for a second look to find the same pair.
func (p *proc) copyLinkedStacks(stack *stackMemory, regs *Regs, room *[]byte) {
	const mostLinks, mostStacks = 256, 2
	value, _ := regs.Get(p.target.Arch.FP)
	if len(stack.copied) == 0 || stack.copied[0].from(Addr(value)) == nil {
		return
	}
	current, fp := stack.copied[0], Addr(value)
	for links, stacks := 0, 0; links < mostLinks && fp%8 == 0; links++ {
		if current.from(fp) == nil {
			m := p.target.MappingAt(fp)
			if stacks++; m == nil || !m.Writable || m.Path != "" && m.Path != "[stack]" && !strings.HasPrefix(m.Path, "[anon:") || stacks > mostStacks {
				return
			}
			current = p.target.copyRanges([]Range{{max(fp-pageSize, m.Start), min(fp+blockedStackBytes, m.End)}}, room)[0]
			stack.copied = append(stack.copied, current)
		}
		fp = Addr(wordAt(current.from(fp), 0))
	}
}

// Freeze keeps every thread from running while fn does, and returns for how long.
// It is for work that needs all of memory to stand still; stacks need only
// Capture. A thread that sleeps in a system call is left there, and is held only
// if the call returns; the kernel can still fill the buffer of such a call. A
// thread that cannot be held within the patience (0 for the default) is an error.
//
// If the calling process is suspended meanwhile, the threads are let go at once, and Freeze fails.
func (l *Live) Freeze(patience time.Duration, fn func() error) (time.Duration, error) {
	pause, refused, err := l.freeze(patience, fn)
	if refused != 0 {
		l.proc.awaitOtherHelper(refused)
		pause, _, err = l.freeze(patience, fn)
	}
	return pause, err
}

// awaitOtherHelper gives the helper of a look that has just ended a moment to let go of a process.
func (p *proc) awaitOtherHelper(tid int) {
	const patience, nap = 2 * time.Second, 5 * time.Millisecond
	for began := time.Now(); time.Since(began) < patience; {
		status, _ := p.readFile(tid, "status", nil)
		time.Sleep(nap)
		if !ptrace.IsHelper(statusNumber(status, "TracerPid")) {
			return
		}
	}
}

// freeze also returns the thread that could not be traced, if that is why it failed.
func (l *Live) freeze(patience time.Duration, fn func() error) (pause time.Duration, refused int, err error) {
	p := l.proc
	pause, err = p.helper.Hold(l.PID, func(hold *ptrace.Hold) error {
		threads, err := hold.All(cmp.Or(max(patience, 0), DefaultMaxPause), false)
		switch {
		case err != nil:
			return err
		case len(threads) == 0:
			return ptrace.ErrGone
		case threads[0].State == ptrace.Refused:
			refused = threads[0].TID
			return p.explainRefusal(refused)
		}
		p.frozen.Store(&threads)
		defer p.frozen.Store(nil)
		err = fn()
		return cmp.Or(hold.Release(), err) // a torn read explains whatever fn made of it
	})
	switch {
	case errors.Is(err, ptrace.ErrGone):
		err = p.explainEmpty()
	case errors.Is(err, ptrace.ErrLapsed):
		err = advice.Errorf("%w before all of it was read; try again", err)
	}
	return pause, refused, err
}

// copyFrozen serves a capture within Freeze, from what is known of the threads already.
func (p *proc) copyFrozen(looks []*look, threads []ptrace.Thread, room *[]byte) {
	for _, l := range looks {
		i := slices.IndexFunc(threads, func(t ptrace.Thread) bool { return t.TID == l.TID })
		switch {
		case i >= 0 && threads[i].Regs != nil:
			p.copyStopped(l, threads[i], room)
		case l.Stack != nil:
		case i >= 0 && threads[i].State == ptrace.Asleep: // its call has returned, and it has got no further
			l.Regs, l.PC = new(Regs), Addr(threads[i].PC)
			l.Regs.Set(p.target.Arch.SP, threads[i].SP)
			l.Stack = p.copyStack(l, stoppedStackBytes, room)
		default:
			l.cannotStop("it is in uninterruptible sleep")
		}
	}
}

// Refusal says why the kernel does not let the caller trace a thread, and what to do about it.
func (l *Live) Refusal(tid int) error { return l.proc.explainRefusal(tid) }

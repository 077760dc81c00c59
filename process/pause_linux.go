package process

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/ptrace"
)

// together is how long stopped threads wait for the others. A thread must get a
// processor to stop, which on an overloaded machine can take far longer.
const together = 300 * time.Microsecond

// pause stops threads in waves. It copies each wave, calls during with it, and lets it go.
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
	var refused []*look
	pause, err := ptrace.Run(func(tracer *ptrace.Tracer) error {
		var buffer [4096]byte
		var wave []*look
		var tracees []*ptrace.Tracee
		held := map[*ptrace.Tracee]*look{}
		for _, l := range looks {
			// Since the first look, it may have gone to sleep in a call that a stop would end.
			if l.Stack == nil && p.copyBlocked(l, buffer[:]) && l.Stack != nil && (plan.Stop == StopRunning || l.NoStop != "") {
				wave = append(wave, l)
				continue
			}
			tracee := seize(tracer, l.TID)
			held[tracee], tracees = l, append(tracees, tracee)
		}
		deadline := time.Now().Add(plan.MaxPause)
		tracer.Stop(tracees, min(together, plan.MaxPause))
		for {
			tracees = slices.DeleteFunc(tracees, func(tracee *ptrace.Tracee) bool {
				switch l := held[tracee]; {
				case tracee.Pending():
					return false
				case tracee.Err == nil:
					p.copyStopped(l, tracee, &room)
					wave = append(wave, l)
				case errors.Is(tracee.Err, ptrace.ErrGone):
					l.gone = true
				default:
					refused = append(refused, l)
				}
				delete(held, tracee)
				return true
			})
			during(wave)
			tracer.ReleaseStopped()
			if wave = nil; len(tracees) == 0 || time.Now().After(deadline) {
				break
			}
			tracer.Await(tracees, 1, time.Until(deadline))
		}
		for _, l := range held {
			l.cannotStop(fmt.Sprintf("it did not stop within %v; %v allows it longer", plan.MaxPause, advice.MaxPause))
		}
		return nil
	})
	for _, l := range refused {
		text, _ := p.readFile(l.TID, "stat", nil)
		if s, ok := parseStat(text); !ok || s.state == Zombie {
			l.gone = true
			continue
		}
		refusal := p.explainRefusal(l.TID)
		l.cannotStop(refusal.Error())
		p.target.Warnf("%v", refusal)
	}
	return pause, err
}

// seize outwaits another tracer that holds the thread only for a moment, as another sonde does.
func seize(tracer *ptrace.Tracer, tid int) *ptrace.Tracee {
	const attempts, wait = 5, 400 * time.Microsecond
	tracee := tracer.Seize(tid)
	for i := 1; i < attempts && errors.Is(tracee.Err, unix.EPERM); i++ {
		time.Sleep(wait)
		tracee = tracer.Seize(tid)
	}
	return tracee
}

func (l *look) cannotStop(reason string) {
	if l.NoStop = reason; l.Stack == nil {
		l.Problem, l.Syscall = reason, nil
	}
}

func (p *proc) copyStopped(l *look, tracee *ptrace.Tracee, room *[]byte) {
	asleep := *l.Thread
	l.loadPRStatus(p.target.Arch, tracee.Regs)
	// arm64's registers do not show the call, but the stop wound it back by one instruction.
	if asleep.Stack != nil && l.Syscall == nil && l.PC == asleep.PC-4 {
		l.Syscall = asleep.Syscall
	}
	if asleep.Stack == nil && !tracee.GroupStop {
		l.State = Running
	}
	stack := p.copyStack(l, stoppedStackBytes, room)
	p.copyLinkedStacks(stack, &l.Regs, room)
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

// Freeze stops every thread while fn runs, and returns for how long. It is for
// work that needs all of memory to stand still; stacks need only Capture. A
// thread that has not stopped after the patience (0 for the default) is an error,
// unless it is in uninterruptible sleep, from which it cannot return to user code.
func (l *Live) Freeze(patience time.Duration, fn func() error) (time.Duration, error) {
	return ptrace.Run(func(tracer *ptrace.Tracer) error {
		if _, err := l.StopAll(tracer, patience); err != nil {
			return err
		}
		return fn()
	})
}

// StopAll stops every thread, those that start meanwhile too, as Freeze does.
// A result with Err set is a thread in uninterruptible sleep. It serves sonde's own probes.
func (l *Live) StopAll(tracer *ptrace.Tracer, patience time.Duration) ([]*ptrace.Tracee, error) {
	if patience <= 0 {
		patience = DefaultMaxPause
	}
	p := l.proc
	var held []*ptrace.Tracee
	for seen := map[int]bool{}; ; {
		tids, _ := p.tids()
		var fresh []*ptrace.Tracee
		for _, tid := range tids {
			if !seen[tid] {
				seen[tid], fresh = true, append(fresh, seize(tracer, tid))
			}
		}
		if len(fresh) == 0 {
			break
		}
		tracer.Stop(fresh, patience)
		for _, tracee := range fresh {
			if tracee.Err == nil {
				held = append(held, tracee)
				continue
			}
			text, _ := p.readFile(tracee.TID, "stat", nil)
			switch s, ok := parseStat(text); {
			case !ok || s.state == Zombie || errors.Is(tracee.Err, ptrace.ErrGone):
			case !errors.Is(tracee.Err, ptrace.ErrTimeout):
				return nil, p.explainRefusal(tracee.TID)
			case s.state == Uninterruptible:
				held = append(held, tracee)
			default:
				return nil, advice.Errorf("thread %d of process %d did not stop within %v; try again", tracee.TID, l.PID, patience)
			}
		}
	}
	if len(held) == 0 {
		return nil, p.explainEmpty()
	}
	return held, nil
}

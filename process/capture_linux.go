package process

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/internal/ptrace"
)

// How much of a stack is copied unasked. A blocked thread's can be read later
// if it stays blocked; a running thread's would take a second pause.
const (
	blockedStackBytes = 32 << 10
	stoppedStackBytes = 128 << 10
)

// A look is one thread on its way into a snapshot.
type look struct {
	*Thread
	extra []Range
	stop  bool // it goes into the pause
	gone  bool
}

func (p *proc) capture(plan *Plan, snapshot *Snapshot) error {
	tids := plan.TIDs
	if tids == nil {
		tids, _ = p.tids()
	}
	looks := make([]look, len(tids))
	err := parallel.ForWith(len(looks), func(buffer *[4096]byte, i int) error {
		looks[i] = p.lookAt(tids[i], plan, buffer[:])
		return nil
	})
	if err != nil {
		return err
	}
	publish := func() {
		snapshot.Threads = snapshot.Threads[:0]
		for _, l := range looks {
			if !l.gone {
				snapshot.Threads = append(snapshot.Threads, l.Thread)
			}
		}
	}
	var running []*look
	for i := range looks {
		if looks[i].stop {
			running = append(running, &looks[i])
		}
	}
	during := func() {
		publish()
		plan.During(snapshot)
	}
	if len(running) == 0 {
		during()
	} else if snapshot.Pause, err = p.pause(running, plan, during); err != nil {
		return err
	}
	publish()
	if !slices.ContainsFunc(snapshot.Threads, func(t *Thread) bool { return t.Stack != nil }) && !p.findLiveThread() {
		return p.explainEmpty()
	}
	// A thread that started after the mappings were read has its stack in a new one.
	if slices.ContainsFunc(snapshot.Threads, p.outsideLayout) {
		_ = p.refresh() // if the process has exited since, what was copied still counts
	}
	return nil
}

func (p *proc) outsideLayout(t *Thread) bool {
	sp, _ := t.Regs.Get(p.target.Arch.SP)
	return t.Stack != nil && (p.target.MappingAt(Addr(sp)) == nil || p.target.MappingAt(t.PC) == nil)
}

// lookAt reads what can be read of a thread without stopping it.
func (p *proc) lookAt(tid int, plan *Plan, buffer []byte) look {
	text, _ := p.readFile(tid, "stat", buffer)
	s, ok := parseStat(text)
	l := look{Thread: &Thread{TID: tid, NSTID: tid, Name: s.name, State: s.state, CPU: s.cpu}}
	if p.namespaced {
		status, _ := p.readFile(tid, "status", buffer)
		l.NSTID = statusNumber(status, "NSpid")
	}
	if l.gone = !ok || l.State == Zombie && tid != p.target.PID || !plan.Want(l.Thread); l.gone {
		return l
	}
	switch l.State {
	case Zombie:
		l.Problem = "the main thread has exited"
		return l
	case Uninterruptible:
		channel, _ := p.readFile(tid, "wchan", buffer)
		l.WaitChannel = strings.TrimPrefix(string(channel), "0")
	}
	l.extra = plan.Extra(l.Thread)
	// A thread that wakes during the copy is tried again.
	const attempts = 3
	for range attempts {
		if !p.copyBlocked(&l, buffer) || l.Stack != nil {
			break
		}
	}
	switch {
	case l.gone:
	case l.Stack == nil && plan.Stop == StopNone:
		l.Problem = "the thread is running, and was not stopped"
	default:
		l.stop = l.Stack == nil || plan.Stop == StopHarmless && l.NoStop == ""
	}
	return l
}

// copyBlocked copies a thread where it sleeps, and reports whether it was
// asleep. It leaves Stack nil if the thread ran before the copy was complete.
func (p *proc) copyBlocked(l *look, buffer []byte) bool {
	before := p.activity(l.TID, buffer)
	if p.hasCounters {
		nanoseconds, _, _ := strings.Cut(before, " ")
		if cpu, err := strconv.ParseInt(nanoseconds, 10, 64); err == nil {
			l.CPU = time.Duration(cpu)
		}
	}
	text, err := p.readFile(l.TID, "syscall", buffer)
	l.gone = errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH)
	if !l.parseSyscall(p.target.Arch, text) {
		return false
	}
	stack := p.copyStack(l, blockedStackBytes, nil)
	if before != "" && p.activity(l.TID, buffer) == before {
		if l.State == Running {
			l.State = Sleeping
		}
		l.Stack, l.activity, l.NoStop = stack, before, whyNotStop(l.Thread)
	}
	return true
}

// activity returns text that changes whenever a thread runs.
func (p *proc) activity(tid int, buffer []byte) string {
	if p.hasCounters {
		text, _ := p.readFile(tid, "schedstat", buffer)
		return string(text)
	}
	status, _ := p.readFile(tid, "status", buffer)
	_, switches, _ := bytes.Cut(status, []byte("\nvoluntary_ctxt_switches:"))
	return strings.Join(statusField(status, "State"), " ") + string(switches)
}

// whyNotStop allows a stop only where the kernel takes the call up again with no visible effect.
func whyNotStop(t *Thread) string {
	switch {
	case t.State == Uninterruptible:
		return "it is in uninterruptible sleep"
	case t.State == Traced:
		return "another tracer holds it"
	case t.State == Stopped || t.Syscall == nil:
		return ""
	}
	switch t.Syscall.Name {
	case "futex", "futex_wait", "futex_waitv", "nanosleep", "clock_nanosleep", "restart_syscall", "pause", "rt_sigsuspend",
		"poll", "ppoll", "select", "pselect6", "wait4", "waitid":
		return ""
	}
	return "a stop could end its " + t.Syscall.Name + " call early"
}

func (p *proc) copyStack(l *look, most Addr, room *[]byte) Memory {
	sp, _ := l.Regs.Get(p.target.Arch.SP)
	stack := Range{Addr(sp), Addr(sp) + most}
	if m := p.target.MappingAt(stack.Start); m != nil {
		stack = Range{max(stack.Start-Addr(p.target.Arch.RedZone), m.Start), min(stack.End, m.End)}
	}
	return &stackMemory{target: p.target, copied: p.target.copyRanges(append([]Range{stack}, l.extra...), room)}
}

// pause stops threads together, copies them, and calls during before it lets them go.
func (p *proc) pause(looks []*look, plan *Plan, during func()) (time.Duration, error) {
	// The space for the copies is touched now, so that the pause takes no page faults.
	const mostRoom = 16 << 20
	size := uint64(0)
	for _, l := range looks {
		size += stoppedStackBytes + p.target.Arch.RedZone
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
		var held []*look
		var tracees []*ptrace.Tracee
		for _, l := range looks {
			// Since the first look, it may have gone to sleep in a call that a stop would end.
			if l.Stack == nil && p.copyBlocked(l, buffer[:]) && l.Stack != nil && (plan.Stop == StopRunning || l.NoStop != "") {
				continue
			}
			held, tracees = append(held, l), append(tracees, seize(tracer, l.TID))
		}
		tracer.Stop(tracees, plan.MaxPause)
		for i, l := range held {
			switch tracee := tracees[i]; {
			case tracee.Err == nil:
				p.copyStopped(l, tracee, &room)
			case errors.Is(tracee.Err, ptrace.ErrGone):
				l.gone = true
			case errors.Is(tracee.Err, ptrace.ErrTimeout):
				l.cannotStop(fmt.Sprintf("it did not stop within %v; --max-pause allows it longer", plan.MaxPause))
			default:
				refused = append(refused, l)
			}
		}
		during()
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
	l.Stack, l.activity, l.NoStop = p.copyStack(l, stoppedStackBytes, room), "", ""
}

func (p *proc) moved(t *Thread) bool {
	var buffer [4096]byte
	return t.activity == "" || p.activity(t.TID, buffer[:]) != t.activity
}

func (p *proc) stillWaits(t *Thread) bool {
	if t.Syscall == nil {
		return false
	}
	const attempts, wait = 50, time.Millisecond // for a thread that woke only to wait again
	sp, _ := t.Regs.Get(p.target.Arch.SP)
	for range attempts {
		var now Thread
		text, _ := p.readFile(t.TID, "syscall", nil)
		if now.parseSyscall(p.target.Arch, text) {
			nowSP, _ := now.Regs.Get(p.target.Arch.SP)
			return now.Syscall != nil && nowSP == sp && now.Syscall.Args[0] == t.Syscall.Args[0]
		}
		time.Sleep(wait)
	}
	return false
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
				return nil, fmt.Errorf("thread %d of process %d did not stop within %v; try again", tracee.TID, l.PID, patience)
			}
		}
	}
	if len(held) == 0 {
		return nil, p.explainEmpty()
	}
	return held, nil
}

package process

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/internal/perf"
	"github.com/sonde-tools/sonde/internal/procfs"
	"github.com/sonde-tools/sonde/process/arch"
)

// How much of a stack is copied unasked. A blocked thread's can be read later
// if it stays blocked; a running thread's would take a second pause.
const (
	blockedStackBytes = 32 << 10
	stoppedStackBytes = 128 << 10
)

// earlyThreads is the size of a batch for Plan.Early.
const earlyThreads = 256

// A look is one thread on its way into a snapshot.
type look struct {
	*Thread
	extra []Range
	stop  bool // it goes into the pause
	// running marks a thread that is yet to be read, by a sample or a stop.
	running    bool
	gone       bool
	early      bool // it was given to Plan.Early
	stackBytes Addr // to copy if it is blocked
	// processor is the one that it last ran on, or -1 for a real-time thread, which gives way to none.
	processor int
}

func (p *proc) capture(plan *Plan, snapshot *Snapshot) error {
	tids := plan.TIDs
	if tids == nil {
		tids, _ = p.tids()
		p.usage.keepOnly(tids)
	}
	looks, err := p.lookAtAll(tids, plan)
	if err != nil {
		return err
	}
	var running, stopping, done []*look
	for i := range looks {
		switch l := &looks[i]; {
		case l.running:
			running = append(running, l)
		case l.stop:
			stopping = append(stopping, l)
		case !l.early:
			done = append(done, l)
		}
	}
	called := false
	during := func(copied []*look) {
		snapshot.Threads = nil
		for _, l := range slices.Concat(done, copied) {
			if !l.gone {
				snapshot.Threads = append(snapshot.Threads, l.Thread)
			}
		}
		done, called = nil, true
		plan.During(snapshot)
	}
	noPerf := errors.New("perf events were not to be used")
	switch {
	case plan.NoPerf:
	case plan.Beside:
		running, noPerf = p.sampleBeside(running, plan, during)
	default:
		running, noPerf = p.sample(running, plan, during)
	}
	if plan.Stop == SampleOnly {
		for _, l := range running {
			l.spare(noPerf.Error())
		}
	} else if snapshot.Pause, err = p.stopInUserCode(running, plan, noPerf, during); err != nil {
		return err
	}
	if len(stopping) > 0 {
		pause, err := p.pause(stopping, plan, during)
		if snapshot.Pause = max(snapshot.Pause, pause); err != nil {
			return err
		}
	}
	if !called {
		during(nil)
	}
	snapshot.Threads = nil
	for _, l := range looks {
		if !l.gone {
			snapshot.Threads = append(snapshot.Threads, l.Thread)
		}
	}
	if !slices.ContainsFunc(snapshot.Threads, func(t *Thread) bool { return t.Stack != nil }) && !p.findLiveThread() {
		return p.explainEmpty()
	}
	if err := p.mem.failure(); err != nil && !p.exited() {
		return fmt.Errorf("cannot read the memory of process %d: %w", p.target.PID, err)
	}
	// A thread that started after the mappings were read has its stack in a new one.
	if slices.ContainsFunc(snapshot.Threads, p.outsideLayout) {
		_ = p.refresh() // if the process has exited since, what was copied still counts
	}
	return nil
}

// lookAtAll looks at threads side by side. It gives Plan.Early the blocked ones of each batch but the last.
func (p *proc) lookAtAll(tids []int, plan *Plan) ([]look, error) {
	size := max(len(tids), 1)
	if plan.Early != nil {
		size = earlyThreads
	}
	looks := make([]look, len(tids))
	warm := sync.OnceFunc(func() { go perf.Warm() })
	for start := 0; start < len(looks); start += size {
		batch := looks[start:min(start+size, len(looks))]
		err := parallel.ForWith(len(batch), func(buffer *[4096]byte, i int) error {
			batch[i] = p.lookAt(tids[start+i], plan, buffer[:])
			if batch[i].running && !plan.NoPerf && len(looks) > manyThreads {
				warm()
			}
			return nil
		})
		if err == nil && start+size < len(looks) {
			err = p.giveEarly(batch, plan)
		}
		if err != nil {
			return nil, err
		}
	}
	return looks, nil
}

func (p *proc) giveEarly(batch []look, plan *Plan) error {
	snapshot := &Snapshot{Memory: p.target.NewCache()}
	for i := range batch {
		l := &batch[i]
		if l.early = !l.gone && !l.stop && l.Stack != nil && !p.outsideLayout(l.Thread); l.early {
			snapshot.Threads = append(snapshot.Threads, l.Thread)
		}
	}
	plan.During(snapshot)
	return plan.Early(snapshot)
}

func (p *proc) outsideLayout(t *Thread) bool {
	sp, _ := t.Regs.Get(p.target.Arch.SP)
	return t.Stack != nil && (p.target.MappingAt(Addr(sp)) == nil || p.target.MappingAt(t.PC) == nil)
}

// lookAt reads what can be read of a thread without stopping it.
func (p *proc) lookAt(tid int, plan *Plan, buffer []byte) look {
	text, _ := p.readFile(tid, "stat", buffer)
	s, ok := procfs.ParseStat(text)
	l := look{Thread: &Thread{TID: tid, NSTID: tid, Name: string(s.Name), State: parseState(s.State), CPU: ticksOf(s).duration()}, processor: s.Processor}
	if s.RealTime {
		l.processor = -1
	}
	if p.namespaced {
		status, _ := p.readFile(tid, "status", buffer)
		l.NSTID = statusNumber(status, "NSpid")
	}
	if l.gone = !ok || l.State == Zombie && tid != p.target.PID || !plan.Want(l.Thread); l.gone {
		return l
	}
	switch {
	case l.State == Zombie:
		l.Problem = "the main thread has exited"
		return l
	case s.Flags&procfs.IOWorker != 0:
		// Any signal, a tracer's too, cancels the request that it serves.
		l.spare("it is the kernel's own worker for io_uring, and has no stack in the program")
		return l
	case l.State == Uninterruptible:
		channel, _ := p.readFile(tid, "wchan", buffer)
		l.WaitChannel = strings.TrimPrefix(string(channel), "0")
	}
	if !plan.NoStack {
		l.stackBytes = blockedStackBytes
	}
	l.extra, l.Copied = plan.Extra(l.Thread), time.Now()
	switch {
	case plan.SampleAt != 0:
		l.running = true
	case p.catchBlocked(&l, buffer):
		// Within a freeze its registers are at hand, and the tracer that holds it is sonde.
		l.stop = l.Stack != nil && (plan.Stop == StopHarmless && l.NoStop == "" || p.frozen.Load() != nil)
	case p.hidesCalls && l.State == Stopped:
		l.stop = plan.Stop != StopNone && plan.Stop != SampleOnly
	case p.hidesCalls && l.State != Running:
		l.spare(callHidden)
	case plan.Stop == StopNone:
		l.State = Running
		l.spare("the thread is running, and was not stopped")
	default:
		l.State, l.running = Running, true
	}
	return l
}

const callHidden = "this kernel does not show where a thread waits, and a stop could end its call early"

// spare leaves a thread unread, for its own good.
func (l *look) spare(reason string) {
	l.Problem, l.NoStop, l.Spared, l.Syscall = reason, reason, true, nil
}

// catchBlocked reports whether a thread has been copied where it sleeps, or has exited.
func (p *proc) catchBlocked(l *look, buffer []byte) bool {
	const attempts = 3 // for a thread that wakes during the copy
	for range attempts {
		if !p.copyBlocked(l, buffer) || l.Stack != nil {
			break
		}
	}
	return l.Stack != nil || l.gone
}

// copyBlocked copies a thread where it sleeps, and reports whether it was
// asleep. It leaves Stack nil if the thread ran before the copy was complete.
func (p *proc) copyBlocked(l *look, buffer []byte) bool {
	activity := p.openActivity(l.TID)
	defer activity.close()
	before := activity.read(buffer)
	if p.hasCounters {
		nanoseconds, _, _ := strings.Cut(before, " ")
		if cpu, err := strconv.ParseInt(nanoseconds, 10, 64); err == nil {
			l.CPU = time.Duration(cpu)
		}
	}
	text, err := p.readFile(l.TID, "syscall", buffer)
	l.gone = errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH)
	if p.hidesCalls {
		l.gone = activity.fd < 0
	}
	if !l.parseSyscall(p.target.Arch, text) {
		return false
	}
	stack := p.copyStack(l, l.stackBytes, nil)
	if before != "" && activity.read(buffer) == before {
		if l.State == Running {
			l.State = Sleeping
		}
		l.Stack, l.activity, l.NoStop = stack, before, whyNotStop(l.Thread)
	}
	return true
}

// An activity is a thread's open file whose text changes whenever it runs.
type activity struct {
	fd   int
	name string
}

func (p *proc) openActivity(tid int) activity {
	a := activity{name: "status"}
	if p.hasCounters {
		a.name = "schedstat"
	}
	a.fd, _ = p.openFile(tid, a.name) // if the thread is gone, reading fails too
	return a
}

func (a activity) close() { _ = unix.Close(a.fd) }

// read returns "" if the thread is gone.
func (a activity) read(buffer []byte) string {
	text, _ := readAll(a.fd, a.name, buffer)
	if a.name == "schedstat" {
		return string(text)
	}
	_, switches, _ := bytes.Cut(text, []byte("\nvoluntary_ctxt_switches:"))
	return strings.Join(procfs.Words(text, "State"), " ") + string(switches)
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
		"poll", "ppoll", "select", "pselect6", "wait4", "waitid", "flock":
		return ""
	}
	return "a stop could end its " + t.Syscall.Name + " call early"
}

func (p *proc) copyStack(l *look, most Addr, room *[]byte) *stackMemory {
	sp, _ := l.Regs.Get(p.target.Arch.SP)
	stack := Range{Addr(sp), Addr(sp) + most}
	if m := p.target.MappingAt(stack.Start); m != nil {
		stack = Range{max(stack.Start-Addr(p.target.Arch.RedZone), m.Start), min(stack.End, m.End)}
	}
	if room == nil {
		room = new(p.target.spare.take(stack.Size()))
	}
	return &stackMemory{target: p.target, copied: p.target.copyRanges(append([]Range{stack}, l.extra...), room)}
}

func (p *proc) moved(t *Thread) bool {
	if t.activity == "" {
		return true
	}
	var buffer [4096]byte
	activity := p.openActivity(t.TID)
	defer activity.close()
	return activity.read(buffer[:]) != t.activity
}

func (p *proc) stillWaits(t *Thread) bool {
	// arm64's kernel forgets the call of a thread that a signal has stopped.
	forgotten := t.State == Stopped && p.target.Arch == arch.ARM64
	if t.Syscall == nil && !forgotten {
		return false
	}
	const attempts, wait = 50, time.Millisecond // for a thread that woke only to wait again
	sp, _ := t.Regs.Get(p.target.Arch.SP)
	for range attempts {
		var now Thread
		text, _ := p.readFile(t.TID, "syscall", nil)
		if now.parseSyscall(p.target.Arch, text) {
			nowSP, _ := now.Regs.Get(p.target.Arch.SP)
			if forgotten {
				return nowSP == sp
			}
			return now.Syscall != nil && nowSP == sp && now.Syscall.Args[0] == t.Syscall.Args[0]
		}
		time.Sleep(wait)
	}
	return false
}

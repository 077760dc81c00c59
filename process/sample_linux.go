package process

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/perf"
	"github.com/sonde-tools/sonde/internal/procfs"
)

// kernelPatience is the CPU time after which a thread that has given no sample of user code is taken to stay in the kernel.
const kernelPatience = 10 * time.Millisecond

// A request is a running thread whose sample is awaited.
type request struct {
	*look
	shot   *perf.Shot
	before chunks
}

// sample reads running threads from one perf sample each, all at once, and calls during with them as
// they come. One that blocks first is copied where it sleeps. It returns those that the kernel denies an event, and why.
func (p *proc) sample(queue []*look, plan *Plan, during func([]*look)) (denied []*look, why error) {
	const firstWait, longestWait = 200 * time.Microsecond, 4 * time.Millisecond
	var pending []request
	var deadline time.Time
	var buffer [4096]byte
	for wait := firstWait; len(queue)+len(pending) > 0; wait = min(2*wait, longestWait) {
		for ; len(queue) > 0; queue = queue[1:] {
			l := queue[0]
			shot, err := perf.NewShot(p.target.Arch, l.TID, uint64(plan.SampleAt))
			if errors.Is(err, perf.ErrNoRoom) && len(pending) > 0 {
				break
			} else if errors.Is(err, unix.ESRCH) {
				l.gone = true
			} else if err != nil {
				denied, why = append(denied, l), fmt.Errorf("perf events cannot be used: %w", err)
			} else {
				pending = append(pending, request{l, shot, p.target.copyRanges(l.extra, nil)})
				shot.Fire()
				deadline = time.Now().Add(plan.MaxPause)
			}
		}
		shots := make([]*perf.Shot, len(pending))
		for i, r := range pending {
			shots[i] = r.shot
		}
		if len(shots) > 0 {
			perf.Await(shots, min(wait, time.Until(deadline)))
		}
		var wave []*look
		late := time.Now().After(deadline)
		pending = slices.DeleteFunc(pending, func(r request) bool {
			if !p.collect(r, plan, buffer[:]) {
				if !late {
					return false
				}
				r.spare(fmt.Sprintf("it was ready to run, but got no processor within %v; %v allows it longer", plan.MaxPause, advice.MaxPause))
			}
			wave = append(wave, r.look)
			return true
		})
		if len(wave) > 0 {
			during(wave)
		}
		for _, shot := range shots {
			if !slices.ContainsFunc(pending, func(r request) bool { return r.shot == shot }) {
				shot.Close()
			}
		}
	}
	return denied, why
}

// sampleBeside is sample for a plan with Beside.
func (p *proc) sampleBeside(queue []*look, plan *Plan, during func([]*look)) (denied []*look, why error) {
	byProcessor := map[int][]*look{}
	for _, l := range queue {
		byProcessor[l.processor] = append(byProcessor[l.processor], l)
	}
	for processor, looks := range byProcessor {
		perf.Beside(processor, func() {
			if left, err := p.sample(looks, plan, during); err != nil {
				denied, why = append(denied, left...), err
			}
		})
	}
	return denied, why
}

// collect reports whether the wait for a thread is over.
func (p *proc) collect(r request, plan *Plan, buffer []byte) bool {
	// The time is read first, so that it never counts a stretch that ended in a sample.
	inKernel := r.shot.UserOnly && r.shot.Used() > kernelPatience
	record, ok := r.shot.Take()
	switch {
	case ok && record.PID != p.target.PID: // it exited, and its number was used again
		r.gone = true
	case ok && record.InKernel && !p.isInProgram(&record):
		r.shot.Fire()
		return false
	case ok:
		r.Copied = record.When()
		p.target.LoadSample(r.Thread, Sample{InKernel: record.InKernel, Chain: record.Chain}, record.Regs, record.Stack)
		if memory, ok := r.Stack.(*sampleMemory); ok {
			memory.readLinks(r.Thread)
			memory.readExtra(r.Thread, r.extra, r.before)
		}
	case plan.SampleAt != 0:
		r.gone = !p.hasMemory(r.TID)
		return r.gone
	case p.catchBlocked(r.look, buffer):
	case inKernel:
		r.spare("it is busy in the kernel, where a stop could cut its call short; to sample it there takes CAP_PERFMON, or kernel.perf_event_paranoid below 2")
	default:
		return false
	}
	return true
}

// isInProgram is false of a sample from within execve, which still has the registers of the program before.
func (p *proc) isInProgram(record *perf.Record) bool {
	if record.Regs == nil || len(record.Chain) == 0 {
		return true
	}
	pc := Addr(record.Chain[0])
	if p.target.MappingAt(pc) == nil {
		_ = p.refresh() // if the process has exited, the wait ends another way
	}
	return p.target.MappingAt(pc) != nil && len(record.Stack) > 0
}

// manyThreads is where a capture's own reading of threads is long enough to hide the readying of perf events.
const manyThreads = 64

// expectCapture readies perf events, and starts to gather what is needed without them, if a thread runs.
func (p *proc) expectCapture() {
	var buffer [4096]byte
	text, _ := p.readFile(p.target.PID, "stat", buffer[:])
	if s, _ := procfs.ParseStat(text); s.Threads > manyThreads {
		return
	}
	tids, _ := p.tids()
	warm := sync.OnceFunc(func() { go perf.Warm() })
	for _, tid := range tids {
		text, _ := p.readFile(tid, "stat", buffer[:])
		if s, _ := procfs.ParseStat(text); parseState(s.State) == Running && s.Flags&procfs.IOWorker == 0 {
			p.usage.observe(tid, ticksOf(s))
			warm()
		}
	}
}

package profile

import (
	"sync"

	"github.com/sonde-tools/sonde/internal/perf"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A prompter shows each sample at once to the runtimes whose frames a sample does
// not hold, such as Python's. By the time of its walk, those are gone.
type prompter struct {
	session  *perf.Session
	watching bool

	processes sync.Map // a *prompted by PID
	nstids    sync.Map // by TID
}

type prompted struct {
	subject *subject
	walker  *stack.Walker
}

// follow takes note of a subject's latest walker.
func (p *prompter) follow(s *subject) {
	if s == nil || s.walker == nil || !s.walker.ReadsAtSample() {
		return
	}
	p.processes.Store(s.PID, &prompted{s, s.walker})
	if !p.watching {
		p.watching = true
		p.session.Watch(p.show)
	}
}

// forget drops a thread, and its process if it is the main one.
func (p *prompter) forget(tid int) {
	p.processes.Delete(tid)
	p.nstids.Delete(tid)
}

func (p *prompter) show(record *perf.Record) {
	known, ok := p.processes.Load(record.PID)
	if !ok {
		return
	}
	to := known.(*prompted)
	thread := process.Thread{TID: record.TID, NSTID: record.TID, Copied: record.When()}
	if nstid, ok := p.nstids.Load(record.TID); ok {
		thread.NSTID = nstid.(int)
	} else if described, ok := to.subject.describe(record.TID); ok {
		thread.NSTID = described.NSTID
		p.nstids.Store(record.TID, thread.NSTID)
	}
	to.subject.LoadSample(&thread, process.Sample{}, record.Regs, record.Stack)
	to.walker.Sampled(&thread)
}

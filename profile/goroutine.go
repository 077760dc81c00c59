package profile

import (
	"slices"

	"github.com/sonde-tools/sonde/internal/format/pclntab"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// crossToGoroutine completes a truncated walk from the chain of frame pointers
// that the kernel followed at the moment of the sample.
//
// Go allocates and collects on a second stack, and a sample holds only one. Its
// compiler always keeps frame pointers, also across that switch, so the chain is
// believed for as long as it stays in Go code, and nowhere else.
func (s *subject) crossToGoroutine(snapshot *process.Snapshot, thread *stack.Thread, chain []uint64) {
	if thread.Truncated == "" || len(thread.Frames) == 0 {
		return
	}
	last := thread.Frames[len(thread.Frames)-1].PC
	at := slices.Index(chain, uint64(last.Addr()))
	if at < 0 || slices.Contains(chain[at+1:], chain[at]) {
		return
	}
	function, ok := s.goFunction(last)
	for _, address := range chain[at+1:] {
		// These two are not called: the code that they interrupt may have no frame yet.
		if !ok || function.Name() == "runtime.asyncPreempt" || function.Name() == "runtime.sigpanic" {
			return
		}
		pc := stack.Return(process.Addr(address))
		if function, ok = s.goFunction(pc); !ok {
			return
		}
		// With no stack, a walk names its first frame and what is inlined there.
		alone := s.walker.Walk(snapshot, &process.Thread{PC: pc.Lookup(), Stack: process.Copy(0, nil)})
		thread.Frames = append(thread.Frames, alone.Frames...)
		if function.TopFrame() {
			thread.Truncated = ""
			return
		}
	}
}

func (s *subject) goFunction(pc stack.PC) (pclntab.Func, bool) {
	if module := s.ModuleAt(pc.Lookup()); module != nil {
		if table := s.tablesOf(module).golang; table != nil {
			return table.Find(uint64(pc.Lookup() - module.Bias))
		}
	}
	return pclntab.Func{}, false
}

package profile

import (
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/format/cfi"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A Target is an open process, with the means to walk its stacks.
type Target struct {
	*process.Live
	// Runtimes returns the runtimes that the process has by now, in the order
	// to ask them. It is called again after the process loads code.
	Runtimes func() []stack.Runtime
	// Close releases the process and its runtimes.
	Close func() error
}

// A subject is one program in one process, kept up to date as it loads code
// and starts threads.
type subject struct {
	Target
	walker   *stack.Walker
	modules  []*process.Module // as of the last prepare
	prepared time.Time
	// rest is the least time between two attempts to learn more for a sample.
	rest     time.Duration
	remapped bool
	unwind   map[*process.Module]*cfi.Table
	tasks    taskCounts
	extender stack.Extender
}

// Runtimes are prepared at least this often, for what no sample shows the need
// of: a thread's new name, or code that a JIT has put in the place of other code.
const prepareEvery = time.Second

// update reads the address space if it is known to have changed, and prepares
// the runtimes if that is due. It returns false if the process now runs another program.
func (s *subject) update() bool {
	began := time.Now()
	due := began.Sub(s.prepared) > max(prepareEvery, s.rest)
	if s.remapped || due {
		// What was known of a process that has exited serves its last samples.
		if s.remapped = false; s.Refresh() != nil && s.walker != nil {
			s.prepared = began
			return true
		}
	}
	modules := s.Modules()
	if !due && slices.Equal(modules, s.modules) {
		return true
	}
	if i := slices.IndexFunc(s.modules, func(m *process.Module) bool { return m.Path == s.Exe }); i >= 0 && !slices.Contains(modules, s.modules[i]) {
		return false
	}
	for _, module := range modules {
		_, _ = modulefile.Of(module) // while the process is still there to open it through
	}
	first := s.walker == nil
	s.walker, s.modules = stack.NewWalker(s.Live.Target, s.Runtimes()...), modules
	s.walker.ShareFrames = true
	s.walker.Prepare()
	if s.prepared = time.Now(); !first {
		const share = 100 // of sonde's time that goes to this, as one in so many
		s.rest = min(max(100*time.Millisecond, share*s.prepared.Sub(began)), 5*prepareEvery)
	}
	return true
}

// mayLearn reports whether a walk may do better once the subject is updated,
// and if so makes the next update a full one.
func (s *subject) mayLearn(thread *stack.Thread) bool {
	if time.Since(s.prepared) < s.rest || !isIncomplete(thread) {
		return false
	}
	s.prepared = time.Time{}
	return true
}

// isIncomplete reports whether a walk may have met code that is not known yet.
func isIncomplete(thread *stack.Thread) bool {
	unnamed := func(f stack.Frame) bool { return f.Function == "" && f.Module == nil && f.Kind == stack.Normal }
	return thread.Stack != nil && (thread.Truncated != "" || slices.ContainsFunc(thread.Frames, unnamed))
}

// functionStart finds where a function with no symbol starts, by its unwind entry.
func (s *subject) functionStart(module *process.Module, pc process.Addr) (uint64, bool) {
	if _, known := s.unwind[module]; !known {
		if file, err := modulefile.Of(module); err == nil {
			s.unwind[module] = cfi.Loaded(file)
		}
	}
	fde, found, _ := s.unwind[module].Find(uint64(pc - module.Bias))
	return fde.Start, found
}

// describe returns what the kernel shows of a thread, without copying or stopping it.
func (s *subject) describe(tid int) (thread process.Thread, ok bool) {
	_, _ = s.Capture(process.Plan{TIDs: []int{tid}, Want: func(t *process.Thread) bool {
		thread, ok = *t, true
		return false
	}})
	return thread, ok
}

// close returns the warnings, but for those that only came of the process's going away under its last samples.
func (s *subject) close() []string {
	_ = s.Close()
	return s.WarningsBeforeExit()
}

package coreclr

import (
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Evidence is what Finish needs of a thread's own frames and of the copy of its stack, both of which a dump may free.
type evidence struct {
	// objects are those whose monitors it may hold, outermost first.
	objects  []process.Addr
	generics genericCalls
	// lists and calls say whether its notes of its native calls are read rightly.
	lists, calls  verdict
	hasWaitRecord bool
}

// An examiner takes the evidence of a thread that still has its frames and its stack.
type examiner struct {
	*Runtime
	pair
	memory process.Memory
}

func (e *examiner) examine() *evidence {
	found := &evidence{objects: e.lockCandidates(), generics: e.genericCalls(), hasWaitRecord: e.findsWaitRecord()}
	found.lists, found.calls = e.judgeCallRecords()
	return found
}

// MayShare implements [stack.Sharer].
func (r *Runtime) MayShare(t *stack.Thread) bool {
	if managed := r.threads.find(&t.Thread); managed != nil {
		e := examiner{r, pair{Thread: t, managed: &managed.Thread}, r.walking.Load().Memory}
		r.examined.Store(t, e.examine())
	}
	return true
}

// evidenceOf returns what MayShare took, or else takes it now.
func (f *finisher) evidenceOf(p pair) *evidence {
	if taken, ok := f.examined.LoadAndDelete(p.Thread); ok {
		return taken.(*evidence)
	}
	return (&examiner{f.Runtime, p, f.snapshot.Memory}).examine()
}

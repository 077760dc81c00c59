package coreclr

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/gcheap"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// A frameScanner finds what managed frames refer to. It is a runtime whose walks note that as they go.
//
// It follows GC info, as the collector does. To take every word of a stack would not be
// safe: a stale one that leads into a collection would take those objects from their owner.
type frameScanner struct {
	*Runtime
	walker *stack.Walker

	// These are of the walk under way.
	label      string
	references []gcheap.Reference
	seen       map[process.Addr]bool

	// These count threads: those of which words were taken for references, and those with a reference that cannot be had.
	guessed, incomplete map[string]bool
}

func newFrameScanner(target *process.Target, others []stack.Runtime) (*frameScanner, error) {
	runtime, err := vm.Open(target, vm.Find(target))
	if err != nil {
		return nil, err
	}
	s := &frameScanner{Runtime: &Runtime{target: target, vm: runtime}}
	others = slices.Clone(others)
	for i, other := range others {
		if _, isOurs := other.(*Runtime); isOurs {
			others[i] = s
		}
	}
	s.walker = stack.NewWalker(target, others...)
	s.walker.Prepare()
	return s, nil
}

// rehearse walks the threads that sleep, so that files and code are read before a pause.
func (s *frameScanner) rehearse() { _, _, _ = s.walkAll(process.StopNone) }

// scan walks the threads of a process that stands still.
func (s *frameScanner) scan() ([]gcheap.Thread, []gcheap.Reference, error) {
	if err := s.Prepare(); err != nil {
		return nil, nil, err
	}
	return s.walkAll(process.StopHarmless)
}

func (s *frameScanner) walkAll(stop process.StopPolicy) (threads []gcheap.Thread, _ []gcheap.Reference, err error) {
	snapshot, err := s.target.Capture(process.Plan{Stop: stop})
	if err != nil {
		return nil, nil, err
	}
	s.references, s.guessed, s.incomplete = nil, map[string]bool{}, map[string]bool{}
	labels := map[*managedThread]string{}
	for _, from := range snapshot.Threads {
		managed := s.threads.find(from)
		if managed == nil {
			continue
		}
		s.label, s.seen = threadLabel(cmp.Or(managed.name, from.Name), from.TID), map[process.Addr]bool{}
		labels[managed] = s.label
		if walked := s.walker.Walk(snapshot, from); walked.Truncated != "" {
			s.guessRest(walked, managed.Stack, snapshot.Memory)
		}
	}
	for i := range s.threads.all {
		managed := &s.threads.all[i]
		threads = append(threads, gcheap.Thread{Thread: &managed.Thread, Label: cmp.Or(labels[managed], threadLabel(managed.name, managed.OSID))})
	}
	return threads, s.references, nil
}

func threadLabel(name string, tid int) string {
	if name == "" {
		return fmt.Sprint("thread ", tid)
	}
	return `thread "` + name + `"`
}

// hold notes a reference. One root is enough for what many frames pass along.
func (s *frameScanner) hold(word process.Addr, what func() string) {
	if word != 0 && !s.seen[word] {
		s.seen[word], s.references = true, append(s.references, gcheap.Reference{Addr: word, Label: s.label + ", " + what()})
	}
}

// guess takes each word that points into the heap for a reference.
func (s *frameScanner) guess(memory process.Memory, words process.Range, regs *process.Regs, where string) {
	v, r := s.vm.View(s.target.NewCache()), process.Reader{Memory: memory}
	try := func(word process.Addr) {
		if v.InHeap(word) {
			s.guessed[s.label] = true
			s.hold(word, func() string { return "a word " + where + " that may be a reference" })
		}
	}
	for register := range arch.Reg(arch.NumRegs) {
		word, _ := regs.Get(register)
		try(process.Addr(word))
	}
	for at := words.Start &^ 7; at < words.End && r.Err == nil; at += 8 {
		try(r.Pointer(at))
	}
	if r.Err != nil {
		s.incomplete[s.label] = true
	}
}

// guessRest covers the part of a stack that a walk did not reach.
func (s *frameScanner) guessRest(t *stack.Thread, rest process.Range, memory process.Memory) {
	if len(t.Frames) == 0 || !rest.Contains(t.Frames[len(t.Frames)-1].SP) {
		s.incomplete[s.label] = true
		return
	}
	rest.Start = t.Frames[len(t.Frames)-1].SP
	s.guess(memory, rest, new(process.Regs), "of its stack")
}

func (s *frameScanner) doubts() (warnings []string) {
	if len(s.guessed) > 0 {
		warnings = append(warnings, "some threads were not at a safepoint or cannot be walked, so a part of their stacks was scanned conservatively: a path says so where that matters")
	}
	if len(s.incomplete) > 0 {
		warnings = append(warnings, "some registers or stacks of threads cannot be read, so what only those hold counts as garbage")
	}
	return warnings
}

// Stepper implements [stack.Runtime].
func (s *frameScanner) Stepper(snapshot *process.Snapshot, thread *stack.Thread) stack.Stepper {
	return &scanningStepper{stepper: s.Runtime.Stepper(snapshot, thread).(*stepper), scanner: s, innermost: true}
}

type scanningStepper struct {
	*stepper
	scanner   *frameScanner
	innermost bool // of the managed frames
}

// Describe implements [stack.Stepper].
func (s *scanningStepper) Describe(c *stack.Cursor, frames []stack.Frame) []stack.Frame {
	if s.site.code != nil {
		s.leaveTransitionBlock(c, frames)
		f := s.frameAt(c)
		f.Values = &stack.Values{Cursor: c}
		s.scanFrame(f)
		s.innermost = false
	} else if s.site != stub && s.site.routine == 0 {
		s.scanner.incomplete[s.scanner.label] = true
	}
	return s.stepper.Describe(c, frames)
}

func (s *scanningStepper) scanFrame(f *frameReader) {
	c, method := f.Cursor, cmp.Or(f.site.function, "a method with no name")
	if f.isUnwound() {
		return
	}
	v := s.vm.View(s.snapshot.Memory)
	live := f.site.liveRoots(v, c.PC)
	// A running thread may also be in a helper whose call is no safepoint.
	if v.Err != nil || !live.whole && (c.PC.IsExact() || s.innermost && c.Thread.Syscall == nil) {
		s.scanner.guess(c.Stack, process.Range{Start: c.SP(), End: max(f.base.callerSP, c.SP())}, &c.Regs, "in "+method)
		return
	}
	for _, root := range live.roots {
		if f.isBelowHandler() && !root.Untracked {
			continue
		}
		word, known := f.readRoot(root.Place)
		if !known && f.site.part == 0 { // a handler's method has the others
			s.scanner.incomplete[s.scanner.label] = true
		}
		s.scanner.hold(word, func() string {
			if name := f.variableAt(root.Place); name != "" {
				return method + ", " + name
			}
			return "a variable of " + method
		})
	}
}

// readRoot returns what a frame has in a place.
func (f *frameReader) readRoot(place codeinfo.Place) (word process.Addr, known bool) {
	if place.Kind == codeinfo.InRegister {
		register := place.Register.DWARF()
		if !f.Cursor.PC.IsExact() && f.Cursor.Arch.CalleeSaved&(1<<register) == 0 {
			return 0, true // it is for the call's result
		}
		value, known := f.Cursor.Regs.Get(register)
		return process.Addr(value), known
	}
	slot, known := f.base.slot(place)
	r := process.Reader{Memory: f.Cursor.Stack}
	if known {
		word = r.Pointer(slot)
	}
	return word, known && r.Err == nil
}

// variableAt names the variable that a frame has in a place, or returns "".
func (f *frameReader) variableAt(place codeinfo.Place) string {
	if f.site.method == nil {
		return ""
	}
	slot, onStack := f.base.slot(place)
	for _, variable := range f.site.variables(f.vm.View(f.snapshot.Memory), f.Cursor.PC).vars {
		for _, other := range variable.places {
			if at, ok := f.base.slot(other); other == place || ok && onStack && at == slot {
				return variable.Name
			}
		}
	}
	return ""
}

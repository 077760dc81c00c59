package stack

import (
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/secret"
	"github.com/sonde-tools/sonde/process"
)

// A Var is an argument or a local variable of a frame.
type Var struct {
	Name string
	// Type is in the language's own words. It is empty if it is unknown.
	Type string
	// Value is text for a person. It is empty if the value is gone, and Note then says why.
	Value    string
	Argument bool
	// Note may also qualify a value, as MayHaveChanged does.
	Note string
}

// The notes that runtimes share.
const (
	OptimizedAway = "optimized away"
	// MayHaveChanged marks a value that was read, in whole or in part, after its thread had run on.
	MayHaveChanged = "may have changed since the stack was read"
)

// VarOptions ask a Walker for variables.
type VarOptions struct {
	// ShowSecrets leaves unmasked the values that look like passwords, tokens or keys.
	ShowSecrets bool
	// SkipPlumbing leaves the variables of plumbing frames unread.
	SkipPlumbing bool
}

// A Scope holds the variables of one frame. Only a frame whose variables were asked for has one.
type Scope struct {
	// Vars has the arguments first, in their order.
	Vars []Var
	// Note says why variables are missing, such as for want of debug information.
	Note string
	// Skipped marks plumbing whose variables were not asked for.
	Skipped bool

	// Both are dropped once the variables are read.
	cursor  *Cursor
	inspect Inspector
}

// NewScope keeps the cursor as it is now, with its registers, for inspect.
// A frame that has no place on a machine's stack may pass nil.
func NewScope(c *Cursor, inspect Inspector) *Scope {
	s := &Scope{inspect: inspect}
	if c != nil {
		s.cursor = new(*c)
	}
	return s
}

// Vars returns the frame's variables, if they were asked for and its runtime can read them.
func (f *Frame) Vars() []Var {
	if f.Scope == nil {
		return nil
	}
	return f.Scope.Vars
}

// inspect reads the variables of the frames that do not have them yet, and marks those that may have changed.
func (w *Walker) inspect(snapshot *process.Snapshot, t *Thread) {
	memory := &valueMemory{target: w.target, thread: &t.Thread, later: snapshot.Memory}
	late := w.readVars(t, memory, memory)
	t.valuePages = memory.pages
	if t.valuesInDoubt = len(late) > 0 && w.target.Moved(&t.Thread); t.valuesInDoubt {
		for _, at := range late {
			at.scope.Vars[at.index].doubt()
		}
	}
}

// Inspect reads the variables of a task's frames at once, and marks none. It is for a
// Scheduler that checks afterwards that the task has not run. It is safe for concurrent use.
func (w *Walker) Inspect(task *Thread, memory process.Memory) {
	w.readVars(task, memory, new(valueMemory))
}

// readVars returns the variables that tracker had to read late.
func (w *Walker) readVars(t *Thread, memory process.Memory, tracker *valueMemory) (late []varPlace) {
	v := &Values{Memory: memory, thread: t, secrets: secret.Policy{Show: w.Vars.ShowSecrets}, secretNames: &w.secretNames, memory: tracker}
	for i := range slices.Backward(t.Frames) {
		f := &t.Frames[i]
		if f.Scope == nil || f.Scope.inspect == nil {
			continue
		}
		if f.Plumbing && w.Vars.SkipPlumbing {
			f.Scope.Skipped = true
			continue
		}
		v.Frame, v.Cursor, tracker.readLate = f, f.Scope.cursor, false
		f.Scope.inspect(v)
	}
	for i := range t.Frames {
		if s := t.Frames[i].Scope; s != nil && s.inspect != nil {
			s.cursor, s.inspect = nil, nil
		}
	}
	return v.late
}

// doubt marks a value as one that may be of another moment than its frame.
func (v *Var) doubt() {
	switch {
	case v.Value == "" || v.Value == secret.Mask:
	case v.Note == "":
		v.Note = MayHaveChanged
	case !strings.HasSuffix(v.Note, MayHaveChanged):
		v.Note += "; " + MayHaveChanged
	}
}

// valueMemory serves what was copied with a thread, and notes when it has to read anything else that can change.
type valueMemory struct {
	target   *process.Target
	thread   *process.Thread
	later    process.Memory
	readLate bool
	// pages are the first of those that were read late.
	pages []process.Range
}

func (m *valueMemory) View(addr process.Addr) ([]byte, error) {
	const pageSize, mostPages = 4096, 256
	if view := m.thread.Held(addr); view != nil {
		return view, nil
	}
	view, err := m.later.View(addr)
	if m.target.Core != "" {
		return view, err
	}
	// A mapping may be newer than the list, and one that is listed may be gone.
	if mapping := m.target.MappingAt(addr); mapping != nil && mapping.Writable || mapping == nil && err == nil {
		m.readLate = true
		page := process.Range{Start: addr &^ (pageSize - 1), End: addr&^(pageSize-1) + pageSize}
		if len(m.pages) < mostPages && !slices.Contains(m.pages, page) {
			m.pages = append(m.pages, page)
		}
	}
	return view, err
}

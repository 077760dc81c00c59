package stack

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/process"
)

// The phrases that findings share.

func idsOf(threads []*Thread) []ID {
	ids := make([]ID, len(threads))
	for i, t := range threads {
		ids[i] = t.ID
	}
	return ids
}

// subject starts a sentence about one thread or several.
func subject(threads []*Thread, singular, plural string) string {
	if len(threads) == 1 {
		return threads[0].Label() + " " + singular
	}
	noun := "threads"
	if !slices.ContainsFunc(threads, func(t *Thread) bool { return t.Task == nil }) {
		noun = threads[0].Task.Plural()
	}
	return count(len(threads)) + " " + noun + " " + plural
}

// count writes a number with commas, as in 5,000.
func count(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

// createdAt says where tasks were started, if that is one place, as in "; created at server.go:88".
func createdAt(threads []*Thread) string {
	if threads[0].Task == nil || threads[0].Task.CreatedBy == nil {
		return ""
	}
	first := threads[0].Task.CreatedBy
	elsewhere := func(t *Thread) bool {
		return t.Task == nil || t.Task.CreatedBy == nil || t.Task.CreatedBy.Line != first.Line || t.Task.CreatedBy.File != first.File
	}
	if first.Line == 0 || slices.ContainsFunc(threads, elsewhere) {
		return ""
	}
	return fmt.Sprintf("; created at %s:%d", path.Base(first.File), first.Line)
}

// Plural names several tasks of this kind.
func (t *Task) Plural() string {
	switch t.Kind {
	case "goroutine":
		return "goroutines"
	case "virtual":
		return "virtual threads"
	}
	return t.Kind + " tasks"
}

// Where says where in the program's own code a thread is, as in " in take (queue.c:41)". It may be empty.
func (t *Thread) Where() string { return whereFrame(t.OwnFrame()) }

func whereFrame(f *Frame) string {
	switch {
	case f == nil || f.Function == "" && f.Module == nil:
		return ""
	case f.Function == "":
		return fmt.Sprintf(" in %s+%v", path.Base(f.Module.Path), f.PC.Addr()-f.Module.Bias)
	case f.File == "" || f.Line == 0:
		return " in " + f.Function
	}
	return fmt.Sprintf(" in %s (%s:%d)", f.Function, f.File[strings.LastIndexAny(f.File, `/\`)+1:], f.Line)
}

// whereAll is the place of threads that are all in one, and otherwise empty.
func whereAll(threads []*Thread) string {
	first := threads[0].OwnFrame()
	for _, t := range threads[1:] {
		if f := t.OwnFrame(); first == nil || f == nil || f.Function != first.Function || f.Line != first.Line {
			return ""
		}
	}
	return whereFrame(first)
}

// activity words the state of a thread that waits for nothing known, to follow "is".
func activity(t *Thread) string {
	state := cmp.Or(string(t.State), strings.ToLower(t.ManagedState))
	if t.State == process.Uninterruptible {
		state = "in uninterruptible sleep"
	}
	// What the program called says more than the system call that came of it.
	called := ""
	if t.Syscall != nil {
		called = t.Syscall.Name
	}
	for i := 0; i < len(t.Frames) && t.Frames[i].Plumbing; i++ {
		if !t.Frames[i].Relay {
			called = cmp.Or(t.Frames[i].Function, called)
		}
	}
	switch {
	case t.State == process.Running || called == "":
		return cmp.Or(state, "executing")
	case state == "":
		return "calling " + called
	}
	return state + " (" + called + ")"
}

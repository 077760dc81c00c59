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
	return fmt.Sprint(len(threads), " ", noun, " ", plural)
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

// where says where in the program's own code a thread is, as in " in take (queue.c:41)". It may be empty.
func where(t *Thread) string { return whereFrame(t.OwnFrame()) }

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
		called = cmp.Or(t.Frames[i].Function, called)
	}
	switch {
	case t.State == process.Running || called == "":
		return cmp.Or(state, "executing")
	case state == "":
		return "calling " + called
	}
	return state + " (" + called + ")"
}

package coreclr_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

func describeTasks(d *stack.Dump) (tasks []string) {
	for _, t := range d.Threads {
		if t.Task == nil {
			continue
		}
		var text string
		for _, f := range t.Frames {
			text += fmt.Sprintf("%s:%d ", f.Function, f.Line)
		}
		if t.WaitingOn != nil {
			text += t.WaitingOn.Class
		}
		tasks = append(tasks, fmt.Sprint(text, " ", len(t.Task.AwaitedBy)))
	}
	slices.Sort(tasks)
	return tasks
}

func TestWaitingAsyncMethods(t *testing.T) {
	at := func(method, comment string) string {
		return fmt.Sprintf("Awaits.%s:%d ", method, lineOf(t, "Awaits", comment))
	}
	serve, nap := at("Query", "query")+at("Load", "load")+at("Serve", "serve")+"System.Threading.Tasks.Task`1<string> 0", at("Nap", "nap")+"delay 1"
	want := []string{
		serve, serve, serve, nap, nap, at("Gather", "gather") + "group of tasks 0", at("Ring", "ring") + at("Ring", "ring") + "task 1",
		at("Pooled", "pooled") + at("Enter", "enter") + "System.Threading.SemaphoreSlim 0",
	}
	slices.Sort(want)
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		var flags []string
		if dotnet.Major == 9 { // whose state machines are classes
			flags = []string{"-optimize-"}
		}
		p := start(t, command(dotnet, workload(t, "Awaits", flags...)))
		if tasks := describeTasks(dump(t, p.Arg(), sonde.Options{})); tasks != nil {
			t.Errorf("without a pause: %q", tasks)
		}
		dumps, err := sonde.Stacks(t.Context(), p.Arg(), sonde.Options{}, sonde.StackOptions{Pause: true})
		if err != nil {
			t.Fatal(err)
		}
		for _, d := range append(dumps, dump(t, createdump(t, dotnet, p, "--withheap"), sonde.Options{})) {
			if got := describeTasks(d); !slices.Equal(got, want) || d.QueuedWork == nil || *d.QueuedWork != 7 || len(d.Cycles) != 1 {
				t.Errorf("got %q\nwant %q\nwith %d deadlocks: %q", got, want, len(d.Cycles), d.Warnings)
			}
		}
	})
}

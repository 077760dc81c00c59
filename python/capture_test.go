package python_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/internal/testbed/capture"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/python"
	"github.com/sonde-tools/sonde/stack"
)

// walkCapture describes target.py. With no native runtime the Python frames stand alone, so the capture needs no machine code.
func walkCapture(c *capture.Capture) string {
	target, err := process.OpenCore(c.Core, process.CoreOptions{Sysroot: c.Sysroot})
	if err != nil {
		return err.Error()
	}
	defer target.Close()
	walker := stack.NewWalker(target, python.World.Runtime(target, nil))
	walker.Vars = &stack.VarOptions{SkipPlumbing: true}
	dump, err := walker.Dump(0)
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, thread := range dump.Threads {
		if own := thread.OwnFrame(); own != nil && slices.Contains([]string{"worker-0", "lock-a", "rlock-a", "task-0"}, thread.Name) {
			fmt.Fprintf(&text, "%s at %d in %s\n", thread.Name, own.Line, shortNames(thread))
			if thread.WaitingOn != nil {
				fmt.Fprintln(&text, " waits for", thread.WaitingOn.Class)
			}
			for _, f := range thread.Frames {
				for _, v := range f.Vars() {
					if v.Name == "label" || v.Name == "depth" {
						fmt.Fprintln(&text, "", v.Name, v.Value)
					}
				}
			}
		}
	}
	fmt.Fprintln(&text, len(dump.Cycles), "deadlock")
	return text.String()
}

// The oldest and the newest share little of their layouts.
var captured = []string{"3.8", "3.15"}

func TestCapture(t *testing.T) {
	const want = `worker-0 at 38 in wait wait park descend run _bootstrap_inner _bootstrap
 waits for threading.Event
 depth 1
 label "worker-0"
lock-a at 52 in take_both run _bootstrap_inner _bootstrap
 waits for threading.Lock
rlock-a at 52 in take_both run _bootstrap_inner _bootstrap
 waits for threading.RLock
task-0 at 74 in wait task_leaf task_middle task_root
 waits for asyncio.Event
1 deadlock
`
	for _, build := range captured {
		got := walkCapture(capture.Open(t, "python"+build, func() capture.Recording {
			return capture.Recording{Core: testbed.StartPython(t, build, "target.py", "1", "1", "1").Settle().Crash(syscall.SIGABRT), Walk: walkCapture}
		}))
		if got != want {
			t.Errorf("%s gives\n%s", build, got)
		}
	}
}

func FuzzOldestCapture(f *testing.F) {
	capture.Fuzz(f, "python"+captured[0], func(c *capture.Capture) { walkCapture(c) })
}

func FuzzNewestCapture(f *testing.F) {
	capture.Fuzz(f, "python"+captured[1], func(c *capture.Capture) { walkCapture(c) })
}

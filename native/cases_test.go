//go:build linux

package native_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

func TestCases(t *testing.T) {
	exe := testbed.NativeCases(t, "gcc")
	withFP := testbed.NativeCases(t, "gcc", "-fno-omit-frame-pointer")

	t.Run("a crash comes first, with its address", func(t *testing.T) {
		d := dump(t, testbed.Start(t, exe, "crash").Crash(nil))
		first := d.Threads[0]
		if want(t, d, "crash_main") != first || !first.Frames[0].PC.IsExact() ||
			*first.Signal != (process.Signal{Number: 11, Name: "SIGSEGV", Cause: "address not mapped", FromProcessor: true, Fault: true, Addr: 0x1234}) || d.Threads[1].Signal != nil {
			t.Errorf("signal %+v:%s", first.Signal, describe(d))
		}
	})
	t.Run("a call through a null pointer", func(t *testing.T) {
		d := dump(t, testbed.Start(t, exe, "call_null").Crash(nil))
		wantWhole(t, d)
		if top := want(t, d, "? call_null main").Frames[0]; top.PC != stack.Exact(0) {
			t.Errorf("the top frame is at %v", top.PC.Addr())
		}
	})
	t.Run("a stack overflow", func(t *testing.T) {
		d := dump(t, testbed.Start(t, exe, "overflow").Crash(nil))
		wantWhole(t, d)
		if frames := len(want(t, d, "overflow_odd overflow_even overflow_main").Frames); frames < 100_000 {
			t.Errorf("only %d frames", frames)
		}
	})
	t.Run("a running thread with a stack deeper than the first copy", func(t *testing.T) {
		d := dump(t, testbed.Start(t, exe, "deep_spin").Arg())
		wantWhole(t, d)
		if n := strings.Count(chain(want(t, d, "deep_spin main")), "descend_then_spin"); n != 50001 {
			t.Errorf("%d calls, want 50001", n)
		}
	})
	for name, reason := range map[string]string{"smash": "414141414141 is not in code", "loop": "loops"} {
		t.Run("a damaged stack: "+name, func(t *testing.T) {
			if name == "loop" && runtime.GOARCH == "arm64" {
				testbed.Inapplicable(t, "gcc's rules there do not hang on the frame pointer")
			}
			d := dump(t, testbed.Start(t, withFP, name).Settle().Arg())
			if thread := want(t, d, "rest"); !strings.Contains(thread.Truncated, reason) || len(thread.Frames) > 20 {
				t.Errorf("want a short stack that ends with %q:%s", reason, describe(d))
			}
		})
	}
	t.Run("a coroutine", func(t *testing.T) {
		d := dump(t, testbed.Start(t, exe, "coroutine").Settle().Arg())
		wantWhole(t, d)
		want(t, d, "rest coroutine_main")
	})
	t.Run("generated code with a perf map", func(t *testing.T) {
		if runtime.GOARCH != "amd64" {
			testbed.Inapplicable(t, "the generated code is x86-64")
		}
		p := testbed.Start(t, exe, "jit").Settle()
		t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/perf-%d.map", p.PID)) })
		d := dump(t, p.Arg())
		wantWhole(t, d)
		for _, f := range want(t, d, "rest generated code jit main").Frames {
			if (f.FoundBy == "frame pointer") != (f.Function == "jit") {
				t.Errorf("%s was found by %q", f.Function, f.FoundBy)
			}
		}
	})
	t.Run("a frame of unknown size takes a stop where that is harmless", func(t *testing.T) {
		d := dump(t, testbed.Start(t, exe, "sleep_in_alloca").Settle().Arg())
		wantWhole(t, d)
		if thread := want(t, d, "sleep_in_alloca main"); d.Pause == 0 && runtime.GOARCH == "amd64" || thread.Syscall.Name != "pause" && thread.Syscall.Name != "ppoll" || thread.State != process.Sleeping {
			t.Errorf("paused %v; the thread is %s in %+v", d.Pause, thread.State, thread.Syscall)
		}
	})
	t.Run("the vDSO", func(t *testing.T) {
		p := testbed.Start(t, exe, "clock_loop")
		testbed.Eventually(t, "a look finds it in the vDSO", func() bool {
			d := dump(t, p.Arg())
			wantWhole(t, d)
			return want(t, d, "clock_loop main").Frames[0].Module.Path == "[vdso]"
		})
	})
	for _, kind := range []string{"recursive", "robust", "inherit"} {
		t.Run("a deadlock on mutexes that are "+kind, func(t *testing.T) {
			p := testbed.Start(t, exe, "threads", kind).Settle()
			if d := dump(t, p.Arg()); len(d.Deadlocks) != 1 || len(d.Deadlocks[0]) != 2 {
				t.Errorf("deadlocks are %v:%s", d.Deadlocks, describe(d))
			}
			if d := dump(t, p.Crash(syscall.SIGQUIT)); len(d.Deadlocks) != 1 {
				t.Errorf("in the core, deadlocks are %v:%s", d.Deadlocks, describe(d))
			}
		})
	}
	t.Run("contention is no deadlock", func(t *testing.T) {
		p := testbed.Start(t, exe, "contend")
		for range testbed.Rounds(30, 2000) {
			if d := dump(t, p.Arg()); len(d.Deadlocks) > 0 {
				t.Fatalf("deadlocks are %v:%s", d.Deadlocks, describe(d))
			}
		}
	})
}

//go:build linux

package native_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

// wantTargetStacks checks the stacks that target.cc lists, for a depth of 3.
func wantTargetStacks(t *testing.T, d *stack.Dump, inlines bool) {
	t.Helper()
	want(t, d, "park descend descend descend worker_main")
	want(t, d, "park on_signal <signal> busy signal_main")
	want(t, d, "park on_signal <signal> busy altstack_main")
	want(t, d, "park never_returns ends_in_call noreturn_main")
	want(t, d, "park compare ... qsort_main")
	if inlines {
		want(t, d, "park inline_inner* inline_outer* inline_main")
	} else {
		want(t, d, "park inline_main")
	}
}

func wantTargetDeadlock(t *testing.T, d *stack.Dump) {
	t.Helper()
	a, b := want(t, d, "lock_both lock_a_main"), want(t, d, "lock_both lock_b_main")
	if len(d.Deadlocks) != 1 || !slices.Equal(d.Deadlocks[0], []int{min(a.TID, b.TID), max(a.TID, b.TID)}) {
		t.Fatalf("deadlocks are %v, want %d and %d", d.Deadlocks, a.TID, b.TID)
	}
	if a.WaitingOn.Owner != b.TID || b.WaitingOn.Owner != a.TID || !slices.Equal(b.Holds, []stack.Lock{*a.WaitingOn}) {
		t.Errorf("lock-a waits on %+v, lock-b on %+v and holds %+v", a.WaitingOn, b.WaitingOn, b.Holds)
	}
}

func TestBuilds(t *testing.T) {
	for _, build := range []struct {
		name, compiler, flags string
		noGDB                 bool
	}{
		{name: "gcc", compiler: "g++"},
		{name: "unoptimised", compiler: "g++", flags: "-O0 -fno-omit-frame-pointer"},
		{name: "no-pie-dwarf4-zlib", compiler: "g++", flags: "-no-pie -gdwarf-4 -gz"},
		{name: "static", compiler: "g++", flags: "-static"},
		{name: "static-pie", compiler: "g++", flags: "-static-pie"},
		{name: "debug-frame", compiler: "g++", flags: "-fno-exceptions -fno-asynchronous-unwind-tables"},
		{name: "split-dwarf", compiler: "g++", flags: "-gsplit-dwarf", noGDB: true}, // gdb 13 misreads its range lists
		{name: "clang", compiler: "clang++-19"},
		{name: "clang-lld", compiler: "clang++-19", flags: "-fuse-ld=lld"},
	} {
		t.Run(build.name, func(t *testing.T) {
			t.Parallel()
			p := testbed.Start(t, testbed.NativeTarget(t, build.compiler, strings.Fields(build.flags)...), "2", "3").Settle()
			d := dump(t, p.Arg())
			wantWhole(t, d)
			wantTargetStacks(t, d, true)
			wantTargetDeadlock(t, d)
			if d.Pause != 0 {
				t.Errorf("threads that were all asleep were stopped, for %v", d.Pause)
			}
			agreeWithEUStack(t, d, "-p", p.Arg())
			if !build.noGDB {
				agreeWithGDB(t, d, "-p", p.Arg())
			}

			core := dump(t, p.Crash(syscall.SIGABRT))
			wantWhole(t, core)
			wantTargetStacks(t, core, true)
			wantTargetDeadlock(t, core)
		})
	}
}

func TestStripped(t *testing.T) {
	for _, flags := range []string{"-s", "-s -static"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			p := testbed.Start(t, testbed.NativeTarget(t, "g++", strings.Fields(flags)...), "2", "3").Settle()
			d := dump(t, p.Arg())
			wantWhole(t, d)
			agreeWithEUStack(t, d, "-p", p.Arg())
			want(t, d, "? ? <signal> ? ?")
			if len(d.Deadlocks) != 1 {
				t.Errorf("deadlocks are %v, want one", d.Deadlocks)
			}
		})
	}
}

func TestWithoutUnwindTables(t *testing.T) {
	for flags, foundBy := range map[string]string{"-fno-omit-frame-pointer": "frame pointer", "-fomit-frame-pointer": "code analysis"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			exe := testbed.NativeTarget(t, "g++", "-g0", "-fno-exceptions", "-fno-asynchronous-unwind-tables", flags)
			d := dump(t, testbed.Start(t, exe, "2", "3").Settle().Arg())
			wantWhole(t, d)
			wantTargetStacks(t, d, false)
			for _, f := range want(t, d, "worker_main").Frames {
				if f.Function == "park" && f.FoundBy != "" || f.Function == "worker_main" && f.FoundBy != foundBy {
					t.Errorf("%s was found by %q", f.Function, f.FoundBy)
				}
			}
		})
	}
}

// musl has no unwind tables and no frame pointers.
func TestMusl(t *testing.T) {
	for _, flags := range []string{"-pie", "-static"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			exe := testbed.NativeCases(t, "musl-gcc", flags)
			p := testbed.Start(t, exe, "threads", "recursive").Settle()
			named := dump(t, p.Arg())
			for _, d := range []*stack.Dump{named, dump(t, p.Crash(syscall.SIGABRT))} {
				wantWhole(t, d)
				want(t, d, "block on_signal <signal> ... raise signal_main")
				want(t, d, "block compare ... qsort_main")
				want(t, d, "pause rest threads main")
				if len(d.Deadlocks) != 1 {
					t.Errorf("deadlocks are %v, want one:%s", d.Deadlocks, describe(d))
				}
			}

			testbed.Run(t, "strip", exe, "-o", exe+".stripped")
			stripped := dump(t, testbed.Start(t, exe+".stripped", "threads", "recursive").Settle().Arg())
			wantWhole(t, stripped)
			offsets := func(d *stack.Dump) (all []uint64) {
				for _, thread := range d.Threads[:3] {
					for _, f := range thread.Frames {
						if !f.Inlined {
							all = append(all, uint64(f.PC.Addr()-f.Module.Bias))
						}
					}
				}
				return all
			}
			if !slices.Equal(offsets(named), offsets(stripped)) {
				t.Errorf("stripping changed the frames:\n%x\n%x", offsets(named), offsets(stripped))
			}
		})
	}
}

func TestRust(t *testing.T) {
	t.Parallel()
	exe := testbed.Compile(t, "rustc", "parked", "-O", "-g", testbed.Workload(t, "native", "parked.rs"))
	p := testbed.Start(t, exe).Settle()
	d := dump(t, p.Arg())
	wantWhole(t, d)
	want(t, d, "parked::Queue<T>::take parked::relay* parked::worker")
	agreeWithEUStack(t, d, "-p", p.Arg())
}

func TestOtherPeoplesPrograms(t *testing.T) {
	for name, command := range map[string][]string{
		"sleep":   {"sh", "-c", "echo ready; exec sleep 1000"},
		"python3": {"python3", "-uc", "import threading, time\nthreading.Thread(target=time.sleep, args=[1000]).start()\nprint('ready')\ninput()"},
		"node":    {"node", "-e", "setInterval(() => {}, 1e6); console.log('ready')"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testbed.Start(t, testbed.Need(t, command[0]), command[1:]...).Settle()
			p.Signal(syscall.SIGSTOP) // so that both look at one moment
			testbed.Eventually(t, "it stops", func() bool { return strings.Trim(p.States(), "T") == "" })
			d := dump(t, p.Arg())
			wantWhole(t, d)
			agreeWithEUStack(t, d, "-p", p.Arg())
		})
	}
}

package python_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

// findingsOf words findings by the names of their threads, as in "queue a b: owner".
func findingsOf(dump *stack.Dump) (found []string) {
	names := map[stack.ID]string{}
	for _, thread := range dump.Threads {
		names[thread.ID] = thread.Name
	}
	for _, f := range dump.Findings {
		var members []string
		for _, id := range f.Threads {
			members = append(members, names[id])
		}
		slices.Sort(members)
		found = append(found, strings.TrimSuffix(fmt.Sprintf("%s %s: %s", f.Kind, strings.Join(members, " "), names[f.Owner]), ": "))
	}
	slices.Sort(found)
	return found
}

func wantFindings(t *testing.T, dump *stack.Dump, want ...string) {
	t.Helper()
	if got := findingsOf(dump); !slices.Equal(got, want) {
		t.Errorf("the findings are %q, want %q; warnings: %q", got, want, dump.Warnings)
	}
}

func wantWait(t *testing.T, dump *stack.Dump, name, want string) {
	t.Helper()
	if lock := named(t, dump, name).WaitingOn; lock == nil || !strings.HasPrefix(lock.What(), want) {
		t.Errorf("%s waits on %+v, want %s", name, lock, want)
	}
}

func checkTargetsWaits(t *testing.T, dump *stack.Dump) {
	t.Helper()
	wantFindings(t, dump, "deadlock rlock-a rlock-b", "queue alock-a", "queue alock-b", "queue lock-a", "queue lock-b")
	wantWait(t, dump, "worker-0", "threading.Event never")
	wantWait(t, dump, "lock-a", "threading.Lock")
	wantWait(t, dump, "task-0", "asyncio.Event")
	wantAwaiters(t, dump, "task-0", "supervisor")
}

func wantAwaiters(t *testing.T, dump *stack.Dump, name string, awaiters ...string) {
	t.Helper()
	var want []stack.ID
	for _, awaiter := range awaiters {
		want = append(want, named(t, dump, awaiter).ID)
	}
	if got := named(t, dump, name).Task.AwaitedBy; !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("%s is awaited by %v, want %v", name, got, want)
	}
}

// staged returns a dump of one of the situations in cases.py, once it has come to rest.
func staged(t *testing.T, build, situation string) *stack.Dump {
	t.Helper()
	program := testbed.StartPython(t, build, "cases.py", situation)
	defer program.Kill()
	return dumpOf(t, program.Settle().Arg())
}

func TestDeadlocksWhereOwnersAreRecorded(t *testing.T) {
	onEachBuild(t, func(t *testing.T, build string) {
		for situation, lock := range map[string]string{"logging": "threading.RLock StreamHandler.lock", "import": "the import of plugin", "import_lock": "the import lock"} {
			dump := staged(t, build, situation)
			wantWait(t, dump, "a", lock)
			wantWait(t, dump, "b", "threading.RLock ledger")
			if situation == "import_lock" && build == "debian" && !testbed.Emulated() { // in 3.11, the owner is in a variable whose name is stripped
				wantFindings(t, dump, "queue a", "queue b: a")
			} else {
				wantFindings(t, dump, "deadlock a b")
			}
		}
	})
}

func TestQueuesAreNoDeadlocks(t *testing.T) {
	onEachBuild(t, func(t *testing.T, build string) {
		wantFindings(t, staged(t, build, "timed"), "queue a: b", "queue b: a")
		const starved, waiters = " starved-0 starved-1 starved-2 starved-3", " waiter-0 waiter-1 waiter-2 waiter-3"
		wantFindings(t, staged(t, build, "queue"), "pool"+starved, "pool"+waiters, "queue"+starved, "queue"+waiters+": owner")
	})
}

func TestNothingStandsOutInAnIdleProgram(t *testing.T) {
	onEachBuild(t, func(t *testing.T, build string) {
		dump := staged(t, build, "idle")
		wantFindings(t, dump)
		wantWait(t, dump, "consumer-0", "queue.Queue")
		wantWait(t, dump, "watcher-0", "threading.Condition")
		if lock := named(t, dump, "joiner").WaitingOn; lock == nil || lock.OwnerID != named(t, dump, "loop").ID {
			t.Errorf("the joiner waits on %+v", lock)
		}
	})
}

func TestWhoHoldsTheGIL(t *testing.T) {
	onEachBuild(t, func(t *testing.T, build string) {
		if strings.HasSuffix(build, "t") {
			testbed.Inapplicable(t, "it has no GIL")
		}
		program := testbed.StartPython(t, build, "cases.py", "gil")
		var dump *stack.Dump
		testbed.Eventually(t, "both wait for the GIL", func() bool { // each wakes every 5 ms
			dump = dumpOf(t, program.Arg())
			return slices.Contains(findingsOf(dump), "queue poll-0 poll-1: hog") && strings.Contains(functions(named(t, dump, "hog")), "nanosleep")
		})
		if holds := named(t, dump, "hog").Holds; len(holds) != 1 || holds[0].Class != "GIL" {
			t.Errorf("the hog holds %+v", holds)
		}
		if poll := named(t, dump, "poll-0"); len(pythonStack(poll)) != 4 || poll.Truncated != "" {
			t.Errorf("a waiter has %q (%s)", pythonStack(poll), poll.Truncated)
		}
	})
}

func TestALockThatForkLeftBehind(t *testing.T) {
	onEachBuild(t, func(t *testing.T, build string) {
		program := testbed.Launch(t, pythonCommand(t, build, "cases.py", "fork"))
		child := strings.TrimSpace(program.Await("child"))
		testbed.Eventually(t, "the child waits for a thread that it lacks", func() bool {
			thread := dumpOf(t, child).Threads[0]
			return thread.WaitingOn != nil && strings.Contains(thread.WaitingOn.OwnerName, "fork") && strings.Contains(functions(thread), "case_fork")
		})
	})
}

// shortNames lists a thread's Python functions without what qualifies them.
func shortNames(thread *stack.Thread) string {
	var names []string
	for _, f := range thread.Frames {
		if f.Runtime == "python" {
			names = append(names, f.Function[strings.LastIndexByte(f.Function, '.')+1:])
		}
	}
	return strings.Join(names, " ")
}

func TestTasksAndTheirAwaits(t *testing.T) {
	onEachBuild(t, func(t *testing.T, build string) {
		dump := staged(t, build, "awaits")
		for _, name := range []string{"reader", "pure"} {
			if got := shortNames(named(t, dump, name)); got != "__await__ rows read" {
				t.Errorf("%s is in %q", name, got)
			}
		}
		wantAwaiters(t, dump, "reader", "parent", "waiter")
		if build != "3.8" && build != "3.9" && build != "3.10" {
			wantAwaiters(t, dump, "member", "group")
		}
		wantFindings(t, dump, "blocked loop", "deadlock egg hen")
		if loop := named(t, dump, "loop"); loop.Task == nil || !strings.Contains(loop.ManagedState, `"blocker"`) || !strings.HasPrefix(shortNames(loop), "block _run ") {
			t.Errorf("the loop's thread is %q, in %s", loop.ManagedState, shortNames(loop))
		}
	})
}

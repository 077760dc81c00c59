package python_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

func onEachBuild(t *testing.T, test func(t *testing.T, build string)) {
	for _, build := range testbed.PythonBuilds() {
		t.Run(build, func(t *testing.T) { test(t, build) })
	}
}

func dumpOf(t *testing.T, source string) *stack.Dump {
	t.Helper()
	return dumpWith(t, source, sonde.Options{NamesOnly: true}, nil)
}

func dumpWith(t *testing.T, source string, options sonde.Options, vars *stack.VarOptions) *stack.Dump {
	t.Helper()
	dumps, err := sonde.Stacks(t.Context(), source, options, sonde.StackOptions{MaxPause: time.Minute, Vars: vars})
	if err != nil {
		t.Fatal(err)
	}
	return dumps[0]
}

func named(t *testing.T, dump *stack.Dump, name string) *stack.Thread {
	t.Helper()
	i := slices.IndexFunc(dump.Threads, func(thread *stack.Thread) bool { return thread.Name == name })
	if i < 0 {
		t.Fatalf("nothing is named %q; warnings: %q", name, dump.Warnings)
	}
	return dump.Threads[i]
}

// pythonStack words a thread's Python frames as the workloads do.
func pythonStack(thread *stack.Thread) (frames []string) {
	for _, f := range thread.Frames {
		if f.Runtime == "python" {
			frames = append(frames, fmt.Sprintf("%s %s:%d", f.Function, f.File, f.Line))
		}
	}
	return frames
}

func functions(thread *stack.Thread) string {
	var names []string
	for _, f := range thread.Frames {
		names = append(names, f.Function)
	}
	return strings.Join(names, " ")
}

// An ownView is what a workload says of itself.
type ownView struct {
	Threads, Tasks []struct {
		Name  string
		TID   int
		Stack []string
	}
}

func askView(t *testing.T, program *testbed.Program) (view ownView) {
	t.Helper()
	fmt.Fprintln(program.Stdin, "stacks")
	if err := json.Unmarshal([]byte("{"+program.Await("{")), &view); err != nil {
		t.Fatal(err)
	}
	program.Settle()
	return view
}

func (view ownView) check(t *testing.T, dump *stack.Dump) {
	t.Helper()
	for _, want := range slices.Concat(view.Threads, view.Tasks) {
		thread := named(t, dump, want.Name)
		if want.Name == "MainThread" {
			continue // it was busy answering
		}
		if got := pythonStack(thread); !slices.Equal(got, want.Stack) || thread.TID != want.TID || thread.Truncated != "" {
			t.Errorf("%s (%s) has\n%s\nwant %d with\n%s", thread.Label(), thread.Truncated, strings.Join(got, "\n"), want.TID, strings.Join(want.Stack, "\n"))
		}
	}
	if len(dump.Warnings) > 0 {
		t.Errorf("warnings: %q", dump.Warnings)
	}
}

func TestFramesEqualPythonsOwn(t *testing.T) {
	onEachBuild(t, func(t *testing.T, build string) {
		program := testbed.StartPython(t, build, "target.py", "3", "30", "5").Settle()
		view := askView(t, program)
		for _, source := range []string{program.Arg(), program.Gcore()} {
			dump := dumpOf(t, source)
			view.check(t, dump)
			checkTargetsWaits(t, dump)
			rest := functions(named(t, dump, "sandwich"))
			for _, next := range []string{"sandwich_key _PyEval_", "sandwich_compare _PyEval_", "qsort", "sandwich_outer ", "_bootstrap _PyEval_", "start_thread"} {
				var found bool
				if _, rest, found = strings.Cut(rest, next); !found {
					t.Fatalf("%q is out of place in %s", next, functions(named(t, dump, "sandwich")))
				}
			}
		}
	})
}

func pythonCommand(t *testing.T, build, script string, args ...string) *exec.Cmd {
	return exec.Command(testbed.Python(t, build), append([]string{"-B", testbed.Workload(t, "python", script)}, args...)...)
}

func TestNamesInAnyScriptAndDistantLines(t *testing.T) {
	onEachBuild(t, func(t *testing.T, build string) {
		if got := pythonStack(named(t, staged(t, build, "text"), "wätcher 🐍")); len(got) < 2 || got[0] != "中 🐍.py:1303" || got[1] != "café 🐍.py:1" {
			t.Errorf("it is in %q", got)
		}
	})
}

func TestASubinterpretersFramesAreInsideItsCallers(t *testing.T) {
	onEachBuild(t, func(t *testing.T, build string) {
		dump := staged(t, build, "subinterpreter")
		for name, want := range map[string]string{"guest": "inside <module> outside run _bootstrap_inner _bootstrap", "MainThread": "<module>"} {
			if got := shortNames(named(t, dump, name)); got != want {
				t.Errorf("%s is in %q, want %q", name, got, want)
			}
		}
	})
}

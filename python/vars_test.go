package python_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

// varsOf returns the variables of a thread's innermost call of the program's own, with a mark on each argument.
func varsOf(thread *stack.Thread) map[string]string {
	vars := map[string]string{}
	for _, v := range thread.OwnFrame().Vars() {
		if v.Argument {
			v.Name = "arg " + v.Name
		}
		value, _, _ := strings.Cut(v.Value, " at 0x")
		vars[v.Name] = v.Type + " " + value + v.Note
	}
	return vars
}

func TestVars(t *testing.T) {
	want := map[string]string{
		"arg order": "Order <Order", "arg count": "int 3", "arg rest": "tuple (1.5, 2.0)", "arg password": "str ****",
		"arg options": `dict {"retries": 2, "api_token": ****}`, "headers": `list [(b"authorization", ****)]`,
		"big": "int 1267650600228229401496703205376", "negative": "int -2147483648", "nothing": "NoneType None", "yes": "bool True",
		"text": `str "naïve 🐍"`, "data": `bytes b"\x00ab"`, "long_text": `str "` + strings.Repeat("x", 200) + `"…`,
		"pair": `tuple ("a", 1)`, "unique": "set {7}", "loop": "list [[[…]]]", "inner": "function <function",
		"numbers": "list [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, … 84 more]",
	}
	onEachBuild(t, func(t *testing.T, build string) {
		program := testbed.StartPython(t, build, "cases.py", "vars").Settle()
		dump := dumpWith(t, program.Arg(), sonde.Options{NamesOnly: true}, &stack.VarOptions{})
		if got := varsOf(named(t, dump, "handler")); !maps.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
		if got := varsOf(named(t, dump, "Task-1")); got["arg url"] != `str "/cart"` {
			t.Errorf("the task has %q", got)
		}
		dump = dumpWith(t, program.Arg(), sonde.Options{NamesOnly: true}, &stack.VarOptions{ShowSecrets: true})
		if got := varsOf(named(t, dump, "handler")); got["arg password"] != `str "hunter2"` {
			t.Errorf("with secrets shown, it has %q", got)
		}
		if slices.ContainsFunc(named(t, dumpOf(t, program.Arg()), "handler").Frames, func(f stack.Frame) bool { return f.Scope != nil }) {
			t.Error("a frame has variables that were not asked for")
		}
	})
}

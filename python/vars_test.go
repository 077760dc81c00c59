package python_test

import (
	"encoding/json"
	"maps"
	"path/filepath"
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

func TestVarsAgreeWithPySpy(t *testing.T) {
	program := testbed.StartPython(t, "-peers", "target.py", "2", "5").Settle()
	var threads []struct {
		Name   string `json:"thread_name"`
		Frames []struct {
			Locals []struct{ Name, Repr string }
		}
	}
	pySpy := filepath.Join(testbed.Toolchain(t, "python-peers"), "bin", "py-spy")
	if err := json.Unmarshal([]byte(testbed.Run(t, pySpy, "dump", "--json", "--locals", "-p", program.Arg())), &threads); err != nil {
		t.Fatal(err)
	}
	dump := dumpWith(t, program.Settle().Arg(), sonde.Options{NamesOnly: true}, &stack.VarOptions{ShowSecrets: true})
	compared := 0
	for _, theirs := range threads {
		frames := slices.DeleteFunc(slices.Clone(named(t, dump, theirs.Name).Frames), func(f stack.Frame) bool { return f.Runtime != "python" })
		if len(frames) != len(theirs.Frames) {
			t.Fatalf("%s has %d frames, and for py-spy %d", theirs.Name, len(frames), len(theirs.Frames))
		}
		for i, f := range frames {
			for _, local := range theirs.Frames[i].Locals {
				at := slices.IndexFunc(f.Vars(), func(v stack.Var) bool { return v.Name == local.Name })
				switch {
				case strings.HasPrefix(local.Repr, "<cell at"): // sonde shows what is in it
				case at < 0:
					t.Errorf("%s lacks %s = %s", f.Function, local.Name, local.Repr)
				case strings.HasPrefix(f.Vars()[at].Value, "<class"): // py-spy takes one of ctypes for the number 0
				case strings.ContainsAny(local.Repr[:1], "[({"): // the two cut containers short in different ways
				case f.Vars()[at].Value != local.Repr:
					t.Errorf("%s has %s = %s, and for py-spy %s", f.Function, local.Name, f.Vars()[at].Value, local.Repr)
				default:
					compared++
				}
			}
		}
	}
	if compared < 50 {
		t.Errorf("only %d values were compared", compared)
	}
}

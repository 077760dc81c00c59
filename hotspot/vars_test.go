//go:build linux

package hotspot_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A known is a variable of Vars.java. One that is dead, a compiler may drop.
type known struct {
	slot              int
	name, kind, value string
	dead              bool
}

var knownVars = map[string][]known{
	"Vars.outer": {
		{0, "i", "int", "-7", false}, {1, "l", "long", "1234567890123", false}, {3, "s", "java.lang.String", `"grüß 世"`, false},
		{4, "d", "double", "2.25", false}, {6, "f", "float", "-1.5", false}, {7, "z", "boolean", "true", false},
		{8, "c", "char", "'q'", false}, {9, "b", "byte", "-3", false}, {10, "box", "java.lang.Integer", "100000", false},
		{11, "list", "java.util.List", "java.util.ArrayList", false}, {12, "array", "int[][]", "int[3][]", false},
		{13, "password", "java.lang.String", `"hunter2"`, false}, {14, "nothing", "java.lang.Object", "null", false},
		{15, "unit", "java.util.concurrent.TimeUnit", "DAYS", false},
		{16, "lengthy", "java.lang.String", `"` + strings.Repeat("x", 200) + `"…`, false},
		{17, "dropped", "java.lang.Object", "java.lang.StringBuilder", true},
		{18, "local", "java.lang.Object", "2.25", false}, {19, "twice", "int", "-14", false}, {20, "result", "long", "0", false},
	},
	"Vars.inner": {
		{0, "this", "Vars", "Vars", false}, {1, "sum", "long", "1234567890124", false}, {3, "text", "java.lang.String", `"grüß 世"`, false},
		{4, "unused", "int", "9", true}, {5, "half", "double", "0.5", false}, {7, "big", "long", "1099511627776", false},
		{9, "literal", "java.lang.String", `"literal"`, false}, {10, "point", "Vars$Point", "Vars$Point", true},
	},
}

var argumentSlots = map[string]int{"Vars.outer": 18, "Vars.inner": 5}

// tiers has the options that put Vars.outer, with Vars.inner inlined, in each tier.
var tiers = map[string]string{
	"interpreted": "-Xint",
	"c1":          "-XX:TieredStopAtLevel=1 -XX:Tier3InvocationThreshold=200",
	"c2":          "-XX:-TieredCompilation -XX:CompileThreshold=1000",
}

func startVars(jdk testbed.JDK, classes, tier, options string, args ...string) *testbed.Program {
	all := tiers[tier] + " " + options + " -Xbatch -XX:CompileCommand=quiet -XX:CompileCommand=exclude,Vars::call -XX:CompileCommand=exclude,Vars::main " +
		"-XX:CompileCommand=compileonly,Vars*::* -XX:CompileCommand=compileonly,java.lang.Object::* -XX:CompileCommand=exclude,Vars::rest " +
		"-XX:CompileCommand=inline,Vars::inner -XX:CompileCommand=dontinline,Vars::use Vars"
	return jdk.Start(classes, append(strings.Fields(all), args...)...)
}

func dumpVars(t *testing.T, target *process.Target, options stack.VarOptions) *stack.Dump {
	t.Helper()
	w := newWalker(target)
	w.Vars = &options
	d, err := w.Dump(time.Minute)
	check(t, err)
	return d
}

// A varsCheck says what to expect of a thread's variables.
type varsCheck struct {
	tier   string
	bySlot bool
	// mayMove allows an object to be missing, with the note that says so.
	mayMove bool
}

// of returns how many objects were missing.
func (c varsCheck) of(t *testing.T, thread *stack.Thread) (missing int) {
	t.Helper()
	for function, wanted := range knownVars {
		frame := frameOf(t, thread, function)
		expect(t, frame.Tier == c.tier && frame.Inlined == (function == "Vars.inner" && c.tier != "interpreted"), "%s", show(thread))
		if len(frame.Vars()) != len(wanted) {
			t.Fatalf("%s of %s has %+v", function, thread.Name, frame.Scope)
		}
		for i, got := range frame.Vars() {
			k := wanted[i]
			want := stack.Var{Name: k.name, Type: k.kind, Value: k.value, Argument: k.slot < argumentSlots[function]}
			if c.bySlot && k.name != "this" {
				want.Name = fmt.Sprint("slot", k.slot)
			}
			if c.bySlot && !want.Argument && k.kind[0] != 'i' && k.kind != "long" && k.kind != "double" {
				want.Type = ""
			}
			switch {
			case k.dead && c.tier != "interpreted" && strings.HasPrefix(got.Note, stack.OptimizedAway):
				want.Value, want.Note = "", got.Note
			case c.mayMove && (strings.HasPrefix(got.Note, "the collector may have moved it") || strings.HasPrefix(got.Note, "the JVM may have replaced the code")):
				want.Value, want.Note = "", got.Note
				missing++
			case c.mayMove && thread.Name == "running" && got.Note == stack.MayHaveChanged:
				want.Note = got.Note
			}
			expect(t, got == want, "%s of %s: got %+v, want %+v", function, thread.Name, got, want)
		}
	}
	return missing
}

func (c varsCheck) ofResting(t *testing.T, jdk testbed.JDK, target *process.Target) *stack.Dump {
	t.Helper()
	d := dumpVars(t, target, stack.VarOptions{ShowSecrets: true})
	c.of(t, threadNamed(t, d, "platform"))
	if jdk.Release >= 21 {
		c.of(t, threadNamed(t, d, "virtual"))
	}
	// The JDK's own methods try the reading of bytecodes.
	for _, thread := range d.Threads {
		for _, f := range javaFrames(thread) {
			odd := strings.Contains(f.Scope.Note, "unknown") || slices.ContainsFunc(f.Vars(), func(v stack.Var) bool { return strings.Contains(v.Note, "cannot be read") })
			expect(t, !odd || thread.State == process.Running, "%s has %+v", f.Function, f.Scope)
		}
	}
	return d
}

func TestVars(t *testing.T) {
	classes := classes(t)
	eachJDK(t, func(t *testing.T, jdk testbed.JDK) {
		for _, tier := range []string{"interpreted", "c1", "c2"} {
			t.Run(tier, func(t *testing.T) {
				jdk := testbed.Java(t, jdk.Release)
				program := startVars(jdk, classes, tier, "-XX:+UseSerialGC")
				target := open(t, program.Arg()).Target
				d := varsCheck{tier: tier}.ofResting(t, jdk, target)
				if tier != "c2" {
					return
				}
				inner, trap := frameOf(t, threadNamed(t, d, "platform"), "Vars.inner"), frameOf(t, threadNamed(t, d, "deoptimised"), "Vars.trap")
				expect(t, strings.Contains(inner.Vars()[7].Note, "scalar-replaced"), "%+v", inner.Scope)
				early, late := trap.Vars()[0], trap.Vars()[1]
				expect(t, trap.Tier == "interpreted" && strings.Contains(early.Note, "may have cleared") && late.Value == "6" && late.Note == "", "%s: %+v", trap.Tier, trap.Scope)

				outer := frameOf(t, threadNamed(t, dumpVars(t, target, stack.VarOptions{}), "platform"), "Vars.outer")
				expect(t, !strings.Contains(fmt.Sprint(outer.Vars()), "hunter2"), "%+v", outer.Scope)
				expect(t, frameOf(t, threadNamed(t, dump(t, target), "platform"), "Vars.outer").Scope == nil, "variables that were not asked for")
				varsCheck{tier: tier}.ofResting(t, jdk, open(t, program.Crash(syscall.SIGABRT)).Target)
			})
		}
	}, endsOrAll()...)
}

func TestVarsBySlot(t *testing.T) {
	jdk, classes := testbed.AnyJava(t, 21), t.TempDir()
	jdk.Run("javac", "-d", classes, testbed.Workload(t, "hotspot", "Vars.java"))
	for _, tier := range []string{"interpreted", "c2"} {
		varsCheck{tier: tier, bySlot: true}.ofResting(t, jdk, open(t, startVars(jdk, classes, tier, "-XX:+UseG1GC").Arg()).Target)
	}
}

// TestVarsOfMovedObjects wants every value after a collection, and no wrong one while they go on.
func TestVarsOfMovedObjects(t *testing.T) {
	classes := classes(t)
	cases := []struct {
		release       int
		tier, options string
	}{
		// A handshake leaves only the innermost frames up to date.
		{25, "c2", "-XX:+UseZGC -XX:+UnlockDiagnosticVMOptions -XX:+HandshakeALot -XX:GuaranteedSafepointInterval=20"},
		{8, "interpreted", "-XX:+UseParallelGC"},
		{25, "interpreted", "-XX:+UseZGC"},
		{25, "c1", "-XX:+UseShenandoahGC -XX:+UseCompactObjectHeaders"},
		{25, "c2", "-XX:+UseG1GC -XX:-UseCompressedOops"},
		{21, "c1", "-XX:+UseZGC -XX:+ZGenerational"},
		{21, "c2", "-XX:+UseZGC"},
		{17, "interpreted", "-XX:+UseZGC"},
		{17, "c2", "-XX:+UseShenandoahGC"},
		{11, "c2", "-XX:+UnlockExperimentalVMOptions -XX:+UseZGC -Xmx256m"},
	}
	for _, c := range cases[:testbed.Rounds(2, len(cases))] {
		t.Run(fmt.Sprint(c.release, c.tier, c.options), func(t *testing.T) {
			jdk := testbed.Java(t, c.release)
			program := startVars(jdk, classes, c.tier, c.options, "spin")
			quiet := open(t, program.Arg()).Target
			var d *stack.Dump
			testbed.Eventually(t, "the last collection has ended, and resting threads have all their objects", func() bool {
				d = dumpVars(t, quiet, stack.VarOptions{ShowSecrets: true})
				return !slices.ContainsFunc(d.Threads, func(thread *stack.Thread) bool {
					return (thread.Name == "platform" || thread.Name == "virtual") && varsCheck{tier: c.tier, mayMove: true}.of(t, thread) > 0
				})
			})
			withheld := varsCheck{tier: c.tier, mayMove: true}.of(t, threadNamed(t, d, "running"))
			expect(t, withheld == 0 || strings.Contains(c.options, "ZGC"), "%d objects of a running thread are missing", withheld)
			program.Kill()

			target := open(t, startVars(jdk, classes, c.tier, c.options, "churn").Arg()).Target
			missing := map[string]int{}
			for range testbed.Rounds(5, 20) {
				for _, thread := range dumpVars(t, target, stack.VarOptions{ShowSecrets: true}).Threads {
					if slices.ContainsFunc(thread.Frames, func(f stack.Frame) bool { return f.Function == "Vars.outer" }) {
						missing[thread.Name] += varsCheck{tier: c.tier, mayMove: true}.of(t, thread)
					}
				}
			}
			_, seen := missing["platform"]
			expect(t, seen, "the resting thread was never read")
			t.Log("objects withheld:", missing)
		})
	}
}

//go:build linux

package hotspot_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// spinCallers has the one caller of each method in Spin.java.
var spinCallers = map[string]string{
	"Spin.round": "Spin.main", "Spin.first": "Spin.round", "Spin.second": "Spin.first", "Spin.third": "Spin.second",
	"Spin.dispatch": "Spin.round", "Spin$Square.area": "Spin.dispatch", "Spin$Line.area": "Spin.dispatch", "Spin$Dot.area": "Spin.dispatch",
	"Spin.copy": "Spin.round", "Spin.allocate": "Spin.round", "Spin.locked": "Spin.round", "Spin.catches": "Spin.round", "Spin.fails": "Spin.catches",
	"Spin.indirect": "Spin.round", "Spin.handled": "Spin.indirect", "Spin.natively": "Spin.round", "Spin.main": "",
	"java.lang.System.arraycopy": "Spin.copy", "java.lang.Thread.holdsLock": "Spin.natively", "java.lang.Math.log": "Spin.natively",
}

// checkSpin reports whether a stack is whole, and fails if it is wrong.
func checkSpin(t *testing.T, thread *stack.Thread) bool {
	frames := slices.DeleteFunc(javaFrames(thread), func(f stack.Frame) bool { _, known := spinCallers[f.Function]; return !known })
	for i, f := range frames {
		if i+1 < len(frames) && spinCallers[f.Function] != frames[i+1].Function || i+1 == len(frames) && f.Function != "Spin.main" && thread.Truncated == "" {
			t.Fatalf("wrong stack: %s", show(thread))
		}
	}
	return thread.Truncated == "" && len(frames) > 0
}

// TestEveryInstruction catches a thread at many places in each kind of code. Each
// is walked as a dump does, and again as a profiler's sample, with no frame anchor.
// Then it is stepped: an emulator interrupts a thread only where a branch has led it.
func TestEveryInstruction(t *testing.T) {
	classes := classes(t)
	const exclude = "-XX:CompileCommand=quiet -XX:CompileCommand=exclude,Spin::"
	modes := []string{
		"-XX:-Inline " + exclude + "second " + exclude + "catches " + exclude + "handled " + exclude + "copy -XX:+UseG1GC", // adapters both ways
		"-Xint", "-XX:TieredStopAtLevel=1 -XX:-Inline -XX:+UseG1GC", "-XX:-TieredCompilation -XX:-Inline -XX:+UseParallelGC", "-XX:+UseSerialGC",
		"-XX:+UseZGC -XX:TieredStopAtLevel=3 " + exclude + "round " + exclude + "allocate",
	}
	// On arm64 the calls of so large a code cache go through trampolines, and from 19 on return addresses can be signed.
	const onARM64 = " -XX:ReservedCodeCacheSize=240m -XX:+IgnoreUnrecognizedVMOptions -XX:UseBranchProtection=pac-ret"
	eachJDK(t, func(t *testing.T, jdk testbed.JDK) {
		for i, mode := range modes {
			if quick := testbed.Rounds(1, 0) == 1; quick && i != slices.Index(testbed.JDKReleases, jdk.Release) {
				continue
			}
			if strings.Contains(mode, "ZGC") && jdk.Release < 17 {
				continue
			}
			program := jdk.Start(classes, append(strings.Fields(mode+onARM64), "-Xbatch", "Spin")...)
			target := open(t, program.Arg()).Target
			plan := process.Plan{TIDs: []int{threadNamed(t, dump(t, target), "main").TID}, MaxPause: time.Minute}
			dumper, sampler := newWalker(target), newWalker(target)
			dumper.Prepare()
			sampler.Prepare()
			places, cut := map[process.Addr]bool{}, map[string]int{}
			looks, whole := testbed.Rounds(400, 1500), 0
			for range looks {
				time.Sleep(100 * time.Microsecond)
				snapshot, threads, err := dumper.Look(plan)
				check(t, err)
				for _, thread := range []*stack.Thread{threads[0], sampler.Walk(snapshot, asSample(target.Arch, snapshot.Threads[0]))} {
					if places[thread.PC] = true; checkSpin(t, thread) {
						whole++
					} else {
						cut[thread.Truncated]++
					}
				}
			}
			t.Logf("mode %d: %d places, %d of %d stacks whole; %v", i, len(places), whole, 2*looks, cut)
			// On a busy machine the thread may not move between looks, so causes count and not stacks.
			expect(t, len(cut) <= 2+len(places)/50, "%s: of %d places, cut short: %v", mode, len(places), cut)

			fmt.Fprintln(program.Stdin)
			checkEachStep(t, target, plan.TIDs[0])
			program.Kill()
		}
	})
}

// asSample keeps what perf would give of a thread: its registers and the top of its stack.
func asSample(a *arch.Arch, thread *process.Thread) *process.Thread {
	sp, _ := thread.Regs.Get(a.SP)
	top, _ := thread.Stack.View(process.Addr(sp))
	return &process.Thread{TID: thread.TID, Copied: thread.Copied, PC: thread.PC, Regs: thread.Regs, Stack: process.Copy(process.Addr(sp), top)}
}

// TestBusyCompiler dumps javac at work, and checks each frame against the
// bytecode: at its line, the caller must invoke a method of the callee's name.
func TestBusyCompiler(t *testing.T) {
	classes := classes(t)
	eachJDK(t, func(t *testing.T, jdk testbed.JDK) {
		program := jdk.Start(classes, "-Xmx256m", "-XX:ReservedCodeCacheSize=128m", "Compile", testbed.Workload(t, "hotspot", "Target.java"))
		p := open(t, program.Arg())
		type call struct {
			caller string
			line   int
			callee string
		}
		calls, dumps, whole := map[call]*stack.Thread{}, testbed.Rounds(60, 500), 0
		for range dumps {
			d, err := p.Stack(time.Minute)
			check(t, err)
			main := threadNamed(t, d, "main")
			if frames := javaFrames(main); main.Truncated == "" && frames[len(frames)-1].Function == "Compile.main" {
				whole++
			} else {
				t.Log(main.Truncated)
			}
			for i, caller := range main.Frames[1:] {
				// The VM itself calls class initialisers and loaders, through a stub.
				if callee := main.Frames[i]; callee.Runtime == "jvm" && callee.Tier != "stub" && strings.HasPrefix(caller.Function, "com.sun.tools.") &&
					caller.Line > 0 && !strings.HasPrefix(callee.Function, "java.lang.invoke.") && callee.Function != "" {
					calls[call{caller.Function, caller.Line, callee.Function[strings.LastIndex(callee.Function, ".")+1:]}] = main
				}
			}
			time.Sleep(5 * time.Millisecond)
		}
		program.Kill()
		t.Logf("%d of %d stacks whole, with %d distinct calls", whole, dumps, len(calls))
		expect(t, whole >= dumps*testbed.Rounds(95, 99)/100 && len(calls) > 100, "%d of %d stacks whole, with %d distinct calls", whole, dumps, len(calls))

		callers := map[string]bool{}
		for c := range calls {
			callers[c.caller[:strings.LastIndex(c.caller, ".")]] = true
		}
		invoked := invocations(jdk, slices.DeleteFunc(slices.Collect(maps.Keys(callers)), func(class string) bool { return strings.Contains(class, "$$Lambda") }))
		for c, thread := range calls {
			if !invoked[fmt.Sprint(c.caller, c.line, c.callee)] {
				t.Fatalf("%s has no call of %s at line %d: %s", c.caller, c.callee, c.line, show(thread))
			}
		}
	}, testbed.JDKReleases[testbed.Rounds(len(testbed.JDKReleases)-1, 0):]...)
}

var (
	javapClass  = regexp.MustCompile(`^[\w ]*(?:class|interface) ([\w.$]+)`)
	javapMethod = regexp.MustCompile(`^  (?:\S.*?)??([\w.$]+)\(|^  static \{\}`)
	javapInvoke = regexp.MustCompile(`^ +(\d+): invoke.*[. ]"?([\w$<>]+)"?:\(`)
	javapLine   = regexp.MustCompile(`^ +line (\d+): (\d+)`)
)

// invocations lists the calls in some classes as javap shows them: caller, line and callee's name.
func invocations(jdk testbed.JDK, classes []string) map[string]bool {
	all := map[string]bool{}
	var class, method string
	invokes, lines := map[int]string{}, map[int]int{}
	finish := func() {
		for bci, callee := range invokes {
			for ; bci >= 0 && lines[bci] == 0; bci-- {
			}
			all[fmt.Sprint(class+"."+method, lines[bci], callee)] = true
		}
		clear(invokes)
		clear(lines)
	}
	args := []string{"-c", "-l", "-p"}
	if jdk.Release == 8 {
		args = append(args, "-cp", jdk.Home+"/lib/tools.jar")
	}
	for line := range strings.Lines(jdk.Run("javap", append(args, classes...)...)) {
		if m := javapInvoke.FindStringSubmatch(line); m != nil {
			bci, _ := strconv.Atoi(m[1])
			invokes[bci] = m[2]
		} else if m := javapLine.FindStringSubmatch(line); m != nil {
			bci, _ := strconv.Atoi(m[2])
			if lines[bci] == 0 {
				lines[bci], _ = strconv.Atoi(m[1])
			}
		} else if m := javapClass.FindStringSubmatch(line); m != nil && line[0] != ' ' {
			finish()
			class = m[1]
		} else if m := javapMethod.FindStringSubmatch(line); m != nil {
			finish()
			if method = m[1]; method == class {
				method = "<init>"
			} else if method == "" {
				method = "<clinit>"
			}
		}
	}
	finish()
	return all
}

// TestChurn dumps a JVM that is always collecting, unloading classes and passing
// locks around. It also names stacks long after they were copied, when their
// classes have given way to others.
func TestChurn(t *testing.T) {
	classes := classes(t)
	for _, c := range []struct {
		release int
		options string
	}{{8, "-XX:+UseParallelGC -XX:-UsePerfData"}, {25, "-XX:+UseZGC"}, {21, "-XX:+UseSerialGC"}, {17, "-XX:+UseShenandoahGC"}, {11, "-XX:+UseG1GC"}}[:testbed.Rounds(2, 5)] {
		t.Run(fmt.Sprint(c.release, c.options), func(t *testing.T) {
			p := open(t, testbed.Java(t, c.release).Start(classes, append(strings.Fields(c.options), "Churn")...).Arg())
			walker, named := newWalker(p.Target), 0
			checkPlug := func(thread *stack.Thread) {
				frames := javaFrames(thread)
				for i, f := range frames {
					if n, ok := strings.CutPrefix(f.Function, "Churn$Plug"); ok && strings.HasSuffix(n, ".run") && i+1 < len(frames) {
						named++
						unknown := i+2 == len(frames) && frames[i+1].Function == "" && thread.Truncated != ""
						expect(t, unknown || frames[i+1].Function == "Churn.via"+n[:1], "%s", show(thread))
					}
				}
			}
			for round := 0; round < testbed.Rounds(30, 100) || named == 0 && round < 3000; round++ {
				d, err := walker.Dump(time.Minute)
				check(t, err)
				expect(t, len(d.Deadlocks) == 0, "deadlocks: %v", d.Deadlocks)
				for _, thread := range d.Threads {
					checkPlug(thread)
					if !strings.HasPrefix(thread.Name, "contender") {
						continue
					}
					locks := slices.Clone(thread.Holds)
					if thread.WaitingOn != nil {
						locks = append(locks, *thread.WaitingOn)
					}
					for _, lock := range locks {
						native := lock.Class == "pthread_mutex_t" // one of the VM's own
						expect(t, lock.Addr == 0 || native || lock.Class == "java.lang.StringBuilder" || strings.Contains(lock.Class, "ReentrantLock"), "%+v in %s", lock, show(thread))
					}
				}
				late := newWalker(p.Target)
				late.Prepare()
				snapshot, err := p.Capture(process.Plan{MaxPause: time.Minute, Want: func(t *process.Thread) bool { return t.State == process.Running }})
				if time.Sleep(time.Duration(round%8) * 5 * time.Millisecond); err == nil {
					for _, thread := range snapshot.Threads {
						checkPlug(late.Walk(snapshot, thread))
					}
				}
			}
			expect(t, named > 0, "no plug was ever named")
		})
	}
}

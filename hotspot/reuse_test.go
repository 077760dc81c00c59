//go:build linux

package hotspot_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

func hasFrame(thread *stack.Thread, function string) bool {
	return slices.ContainsFunc(thread.Frames, func(f stack.Frame) bool { return f.Function == function })
}

func mainWaitingIn(t *testing.T, walker *stack.Walker, function string) (main *stack.Thread) {
	testbed.Eventually(t, "main reads its input", func() bool {
		d, err := walker.Dump(time.Minute)
		check(t, err)
		main = threadNamed(t, d, "main")
		return main.Syscall != nil && main.Syscall.Name == "read" && hasFrame(main, function)
	})
	return main
}

// TestCodeIsReplacedBeforeTheWalk copies a stack, has the JVM put another method at
// the address of one of its frames, and only then walks it, as a profile may.
func TestCodeIsReplacedBeforeTheWalk(t *testing.T) {
	classes := classes(t)
	for _, options := range []string{"-XX:+UseSerialGC Reuse invalidate", "-XX:+UseShenandoahGC Reuse unload", "-XX:+UseZGC -XX:-UsePerfData Reuse unload"} {
		eachJDK(t, func(t *testing.T, jdk testbed.JDK) {
			program := jdk.Start(classes, strings.Fields("-Xbatch -XX:TieredStopAtLevel=1 -XX:CompileCommand=quiet -XX:CompileCommand=compileonly,*::hot "+options)...)
			target := open(t, program.Arg()).Target
			walker := newWalker(target)
			waitingIn := func(function string) *stack.Thread { return mainWaitingIn(t, walker, function) }
			main := waitingIn("Reuse$First.hot")
			snapshot, err := target.Capture(process.Plan{TIDs: []int{main.TID}})
			check(t, err)

			fmt.Fprintln(program.Stdin, "g")
			program.Await("collected")
			waitingIn("Reuse$First.hot")
			kept := walker.Walk(snapshot, snapshot.Threads[0])
			expect(t, hasFrame(kept, "Reuse$First.hot"), "code that outlived a collection is not named: %s", show(kept))

			fmt.Fprintln(program.Stdin)
			program.Await("replaced")
			first, second := frameOf(t, main, "Reuse$First.hot"), frameOf(t, waitingIn("Reuse$Second.hot"), "Reuse$Second.hot")
			if first.PC != second.PC || first.Tier != "c1" {
				t.Fatalf("the workload did not reuse the code: %+v and %+v", first, second)
			}
			late := walker.Walk(snapshot, snapshot.Threads[0])
			expect(t, !hasFrame(late, "Reuse$Second.hot") && strings.Contains(late.Truncated, "out of date"), "%s", show(late))
		}, 21, 25)
	}
}

// TestCodeIsReplacedInAStrippedJVM is TestCodeIsReplacedBeforeTheWalk where no symbol leads to the VM's own count.
func TestCodeIsReplacedInAStrippedJVM(t *testing.T) {
	classes := classes(t)
	const crowd = "-XX:+UseSerialGC -XX:ReservedCodeCacheSize=3m -XX:-UseCodeCacheFlushing Reuse crowd"
	sweep := "-XX:+UseSerialGC -XX:+UnlockDiagnosticVMOptions -XX:+WhiteBoxAPI -Xbootclasspath/a:" + classes + " Reuse sweep"
	for release, all := range map[int][]string{
		8: {crowd, "-XX:-UsePerfData " + crowd}, 11: {sweep}, 17: {sweep},
		21: {"-XX:+UseShenandoahGC -XX:-UsePerfData Reuse unload"},
	} {
		eachJDK(t, func(t *testing.T, jdk testbed.JDK) {
			jdk = jdk.Stripped()
			for _, options := range all {
				program := jdk.Start(classes, strings.Fields("-Xbatch -XX:TieredStopAtLevel=1 -XX:CompileCommand=quiet -XX:CompileCommand=compileonly,*::hot "+options)...)
				target := open(t, program.Arg()).Target
				walker := newWalker(target)
				copyIn := func(function string) (*process.Snapshot, stack.Frame) {
					snapshot, err := target.Capture(process.Plan{TIDs: []int{mainWaitingIn(t, walker, function).TID}})
					check(t, err)
					return snapshot, frameOf(t, walker.Walk(snapshot, snapshot.Threads[0]), function) // which adds the frame anchor to the copy
				}
				snapshot, first := copyIn("Reuse$First.hot")

				testbed.Eventually(t, "other code is at the same address", func() bool {
					fmt.Fprintln(program.Stdin)
					program.Await("replaced")
					return frameOf(t, mainWaitingIn(t, walker, "Reuse$Second.hot"), "Reuse$Second.hot").PC == first.PC
				})
				late := walker.Walk(snapshot, snapshot.Threads[0])
				expect(t, first.Tier == "c1" && !hasFrame(late, "Reuse$Second.hot") && strings.Contains(late.Truncated, "out of date"), "%s: %s", options, show(late))

				// What was there before a copy is still named, though the thread has run since.
				snapshot, _ = copyIn("Reuse$Second.hot")
				fmt.Fprintln(program.Stdin, "g")
				program.Await("collected")
				kept := walker.Walk(snapshot, snapshot.Threads[0])
				expect(t, hasFrame(kept, "Reuse$Second.hot"), "%s: %s", options, show(kept))
				program.Kill()
			}
		}, release)
	}
}

// TestVirtualThreadsChangeCarriers requires each running virtual thread to be on one
// carrier, under its own name, with no call that it cannot make.
func TestVirtualThreadsChangeCarriers(t *testing.T) {
	eachJDK(t, func(t *testing.T, jdk testbed.JDK) {
		p := open(t, jdk.Start(jdk.Compile("Hop"), "-Xint", "-Djdk.virtualThreadScheduler.parallelism=3", "Hop").Arg())
		mounted := 0
		for dumps := 0; dumps < testbed.Rounds(30, 1500) || mounted == 0 && dumps < 3000; dumps++ {
			d, err := p.Stack(time.Minute)
			check(t, err)
			seen := map[uint64]bool{}
			for _, thread := range d.Threads {
				if thread.Task == nil {
					continue
				}
				expect(t, !seen[thread.Task.ID], "virtual thread %d is shown twice", thread.Task.ID)
				if seen[thread.Task.ID] = true; thread.TID != 0 {
					mounted++
				}
				checkHop(t, thread)
			}
		}
		t.Logf("%d were mounted", mounted)
		expect(t, mounted > 0, "none was ever mounted")
	}, []int{25, 21}[:testbed.Rounds(1, 2)]...)
}

func checkHop(t *testing.T, thread *stack.Thread) {
	frames := javaFrames(thread)
	for i, f := range frames {
		name, ok := strings.CutPrefix(f.Function, "Hop.")
		if !ok || name == "work" {
			continue
		}
		side, depth := name[:len(name)-1], name[len(name)-1]-'0'
		last := depth == 0 || i+1 == len(frames) || frames[i+1].Synthesized && frames[i+1].Note != ""
		if side != thread.Name || !last && frames[i+1].Function != fmt.Sprint("Hop.", side, depth-1) {
			t.Fatalf("wrong stack: %s", show(thread))
		}
	}
}

func TestDeadlockInClassInitialisation(t *testing.T) {
	eachJDK(t, func(t *testing.T, jdk testbed.JDK) {
		target := open(t, jdk.Start(classes(t), "-Xint", "Initializers").Arg()).Target
		var d *stack.Dump
		testbed.Eventually(t, "all threads wait", func() bool {
			d = dump(t, target)
			return !slices.ContainsFunc([]string{"init-a", "init-b", "latecomer", "main"}, func(name string) bool {
				thread := threadNamed(t, d, name)
				return thread.WaitingOn == nil || !target.StillWaits(&thread.Thread)
			})
		})
		a, b := threadNamed(t, d, "init-a"), threadNamed(t, d, "init-b")
		for name, want := range map[string]stack.Lock{
			"init-a":    {Class: "initialisation of Initializers$B", Owner: b.TID},
			"init-b":    {Class: "initialisation of Initializers$A", Owner: a.TID},
			"latecomer": {Class: "initialisation of Initializers$A", Owner: a.TID},
			"main":      {Class: "int[]"},
		} {
			got := threadNamed(t, d, name).WaitingOn
			expect(t, got.Class == want.Class && got.Owner == want.Owner, "%s waits for %+v", name, got)
		}
		expect(t, len(d.Deadlocks) == 1 && len(d.Deadlocks[0]) == 2, "deadlocks: %v", d.Deadlocks)
	})
}

package profile_test

import (
	"context"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/profile"
)

func eachMethod(t *testing.T, test func(*testing.T, profile.Method)) {
	for _, method := range []profile.Method{profile.Perf, profile.Pause} {
		t.Run(string(method), func(t *testing.T) { test(t, method) })
	}
}

func compile(t *testing.T, source string, flags ...string) string {
	return testbed.Compile(t, "gcc", strings.TrimSuffix(source, ".c"), append(flags, "-O2", "-g", "-fomit-frame-pointer", "-pthread", testbed.Workload(t, "profile", source))...)
}

func record(t *testing.T, p *testbed.Program, how profile.Options) *profile.Profile {
	t.Helper()
	result, err := sonde.Profile(t.Context(), p.Arg(), sonde.Options{}, how)
	if err != nil && strings.Contains(err.Error(), "cannot use perf events") {
		testbed.Missing(t, "perf events: "+err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// gather profiles until enough samples are under a function, however little of
// the machine the target gets. It returns those samples.
func gather(t *testing.T, p *testbed.Program, how profile.Options, under string, enough int) *profile.Profile {
	t.Helper()
	all := &profile.Profile{}
	gained := func() bool {
		one, before := record(t, p, how), all.Samples
		if one.Method != how.Method || how.Method == profile.Perf && !how.Wall && one.Pause != 0 {
			t.Fatalf("sampled by %s, with a pause of %v", one.Method, one.Pause)
		}
		if one.Truncated > 10+one.Samples/20 {
			t.Errorf("%d of %d samples are truncated: %q", one.Truncated, one.Samples, one.Warnings)
		}
		for _, stack := range one.Stacks {
			if has(stack, under) {
				all.Stacks, all.Samples = append(all.Stacks, stack), all.Samples+stack.Count
			}
		}
		return all.Samples > before
	}
	for all.Samples < enough {
		testbed.Eventually(t, "a sample is under "+under, gained)
	}
	return all
}

func has(stack profile.Stack, function string) bool {
	return slices.ContainsFunc(stack.Frames, func(f *profile.Frame) bool { return f.Function == function })
}

func total(p *profile.Profile, function string) (samples int) {
	for _, f := range p.Functions() {
		if f.Name == function {
			samples += f.Total
		}
	}
	return samples
}

// startSoon has the workload begin its work once sampling is under way.
func startSoon(p *testbed.Program) {
	time.AfterFunc(400*time.Millisecond, func() { fmt.Fprintln(p.Stdin) })
}

// checkSplit profiles a workload whose three functions take 70%, 20% and 10%.
func checkSplit(t *testing.T, p *testbed.Program, method profile.Method, work string, parts ...string) *profile.Profile {
	t.Helper()
	how, enough := profile.Options{Method: method, Rate: 4999, Duration: 1500 * time.Millisecond}, 5000
	if method == profile.Pause {
		how.Rate, enough = 599, testbed.Rounds(800, 8000)
	}
	// On a busy machine one pause stands for many samples, so no fixed number of them
	// is enough. Chance averages out as more are gathered, and a bias does not.
	const tolerance, mostRounds = 2.5, 20
	startSoon(p)
	result := &profile.Profile{}
	for round := 1; ; round++ {
		more := gather(t, p, how, work, enough)
		result.Stacks, result.Samples = append(result.Stacks, more.Stacks...), result.Samples+more.Samples
		var shares []float64
		worst := 0.0
		for i, want := range []float64{70, 20, 10} {
			shares = append(shares, 100*float64(total(result, parts[i]))/float64(result.Samples))
			worst = max(worst, math.Abs(shares[i]-want))
		}
		t.Logf("%.1f%% of %d samples", shares, result.Samples)
		if worst <= tolerance {
			return result
		} else if round == mostRounds {
			t.Fatalf("%s have %.1f%%, want 70%%, 20%% and 10%%", parts, shares)
		}
	}
}

// checkLatecomer checks the commonest stack's thread, and that it reaches from native code to the runtime's.
func checkLatecomer(t *testing.T, p *profile.Profile, name, runtime string) {
	t.Helper()
	stack := slices.MaxFunc(p.Stacks, func(a, b profile.Stack) int { return a.Count - b.Count })
	bottom := stack.Frames[len(stack.Frames)-1]
	if !strings.HasPrefix(stack.Thread.Name, name) || stack.Frames[0].Runtime != runtime || !strings.Contains(bottom.Module, "libc") {
		t.Errorf("thread %q runs from %+v to %+v", stack.Thread.Name, bottom, stack.Frames[0])
	}
}

func TestSplitInLateLibraryOnLateThread(t *testing.T) {
	program, library := compile(t, "split.c"), compile(t, "split.c", "-shared", "-fPIC")
	eachMethod(t, func(t *testing.T, method profile.Method) {
		result := checkSplit(t, testbed.Start(t, program, "late", library), method, "work", "seventy", "twenty", "ten")
		checkLatecomer(t, result, "latecomer", "native")
		inlined := func(s profile.Stack) bool {
			return s.Frames[0].Function == "mix" && s.Frames[0].Inlined && s.Frames[1].Function == "spin" && s.Frames[1].Line > 0
		}
		if !slices.ContainsFunc(result.Stacks, inlined) {
			t.Error("mix is never seen inlined in spin")
		}
	})
}

func TestSplitInJava(t *testing.T) {
	jdk := testbed.AnyJava(t, 21)
	classes := jdk.Compile("Split")
	eachMethod(t, func(t *testing.T, method profile.Method) {
		result := checkSplit(t, jdk.Start(classes, "Split"), method, "Split.work", "Split.seventy", "Split.twenty", "Split.ten")
		checkLatecomer(t, result, "a latecomer with a long name", "jvm")
	})
}

func TestSplitInDotnet(t *testing.T) {
	dotnet := testbed.NeedDotnet(t, 10)
	assembly := dotnet.Program(t, filepath.Join(t.TempDir(), "Split.dll"), testbed.Workload(t, "dotnet", "Split.cs"))
	eachMethod(t, func(t *testing.T, method profile.Method) {
		p := testbed.Launch(t, dotnet.Command(assembly))
		p.Await("ready")
		checkLatecomer(t, checkSplit(t, p, method, "Split.Work", "Split.Seventy", "Split.Twenty", "Split.Ten"), "a latecomer", "dotnet")
	})
}

func TestWallCountsEveryThreadAlike(t *testing.T) {
	p := testbed.Start(t, compile(t, "split.c"))
	eachMethod(t, func(t *testing.T, method profile.Method) {
		if cpu := record(t, p, profile.Options{Method: method, Duration: 200 * time.Millisecond}); total(cpu, "doze") != 0 {
			t.Error("the sleeping thread has CPU time")
		}
		wall := record(t, p, profile.Options{Method: method, Wall: true, Rate: 200, Duration: time.Second})
		due, dozing, working := int(wall.Duration/wall.Period), total(wall, "doze"), total(wall, "work")
		if dozing > due+1 || dozing < due/3 || working == 0 || math.Abs(float64(working+wall.Lost-dozing)) > float64(due)/10 {
			t.Errorf("of %d samples each, doze has %d and work %d, with %d lost", due, dozing, working, wall.Lost)
		}
		if method == profile.Perf && wall.Pause != 0 {
			t.Errorf("a thread was stopped for %v", wall.Pause)
		}
	})
}

func TestFollowsExecAndChildrenToTheEnd(t *testing.T) {
	program := compile(t, "split.c")
	eachMethod(t, func(t *testing.T, method profile.Method) {
		for _, c := range []struct {
			script     string
			tree, seen bool
		}{{`exec "$0" 400`, false, true}, {`"$0" 400; true`, true, true}, {`"$0" 400; true`, false, false}} {
			p := testbed.Start(t, "sh", "-c", "echo ready; read line; "+c.script, program)
			startSoon(p)
			result := record(t, p, profile.Options{Method: method, Tree: c.tree, Rate: 499})
			if seen := total(result, "seventy") > 0; seen != c.seen {
				t.Errorf("%s with tree %v: seventy seen = %v; %q", c.script, c.tree, seen, result.Warnings)
			}
		}
	})
}

func TestStrippedFunctionsAreToldApart(t *testing.T) {
	p := testbed.Start(t, compile(t, "split.c", "-s"))
	names := map[string]bool{}
	testbed.Eventually(t, "six functions are seen", func() bool {
		for _, f := range record(t, p, profile.Options{Rate: 999, Duration: 200 * time.Millisecond}).Functions() {
			if strings.HasPrefix(f.Name, "split+0x") && f.Total > 1 {
				names[f.Name] = true
			}
		}
		return len(names) >= 6
	})
	// _start, main, work, the three parts, spin, and perhaps the PLT.
	if len(names) > 8 {
		t.Errorf("got %v", names)
	}
}

func TestDeepStacks(t *testing.T) {
	p := testbed.Start(t, compile(t, "awkward.c"), "deep")
	eachMethod(t, func(t *testing.T, method profile.Method) {
		testbed.Eventually(t, "every sample reaches main", func() bool {
			result := record(t, p, profile.Options{Method: method, Duration: 200 * time.Millisecond})
			for _, stack := range result.Stacks {
				if has(stack, "main") && len(slices.DeleteFunc(slices.Clone(stack.Frames), func(f *profile.Frame) bool { return f.Function != "deep" })) != 257 {
					t.Fatalf("a stack reaches main in %d frames", len(stack.Frames))
				}
			}
			return result.Samples > 0 && total(result, "main") == result.Samples
		})
	})
}

// The callers of a frame beyond the sample change every few microseconds here.
func TestDeepStacksGetNoOthersCallers(t *testing.T) {
	program := testbed.Compile(t, "gcc", "running", "-O2", "-g", "-pthread", testbed.Workload(t, "native", "running.c"))
	for way, callers := range map[string]map[string]string{
		"large":     {"large_a": "calls_a", "large_b": "calls_b"},
		"overwrite": {"padded": "goes_deep"},
	} {
		p := testbed.Start(t, program, way)
		seen, whole := 0, 0
		testbed.Eventually(t, "enough samples are deep", func() bool {
			for _, stack := range record(t, p, profile.Options{Method: profile.Perf, Rate: 999, Duration: 300 * time.Millisecond}).Stacks {
				for callee, caller := range callers {
					if !has(stack, callee) {
						continue
					}
					if seen += stack.Count; has(stack, "[truncated]") && !has(stack, "main") && !has(stack, "stays_shallow") {
						continue
					}
					if whole += stack.Count; !has(stack, caller) || has(stack, "stays_shallow") {
						t.Fatalf("%s is not under %s in a stack that ends in %v", callee, caller, stack.Frames[len(stack.Frames)-5:])
					}
				}
			}
			return seen > 100 && (whole > 50 || way != "large" || runtime.GOARCH != "amd64")
		})
		p.Kill()
	}
}

func TestJavaCallersOfALargeFrame(t *testing.T) {
	jdk := testbed.Java(t, 8)
	p := jdk.Start(jdk.Compile("Echo"), "Echo")
	testbed.Eventually(t, "nine in ten socket calls reach main", func() bool {
		calls, whole := 0, 0
		for _, stack := range record(t, p, profile.Options{Method: profile.Perf, Rate: 499, Duration: 500 * time.Millisecond}).Stacks {
			reads, writes := has(stack, "Java_java_net_SocketInputStream_socketRead0"), has(stack, "Java_java_net_SocketOutputStream_socketWrite0")
			if reads && has(stack, "java.net.SocketOutputStream.write") || writes && has(stack, "java.net.SocketInputStream.read") {
				t.Fatalf("a call has the other's callers: %v", stack.Frames)
			}
			if reads || writes {
				calls += stack.Count
			}
			if (reads || writes) && has(stack, "Echo.main") {
				whole += stack.Count
			}
		}
		return calls >= 10 && whole*10 >= calls*9
	})
}

func TestShortLivedChildren(t *testing.T) {
	eachMethod(t, func(t *testing.T, method profile.Method) {
		p := testbed.Start(t, "sh", "-c", "echo ready; while :; do /bin/true; done")
		testbed.Eventually(t, "the parent has time, and the children a warning", func() bool {
			result := record(t, p, profile.Options{Method: method, Tree: true, Duration: time.Second})
			explained := false
			for _, warning := range result.Warnings {
				explained = explained || strings.Contains(warning, "short-lived")
				if strings.Contains(warning, "cannot open") {
					t.Fatal(warning)
				}
			}
			return explained && slices.ContainsFunc(result.Stacks, func(s profile.Stack) bool { return s.Thread.TID == p.PID })
		})
	})
}

func TestOneLookGivesWallTime(t *testing.T) {
	program := testbed.Compile(t, "gcc", "running", "-O2", "-pthread", testbed.Workload(t, "native", "running.c"))
	p := testbed.Start(t, program, "pool").Settle()
	// The first look outlasts the profile.
	result := record(t, p, profile.Options{Method: profile.Perf, Wall: true, Rate: profile.MaxRate, Duration: 5 * time.Millisecond})
	if due := 20 * int(result.Duration/result.Period); total(result, "pooled") < due-20 || result.Truncated != 0 {
		t.Errorf("of %d samples that were due, %d reach their thread's start; %q", due, total(result, "pooled"), result.Warnings)
	}
	if idle := record(t, p, profile.Options{Duration: 50 * time.Millisecond}); idle.Samples != 0 || !strings.Contains(strings.Join(idle.Warnings, ""), "no thread was found to run") {
		t.Errorf("an idle process has %d samples, and the warnings %q", idle.Samples, idle.Warnings)
	}
}

func TestGoAllocationReachesItsGoroutine(t *testing.T) {
	program := filepath.Join(t.TempDir(), "allocate")
	testbed.Run(t, "go", "build", "-ldflags=-s -w", "-o", program, testbed.Workload(t, "profile", "allocate.go"))
	p := testbed.Start(t, program)
	testbed.Eventually(t, "a sample on the system stack reaches the goroutine's bottom", func() bool {
		return slices.ContainsFunc(record(t, p, profile.Options{Method: profile.Perf, Rate: 999, Duration: 200 * time.Millisecond}).Stacks, func(s profile.Stack) bool {
			var names []string
			for _, frame := range s.Frames {
				names = append(names, frame.Function)
			}
			return has(s, "runtime.systemstack") && strings.HasSuffix(strings.Join(names, " "), " runtime.makeslice main.grow main.main runtime.main runtime.goexit")
		})
	})
}

func TestEpilogueIsWalked(t *testing.T) {
	p := testbed.Start(t, compile(t, "awkward.c", "-fno-omit-frame-pointer"), "calls")
	gather(t, p, profile.Options{Method: profile.Perf, Rate: 4999, Duration: 200 * time.Millisecond}, "main", 1000)
}

func TestShortThreadsAreNotLostInSilence(t *testing.T) {
	p := testbed.Start(t, compile(t, "awkward.c"), "churn")
	length := 250 * time.Millisecond
	testbed.Eventually(t, "the missed time is reported", func() bool {
		length *= 2 // on a busy machine, each thread waits far longer for a processor than it runs
		result := record(t, p, profile.Options{Method: profile.Perf, Duration: length})
		return strings.Contains(strings.Join(result.Warnings, ""), "was not sampled") || total(result, "brief") > 20
	})
}

func TestEventLoopOutlivesPauses(t *testing.T) {
	p := testbed.Start(t, compile(t, "awkward.c"), "epoll")
	for _, wall := range []bool{false, true} {
		record(t, p, profile.Options{Method: profile.Pause, Wall: wall, Rate: 2000, Duration: time.Duration(testbed.Rounds(1, 20)) * time.Second})
	}
	fmt.Fprintln(p.Stdin)
	if got := p.Await("interrupted"); got != "0" {
		t.Errorf("epoll_wait failed with EINTR %s times", got)
	}
}

func TestEndedContextStillGivesProfile(t *testing.T) {
	p := testbed.Launch(t, exec.Command("sleep", "1000"))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	result, err := sonde.Profile(ctx, p.Arg(), sonde.Options{}, profile.Options{})
	if err != nil || result.PID != p.PID {
		t.Errorf("got %+v, %v", result, err)
	}
}

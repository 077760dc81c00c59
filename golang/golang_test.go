//go:build linux

package golang_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/profile"
	"github.com/sonde-tools/sonde/stack"
)

const stripped = "-ldflags=-s -w"

func TestReleases(t *testing.T) {
	for _, release := range testbed.GoReleases() {
		t.Run(cmp.Or(release, "this"), func(t *testing.T) {
			exe := testbed.GoTarget(t, release, nil, stripped)
			t.Run("oracle", func(t *testing.T) { testOracle(t, exe) })
			t.Run("waits", func(t *testing.T) { testWaits(t, exe) })
			t.Run("crashes", func(t *testing.T) { testCrashes(t, exe) })
			t.Run("busy", func(t *testing.T) { testBusy(t, exe) })
			t.Run("profile", func(t *testing.T) { testProfile(t, exe) })
			t.Run("cgo", func(t *testing.T) {
				testbed.Need(t, "gcc")
				testCgo(t, testbed.GoTarget(t, release, []string{"CGO_ENABLED=1"}, "-ldflags=-w"))
			})
		})
	}
}

func testOracle(t *testing.T, exe string) {
	p := launch(t, exe, "40", "3")
	p.Await("ready")
	accounts, d := askRuntime(p.Settle()), settled(t, p)
	agree(t, d, accounts)
	if reader := want(t, d, "main.inSyscall"); d.Pause != 0 || reader.TID == 0 || reader.WaitingOn.Class != "pipe" {
		t.Errorf("after a pause of %v, %s waits on %+v", d.Pause, reader.Label(), reader.WaitingOn)
	}
	poller := want(t, d, "main.inPoller").WaitingOn
	if link, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", p.PID, poller.FD)); poller.FD < 3 || !strings.HasPrefix(link, "pipe:") || poller.Action != "to read from" {
		t.Errorf("the poller waits on %+v, which is %q", poller, link)
	}
	wantFinding(t, d, "queue: 10 goroutines wait in main.park (target.go:44) to send on chan int 0x..., and none is receiving; created at target.go:")
	if len(d.Cycles) > 0 {
		t.Errorf("a mutex records no owner, yet:%s", describe(d))
	}
	agree(t, dump(t, p.Crash(syscall.SIGABRT)), accounts)
}

func testWaits(t *testing.T, exe string) {
	p := launch(t, exe, "waits")
	addresses := map[string]string{}
	for line := p.Await(""); line != "ready"; line = p.Await("") {
		addresses[strings.Fields(line)[1]] = strings.Fields(line)[2]
	}
	d := settled(t, p)
	checkWaits(t, d, addresses)
	wantFinding(t, d, "queue: 5 goroutines wait in main.sendGeneric[...] (scenes.go:...) to send on chan main.job 0x..., and its buffer of 2 is full")
	wantFinding(t, d, "queue: 3 goroutines wait in ... for sync.Mutex 0x..., whose holder is not known")
	wantFinding(t, d, "leak: 120 goroutines each wait in main.abandoned (scenes.go:...) to send on a separate chan error; created at scenes.go:")
	if text := findings(d); strings.Contains(text, "to receive") || strings.Contains(text, "Cond") || len(d.Findings) != 6 {
		t.Errorf("got the findings:\n%s", text)
	}
}

func checkWaits(t *testing.T, d *stack.Dump, addresses map[string]string) {
	t.Helper()
	classes := map[string]string{
		"full": "chan main.job", "empty": "chan string", "select": "chan *main.job", "mutex": "sync.Mutex", "group": "sync.WaitGroup",
		"cond": "sync.Cond", "once": "sync.Once", "writer": "sync.RWMutex", "reader": "sync.RWMutex",
	}
	waiters, mostLabels := 0, 0
	for _, thread := range d.Threads {
		if thread.Task == nil {
			continue
		}
		labels := thread.Task.Labels
		if mostLabels = max(mostLabels, len(labels)); len(labels) != 1 {
			continue
		}
		waiters++
		if name, lock := labels[0].Value, thread.WaitingOn; lock == nil || lock.Class != classes[name] || lock.Addr.String() != addresses[name] {
			t.Errorf("%s is at %s, but got %+v in %s", name, addresses[name], lock, chain(thread))
		}
	}
	if waiters != 20 || mostLabels != 28 {
		t.Errorf("%d goroutines have one label, and one has %d:%s", waiters, mostLabels, describe(d))
	}
}

func testCrashes(t *testing.T, exe string) {
	for scene, c := range map[string]struct{ finding, calls string }{
		"nil": {
			"crash: Crash: SIGSEGV at 0x10 in main.dereference (scenes.go:...(goroutine 1): a nil pointer; its handler then aborted\npanic: runtime error: invalid memory address",
			"runtime.sigtramp <signal> ... runtime.gopanic ... runtime.sigpanic main.dereference ... main.main runtime.main runtime.goexit",
		},
		"repanic":  {"\npanic: the ledger is out of balance\npanic: 42\n", "runtime.gopanic main.repanic ... runtime.goexit"},
		"unlock":   {"\nfatal error: sync: unlock of unlocked mutex\n", "main.main runtime.main runtime.goexit"},
		"overflow": {"in main.deepen ...\nfatal error: stack overflow\n", "runtime.newstack runtime.morestack main.deepen main.deepen ... runtime.goexit"},
	} {
		d := dump(t, launch(t, exe, scene).Crash(nil))
		wantFinding(t, d, c.finding)
		want(t, d, c.calls)
	}
}

func testCgo(t *testing.T, exe string) {
	p := launch(t, exe, "cgo")
	p.Await("ready")
	d := settled(t, p)
	wantWhole(t, d)
	if mounted := want(t, d, "inner_c ... runtime.cgocall ... main.goMiddle... crosscall2 goMiddle middle_c ... runtime.cgocall ... main.goOuter runtime.goexit"); mounted.Task == nil || mounted.TID == 0 || d.Pause != 0 {
		t.Errorf("after a pause of %v:%s", d.Pause, describe(d))
	}
	want(t, d, "main.park main.sandwichInner... crosscall2 sandwichInner thread_main")

	p = launch(t, exe, "40", "3")
	p.Await("ready")
	accounts := askRuntime(p.Settle())
	d = settled(t, p)
	agree(t, d, accounts)
	want(t, d, "main.park main.sandwichInner... sandwich_compare ... sandwich_c ... runtime.cgocall main._Cfunc_sandwich_c main.sandwichOuter... runtime.goexit")

	d = dump(t, launch(t, exe, "fault in C").Crash(nil))
	wantFinding(t, d, "crash: Crash: SIGSEGV ...0x10 in fault_c")
	want(t, d, "fault_c ... runtime.cgocall ... main.main runtime.main runtime.goexit")
}

// impossible says what is wrong with a stack of the scene "busy", if anything.
func impossible(functions []string, whole bool) string {
	callers := map[string][]string{
		"main.leftLeaf": {"main.left"}, "main.left": {"main.left", "main.busy"}, "time.Now": {"main.leftLeaf"},
		"main.rightLeaf": {"main.right"}, "main.right": {"main.right", "main.busy"}, "syscall.Getppid": {"main.rightLeaf"},
	}
	for i, function := range functions[:max(len(functions)-1, 0)] {
		caller := functions[i+1]
		if allowed := callers[function]; allowed != nil && !slices.ContainsFunc(allowed, func(a string) bool { return caller == a || strings.HasPrefix(caller, a+".") }) {
			return caller + " does not call " + function
		}
	}
	bottoms := []string{"runtime.goexit", "runtime.mstart", "runtime.mcall", "runtime.morestack", "runtime.rt0_go"}
	if whole && (len(functions) == 0 || slices.Contains(functions, "?") || !slices.Contains(bottoms, functions[len(functions)-1])) {
		return "it has no bottom, or a frame without a name"
	}
	return ""
}

func testBusy(t *testing.T, exe string) {
	p := testbed.Start(t, exe, "busy")
	rounds, stacks, marked := testbed.Rounds(20, 1000), 0, map[string]int{}
	for range rounds {
		d := dump(t, p.Arg())
		seen := map[uint64]bool{}
		for _, thread := range d.Threads {
			functions := strings.Fields(strings.ReplaceAll(chain(thread), "* ", " "))
			problem := impossible(functions, thread.Truncated == "")
			if task := thread.Task; task != nil {
				if seen[task.ID] {
					problem = "it is listed twice"
				}
				seen[task.ID] = true
				other := map[string]string{"left": "main.right", "right": "main.left"}
				if len(task.Labels) > 0 && slices.Contains(functions, other[task.Labels[0].Value]) {
					problem = "it has another goroutine's labels"
				}
			}
			if problem != "" || len(d.Warnings) > 0 || len(d.Cycles) > 0 {
				t.Fatalf("%s: %s: %s%s", thread.Label(), problem, chain(thread), describe(d))
			}
			if stacks++; thread.Truncated != "" {
				marked[fmt.Sprintf("%.45s", thread.Truncated)]++
			}
		}
		if len(seen) < 7 {
			t.Fatalf("goroutines are missing:%s", describe(d))
		}
	}
	total := 0
	for _, n := range marked {
		total += n
	}
	if t.Logf("%d of %d stacks in %d dumps are marked: %v", total, stacks, rounds, marked); total*10 > stacks {
		t.Fail()
	}
}

func record(t *testing.T, p *testbed.Program, how profile.Options) *profile.Profile {
	t.Helper()
	result, err := sonde.Profile(context.Background(), p.Arg(), sonde.Options{NamesOnly: true}, how)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func testProfile(t *testing.T, exe string) {
	p := testbed.Start(t, exe, "busy")
	samples, truncated, crossed := 0, 0, 0
	why := map[string]int{}
	testbed.Eventually(t, "samples on the thread's own stack reach the goroutine's bottom", func() bool {
		result := record(t, p, profile.Options{Rate: 1999, Duration: 200 * time.Millisecond})
		for _, s := range result.Stacks {
			var functions []string
			for _, f := range s.Frames {
				functions = append(functions, f.Function)
			}
			whole := functions[len(functions)-1] != "[truncated]"
			if !whole {
				functions = functions[:len(functions)-1]
				why[strings.Join(functions[max(len(functions)-1, 0):], "")] += s.Count
			}
			if problem := impossible(functions, whole); problem != "" && functions[0] != "[unsampled]" && functions[0] != "[kernel or unsampled]" {
				t.Fatalf("%s: %q", problem, functions)
			}
			if slices.Contains(functions, "runtime.systemstack") && slices.Contains(functions, "runtime.goexit") {
				crossed++
			}
		}
		samples, truncated = samples+result.Samples, truncated+result.Truncated
		return crossed > 0 && samples >= testbed.Rounds(100, 3000)
	})
	t.Logf("%d of %d samples are truncated, after %v", truncated, samples, why)
}

func TestThisGo(t *testing.T) {
	exe := testbed.GoTarget(t, testbed.ThisGo, nil, "-ldflags=-w -buildid=", "-buildmode=pie")
	t.Run("position-independent", func(t *testing.T) { testOracle(t, exe) })
	t.Run("a lock in a variable", func(t *testing.T) {
		wantFinding(t, settled(t, testbed.Start(t, exe, "waits")), "2 goroutines wait in ... to lock sync.RWMutex main.registry,")
	})
	t.Run("an idle server", func(t *testing.T) {
		p := testbed.Start(t, exe, "idle")
		if d := settled(t, p); len(d.Findings) > 0 || len(d.Threads) < 600 {
			t.Errorf("got%s", describe(d))
		}
		listings, _, _ := sonde.Processes()
		listed := listings[slices.IndexFunc(listings, func(l sonde.Listing) bool { return l.PID == p.PID })]
		if listed.Runtime != "go" || !strings.HasPrefix(runtime.Version(), "go"+listed.Version) || listed.Version == "" {
			t.Errorf("it is listed as %s %s", listed.Runtime, listed.Version)
		}
	})
	t.Run("growth", func(t *testing.T) {
		p := testbed.Start(t, exe, "grow")
		var text string
		testbed.Eventually(t, "a group grows", func() bool {
			text = findings(dumpWith(t, p.Arg(), sonde.Options{}, sonde.StackOptions{Repeat: 3, Every: 50 * time.Millisecond}))
			return strings.Contains(text, "growing: The goroutines in main.leaked")
		})
		if !like("in main.leaked (scenes.go:...) grew from ... to ... in 3 looks; created at scenes.go:").MatchString(text) || strings.Count(text, "growing") != 1 {
			t.Errorf("got %s", text)
		}
	})
	t.Run("wall time", func(t *testing.T) {
		result := record(t, testbed.Start(t, exe, "40", "3").Settle(), profile.Options{Wall: true, Duration: 300 * time.Millisecond})
		totals := map[string]int{}
		for _, f := range result.Functions() {
			totals[f.Name] = f.Total
		}
		// One goroutine is parked and one is in a system call, each for all of the time.
		one, due := totals["main.inSleep"], int(result.Duration/result.Period)
		if one < due-1 || one > due+1 || totals["main.descend"] != 40*one || totals["main.inSyscall"] < due-1 || totals["main.inSyscall"] > due+1 {
			t.Errorf("%d samples were due of each goroutine; got %v", due, totals)
		}
	})
	t.Run("frames are shared", func(t *testing.T) {
		d := dump(t, testbed.Start(t, exe, "4000", "50").Arg())
		distinct := map[*stack.Frame]bool{}
		for _, thread := range d.Threads {
			if len(thread.Frames) > 50 {
				distinct[&thread.Frames[0]] = true
			}
		}
		if len(d.Threads) < 4000 || len(distinct) < 4 || len(distinct) > 40 {
			t.Errorf("%d threads have %d copies of their frames", len(d.Threads), len(distinct))
		}
	})
	t.Run("a core that is cut short", func(t *testing.T) {
		p := launch(t, exe, "4000", "3")
		p.Await("ready")
		core := p.Crash(syscall.SIGABRT)
		whole := dump(t, core)
		// The heap is most of it, so halving cuts through records and stacks.
		for size := int64(len(testbed.Read(t, core))) / 2; size > 1<<20; size /= 2 {
			if err := os.Truncate(core, size); err != nil {
				t.Fatal(err)
			}
			d := dump(t, core)
			if len(d.Threads) < len(whole.Threads) && !slices.ContainsFunc(d.Warnings, like("goroutines").MatchString) {
				t.Errorf("at %d bytes goroutines are missing in silence: %q", size, d.Warnings)
			}
			for _, thread := range d.Threads {
				if thread.TID == 0 && thread.Truncated == "" && !strings.HasSuffix(chain(thread), "runtime.goexit") {
					t.Fatalf("at %d bytes %s has the unmarked stack %s", size, thread.Label(), chain(thread))
				}
			}
		}
	})
	t.Run("an unknown release", func(t *testing.T) {
		version := []byte(runtime.Version())
		later := append([]byte("go1.99"), version[len("go1.99"):]...)
		d := settled(t, testbed.Start(t, testbed.Write(t, t.TempDir(), "later", string(bytes.ReplaceAll(testbed.Read(t, exe), version, later))), "4"))
		want(t, d, "main.inSyscall runtime.goexit")
		if len(d.Warnings) != 1 || !strings.Contains(d.Warnings[0], "not listed: it was built with go1.99") {
			t.Errorf("got %q", d.Warnings)
		}
	})
	t.Run("a runtime that has not started", func(t *testing.T) {
		core := filepath.Join(t.TempDir(), "core")
		testbed.Run(t, "gdb", "-nx", "-batch", "-ex", "starti", "-ex", "gcore "+core, exe)
		if d := dump(t, core); len(d.Threads[0].Frames) == 0 || !slices.ContainsFunc(d.Warnings, like("not listed: its runtime has not started").MatchString) {
			t.Errorf("got%s", describe(d))
		}
	})
}

func TestUnoptimized(t *testing.T) {
	testbed.Soak(t)
	exe := testbed.GoTarget(t, testbed.ThisGo, nil, "-gcflags=all=-N -l")
	testOracle(t, exe)
	testWaits(t, exe)
}

func TestLibraryInACProgram(t *testing.T) {
	testbed.Soak(t) // it compiles the runtime once more
	library := testbed.GoTarget(t, testbed.ThisGo, []string{"CGO_ENABLED=1"}, "-buildmode=c-shared", stripped)
	host := testbed.Write(t, t.TempDir(), "host.c", "void goMiddle(void);\nint main(void) { goMiddle(); return 0; }\n")
	p := launch(t, testbed.Compile(t, "gcc", "host", host, library))
	testbed.Eventually(t, "it blocks in C, under Go", func() bool { return strings.Contains(describe(dump(t, p.Arg())), "pause") })
	d := settled(t, p)
	wantWhole(t, d)
	want(t, d, "runtime.bgsweep")
	if thread := want(t, d, "runtime.cgocall ... main.goMiddle... crosscall2 goMiddle main"); thread.Task == nil {
		t.Errorf("no goroutine is mounted:%s", describe(d))
	}
}

// TestARM64Cores has qemu write them.
func TestARM64Cores(t *testing.T) {
	releases := []string{testbed.ThisGo}
	if testbed.Rounds(0, 1) == 1 {
		releases = []string{testbed.OldestGo, "1.22.12", testbed.ThisGo, testbed.NewestGo}
	}
	for _, release := range releases {
		t.Run(cmp.Or(release, "this"), func(t *testing.T) {
			qemu, exe := testbed.Need(t, "qemu-aarch64"), testbed.GoTarget(t, release, []string{"GOARCH=arm64"}, stripped)
			start := func(args ...string) *testbed.Program {
				cmd := exec.Command(qemu, append([]string{"-E", "GOTRACEBACK=crash", exe}, args...)...)
				cmd.Dir = t.TempDir()
				testbed.Write(t, cmd.Dir, "core/keep", "") // which keeps the emulator's own core from being written
				return testbed.Launch(t, cmd)
			}
			coreOf := func(p *testbed.Program) *stack.Dump {
				_ = p.Cmd.Wait()
				cores, _ := filepath.Glob(filepath.Join(p.Cmd.Dir, "qemu_*.core"))
				if len(cores) != 1 {
					testbed.Missing(t, "a hard limit that allows core dumps (ulimit -Hc)")
				}
				d := dumpWith(t, cores[0], sonde.Options{Exe: exe}, sonde.StackOptions{})
				d.Warnings = slices.DeleteFunc(d.Warnings, like("the core lacks the first page").MatchString)
				return d
			}
			p := start("40", "3")
			p.Await("ready")
			accounts := askRuntime(p.Settle())
			p.Settle().Signal(syscall.SIGABRT)
			d := coreOf(p)
			agree(t, d, accounts)
			wantFinding(t, d, "10 goroutines wait in main.park (target.go:44) to send on chan int 0x..., and none is receiving")

			d = coreOf(start("overflow"))
			wantFinding(t, d, "\nfatal error: stack overflow\n")
			want(t, d, "runtime.newstack runtime.morestack main.deepen main.deepen ... main.main runtime.main runtime.goexit")
		})
	}
}

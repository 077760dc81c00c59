package stack_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/perf"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// A summary is as much of a dump as the tests need, in a form that can come from another process.
type summary struct {
	Pause    time.Duration
	Warnings []string
	Threads  []threadSummary
}

type threadSummary struct {
	Name, Truncated string
	State           process.State
	Sampled, Spared bool
	Calls           []string
}

func summarize(pid string) (s summary, err error) {
	dumps, err := sonde.Stacks(context.Background(), pid, sonde.Options{NamesOnly: true}, sonde.StackOptions{MaxPause: time.Minute})
	if err != nil {
		return s, err
	}
	s.Pause, s.Warnings = dumps[0].Pause, dumps[0].Warnings
	for _, t := range dumps[0].Threads {
		thread := threadSummary{Name: t.Name, Truncated: t.Truncated, State: t.State, Sampled: t.Sample != nil, Spared: t.Spared}
		for _, f := range t.Frames {
			thread.Calls = append(thread.Calls, f.Function)
		}
		s.Threads = append(s.Threads, thread)
	}
	return s, nil
}

// TestMain makes this binary, when asked, a sonde that prints the summary of one process.
func TestMain(m *testing.M) {
	pid := os.Getenv("SONDE_TEST_SUMMARIZE")
	if pid == "" {
		os.Exit(m.Run())
	}
	s, err := summarize(pid)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	_ = json.NewEncoder(os.Stdout).Encode(s)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func look(p *testbed.Program) summary { return must(summarize(p.Arg())) }

func decode(t *testing.T, text string) (s summary) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return s
}

// lookWithout looks from a process that is denied some things, which running.c names.
func lookWithout(t *testing.T, running string, p *testbed.Program, denied ...string) summary {
	t.Helper()
	cmd := exec.Command(running, slices.Concat([]string{"deny"}, denied, []string{"--", must(os.Executable())})...)
	cmd.Env = append(os.Environ(), "SONDE_TEST_SUMMARIZE="+p.Arg())
	return decode(t, testbed.Output(t, cmd))
}

func compileRunning(t *testing.T) string {
	return testbed.Compile(t, "gcc", "running", "-O2", "-static", "-pthread", testbed.Workload(t, "native", "running.c"))
}

func needPerf(t *testing.T) {
	t.Helper()
	shot, err := perf.NewShot(map[string]*arch.Arch{"amd64": arch.AMD64, "arm64": arch.ARM64}[runtime.GOARCH], 0, 0)
	if err != nil {
		testbed.Inapplicable(t, "no perf events: "+err.Error())
	}
	shot.Close()
}

func (s summary) count(function string) (threads int) {
	for _, t := range s.Threads {
		if t.Truncated == "" && slices.Contains(t.Calls, function) {
			threads++
		}
	}
	return threads
}

func TestRunningThreadsAreSampled(t *testing.T) {
	needPerf(t)
	running := compileRunning(t)
	t.Run("all at once", func(t *testing.T) {
		p := testbed.Start(t, running, "spin")
		testbed.Eventually(t, "six spin", func() bool {
			s := look(p)
			if s.Pause != 0 || slices.ContainsFunc(s.Threads, func(t threadSummary) bool { return len(t.Calls) == 0 }) {
				t.Fatalf("got %+v", s)
			}
			return s.count("spin") == 6
		})
	})
	t.Run("beyond the sample", func(t *testing.T) {
		p := testbed.Start(t, running, "deep")
		s := look(p)
		calls := slices.DeleteFunc(slices.Clone(s.Threads[0].Calls), func(name string) bool { return name != "descend" })
		if s.Pause != 0 || s.count("main") != 1 || len(calls) != 100001 {
			t.Errorf("%d calls after a pause of %v: %s", len(calls), s.Pause, s.Threads[0].Truncated)
		}
	})
	for way, callers := range map[string]map[string]string{
		"large": {"large_a": "calls_a", "large_b": "calls_b"}, "overwrite": {"padded": "goes_deep"}, "swing": {"end_a": "swing_a", "end_b": "swing_b"},
	} {
		t.Run("with no other call's callers: "+way, func(t *testing.T) {
			p := testbed.Start(t, running, way)
			for range testbed.Rounds(10, 1000) {
				s := look(p)
				for callee, caller := range callers {
					if calls := s.Threads[0].Calls; s.Pause != 0 || slices.Contains(calls, callee) && slices.Contains(calls, "main") && !slices.Contains(calls, caller) {
						t.Fatalf("after a pause of %v, %s is under %q", s.Pause, callee, slices.Compact(calls))
					}
				}
			}
		})
	}
	t.Run("on Go's second stack", func(t *testing.T) {
		program := filepath.Join(t.TempDir(), "allocate")
		testbed.Run(t, "go", "build", "-o", program, testbed.Workload(t, "profile", "allocate.go"))
		p := testbed.Start(t, program)
		testbed.Eventually(t, "a sample crosses to its goroutine", func() bool {
			return slices.ContainsFunc(look(p).Threads, func(t threadSummary) bool {
				return t.Sampled && t.Truncated == "" && slices.Contains(t.Calls, "runtime.systemstack") && slices.Contains(t.Calls, "main.grow")
			})
		})
	})
}

// wantSampled looks at a busy process several times. No thread may be stopped, and one in the function must be sampled whole.
func wantSampled(t *testing.T, p *testbed.Program, function string) {
	t.Helper()
	seen := 0
	testbed.Eventually(t, "it is sampled in "+function, func() bool {
		s := look(p)
		if s.Pause != 0 {
			t.Fatalf("a thread was stopped: %+v", s)
		}
		for _, thread := range s.Threads {
			if thread.Truncated != "" {
				t.Fatalf("got %+v", thread)
			}
			if thread.Sampled && slices.Contains(thread.Calls, function) {
				seen++
			}
		}
		return seen >= testbed.Rounds(3, 200)
	})
}

func TestBusyServersAreNotStopped(t *testing.T) {
	needPerf(t)
	t.Run("Redis", func(t *testing.T) {
		cmd := exec.Command(testbed.Need(t, "redis-server"), "--port", "0", "--unixsocket", "socket", "--save", "")
		p := testbed.Launch(t, cmd)
		testbed.Eventually(t, "it listens", func() bool { _, err := os.Stat(filepath.Join(cmd.Dir, "socket")); return err == nil })
		load := exec.Command(testbed.Need(t, "redis-benchmark"), "-s", "socket", "-l", "-P", "64", "-t", "set,lrange_100", "--csv")
		load.Dir = cmd.Dir
		testbed.Launch(t, load)
		wantSampled(t, p, "aeMain")
	})
	t.Run("JVM", func(t *testing.T) {
		jdk := testbed.Java(t, 21)
		p := jdk.Start(jdk.Compile("Split"), "Split")
		fmt.Fprintln(p.Stdin)
		wantSampled(t, p, "Split.work")
	})
	t.Run(".NET", func(t *testing.T) {
		dotnet := testbed.NeedDotnet(t, 10)
		p := testbed.Launch(t, dotnet.Command(dotnet.Program(t, filepath.Join(t.TempDir(), "Split.dll"), testbed.Workload(t, "dotnet", "Split.cs"))))
		p.Await("ready")
		fmt.Fprintln(p.Stdin)
		wantSampled(t, p, "Split.Work")
	})
}

func TestWithLessThanEverything(t *testing.T) {
	running := compileRunning(t)
	t.Run("a spinner is stopped, and read through the mem file", func(t *testing.T) {
		p := testbed.Start(t, running, "deep")
		if s := lookWithout(t, running, p, "perf", "readv"); s.Pause == 0 || s.count("main") != 1 {
			t.Errorf("paused %v: %s; %q", s.Pause, s.Threads[0].Truncated, s.Warnings)
		}
	})
	t.Run("a thread that is busy in the kernel is not", func(t *testing.T) {
		p := testbed.Start(t, running, "random")
		paranoid, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid")
		level, _ := strconv.Atoi(strings.TrimSpace(string(paranoid)))
		for _, denied := range []string{"perf", "kernel"} {
			// Once in a while it is caught between two calls.
			testbed.Eventually(t, "it is spared", func() bool {
				s := lookWithout(t, running, p, denied)
				if s.Pause != 0 {
					t.Fatalf("without %s: %+v", denied, s)
				}
				thread := s.Threads[0]
				return denied == "kernel" && level < 2 ||
					thread.Spared && thread.State == process.Running && strings.Contains(thread.Truncated, "busy in the kernel") && len(s.Warnings) == 1
			})
		}
	})
}

func TestIOWorkerIsLeftAlone(t *testing.T) {
	p := testbed.Launch(t, exec.Command(compileRunning(t), "uring"))
	if p.Await("ready") != "" {
		testbed.Inapplicable(t, "io_uring is denied")
	}
	testbed.Eventually(t, "the worker waits", func() bool { return p.States() == "SS" })
	if s := look(p); !s.Threads[1].Spared || !strings.Contains(s.Threads[1].Truncated, "io_uring") || s.Pause != 0 {
		t.Errorf("got %+v", s)
	}
	fmt.Fprintln(p.Stdin)
	if got := p.Await("request"); got != "pending" {
		t.Errorf("the request has %s", got)
	}
}

func TestGVisorShowsEveryThread(t *testing.T) {
	sandbox := []string{"--root", t.TempDir(), "--network=none", "--ignore-cgroups", "do"}
	if exec.Command(testbed.Need(t, "runsc"), append(sandbox, "true")...).Run() != nil {
		testbed.Inapplicable(t, "gVisor cannot start here")
	}
	inside := func(way string) summary {
		const script = `"$0" "$1" | { read ready; SONDE_TEST_SUMMARIZE=$(pidof running) "$2"; kill $(pidof running); }; true`
		return decode(t, testbed.Run(t, "runsc", append(sandbox, "sh", "-c", script, compileRunning(t), way, must(os.Executable()))...))
	}
	if s := inside("pool"); len(s.Threads) != 21 || s.Threads[20].Truncated == "" && len(s.Threads[20].Calls) == 0 {
		t.Errorf("got %+v", s)
	}
	if s := inside("deep"); s.count("main") != 1 {
		t.Errorf("the spinner's walk ended with: %s", s.Threads[0].Truncated)
	}
}

func TestRestartedWaitKeepsItsOwner(t *testing.T) {
	p := testbed.Start(t, compileRunning(t), "timed").Settle()
	p.Signal(syscall.SIGSTOP)
	testbed.Eventually(t, "it stops", func() bool { return p.States() == "TT" })
	p.Signal(syscall.SIGCONT)
	p.Settle()
	waiter := must(sonde.Stacks(t.Context(), p.Arg(), sonde.Options{}, sonde.StackOptions{}))[0].Threads[1]
	if waiter.Syscall.Name != "restart_syscall" || waiter.WaitingOn == nil || waiter.WaitingOn.Owner != p.PID {
		t.Errorf("in %s it waits for %+v", waiter.Syscall.Name, waiter.WaitingOn)
	}
}

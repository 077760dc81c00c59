//go:build amd64 || arm64

package probe_test

import (
	"context"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/probe"
)

func TestEverySiteIsCountedAndTimed(t *testing.T) {
	whyUntimed := map[string]string{"amd64": "no room", "arm64": "computes where"}[runtime.GOARCH]
	for name, build := range map[string]func(*testing.T) string{
		"gcc":           defaultTarget,
		"gcc static O0": func(t *testing.T) string { return testbed.ProbeTarget(t, "g++", "-static", "-O0", "-w") },
		"clang lld": func(t *testing.T) string {
			return testbed.ProbeTarget(t, "clang++-19", "-fuse-ld=lld", "-fcf-protection", "-fno-integrated-as")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := startBuilt(t, build(t))
			before, want := footprint(t, s.PID), s.Ask("sites 1000")+s.Ask("escape 100")
			for _, countOnly := range []bool{false, true} {
				options := inTarget(append(slices.Clone(sites), "too_short", "jumped_into", "untimed", "absent", "throws", "catches", "jumps_out")...)
				options.CountOnly = countOnly
				trace := s.attach(options)
				if got := s.Ask("sites 1000") + s.Ask("escape 100"); got != want {
					t.Errorf("the traced results are %s, want %s", got, want)
				}
				o, timed := detach(t, trace), uint64(1)
				if countOnly {
					timed = 0
				}
				for _, site := range sites {
					o.expect(t, site, 1000, 1000*timed)
				}
				o.expect(t, "catches", 100, 100*timed)
				o.expect(t, "throws", 100, 50*timed)
				o.expect(t, "jumps_out", 100, 50*timed)
				o.expect(t, "untimed", 1000, 0)
				if untimed := o.of["untimed"].Untimed; strings.Contains(untimed, whyUntimed) == countOnly {
					t.Errorf("it is not timed because %q", untimed)
				}
				for name, reason := range map[string]string{"too_short": "too short", "jumped_into": "jumped into at +", "absent": "no loaded module"} {
					if !strings.Contains(o.refused[name], reason) {
						t.Errorf("%s is refused with %q, want %q", name, o.refused[name], reason)
					}
				}
				expectFootprint(t, s.PID, before)
			}
		})
	}
}

func TestCountsAreExactAcrossThreads(t *testing.T) {
	s := start(t)
	trace := s.attach(inTarget("step"))
	s.Ask("threads 16 200000")
	detach(t, trace).expect(t, "step", 16*200000, 16*200000)

	// More threads than there are slots for: the last are counted, and not timed.
	trace = s.attach(inTarget("step"))
	s.Ask("threads 400 5000")
	if f := detach(t, trace).of["step"]; f.Calls != 400*5000 || f.Timed < 200*5000 {
		t.Errorf("%d calls, %d timed", f.Calls, f.Timed)
	}
}

func TestThreadsThatShareTheirTLS(t *testing.T) {
	s := start(t)
	s.Ask("clones")
	trace := s.attach(inTarget("step"))
	s.Ask("clones_call 300000")
	o := detach(t, trace)
	if o.expect(t, "step", 600000, 0); len(o.Warnings) != 1 {
		t.Errorf("the warnings are %q", o.Warnings)
	}
}

func TestRecursionCountsOnceInTheTotal(t *testing.T) {
	s := start(t)
	trace := s.attach(inTarget("descend"))
	const nap = 20 * time.Millisecond
	began := time.Now()
	s.Ask("descend 5000 %d", nap.Microseconds())
	elapsed := time.Since(began)
	o := detach(t, trace)
	o.expect(t, "descend", 5001, 5001)
	if f := o.of["descend"]; f.Total < nap*99/100 || f.Total > elapsed*101/100 || f.Histogram[len(f.Histogram)-1].To <= nap {
		t.Errorf("the total is %v, want from %v to %v; the histogram is %v", f.Total, nap, elapsed, f.Histogram)
	}
}

func TestNames(t *testing.T) {
	s := start(t)
	for _, name := range []string{"pool::take", "pool::take(int)", "_ZN4pool4takeEi", "pool::*", "*::t?ke"} {
		trace := s.attach(inTarget(name))
		s.Ask("take 1")
		detach(t, trace).expect(t, "pool::take(int)", 1, 1)
	}
	trace := s.attach(probe.Options{Functions: []string{"usleep", "strlen"}, Modules: []string{"libc.so*"}})
	s.Ask("descend 0 1")
	o := detach(t, trace)
	if o.expect(t, "usleep", 1, 1); o.of["strlen"].Calls == 0 {
		t.Errorf("the version of strlen that the loader chose is not traced: %s", o.refused["strlen"])
	}
}

func TestStacksOfTheFirstCalls(t *testing.T) {
	s := start(t)
	options := inTarget("descend")
	options.Stacks = 3
	trace := s.attach(options)
	s.Ask("descend 9 1")
	o := detach(t, trace)
	if len(o.Stacks) != 3 {
		t.Fatalf("%d stacks; %v", len(o.Stacks), o.Warnings)
	}
	for i, thread := range o.Stacks {
		want := strings.Repeat("descend ", i+1)
		if got := describe(thread); !strings.HasPrefix(got, "<entry descend> *"+want+"obey") || thread.TID != s.PID || thread.Truncated != "" {
			t.Errorf("stack %d is %s %s", i, got, thread.Truncated)
		}
	}
}

func TestCommandIsTracedFromItsFirstInstruction(t *testing.T) {
	testbed.NeedTracing(t)
	plugin := testbed.Workload(t, "probe", "plugin.c")
	main := testbed.Write(t, t.TempDir(), "main.c", "unsigned long plugin_step(unsigned long);\nint main(void) { return plugin_step(0) + 6; }\n")
	for _, compiler := range []string{"gcc", "musl-gcc"} {
		for _, link := range []string{"-shared", "-static"} {
			t.Run(compiler+link, func(t *testing.T) {
				inputs := []string{"-O2", main, "-static", plugin}
				if link == "-shared" {
					inputs = []string{"-O2", main, testbed.Compile(t, compiler, "libplugin.so", "-O2", "-shared", "-fPIC", plugin)}
				}
				cmd := exec.Command(testbed.Compile(t, compiler, "main", inputs...))
				trace, err := sonde.TraceCommand(cmd, sonde.Options{}, probe.Options{Functions: []string{"plugin_step", "main"}})
				if err != nil {
					t.Fatal(err)
				}
				trace.Wait(context.Background())
				o := detach(t, trace)
				o.expect(t, "plugin_step", 2, 2)
				o.expect(t, "main", 1, 1)
				if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 7 || len(o.Warnings) > 0 {
					t.Errorf("the command ended with %v; %v", cmd.ProcessState, o.Warnings)
				}
			})
		}
	}
}

const pythonScript = `
import decimal, hashlib, json, os, re, signal, subprocess, threading
def fib(n: int) -> int: return n if n < 2 else fib(n - 1) + fib(n - 2)
results: list[tuple[int, str, int]] = []
def work(i: int) -> None:
    text = json.dumps([re.sub(r"\d\d", "x", str(k ** 3)) for k in range(2000)])
    try: 1 / 0
    except ZeroDivisionError: results.append((i, hashlib.sha256(text.encode()).hexdigest(), fib(15)))
threads = [threading.Thread(target=work, args=(i,)) for i in range(4)]
for t in threads: t.start()
for t in threads: t.join()
signal.signal(signal.SIGUSR1, lambda *_: print("signal"))
os.kill(os.getpid(), signal.SIGUSR1)
print(sorted(results), decimal.Decimal(2).sqrt(), subprocess.check_output(["echo", "child"]))
`

func TestEveryFunctionOfPython(t *testing.T) {
	testbed.NeedTracing(t)
	python := testbed.NeedFile(t, "/usr/bin/python3", "python3")
	want := testbed.Run(t, python, "-c", pythonScript)
	var got strings.Builder
	cmd := exec.Command(python, "-c", pythonScript)
	cmd.Stdout, cmd.Stderr = &got, &got
	trace, err := sonde.TraceCommand(cmd, sonde.Options{}, probe.Options{Functions: []string{"*"}})
	if err != nil {
		t.Fatal(err)
	}
	trace.Wait(context.Background())
	o := detach(t, trace)
	if err := cmd.Wait(); err != nil || got.String() != want {
		t.Errorf("%v; the output is\n%s\nwant\n%s", err, &got, want)
	}
	untimed, all := 0, len(o.Functions)+len(o.Refused)
	for _, f := range o.Functions {
		if f.Untimed != "" {
			untimed++
		}
	}
	t.Logf("of %d functions, %d are refused and %d more are not timed", all, len(o.Refused), untimed)
	if len(o.Refused) > all/10 || untimed > all/25 || o.of["PyObject_GetAttr"].Calls == 0 {
		t.Error("too little is traced")
	}
}

func TestGoIsRefused(t *testing.T) {
	testbed.NeedTracing(t)
	source := testbed.Write(t, t.TempDir(), "main.go", `package main
import "os"
//go:noinline
func grow(n int) int { if n == 0 { return 0 }; return grow(n-1) + 1 }
func main() { for b := []byte("ready\n"); grow(9999) > 0; b = []byte("done\n") { os.Stdout.Write(b); os.Stdin.Read(make([]byte, 9)) } }
`)
	program := source + ".out"
	testbed.Run(t, "go", "build", "-o", program, source)
	s := startBuilt(t, program)
	if _, err := s.process.Trace(probe.Options{Functions: []string{"main.grow"}}); err == nil || !strings.Contains(err.Error(), "main.grow: it is Go code") {
		t.Errorf("got %v", err)
	}
	s.Ask("grow")
}

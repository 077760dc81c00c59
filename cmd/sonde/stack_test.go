//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestWatchdog(t *testing.T) { runScripts(t, "watchdog", nil, nil) }

// TestStackScripts gives the scripts one more command, "start NAME ARG...", which
// runs a case of cases.c, or with the name target, target.cc. It sets $PID, and $CORE for a case that crashes.
func TestStackScripts(t *testing.T) {
	cases, target := testbed.NativeCases(t, "gcc"), testbed.NativeTarget(t, "g++")
	runScripts(t, "stack", scriptCommands{"start": func(ts *testscript.TestScript, _ bool, args []string) {
		exe := cases
		if args[0] == "target" {
			exe, args = target, args[1:]
		}
		p := testbed.Start(t, exe, args...)
		ts.Defer(p.Kill)
		ts.Setenv("PID", p.Arg())
		switch args[0] {
		case "crash", "overflow", "call_null":
			ts.Setenv("CORE", p.Crash(nil))
		case "spin", "churn":
		default:
			p.Settle()
		}
	}}, nil)
}

func TestStackJSON(t *testing.T) {
	exe := testbed.NativeTarget(t, "g++")
	p := testbed.Start(t, exe, "1", "1").Settle()
	stdout, stderr, code := runSonde(t, "stack", "--json", p.Arg())
	var document struct {
		Schema    int
		Processes []struct {
			PID     int
			Command []string
			Threads []struct {
				TID         int
				Name, State string
				CPU         float64 `json:"cpu_ms"`
				WaitingOn   struct {
					Lock  string
					Owner int
				} `json:"waiting_on"`
				Frames []map[string]any
			}
			Modules []struct {
				Path    string
				BuildID string `json:"build_id"`
			}
			Deadlocks [][]int
		}
	}
	if err := json.Unmarshal([]byte(stdout), &document); err != nil || code != 0 || stderr != "" || document.Schema != 1 {
		t.Fatalf("exit %d, %v: %s%s", code, err, stderr, stdout)
	}
	process := document.Processes[0]
	if process.PID != p.PID || process.Command[0] != exe || len(process.Threads) != 9 || len(process.Deadlocks) != 1 || process.Modules[0].Path != exe || len(process.Modules[0].BuildID) != 40 {
		t.Errorf("got %s", stdout)
	}
	var seen []string
	for _, thread := range process.Threads {
		if thread.State != "sleeping" || thread.CPU <= 0 || strings.HasPrefix(thread.Name, "lock-") != (thread.WaitingOn.Owner != 0) {
			t.Errorf("got %+v", thread)
		}
		for _, f := range thread.Frames {
			if !strings.HasPrefix(fmt.Sprint(f["pc"]), "0x") || !strings.HasPrefix(fmt.Sprint(f["sp"]), "0x") || f["runtime"] != "native" || f["module_offset"] == nil {
				t.Errorf("got the frame %v", f)
			}
			seen = append(seen, fmt.Sprintln(thread.Name, f["kind"], f["function"], f["inlined"], f["line"]))
		}
	}
	for _, want := range []string{"inline normal inline_inner true 130\n", "noreturn normal ends_in_call <nil> 121\n", "altstack signal <nil> <nil> <nil>\n"} {
		if !strings.Contains(strings.Join(seen, ""), want) {
			t.Errorf("no frame is %q", want)
		}
	}
}

func TestStackAsAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		testbed.Missing(t, "root, to be another user")
	}
	dir, err := os.MkdirTemp("", "sonde-user")
	if err != nil || os.Chmod(dir, 0o755) != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	share := func(name, from string) string { return testbed.Write(t, dir, name, string(testbed.Read(t, from))) }
	sonde, cases := share("sonde", testbed.Need(t, "sonde")), share("cases", testbed.NativeCases(t, "gcc"))
	libc := share("libc.so.6", strings.TrimSpace(testbed.Run(t, "gcc", "-print-file-name=libc.so.6")))
	asUser := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = dir, []string{"LD_LIBRARY_PATH=" + filepath.Dir(libc)}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		return cmd
	}

	out, err := asUser(sonde, "stack", testbed.Start(t, cases, "spin").Arg()).CombinedOutput()
	if exitCode(err) != 2 || !strings.Contains(string(out), "it belongs to root; run sonde with sudo") {
		t.Errorf("another user's process: %v: %s", err, out)
	}

	// Without a capability, a deleted library is reached only through memory.
	own := testbed.Launch(t, asUser(cases, "threads"))
	own.Await("ready")
	for _, path := range []string{libc, cases} {
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
	}
	out, err = asUser(sonde, "stack", own.Settle().Arg()).CombinedOutput()
	for _, want := range []string{"libc.so.6", "using its image in memory", "qsort_r", "qsort_main  cases.c:", "Deadlock:"} {
		if err != nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "the walk stopped") {
			t.Fatalf("its own process: %v, want %q in: %s", err, want, out)
		}
	}
}

func TestStackUnderAnotherTracer(t *testing.T) {
	p := testbed.Start(t, testbed.NativeCases(t, "gcc"), "clock_loop")
	tracer := testbed.Launch(t, exec.Command(testbed.Need(t, "strace"), "-p", p.Arg()))
	testbed.Eventually(t, "strace has it running again", func() bool {
		return p.States() == "R" && strings.Contains(string(testbed.Read(t, "/proc/"+p.Arg()+"/status")), "TracerPid:\t"+tracer.Arg())
	})
	// A perf sample needs no tracing; a stop does.
	withoutPerf := testbed.Compile(t, "gcc", "awkward", "-pthread", testbed.Workload(t, "profile", "awkward.c"))
	testbed.Eventually(t, "sonde names strace", func() bool {
		out, err := exec.Command(withoutPerf, "noperf", "sonde", "stack", p.Arg()).CombinedOutput()
		code, stderr := exitCode(err), string(out)
		return code == 2 && strings.Contains(stderr, "it is already traced by strace ("+tracer.Arg()+"); detach that first")
	})
}

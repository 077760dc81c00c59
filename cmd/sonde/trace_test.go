package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestTraceCommand(t *testing.T) {
	testbed.NeedTracing(t)
	runScripts(t, "trace", nil, nil)
}

func TestTraceRunningProcess(t *testing.T) {
	target := testbed.Start(t, testbed.ProbeTarget(t, "g++"))
	want := target.Ask("sites 7")
	attach := func() *testbed.Program {
		tracer := testbed.Launch(t, exec.Command("sh", "-c", `exec sonde trace --json "$0" step 2>&1`, target.Arg()))
		tracer.Await("sonde: tracing")
		return tracer
	}
	expect := func(text string, args ...string) {
		t.Helper()
		if stdout, stderr, code := runSonde(t, args...); code != 0 || !strings.Contains(stdout, text) {
			t.Errorf("%v: exit %d, want %q in\n%s%s", args, code, text, stdout, stderr)
		}
	}

	tracer := attach()
	target.Ask("sites 7")
	tracer.Signal(os.Interrupt)
	if result := tracer.Await("{"); !strings.Contains(result, `"calls":7,`) {
		t.Errorf("after Ctrl-C the result is %s", result)
	}
	expect("has no probes", "trace", target.Arg(), "--clean")

	attach().Kill()
	if got := target.Ask("sites 7"); got != want {
		t.Errorf("after a kill the target answers %s, want %s", got, want)
	}
	expect("Removed the probes of 1 trace", "trace", target.Arg(), "--clean")
	expect(`"calls":0,`, "trace", target.Arg(), "step", "--duration", "10ms", "--json")

	// The counts outlive the process.
	tracer = attach()
	target.Ask("sites 9")
	target.Kill()
	if result := tracer.Await("{"); !strings.Contains(result, `"calls":9,`) || !strings.Contains(result, `"warnings":[]`) {
		t.Errorf("after the target's end the result is %s", result)
	}
}

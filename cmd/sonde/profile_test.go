package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestProfile(t *testing.T) { runScripts(t, "profile", nil, nil) }

func TestProfileEndsOnInterruptWithResult(t *testing.T) {
	target := testbed.Launch(t, exec.Command("sleep", "1000"))
	out := filepath.Join(t.TempDir(), "out.txt")
	sonde := testbed.Launch(t, exec.Command("sonde", "profile", target.Arg(), "--wall", "--duration", "1h", "-o", out))
	testbed.Eventually(t, "sonde has opened the target", func() bool {
		maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", sonde.PID))
		return strings.Contains(string(maps), "/sleep\n")
	})
	sonde.Signal(os.Interrupt)
	if err := sonde.Cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	if got := string(testbed.Read(t, out)); !strings.Contains(got, "of wall time") {
		t.Errorf("got %s", got)
	}
}

func TestProfileOpensInGoToolPprof(t *testing.T) {
	testbed.Soak(t) // the go command first compiles pprof
	program := testbed.Compile(t, "gcc", "split", "-O2", "-g", "-pthread", testbed.Workload(t, "profile", "split.c"))
	out := filepath.Join(t.TempDir(), "out.pprof")
	testbed.Run(t, "sonde", "profile", "--wall", "-o", out, "--", program, "500")
	top := testbed.Run(t, "go", "tool", "pprof", "-top", "-tagignore", "thread=sleeper", out)
	if !strings.Contains(top, "Type: wall") || !strings.Contains(top, " mix (inline)\n") || strings.Contains(top, "doze") {
		t.Errorf("got %s", top)
	}
}

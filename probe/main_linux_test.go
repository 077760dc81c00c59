//go:build amd64 || arm64

package probe_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/probe"
)

var sites = testbed.ProbeSites(runtime.GOARCH)

func inTarget(functions ...string) probe.Options {
	return probe.Options{Functions: functions, Modules: []string{"target"}}
}

// cycleVariable makes the test binary attach to a process and detach until it is killed.
const cycleVariable = "SONDE_TEST_CYCLE"

var sharedDir, sharedTarget string

func TestMain(m *testing.M) {
	if pid, err := strconv.Atoi(os.Getenv(cycleVariable)); err == nil {
		fmt.Println(cycleForever(pid))
		os.Exit(1)
	}
	sharedDir, _ = os.MkdirTemp("", "sonde-probe")
	defer os.RemoveAll(sharedDir)
	m.Run()
}

func cycleForever(pid int) error {
	p, err := sonde.OpenPID(pid, sonde.Options{})
	for fmt.Println("ready"); err == nil; {
		var trace *probe.Trace
		if trace, err = p.Trace(inTarget(sites...)); err == nil {
			_, err = trace.Detach()
		}
	}
	return err
}

// A subject is a running target.
type subject struct {
	*testbed.Program
	t       *testing.T
	process *sonde.Process
}

// defaultTarget is built once.
func defaultTarget(t *testing.T) string {
	if sharedTarget == "" {
		built := testbed.Read(t, testbed.ProbeTarget(t, "g++"))
		sharedTarget = testbed.Write(t, sharedDir, "target", string(built))
	}
	return sharedTarget
}

func start(t *testing.T, args ...string) *subject { return startBuilt(t, defaultTarget(t), args...) }

func startBuilt(t *testing.T, program string, args ...string) *subject {
	return open(t, testbed.Start(t, program, args...))
}

func open(t *testing.T, program *testbed.Program) *subject {
	p, err := sonde.OpenPID(program.PID, sonde.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	return &subject{program, t, p}
}

func (s *subject) attach(options probe.Options) *probe.Trace {
	s.t.Helper()
	trace, err := s.process.Trace(options)
	if err != nil {
		s.t.Fatal(err)
	}
	return trace
}

// An outcome is a result, with its functions and refusals by name.
type outcome struct {
	*probe.Result
	of      map[string]probe.Function
	refused map[string]string
}

func detach(t *testing.T, trace *probe.Trace) outcome {
	t.Helper()
	result, err := trace.Detach()
	if err != nil {
		t.Fatal(err)
	}
	o := outcome{result, map[string]probe.Function{}, map[string]string{}}
	for _, f := range result.Functions {
		if f.Calls >= o.of[f.Name].Calls {
			o.of[f.Name] = f
		}
	}
	for _, r := range result.Refused {
		o.refused[r.Name] = r.Reason
	}
	return o
}

func (o outcome) expect(t *testing.T, name string, calls, timed uint64) {
	t.Helper()
	if f, ok := o.of[name]; !ok || f.Calls != calls || f.Timed != timed {
		t.Errorf("%s: %d calls and %d timed, want %d and %d %s%s", name, f.Calls, f.Timed, calls, timed, f.Untimed, o.refused[name])
	}
}

// footprint is all that tracing could leave in a process: its executable memory, and its open files.
func footprint(t *testing.T, pid int) []byte {
	t.Helper()
	p, err := sonde.OpenPID(pid, sonde.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	all := fmt.Append(nil, len(files), probe.Present(p.Target))
	for _, m := range p.Mappings() {
		if !m.Executable {
			continue
		}
		if code := make([]byte, m.Size()); p.Read(code, m.Start) == nil {
			all = append(all, code...)
		}
	}
	return all
}

func expectFootprint(t *testing.T, pid int, want []byte) {
	t.Helper()
	if got := footprint(t, pid); !bytes.Equal(got, want) {
		t.Fatalf("the process is not as it was: %d bytes of code starting %q, want %d starting %q", len(got), got[:7], len(want), want[:7])
	}
}

//go:build linux

package golang_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/golang"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/internal/testbed/capture"
	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/world"
)

// walkCapture describes the goroutines of the scene "stored", which panics among others that wait.
func walkCapture(c *capture.Capture) string {
	target, err := process.OpenCore(c.Core, process.CoreOptions{Sysroot: c.Sysroot})
	if err != nil {
		return err.Error()
	}
	defer target.Close()
	signals := native.New(target, native.Options{NamesOnly: true})
	defer signals.Close()
	d, err := stack.NewWalker(target, golang.World.Runtime(target, new(world.Options)), signals).Dump(0)
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, thread := range d.Threads {
		if own := thread.OwnFrame(); thread.Task != nil && own != nil {
			fmt.Fprintln(&text, thread.ManagedState, thread.Task.Labels, own.Function, own.Line, chain(thread), thread.Truncated)
		}
	}
	return text.String() + findings(d) + strings.Join(d.Warnings, "\n")
}

func TestCapture(t *testing.T) {
	checkCapture(t, capture.Open(t, "go1.26", func() capture.Recording {
		p := launch(t, testbed.GoTarget(t, testbed.ThisGo, nil, stripped, "-trimpath"), "stored")
		p.Await("ready")
		p.Settle().Signal(syscall.SIGUSR1)
		return capture.Recording{Core: p.Crash(nil), Walk: walkCapture}
	}))
}

// TestARM64Capture has the kernel's own core, from a system with pages of 64 KB.
func TestARM64Capture(t *testing.T) {
	checkCapture(t, capture.Open(t, "go1.26-arm64", func() capture.Recording {
		exe := testbed.GoTarget(t, testbed.ThisGo, []string{"GOARCH=arm64"}, stripped, "-trimpath")
		const script = `cd /tmp; ulimit -c unlimited; mkfifo in; env -i GOTRACEBACK=crash "$0" stored <>in >out 2>&1 &
			until grep -qs ready out; do sleep 1; done; sleep 5; kill -USR1 $!; wait; cp core "$SONDE_SHARE"`
		guest := exec.Command(filepath.Join(testbed.Root(t), ".ci", "guest"), "-p", "64k", "sh", "-c", script, exe)
		guest.Env = append(os.Environ(), "SONDE_SHARE="+filepath.Dir(exe))
		testbed.Output(t, guest)
		return capture.Recording{Core: filepath.Join(filepath.Dir(exe), "core"), Walk: walkCapture}
	}))
}

func checkCapture(t *testing.T, c *capture.Capture) {
	got := walkCapture(c)
	for _, pattern := range []string{
		"running [] main.dereference ... runtime.sigpanic main.dereference ... runtime.goexit \n",
		"chan receive [{request 42}] main.park 42 runtime.gopark runtime.chanrecv runtime.chanrecv1 main.park main.labelled.func1 ",
		"chan send [] main.park 44 ... main.park main.inlined* main.descend main.descend ... runtime.goexit \n",
		"crash: Crash: SIGSEGV at 0x10 in main.dereference ...\npanic: runtime error: invalid memory address",
		"queue: 4 goroutines wait in main.park (target.go:44) to send on chan int 0x..., and none is receiving; created at scenes.go:",
	} {
		if !like(pattern).MatchString(got) {
			t.Errorf("want %q in:\n%s", pattern, got)
		}
	}
}

func FuzzCapture(f *testing.F) {
	capture.Fuzz(f, "go1.26", func(c *capture.Capture) { walkCapture(c) })
}

func FuzzARM64Capture(f *testing.F) {
	capture.Fuzz(f, "go1.26-arm64", func(c *capture.Capture) { walkCapture(c) })
}

package sonde_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

func TestOpenTakesADebugPackage(t *testing.T) {
	exe, dir, scratch := testbed.NativeCases(t, "gcc", "-O0"), t.TempDir(), t.TempDir()
	bare, debug := filepath.Join(dir, "bare"), filepath.Join(dir, "debug.tar.gz")
	testbed.Run(t, "objcopy", "--strip-all", exe, bare)
	testbed.Run(t, "tar", "czf", debug, "-C", filepath.Dir(exe), filepath.Base(exe))
	target := testbed.Start(t, bare, "epoll").Settle()
	t.Setenv("TMPDIR", scratch)

	p, err := sonde.OpenPID(target.PID, sonde.Options{DebugDirs: []string{debug}})
	if err != nil {
		t.Fatal(err)
	}
	dump, err := p.Stack(0)
	if err != nil {
		t.Fatal(err)
	}
	if frames := dump.Threads[0].Frames; !slices.ContainsFunc(frames, func(f stack.Frame) bool { return f.Function == "main" && f.Line > 0 }) {
		t.Errorf("main has no line in %+v", frames)
	}
	if err := p.Close(); err != nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

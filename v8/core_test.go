//go:build linux

package v8_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/internal/testbed/capture"
	"github.com/sonde-tools/sonde/stack"
)

func TestCores(t *testing.T) {
	eachVersion(t, func(t *testing.T, node string) {
		p, oracle := startTarget(t, node)
		settled(t, p)
		checkTarget(t, dump(t, p.Crash(syscall.SIGABRT), sonde.Options{}), oracle)
	})
}

// Debian's build is stripped, so this also finds the builtins without symbols.
func TestARM64Core(t *testing.T) {
	root := testbed.Toolchain(t, "node-arm64")
	node := filepath.Join(root, "usr", "bin", "node")
	cmd := exec.Command(testbed.Need(t, "qemu-aarch64"), slices.Concat([]string{"-L", root, node}, targetArgs(t))...)
	cmd.Dir = t.TempDir()
	testbed.Write(t, cmd.Dir, "core/keep", "") // which keeps qemu's own core from being written
	p := testbed.Launch(t, cmd)
	oracle := p.Await("stacks")
	settled(t, p)
	p.Signal(syscall.SIGABRT)
	_ = p.Cmd.Wait()
	cores, _ := filepath.Glob(filepath.Join(p.Cmd.Dir, "qemu_*.core"))
	if len(cores) == 0 {
		testbed.Missing(t, "a hard limit that allows core dumps (ulimit -Hc)")
	}
	d := dump(t, cores[0], sonde.Options{Sysroot: root, Exe: node})
	d.Warnings = slices.DeleteFunc(d.Warnings, func(w string) bool { return strings.Contains(w, "lacks the first page") }) // as all of qemu's do
	checkTarget(t, d, oracle)
}

// ownCalls leaves out Node's own scripts, whose sources would not fit in a capture.
func ownCalls(calls []call) (own []call) {
	for _, c := range calls {
		if !strings.HasPrefix(c.File, "node:") {
			own = append(own, call{c.Function, filepath.Base(c.File), c.Line})
		}
	}
	return own
}

func walkCapture(c *capture.Capture) string {
	p, err := sonde.Open(c.Core, sonde.Options{Sysroot: c.Sysroot, NamesOnly: true})
	if err != nil {
		return err.Error()
	}
	defer p.Close()
	d, err := p.Stack(0)
	if err != nil {
		return err.Error()
	}
	var text string
	for _, thread := range d.Threads {
		if calls := ownCalls(callsOf(thread)); len(calls) > 0 {
			text += fmt.Sprintln(slices.DeleteFunc(calls, func(c call) bool { return c.Function == "" }))
		}
	}
	return text
}

func openCapture(t *testing.T) *capture.Capture {
	return capture.Open(t, "node24", func() capture.Recording {
		p, oracle := startTarget(t, testbed.Node(t, "24"), "baseline,maglev,turbofan,sources")
		settled(t, p)
		var stacks map[string][]call
		if err := json.Unmarshal([]byte(oracle), &stacks); err != nil {
			t.Fatal(err)
		}
		var lines []string
		for _, calls := range stacks {
			lines = append(lines, fmt.Sprintln(ownCalls(calls)))
		}
		slices.Sort(lines)
		testbed.Write(t, "testdata", "node24.oracle", strings.Join(lines, ""))
		return capture.Recording{Core: p.Crash(syscall.SIGABRT), Walk: walkCapture}
	})
}

func TestCapture(t *testing.T) {
	got := strings.Join(slices.Sorted(strings.Lines(walkCapture(openCapture(t)))), "")
	if want := string(testbed.Read(t, "testdata/node24.oracle")); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func FuzzCapture(f *testing.F) {
	capture.Fuzz(f, "node24", func(c *capture.Capture) { walkCapture(c) })
}

// What cannot be read leaves the native frames, and one line.
func TestUnreadableV8(t *testing.T) {
	for _, c := range []struct {
		symbol string
		value  byte
		want   string
	}{
		{"_ZN2v88internal7Version6major_E", 99, "V8 99.6 is not a version that sonde knows"},
		{"v8dbg_class_BytecodeArray__data__uintptr_t", 72, "lays out its objects unlike"},
	} {
		stored := capture.Open(t, "node24", nil)
		for _, m := range stored.Target().Modules() {
			if strings.Contains(m.Path, "libnode") {
				patch(t, filepath.Join(stored.Sysroot, m.Path), c.symbol, c.value)
			}
		}
		d := dump(t, stored.Core, sonde.Options{Sysroot: stored.Sysroot})
		about := slices.DeleteFunc(d.Warnings, func(w string) bool { return !strings.HasPrefix(w, "JavaScript") })
		if len(about) != 1 || !strings.Contains(about[0], c.want) {
			t.Errorf("warnings %q, want %q", about, c.want)
		}
		if slices.ContainsFunc(d.Threads, func(t *stack.Thread) bool { return len(callsOf(t)) > 0 }) {
			t.Error("there are JavaScript frames")
		}
	}
}

// patch sets the first byte of a variable in a library.
func patch(t *testing.T, path, symbol string, value byte) {
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	s, found := file.Lookup(symbol)
	i := slices.IndexFunc(file.Segments, func(segment elf.Segment) bool { return s.Value-segment.Addr < segment.FileSize })
	out, err := os.OpenFile(path, os.O_WRONLY, 0)
	if !found || i < 0 || err != nil {
		t.Fatalf("cannot patch %s: %v", symbol, err)
	}
	defer out.Close()
	if _, err := out.WriteAt([]byte{value}, int64(s.Value-file.Segments[i].Addr+file.Segments[i].Offset)); err != nil {
		t.Fatal(err)
	}
}

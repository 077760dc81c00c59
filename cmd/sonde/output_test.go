//go:build linux

package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestOutputThatCannotBeWritten(t *testing.T) {
	library := testbed.NeedFile(t, "/lib/x86_64-linux-gnu/libc.so.6", "libc6")
	other := testbed.NeedFile(t, "/lib/x86_64-linux-gnu/libm.so.6", "libc6")
	shell := func(t *testing.T, dir, script string) (string, int) {
		var stderr bytes.Buffer
		cmd := exec.Command("sh", "-c", script, "sh", library, other)
		cmd.Dir, cmd.Stderr = dir, &stderr
		code := exitCode(cmd.Run())
		return stderr.String(), code
	}
	t.Run("a full standard output", func(t *testing.T) {
		if stderr, code := shell(t, "", `sonde funcs "$1" >/dev/full`); code != 2 || !strings.Contains(stderr, "no space left") || strings.Count(stderr, "\n") != 1 {
			t.Errorf("exit %d: %s", code, stderr)
		}
	})
	t.Run("a closed pipe", func(t *testing.T) {
		if stderr, _ := shell(t, "", `sonde disasm "$1" | head -n 1`); stderr != "" {
			t.Errorf("it said %s", stderr)
		}
	})
	for _, command := range []string{`snapshot "$1" -o out`, `diff "$1" "$2" --html out`} {
		t.Run("no room for "+command, func(t *testing.T) {
			dir := t.TempDir()
			testbed.Write(t, dir, "out", "earlier")
			stderr, code := shell(t, dir, "ulimit -f 20; sonde "+command)
			entries, _ := os.ReadDir(dir)
			if code != 2 || !strings.Contains(stderr, "cannot write out: file too large") || len(entries) != 1 || string(testbed.Read(t, filepath.Join(dir, "out"))) != "earlier" {
				t.Errorf("exit %d, leaving %v: %s", code, entries, stderr)
			}
		})
	}
}

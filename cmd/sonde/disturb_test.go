//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// A job is a command that reads the files under "in" and writes "out". They are made anew for each run.
type job struct {
	command string
	inputs  func(*testing.T) map[string][]byte
}

func systemLibraries(t *testing.T) map[string][]byte {
	return map[string][]byte{
		"a": testbed.Read(t, testbed.NeedFile(t, "/lib/x86_64-linux-gnu/libresolv.so.2", "libc6")),
		"b": testbed.Read(t, testbed.NeedFile(t, "/lib/x86_64-linux-gnu/libm.so.6", "libc6")),
	}
}

func assemblies(t *testing.T) map[string][]byte {
	files := map[string][]byte{}
	for _, name := range []string{"System.Linq.dll", "System.Text.Json.dll", "System.Runtime.dll", "System.Collections.dll"} {
		files[name] = testbed.Read(t, filepath.Join(testbed.NeedDotnet(t, 10).Framework, name))
	}
	return files
}

func zebins(t *testing.T) map[string][]byte {
	files := map[string][]byte{}
	for i := range 60 {
		files[fmt.Sprint(i)] = testbed.StoredZebin(t, "call.tgllp.debug")
	}
	return files
}

var jobs = []job{
	{"diff in/a in/b --html out", systemLibraries},
	{"disasm in/b -o out", systemLibraries},
	{"snapshot in/b -o out", systemLibraries},
	{"funcs --json in/a -o out", func(t *testing.T) map[string][]byte {
		file := filepath.Join(t.TempDir(), "a")
		testbed.Run(t, "sonde", "snapshot", testbed.NeedFile(t, "/lib/x86_64-linux-gnu/libm.so.6", "libc6"), "-o", file)
		return map[string][]byte{"a": testbed.Read(t, file)}
	}},
	{"stack in/core --exe in/exe -o out", func(t *testing.T) map[string][]byte {
		exe := testbed.NativeTarget(t, "g++")
		return map[string][]byte{"exe": testbed.Read(t, exe), "core": testbed.Read(t, testbed.Start(t, "sh", "-c", `ulimit -s 256 && MALLOC_ARENA_MAX=1 exec "$0" 20 30`, exe).Settle().Gcore())}
	}},
	{"diff --stat in in -o out", assemblies},
	{"dotnet check in -o out", assemblies},
	{"zebin unpack --raw in -o out", zebins},
	{"disasm --facets all --iga true in -o out", zebins},
}

// disturbEach runs each job undisturbed, and then again with disturb called at
// moments within that time. Whatever a job leaves at "out" must pass check.
func disturbEach(t *testing.T, disturb func(*rand.Rand, *os.Process, string), check func(t *testing.T, code int, stderr string, out, whole map[string]string)) {
	for _, j := range jobs {
		t.Run(j.command, func(t *testing.T) {
			inputs, random := j.inputs(t), rand.New(rand.NewPCG(1, 2))
			var whole map[string]string
			var took time.Duration
			for round := range 1 + testbed.Rounds(3, 150) {
				dir := t.TempDir()
				for name, data := range inputs {
					testbed.Write(t, dir, "in/"+name, string(data))
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				var stderr bytes.Buffer
				cmd, began := exec.CommandContext(ctx, "sonde", strings.Fields(j.command)...), time.Now()
				cmd.Dir, cmd.Stderr = dir, &stderr
				if err := cmd.Start(); err != nil {
					t.Fatal(err)
				}
				if round > 0 {
					time.Sleep(time.Duration(random.Int64N(int64(took))))
					disturb(random, cmd.Process, filepath.Join(dir, "in"))
				}
				code := exitCode(cmd.Wait())
				if ctx.Err() != nil || strings.Contains(stderr.String(), "goroutine ") {
					t.Fatalf("it hung or crashed:\n%.3000s", &stderr)
				}
				cancel()
				if round == 0 {
					took, whole = time.Since(began), outputs(t, dir)
				} else {
					check(t, code, stderr.String(), outputs(t, dir), whole)
				}
				if err := os.RemoveAll(dir); err != nil || len(whole) == 0 {
					t.Fatalf("no output (%v): %s", err, &stderr)
				}
			}
		})
	}
}

// outputs returns the files that a job has left in dir, which may hold nothing but "in" and "out".
func outputs(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
		case path == "in":
			return fs.SkipDir
		case !strings.HasPrefix(path, "out") || strings.HasPrefix(entry.Name(), ".sonde-"):
			t.Errorf("%s was left behind", path)
		case !entry.IsDir():
			files[path] = strings.ReplaceAll(string(testbed.Read(t, filepath.Join(dir, path))), dir, "")
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestInterruptLeavesNothingHalfWritten(t *testing.T) {
	interrupt := func(_ *rand.Rand, sonde *os.Process, _ string) { _ = sonde.Signal(os.Interrupt) }
	disturbEach(t, interrupt, func(t *testing.T, _ int, _ string, out, whole map[string]string) {
		folders := map[string]bool{}
		for path := range out {
			folders[filepath.Dir(path)] = true
		}
		for path, content := range whole {
			if folders[filepath.Dir(path)] && out[path] != content {
				t.Errorf("%s has %d bytes of %d", path, len(out[path]), len(content))
			}
		}
	})
}

func TestInputTruncatedMeanwhile(t *testing.T) {
	truncate := func(random *rand.Rand, _ *os.Process, dir string) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				_ = os.Truncate(filepath.Join(dir, entry.Name()), random.Int64N(info.Size())*random.Int64N(2))
			}
		}
	}
	disturbEach(t, truncate, func(t *testing.T, code int, stderr string, out, _ map[string]string) {
		if code < 0 || code > 2 || code == 2 && !strings.Contains(stderr, "sonde: ") || code < 2 && len(out) == 0 {
			t.Errorf("exit %d with %d files: %s", code, len(out), stderr)
		}
	})
}

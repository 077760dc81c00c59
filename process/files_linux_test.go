package process_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

// An app is a program that blocks in a library, with an upgrade of that library at hand.
type app struct{ dir, exe, library, upgrade string }

func newApp(t *testing.T, flags ...string) app {
	t.Helper()
	dir := t.TempDir()
	const source = `#include <stdio.h>
#include <unistd.h>
static __attribute__((noinline)) void %s(void) { puts("ready"); fflush(stdout); while (pause()) {} }
void serve(void) { %[1]s(); __asm__ volatile(""); }
`
	a := app{dir, filepath.Join(dir, "app"), filepath.Join(dir, "libserve.so"), filepath.Join(dir, "upgrade.so")}
	for path, function := range map[string]string{a.library: "old_wait", a.upgrade: "upgraded_wait"} {
		c := testbed.Write(t, dir, function+".c", fmt.Sprintf(source, function))
		testbed.Run(t, "gcc", append([]string{"-O1", "-g", "-shared", "-fPIC", "-Wl,-z,separate-code", c, "-o", path}, flags...)...)
	}
	main := testbed.Write(t, dir, "main.c", "void serve(void);\nint main(void) { serve(); return 0; }\n")
	testbed.Run(t, "gcc", "-g", main, "-o", a.exe, "-L"+dir, "-lserve", "-Wl,-rpath,$ORIGIN")
	return a
}

func wantWarning(t *testing.T, d *stack.Dump, parts ...string) {
	t.Helper()
	if !slices.ContainsFunc(d.Warnings, func(warning string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(warning, part) })
	}) {
		t.Errorf("no warning has %q: %q", parts, d.Warnings)
	}
}

func needRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 || exec.Command("unshare", "--mount", "--pid", "--fork", "true").Run() != nil {
		testbed.Missing(t, "root, and unshare")
	}
}

func TestUpgradedLibrary(t *testing.T) {
	needRoot(t)
	a := newApp(t)
	p := testbed.Start(t, a.exe).Settle()
	check(t, os.Rename(a.upgrade, a.library))
	check(t, os.Remove(a.exe))
	d := dump(t, p.Arg())
	wantWhole(t, d, "old_wait")
	wantWhole(t, d, "main")
}

func TestCoreFromElsewhere(t *testing.T) {
	for flag, mismatch := range map[string]string{"-Wl,--build-id": "its build ID is", "-Wl,--build-id=none": "its headers differ"} {
		t.Run(flag, func(t *testing.T) {
			a := newApp(t, flag)
			if strings.HasSuffix(flag, "none") { // make the upgrade differ in more than a name
				testbed.Run(t, "gcc", "-O0", "-g", "-shared", "-fPIC", flag, filepath.Join(a.dir, "upgraded_wait.c"), "-o", a.upgrade)
			}
			core := testbed.Start(t, a.exe).Settle().Crash(syscall.SIGABRT)
			original := dump(t, core)

			sysroot := t.TempDir()
			for _, m := range original.Target.Modules() {
				if m.Path != a.exe && m.Path != "[vdso]" {
					// An absolute link must stay inside the sysroot.
					testbed.Write(t, sysroot, "store/"+m.Path, string(testbed.Read(t, m.Path)))
					check(t, os.MkdirAll(filepath.Dir(sysroot+m.Path), 0o777))
					check(t, os.Symlink("/store"+m.Path, sysroot+m.Path))
				}
			}
			check(t, os.Rename(a.upgrade, a.library))
			check(t, os.Rename(a.exe, a.exe+".moved"))

			wrong := dump(t, core)
			wantWarning(t, wrong, a.library, "is not used", mismatch, "Options.Sysroot")
			if in(wrong, "upgraded_wait") != nil || !strings.Contains(wrong.Threads[0].Truncated, a.library) {
				t.Errorf("the wrong library was used; the walk ended with %q", wrong.Threads[0].Truncated)
			}
			wantWarning(t, dump(t, core, sonde.Options{Sysroot: sysroot, Exe: a.library}), a.library, "is not used")

			right := dump(t, core, sonde.Options{Sysroot: sysroot, Exe: a.exe + ".moved"})
			if wantWhole(t, right, "old_wait"); in(right, "main") == nil || len(right.Warnings) > 0 {
				t.Errorf("no main, or warnings: %q", right.Warnings)
			}
		})
	}
}

func TestOtherNamespaces(t *testing.T) {
	needRoot(t)
	exe, inside := testbed.NativeCases(t, "gcc"), t.TempDir()
	// Outside, that path holds another program.
	testbed.Write(t, inside, "cases", string(testbed.Read(t, "/bin/sh")))
	script := fmt.Sprintf("mount -t tmpfs none %s && cp %s %[1]s && exec %[1]s/cases threads", inside, exe)
	p := testbed.Start(t, "unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script)
	var d *stack.Dump
	testbed.Eventually(t, "the threads deadlock", func() bool {
		dumps, err := sonde.Stacks(t.Context(), p.Arg(), sonde.Options{}, sonde.StackOptions{Tree: true})
		check(t, err)
		d = dumps[len(dumps)-1]
		return len(d.Deadlocks) == 1
	})
	if main := wantWhole(t, d, "threads"); main.NSTID != 1 || main.TID == 1 {
		t.Errorf("the main thread is %d, and %d in its namespace", main.TID, main.NSTID)
	}
	if locker := wantWhole(t, d, "lock_main"); !slices.Contains(d.Deadlocks[0], locker.TID) {
		t.Errorf("the deadlock %v does not have thread %d", d.Deadlocks, locker.TID)
	}
}

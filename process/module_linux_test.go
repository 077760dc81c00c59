package process_test

import (
	stdelf "debug/elf"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

// wantCalls checks that one thread has these functions in a row.
func wantCalls(t *testing.T, d *stack.Dump, calls ...string) {
	t.Helper()
	var names []string
	for _, f := range wantWhole(t, d, calls[0]).Frames {
		names = append(names, f.Function)
	}
	if !strings.Contains(strings.Join(names, " "), strings.Join(calls, " ")) {
		t.Errorf("the stack is %q; want %q in it", names, calls)
	}
}

func setCoreFilter(t *testing.T, p *testbed.Program, filter string) {
	check(t, os.WriteFile(fmt.Sprintf("/proc/%d/coredump_filter", p.PID), []byte(filter), 0))
}

func TestTextMovedOrMappedTwice(t *testing.T) {
	// Without separate code, the text starts with the ELF header.
	for _, layout := range []string{"separate-code", "noseparate-code"} {
		exe := testbed.Compile(t, "gcc", "remap", "-O1", "-Wl,-z,"+layout, testbed.Workload(t, "native", "remap.c"))
		for _, how := range []string{"private", "shared", "memfd", "twice"} {
			for _, part := range []string{"page", "segment"} {
				t.Run(layout+"/"+how+"/"+part, func(t *testing.T) {
					p := testbed.Start(t, exe, how, part).Settle()
					if part == "page" {
						setCoreFilter(t, p, "0x11") // which leaves shared memory out
					}
					quick := sonde.Options{NamesOnly: true}
					for _, d := range []*stack.Dump{dump(t, p.Arg(), quick), dump(t, p.Crash(syscall.SIGABRT), quick)} {
						wantCalls(t, d, "inner", "outer", "main")
						listed := 0
						for _, m := range d.Target.Modules() {
							if m.Path == exe {
								listed++
							}
						}
						f := in(d, "inner").Frames[1]
						if isCopy := f.Module.Original != nil; listed != 1 || isCopy != (how == "twice") || len(d.Warnings) > 0 {
							t.Errorf("the program is listed %d times; %s is in a copy: %v; warnings: %q", listed, f.Function, isCopy, d.Warnings)
						}
					}
				})
			}
		}
	}
}

func loaderOf(t *testing.T, exe string) string {
	f, err := stdelf.Open(exe)
	check(t, err)
	defer f.Close()
	name, err := io.ReadAll(f.Section(".interp").Open())
	check(t, err)
	return strings.TrimRight(string(name), "\x00")
}

func TestStartedThroughTheLoader(t *testing.T) {
	a := newApp(t)
	other := filepath.Join(a.dir, "other")
	source := testbed.Write(t, a.dir, "other.c", "void serve(void);\nint main(void) { serve(); return 7; }\n")
	testbed.Run(t, "gcc", "-g", source, "-o", other, "-L"+a.dir, "-lserve", "-Wl,-rpath,$ORIGIN")
	p, q := testbed.Start(t, loaderOf(t, a.exe), a.exe).Settle(), testbed.Start(t, loaderOf(t, other), other)

	c, err := sonde.Diff(p.Arg(), q.Arg(), sonde.Options{}, diff.Options{})
	check(t, err)
	defer c.Close()
	if len(c.Functions) != 1 || c.Functions[0].Name != "main" {
		t.Errorf("the changes are %+v; want main alone", c.Functions)
	}

	core := p.Crash(syscall.SIGABRT)
	check(t, os.Rename(a.exe, a.exe+".moved"))
	d := dump(t, core, sonde.Options{Exe: a.exe + ".moved"})
	if wantCalls(t, d, "old_wait", "serve", "main"); d.Target.Exe != a.exe || len(d.Warnings) > 0 {
		t.Errorf("the executable is %s; warnings: %q", d.Target.Exe, d.Warnings)
	}
}

func TestCoreWithoutHeaderPages(t *testing.T) {
	for _, kind := range []string{"-pie", "-no-pie"} {
		t.Run(kind, func(t *testing.T) {
			a := newApp(t)
			testbed.Run(t, "gcc", kind, filepath.Join(a.dir, "main.c"), "-o", a.exe, "-L"+a.dir, "-lserve", "-Wl,-rpath,$ORIGIN")
			p := testbed.Start(t, a.exe).Settle()
			setCoreFilter(t, p, "0x23")
			core := p.Crash(syscall.SIGABRT)
			whole := wantWhole(t, dump(t, core), "main").Frames
			wantPlace := func(function, file, cause string) {
				t.Helper()
				i := slices.IndexFunc(whole, func(f stack.Frame) bool { return f.Function == function })
				d := dump(t, core)
				wantWarning(t, d, file, cause)
				if f := d.Threads[0].Frames[i]; f.Function != "" || f.Module == nil || f.Module.Path != file || f.Module.Bias != whole[i].Module.Bias {
					t.Errorf("in place of %s there is %q in %+v", function, f.Function, f.Module)
				}
			}
			check(t, os.Rename(a.exe, a.exe+".moved"))
			wantPlace("main", a.exe, "no such file")
			wantWhole(t, dump(t, core, sonde.Options{Exe: a.exe + ".moved"}), "main")
			check(t, os.Rename(a.upgrade, a.exe))
			wantPlace("main", a.exe, "is not used")
			check(t, os.Remove(a.library))
			wantPlace("old_wait", a.library, "no such file")
		})
	}
}

func TestNewlineInAPath(t *testing.T) {
	a := newApp(t)
	dir := filepath.Join(t.TempDir(), "two\nlines")
	check(t, os.Rename(a.dir, dir))
	p := testbed.Start(t, filepath.Join(dir, "app")).Settle()
	d := dump(t, p.Arg())
	if path := wantWhole(t, d, "old_wait").Frames[1].Module.Path; path != filepath.Join(dir, "libserve.so") {
		t.Errorf("the library is %q", path)
	}
	wantWhole(t, dump(t, p.Crash(syscall.SIGABRT)), "main")
}

// createdump writes the pages of a small library, code and all, as one segment that is not executable.
func TestSegmentsMergedByCreatedump(t *testing.T) {
	_, dotnet := testbed.DotnetSDK(t)
	dir := t.TempDir()
	testbed.Run(t, "gcc", "-O1", "-shared", "-fPIC", testbed.Workload(t, "dotnet", "small.c"), "-o", filepath.Join(dir, "libsmall.so"))
	cmd := dotnet.Command(dotnet.Program(t, filepath.Join(dir, "PInvoke.dll"), testbed.Workload(t, "dotnet", "PInvoke.cs")))
	core := filepath.Join(dir, "dump")
	cmd.Dir, cmd.Env = dir, append(cmd.Env, "DOTNET_DbgEnableMiniDump=1", "DOTNET_DbgMiniDumpName="+core)
	if cmd.Run() == nil {
		t.Fatal("it did not crash")
	}
	d := dump(t, core, sonde.Options{NamesOnly: true})
	if wantCalls(t, d, "store", "middle", "entry"); in(d, "App.Call") != in(d, "store") {
		t.Error("App.Call is not on that stack")
	}
}

func TestCoreFilesFromDebuginfod(t *testing.T) {
	a := newApp(t, "-Wl,--build-id")
	core := testbed.Start(t, a.exe).Settle().Crash(syscall.SIGABRT)
	store := t.TempDir()
	for _, m := range dump(t, core).Target.Modules() {
		if m.Path == a.exe || m.Path == a.library {
			testbed.Write(t, store, fmt.Sprintf("buildid/%x/executable", m.BuildID), string(testbed.Read(t, m.Path)))
		}
	}
	check(t, os.Remove(a.exe))
	check(t, os.Rename(a.upgrade, a.library))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer a:b" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.FileServer(http.Dir(store)).ServeHTTP(w, r)
	}))
	defer server.Close()
	ask := func(urls string) *stack.Dump {
		t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
		return dump(t, core, sonde.Options{Debuginfod: strings.Fields(urls), NamesOnly: true})
	}

	t.Setenv("DEBUGINFOD_HEADERS_FILE", "")
	wantWarning(t, ask(server.URL), "401", "DEBUGINFOD_HEADERS_FILE")
	t.Setenv("DEBUGINFOD_HEADERS_FILE", testbed.Write(t, store, "bad", "\nBearer a\n"))
	wantWarning(t, ask(server.URL), "line 2 of")
	t.Setenv("DEBUGINFOD_HEADERS_FILE", testbed.Write(t, store, "headers", "\uFEFFauthorization: Bearer a:b \r\n\r\nX-Team: core"))
	for _, urls := range []string{server.URL, server.Listener.Addr().String(), "file://" + store, "ima:enforcing " + server.URL + "/ ima:ignore"} {
		d := ask(urls)
		if wantCalls(t, d, "old_wait", "serve", "main"); len(d.Warnings) > 0 {
			t.Errorf("%s: %q", urls, d.Warnings)
		}
	}
}

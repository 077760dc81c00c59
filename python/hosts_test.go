package python_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

func wantNativeAndOneLine(t *testing.T, dump *stack.Dump, line string) {
	t.Helper()
	main := dump.Threads[0]
	if len(dump.Warnings) != 1 || !strings.Contains(dump.Warnings[0], line) || !strings.Contains(functions(main), "main") || main.Truncated != "" {
		t.Errorf("want %q, got %q and %s (%s)", line, dump.Warnings, functions(main), main.Truncated)
	}
}

func TestEmbedded(t *testing.T) {
	archives, _ := filepath.Glob("/usr/lib/python3*/config-*/libpython3.*[0-9].a")
	if len(archives) == 0 {
		testbed.Missing(t, "libpython3-dev")
	}
	library := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(archives[0]), "lib"), ".a")
	for _, link := range [][]string{{"-l" + library}, {"-no-pie", archives[0], "-lm", "-lz", "-lexpat"}} {
		exe := testbed.Compile(t, "gcc", "host", slices.Concat([]string{"-I/usr/include/" + library, testbed.Workload(t, "python", "embed.c")}, link)...)
		main := dumpOf(t, testbed.Start(t, exe).Settle().Arg()).Threads[0]
		var own []string
		for _, f := range main.Frames {
			if !f.Plumbing && slices.Contains([]string{"host_wait", "plugin", "<module>", "main"}, f.Function) {
				own = append(own, f.Function)
			}
		}
		if got := strings.Join(own, " "); got != "host_wait plugin <module> main" {
			t.Errorf("linked with %s, its own frames are %q of %s", link, got, functions(main))
		}
		wantNativeAndOneLine(t, dumpOf(t, testbed.Start(t, exe, "early").Settle().Arg()), "has not started yet")
	}
}

func TestAnUnknownPythonGivesNativeFrames(t *testing.T) {
	for version, line := range map[string]string{"0x036300f0": "does not know Python 3.99", "0x030f00a1": "alpha and beta", "0x030d00f0": "not as sonde knows them"} {
		exe := testbed.Compile(t, "gcc", "future", "-DVERSION="+version, testbed.Workload(t, "python", "future.c"))
		wantNativeAndOneLine(t, dumpOf(t, testbed.Start(t, exe).Settle().Arg()), line)
	}
}

func TestAStrippedOldPython(t *testing.T) {
	python, stripped := testbed.Python(t, "3.8"), filepath.Join(t.TempDir(), "python3.8")
	testbed.Run(t, "strip", "-o", stripped, python)
	cmd := pythonCommand(t, "3.8", "cases.py", "rare")
	prefix := filepath.Dir(filepath.Dir(python))
	cmd.Path, cmd.Env = stripped, append(os.Environ(), "PYTHONHOME="+prefix, "LD_LIBRARY_PATH="+prefix+"/lib")
	program := testbed.Launch(t, cmd)
	program.Await("ready")
	places := func(thread *stack.Thread) (at []int) {
		for i, f := range thread.Frames {
			if f.Runtime == "python" {
				at = append(at, i)
			}
		}
		return at
	}
	got, want := named(t, dumpOf(t, program.Settle().Arg()), "rare"), named(t, staged(t, "3.8", "rare"), "rare")
	if !strings.Contains(functions(want), "EvalFrameDefault.cold") || !slices.Equal(places(got), places(want)) {
		t.Errorf("stripped, it has\n%s\nand with symbols\n%s", functions(got), functions(want))
	}
}

func TestListing(t *testing.T) {
	onEachBuild(t, func(t *testing.T, build string) {
		cmd := exec.Command(testbed.Python(t, build), "-c", "import sys; print('version %d.%d.%d' % sys.version_info[:3] + sys.abiflags, flush=True); input()")
		program := testbed.Launch(t, cmd)
		version := strings.TrimSpace(program.Await("version"))
		all, _, err := sonde.Processes()
		if i := slices.IndexFunc(all, func(l sonde.Listing) bool { return l.PID == program.PID }); i < 0 {
			t.Fatalf("it is not listed: %v", err)
		} else if all[i].Runtime != "python" || all[i].Version != version {
			t.Errorf("it is listed as %s %s, want python %s", all[i].Runtime, all[i].Version, version)
		}
	})
}

// serve starts gunicorn with one worker. get sends a request and awaits no answer, and until dumps the worker until it shows something.
func serve(t *testing.T, args ...string) (get func(path string), until func(what string, shows func(*stack.Dump) bool) *stack.Dump) {
	socket := filepath.Join(t.TempDir(), "s")
	args = append([]string{"-B", "-m", "gunicorn", "-b", "unix:" + socket, "-t", "0", "--pythonpath", testbed.Workload(t, "python")}, args...)
	cmd := exec.Command(testbed.Python(t, "-servers"), args...)
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir(), "XDG_RUNTIME_DIR="+t.TempDir())
	program := testbed.Launch(t, cmd)
	var family []int
	testbed.Eventually(t, "the worker has started", func() bool {
		family, _ = process.Descendants(program.PID)
		return len(family) > 1
	})
	get = func(path string) {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: shop\r\n\r\n", path)
	}
	until = func(what string, shows func(*stack.Dump) bool) (dump *stack.Dump) {
		testbed.Eventually(t, what, func() bool {
			time.Sleep(50 * time.Millisecond)
			dump = dumpOf(t, strconv.Itoa(family[len(family)-1]))
			return shows(dump)
		})
		return dump
	}
	return get, until
}

func hasFinding(kind stack.FindingKind, parts ...string) func(*stack.Dump) bool {
	return func(dump *stack.Dump) bool {
		return slices.ContainsFunc(dump.Findings, func(f stack.Finding) bool {
			text := f.Text + strings.Join(f.Details, "\n")
			return f.Kind == kind && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
		})
	}
}

func TestADeadlockInGunicorn(t *testing.T) {
	get, until := serve(t, "--threads", "4", "server:wsgi")
	get("/reserve")
	get("/reprice")
	until("the deadlock is found", hasFinding(stack.Deadlock, "in reserve (server.py:19) for threading.RLock prices", "in reprice (server.py:26) for threading.RLock stock"))
}

func TestHangsInAiohttp(t *testing.T) {
	get, until := serve(t, "-k", "aiohttp.GunicornWebWorker", "server:aio")
	for range 4 {
		get("/post")
	}
	until("the queue is found", hasFinding(stack.Queue, "3 async tasks wait in aio.<locals>.post (server.py:43) for asyncio.Lock"))
	get("/report")
	until("the blocked loop is found", hasFinding(stack.Blocked, "aio.<locals>.report (server.py:47)"))
}

func TestGreenletsInGunicorn(t *testing.T) {
	get, until := serve(t, "-k", "gevent", "server:wsgi")
	for range 3 {
		get("/pay")
	}
	dump := until("three greenlets await payment", func(dump *stack.Dump) bool {
		return len(slices.DeleteFunc(slices.Clone(dump.Threads), func(g *stack.Thread) bool {
			return g.TID != 0 || g.Truncated != "" || !strings.Contains(shortNames(g), "<lambda> await_payment wsgi handle_request")
		})) == 3
	})
	if main := dump.Threads[0]; main.State != process.Running && (main.Truncated != "" || strings.Contains(functions(main), "Py_BytesMain")) {
		t.Errorf("the hub is in %s: %s", functions(main), main.Truncated)
	}
}

func TestARM64Core(t *testing.T) {
	root := testbed.Toolchain(t, "python-arm64")
	exe, _ := filepath.Glob(root + "/usr/bin/python3.*[0-9]")
	cmd := exec.Command(testbed.Need(t, "qemu-aarch64"), "-s", "1M", "-L", root, exe[0], "-B", testbed.Workload(t, "python", "target.py"), "3", "30", "5")
	cmd.Dir, cmd.Env = t.TempDir(), []string{"PYTHONHOME=/usr"}
	testbed.Write(t, cmd.Dir, "core/keep", "") // which keeps the emulator's own core from being written
	program := testbed.Launch(t, cmd)
	program.Await("ready")
	view := askView(t, program.Settle())
	program.Signal(syscall.SIGABRT)
	_ = cmd.Wait()
	cores, _ := filepath.Glob(filepath.Join(cmd.Dir, "qemu_*.core"))
	if len(cores) != 1 {
		testbed.Missing(t, "a hard limit that allows core dumps (ulimit -Hc)")
	}
	dump := dumpWith(t, cores[0], sonde.Options{Exe: exe[0], Sysroot: root}, nil)
	dump.Warnings = slices.DeleteFunc(dump.Warnings, func(w string) bool { return strings.Contains(w, "lacks the first page") })
	view.check(t, dump)
}

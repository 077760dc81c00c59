//go:build linux && amd64

package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
)

// A scene has the files and processes that the examples of some pages speak of.
// prepare fills a folder, and returns pairs of a word in the examples and what stands in for it.
var scenes = []struct {
	name    string
	pages   []string
	prepare func(t *testing.T, dir string) []string
}{
	{"native", []string{
		"README.md", "docs/stack.md", "docs/symbols.md", "docs/profile.md", "docs/trace.md", "docs/diff.md", "docs/size.md", "docs/snapshot.md",
		"sonde", "sonde ps", "sonde stack", "sonde profile", "sonde trace", "sonde snapshot", "sonde diff", "sonde funcs", "sonde disasm", "sonde size",
	}, nativeScene},
	{"troubles", []string{"docs/troubles.md"}, troublesScene},
	{"variables", []string{"docs/vars.md"}, varsScene},
	{"java", []string{"docs/java.md", "sonde jvm"}, javaScene},
	{"go", []string{"docs/go.md"}, goScene},
	{"python", []string{"docs/python.md"}, pythonScene},
	{"node", []string{"docs/node.md"}, nodeScene},
	{"heap", []string{"docs/heap.md", "sonde heap"}, heapScene},
	{"running .NET", []string{"docs/dotnet-running.md"}, runningDotnetScene},
	{"assemblies", []string{"docs/dotnet.md", "sonde dotnet"}, assemblyScene},
	{"zebin", []string{"docs/zebin.md", "sonde zebin", "sonde ocloc"}, zebinScene},
}

func script(t *testing.T, dir, text string, args ...string) {
	testbed.Run(t, "sh", append([]string{"-ec", `cd "$0"; ` + text, dir}, args...)...)
}

// briefly shortens a profile that names no duration, which a later flag overrides. A saved one takes none.
var briefly = []string{"sonde profile wall.pprof", "sonde profile wall.pprof", "sonde profile ", "sonde profile --duration 100ms ", "--duration 30s", "--duration 100ms"}

func troublesScene(t *testing.T, dir string) []string {
	_, hung := startWaits(t, buildWaits(t), "pipe")
	wantCause(t, "Deadlock", hung)
	crash := testbed.Compile(t, "g++", "crash", "-g", "-O1", "-pthread", testbed.Workload(t, "causes", "crash.cc"))
	core := testbed.Launch(t, exec.Command(crash, "write")).Crash(nil)
	script(t, dir, `
		mkdir old new big; cp "$1" app.c; echo 'const int rates[100000] = {1};' >rates.c
		gcc -O2 -g app.c -o old/app; gcc -O2 -g -DNEW app.c -o new/app; gcc -O2 -g app.c rates.c -o big/app
	`, testbed.Workload(t, "diff", "manual.c"))
	leak := testbed.Java(t, 21).StartLeak("200000")
	slow := testbed.Start(t, testbed.Compile(t, "gcc", "split", "-O2", "-g", "-pthread", testbed.Workload(t, "profile", "split.c")))
	return []string{"4121", hung, "core.4200", core, "4300", slow.Arg(), "4400", leak.Arg(), " 2s ", " 300ms "}
}

func varsScene(t *testing.T, _ string) []string {
	exe := testbed.Compile(t, "gcc", "vars", "-O2", "-g", "-pthread", testbed.Workload(t, "native", "vars.c"))
	return []string{"4121", testbed.Start(t, exe, "2").Settle().Arg()}
}

func goScene(t *testing.T, _ string) []string {
	exe := testbed.GoTarget(t, testbed.ThisGo, nil, "-ldflags=-s -w")
	return []string{"4121", testbed.Start(t, exe, "5000", "10").Settle().Arg(), " 1s ", " 50ms "}
}

func pythonScene(t *testing.T, _ string) []string {
	return []string{"4121", testbed.StartPython(t, "debian", "target.py").Settle().Arg(), " 1s ", " 50ms "}
}

func nodeScene(t *testing.T, _ string) []string {
	p := testbed.Launch(t, exec.Command(testbed.Node(t, "system"), testbed.Workload(t, "node", "server.js")))
	conn, err := net.Dial("tcp", "127.0.0.1:"+p.Await("ready"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "GET /child HTTP/1.1\r\nHost: localhost\r\n\r\n")
	testbed.Eventually(t, "the server has a child", func() bool {
		tree, _ := process.Descendants(p.PID)
		return len(tree) > 1
	})
	p.Settle()
	return []string{"4121", p.Arg(), " 1s ", " 50ms "}
}

func nativeScene(t *testing.T, dir string) []string {
	for _, program := range []string{"git", "jq", "zstd"} {
		testbed.Need(t, program)
	}
	testbed.NeedTracing(t)
	exe := testbed.NativeTarget(t, "g++")
	pid := testbed.Start(t, exe, "200", "30").Settle().Arg()
	core := testbed.Start(t, "sh", "-c", `ulimit -s 256 && MALLOC_ARENA_MAX=1 exec "$0" 1 1`, exe).Crash(syscall.SIGABRT)
	script(t, dir, `
		mv "$1" core.4121; zstd -q core.4121; cp "$2" app; ln -s / image
		mkdir old new build lib; cp "$3" app.c
		build() { gcc -O2 -g "$@" app.c -o $side/app; gcc -O2 -fPIC -shared "$@" app.c -o $side/libfoo.so; }
		side=old build; side=new build -DNEW
		gcc -O2 -c app.c -o a.o; gcc -O2 -c -DNEW app.c -o b.o; cp old/app build; cp old/libfoo.so .
		echo 'const char *zlibVersion(void); int main(void) { return !zlibVersion(); }' | gcc -x c - -o unpack -l:libz.so.1
		git init -q .
		for side in old new; do cp $side/libfoo.so lib; git add lib; git -c user.name=test -c user.email=test@invalid commit -qm $side; done
	`, core, exe, testbed.Workload(t, "diff", "manual.c"))
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	t.Setenv("DEBUGINFOD_URLS", server.URL)
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	return append(briefly, "core.4121", "core.4121", "4121", pid, "13325", pid, "https://debug.example", server.URL,
		"make test", "true", "make -j8", "sleep 0.1", "--every 1s", "--every 10ms", "--duration 5s", "--duration 10ms", "--stacks 3", "--stacks 3 --duration 10ms")
}

func javaScene(t *testing.T, dir string) []string {
	jdk := testbed.Java(t, 21)
	classes := jdk.Compile("Target")
	start := func() *testbed.Program { return jdk.Start(classes, "-Xbatch", "Target", "2", "2").Settle() }
	script(t, dir, `mv "$1" core.4121`, start().Crash(syscall.SIGABRT))
	t.Setenv("JAVA_HOME", jdk.Home)
	return []string{"core.4121", "core.4121", "4121", start().Arg(), "4377", start().Arg(), "com.acme.Queue.take", "java.lang.String.hashCode"}
}

func runningDotnetScene(t *testing.T, dir string) []string {
	_, dotnet := testbed.DotnetSDK(t)
	assembly := dotnet.Program(t, filepath.Join(t.TempDir(), "Target.dll"), testbed.Workload(t, "coreclr", "Target.cs"))
	start := func() *testbed.Program {
		p := testbed.Launch(t, dotnet.Command(assembly, "1", "1"))
		p.Await("ready")
		return p
	}
	pid := start().Arg()
	testbed.Run(t, filepath.Join(dotnet.Framework, "createdump"), "-f", filepath.Join(dir, "core.4121"), pid)
	return append(briefly, "core.4121", "core.4121", "4121", pid, "4377", start().Arg(), "Acme.Queue", "*Target")
}

func assemblyScene(t *testing.T, dir string) []string {
	_, dotnet := testbed.DotnetSDK(t)
	works, broken := testbed.BrokenApp(t, t.TempDir())
	script(t, dir, `cp -r "$1" old; cp -r "$2" new; cp -r "$2" publish; mkdir plugins symbols; cp old/App.* .; cp App.pdb symbols; cp old/Lib.dll plugins/Acme.Plugin.dll`, works, broken)
	t.Setenv("DOTNET_ROOT", dotnet.Root)
	return []string{"/mnt/image/usr/share/dotnet", dotnet.Root, "/opt/app", works, "0x06000012", "0x06000001", "dot -Tsvg", "grep digraph"}
}

func zebinScene(t *testing.T, dir string) []string {
	testbed.Need(t, "iga64")
	for _, name := range []string{"saxpy.bin", "kernels.bin", "old/k", "new/k", "cache/k"} {
		testbed.Write(t, dir, name, string(testbed.Zebin(t, "saxpy", "tgllp")))
	}
	// Each example that unpacks starts afresh, since one of them edits its dump.
	return []string{"sonde zebin unpack", "rm -rf dump; sonde zebin unpack", "sonde ocloc disasm", "rm -rf dump; sonde ocloc disasm",
		"sonde ocloc asm", "sonde zebin unpack --force kernels.bin -o dump; sonde ocloc asm"}
}

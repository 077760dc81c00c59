//go:build linux

package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestDotnetCauses(t *testing.T) {
	source, dir := testbed.Workload(t, "causes", "Waits.cs"), t.TempDir()
	withMonitors, withLocks := testbed.OldestDotnet(t).Program(t, filepath.Join(dir, "old", "Waits.dll"), source), ""
	for _, major := range testbed.DotnetVersions {
		t.Run(fmt.Sprint("net", major), func(t *testing.T) {
			dotnet, assembly, class := testbed.NeedDotnet(t, major), withMonitors, "object"
			if major >= 9 {
				if withLocks == "" {
					withLocks = dotnet.Program(t, filepath.Join(dir, "new", "Waits.dll"), "-d:LOCK", source)
				}
				assembly, class = withLocks, "System.Threading.Lock"
			}
			start := func(mode string, settings ...string) *testbed.Program {
				cmd := dotnet.Command(assembly, mode)
				cmd.Args = append([]string{cmd.Args[0], "--fx-version", filepath.Base(dotnet.Framework)}, cmd.Args[1:]...)
				cmd.Env = append(append(cmd.Env, "DOTNET_ROLL_FORWARD=Major", "DOTNET_GCHeapHardLimit=0x10000000", "MALLOC_ARENA_MAX=1"), settings...)
				p := testbed.Launch(t, cmd)
				p.Await("ready")
				return p
			}
			// The class library's locks are precompiled, unoptimised, or optimised by the JIT.
			for i, settings := range [][]string{nil, {"DOTNET_ReadyToRun=0"}, {"DOTNET_ReadyToRun=0", "DOTNET_TieredCompilation=0"}} {
				p := start("locks", settings...)
				if wantLockFindings(t, class, p.Arg()); i == 0 {
					wantLockFindings(t, class, p.Crash(syscall.SIGSYS))
				}
				p.Kill()
			}
			wantCause(t, `^The thread pool is used up: it has 4 threads, none free, and 512 work items queued; it may add no more threads\n  4 threads blocked in Orders.Handle \(Waits.cs:\d+\)$`,
				start("starve").Arg())
			idle, folded := start("idle"), regexp.MustCompile(`(?m)^\d+ idle threads of the runtime: `)
			testbed.Eventually(t, "only the main thread and the consumers are shown", func() bool {
				out := wantCause(t, `^Nothing stands out.$`, idle.Arg())
				return folded.MatchString(out) && strings.Count(out, "\n  #0 ") == 2
			})
			wantCause(t, `^Crash: SIGABRT in Orders.Main \(Waits.cs:\d+\).*\n  uncaught System.InvalidOperationException: order 42 has no lines ---> System.FormatException: bad sku$`,
				start("throw").Crash(nil))
			wantCause(t, `^Crash: .* in Orders.Length \(Waits.cs:\d+\).*\n  uncaught System.NullReferenceException`, start("null").Crash(nil))
		})
	}
}

func wantLockFindings(t *testing.T, class, source string) {
	t.Helper()
	const slim = "System.Threading.ReaderWriterLockSlim"
	wants := []string{
		`^  \d+ "lock-a" waits in Orders.Enter .* for ` + class + ` Orders.prices, held by \d+ "lock-b"$`,
		`^  \d+ "lock-b" waits in Orders.Enter .* for ` + class + ` Orders.stock, held by \d+ "lock-a"$`,
		`^  \d+ "rw-a" waits .* for System.Threading.ReaderWriterLock Orders.Legacy, held by \d+ "rw-b"$`,
		`^  \d+ "rw-b" waits .* for ` + slim + ` Orders.config, held by \d+ "rw-a"$`,
		`^\d+ "timed-a" waits .* Orders.right, held by \d+ "timed-b", which waits .* Orders.left.*` + mayEnd,
		`^\d+ "upgrade-a" waits .* for ` + slim + ` Orders.cache, whose holder is not known$`,
		`^\d+ "upgradeable-b" waits .* Orders.index, held by \d+ "upgradeable-a", which is `,
		`^\d+ "writer-b" waits .* Orders.routes, held by \d+ "writer-a", which is `,
		`^5 threads wait .* for System.Threading.SemaphoreSlim Orders.permits$`,
	}
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		stdout, stderr, _ := runSonde(t, "stack", "--full", source)
		findings, _, _ := strings.Cut(stdout, "\nThread ")
		var missing []string
		for _, want := range wants {
			if !regexp.MustCompile("(?m)" + want).MatchString(findings) {
				missing = append(missing, want)
			}
		}
		switch deadlocks := strings.Count(findings, "Deadlock:"); {
		case len(missing) == 0 && deadlocks == 2 && stderr == "":
			return
		case deadlocks > 2 || filepath.IsAbs(source) || time.Now().After(deadline):
			t.Fatalf("want two deadlocks, no warning, and %q in:\n%s%s", missing, findings, stderr)
		}
	}
}

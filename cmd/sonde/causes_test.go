//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// wantCause looks until the first ten lines of a dump match, since a program says it is ready just before it blocks.
func wantCause(t *testing.T, want string, args ...string) (stdout string) {
	t.Helper()
	pattern := regexp.MustCompile("(?m)" + want)
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		stdout, stderr, code := runSonde(t, append([]string{"stack"}, args...)...)
		lines := strings.SplitAfter(stdout, "\n")
		if code == 0 && pattern.MatchString(strings.Join(lines[:min(len(lines), 10)], "")) {
			return stdout
		}
		if _, err := strconv.Atoi(args[len(args)-1]); err != nil || time.Now().After(deadline) {
			t.Fatalf("the first ten lines do not match %s:\n%.4000s%s", want, stdout, stderr)
		}
	}
}

func startWaits(t *testing.T, command ...string) (*testbed.Program, string) {
	p := testbed.Launch(t, exec.Command(command[0], command[1:]...))
	return p, p.Await("ready")
}

func buildWaits(t *testing.T) string {
	return testbed.Compile(t, "gcc", "waits", "-g", "-O1", "-w", "-pthread", testbed.Workload(t, "causes", "waits.c"))
}

const (
	inParent = `process \d+ "waits"`
	sleeps   = `, which is sleeping \(sleep\) in nap`
	mayEnd   = `\n  that is a cycle, but a timeout or another thread may yet end it`
)

func TestWhatThreadsWaitFor(t *testing.T) {
	exe := buildWaits(t)
	for mode, want := range map[string]string{
		"flock":       `"waiter" waits in main \(waits.c:\d+\) for the flock lock on /\S+/app.lock, held by ` + inParent + sleeps,
		"fcntl":       `for the fcntl lock on /\S+/app.lock, held by ` + inParent + sleeps,
		"ofd":         `for the fcntl lock on /\S+/app.lock, held by ` + inParent + sleeps,
		"unix":        `to read from a Unix socket, whose other end is in ` + inParent,
		"tcp":         `to read from 127.0.0.1:\d+, whose other end is in ` + inParent + `.*\n  local 127.0.0.1:\d+, 6 bytes not read by the peer$`,
		"poll":        `to read from 127.0.0.1:\d+, whose other end is in ` + inParent,
		"backlog":     `whose other end is in ` + inParent + `.*\n  .*not accepted yet$`,
		"fifo":        `to open the FIFO /\S+/fifo, which has no writer$`,
		"shared":      `for pthread_mutex_t 0x\w+, held by ` + inParent + sleeps,
		"pipe":        `^Deadlock:\n  .* for its child process \d+ "writer"\n  .* to write to a full pipe, whose other end is in ` + inParent + `$`,
		"rwlock":      `^Deadlock:\n  .* for pthread_rwlock_t config_lock, held by \d+ "other"\n  .* for pthread_mutex_t stats_mutex, held by \d+ "waits"$`,
		"rdlock":      `^Deadlock:\n  .* for pthread_rwlock_t config_lock, held by \d+ "other"$`,
		"once":        `^Deadlock:\n  .* for pthread_once_t setup_once, held by \d+ "other"$`,
		"loader":      `"loads" waits .* for the dynamic loader's lock, held by \d+ "waits", which is sleeping \(pause\) in hold_loader`,
		"semaphore":   `^5 threads wait in acquire \(waits.c:\d+\) for sem_t permits$`,
		"pool":        `^5 threads wait in count .* for pthread_mutex_t stats_mutex, held by \d+ "waits"` + sleeps + `.*\nNone of the 5 threads named "worker-\*" is free$`,
		"idle":        `^Nothing stands out.\n\nThread \d+ "waits": sleeping in epoll_p?wait.*\n  waits for events  \(fd \d; it watches fd \d pipe\)`,
		"timed":       `config_lock, held by \d+ "other", which waits .* stats_mutex.*` + mayEnd,
		"pipe-thread": `for its child process \d+ "writer", which waits .* to write to a full pipe.*` + mayEnd,
		"pipe-shared": `for its child process \d+ "writer", which waits .* to write to a full pipe.*` + mayEnd,
		"pipe-alarm":  `for its child process \d+ "writer", which waits .* to write to a full pipe.*` + mayEnd,
		"unix-cycle":  `to read from a Unix socket, whose other end is in ` + inParent + `, which waits .* to read from a Unix socket.*` + mayEnd,
	} {
		t.Run(mode, func(t *testing.T) {
			if mode == "once" || mode == "semaphore" { // whose functions only the debug file names
				testbed.NeedFile(t, "/usr/share/doc/libc6-dbg", "libc6-dbg")
			}
			_, pid := startWaits(t, exe, mode)
			if out := wantCause(t, want, pid); strings.Contains(out, "Deadlock") != strings.Contains(want, "Deadlock") {
				t.Errorf("a false deadlock:\n%s", out)
			}
		})
	}
}

func TestWaitsInAContainer(t *testing.T) {
	exe := buildWaits(t)
	unshare := []string{testbed.Need(t, "unshare"), "--pid", "--net", "--fork", "--mount-proc"}
	if exec.Command(unshare[0], append(unshare[1:], "true")...).Run() != nil {
		testbed.Missing(t, "the right to make namespaces")
	}
	for mode, want := range map[string]string{
		"pipe":   `^Deadlock:\n  .* for its child process \d+ "writer"`,
		"shared": `for pthread_mutex_t 0x\w+, held by ` + inParent,
		"unix":   `to read from a Unix socket, whose other end is in ` + inParent,
		"flock":  `app.lock, held by ` + inParent,
	} {
		p, _ := startWaits(t, append(unshare, exe, mode)...)
		wantCause(t, want, "--tree", p.Arg())
		p.Kill()
	}
}

func TestFindingsAsJSON(t *testing.T) {
	p, pid := startWaits(t, buildWaits(t), "flock")
	wantCause(t, "flock lock", pid)
	stdout, _, _ := runSonde(t, "stack", "--json", pid)
	var document struct {
		Processes []struct {
			Findings []struct {
				Kind, Owner string
				Threads     []string
			}
			Threads []struct {
				ID        string
				WaitingOn map[string]any `json:"waiting_on"`
			}
		}
	}
	if err := json.Unmarshal([]byte(stdout), &document); err != nil {
		t.Fatal(err)
	}
	owner := p.Arg() + "/" + p.Arg()
	process := document.Processes[0]
	wait := process.Threads[0].WaitingOn
	got := fmt.Sprint(process.Findings, process.Threads[0].ID, wait["class"], wait["fd"], wait["owner_id"], wait["owner"] == float64(p.PID), wait["owner_pid"] == float64(p.PID))
	if want := fmt.Sprint("[{queue "+owner+" ["+pid+"]}]", pid, "flock", 3, owner, true, true); got != want {
		t.Errorf("got %s, want %s, in %s", got, want, stdout)
	}
}

func TestStoppedPeer(t *testing.T) {
	p, pid := startWaits(t, buildWaits(t), "tcp")
	p.Signal(syscall.SIGSTOP)
	wantCause(t, `whose other end is in `+inParent+`, which is stopped$`, pid)
	wantCause(t, `^The process is stopped by a signal`, p.Arg())
}

func TestHungOrSlow(t *testing.T) {
	_, pid := startWaits(t, buildWaits(t), "progress")
	out := wantCause(t, `1 working, 1 spinning and 1 never ran\n\n\d+ "spins" spins in spin \(waits.c:\d+\), using \d+% of a processor$`, "--repeat", "3", "--every", "100ms", pid)
	if !regexp.MustCompile(`"serves": .*, working\n`).MatchString(out) {
		t.Errorf("a thread that comes back to one place is not said to work:\n%s", out)
	}
}

func TestSelectingThreads(t *testing.T) {
	_, pid := startWaits(t, buildWaits(t), "pool")
	wantCause(t, "^5 threads wait", pid)
	for _, c := range []struct{ flag, value, want, not string }{
		{"--thread", "worker-[12]", "\n2 threads: ", "\nThread "},
		{"--thread", pid, "\nThread " + pid, "threads: "},
		{"--grep", "nap", "\nThread " + pid, "threads: "},
		{"--grep", "lll_lock_wait", "lll_lock_wait", "\nThread "}, // which would be folded
	} {
		if c.value == "lll_lock_wait" {
			testbed.NeedFile(t, "/usr/share/doc/libc6-dbg", "libc6-dbg")
		}
		if out, _, _ := runSonde(t, "stack", c.flag, c.value, pid); !strings.Contains(out, c.want) || strings.Contains(out, c.not) {
			t.Errorf("%s %s: want %q and not %q in:\n%s", c.flag, c.value, c.want, c.not, out)
		}
	}
	if _, stderr, _ := runSonde(t, "stack", "--thread", "nobody", pid); !strings.Contains(stderr, "no thread matches") {
		t.Errorf("no word of an empty selection: %q", stderr)
	}
}

func TestWhyItCrashed(t *testing.T) {
	exe := testbed.Compile(t, "g++", "crash", "-g", "-O1", "-w", "-pthread", testbed.Workload(t, "causes", "crash.cc"))
	const at = ` \(crash.cc:\d+\), thread \d+`
	for mode, want := range map[string]string{
		"read":          `^Crash: SIGSEGV reading 0x8 in audit` + at + `: a null pointer\n  the instruction is \w+ .*\n  \w+=0x`,
		"write":         `^Crash: SIGSEGV (writing|reading) 0x8 in deposit` + at + `: a null pointer$`,
		"read-only":     `^Crash: SIGSEGV writing 0x\w+ in deposit` + at + `: that memory is read-only$`,
		"handler":       `^Crash: SIGSEGV reading 0x8 in audit` + at + `: a null pointer; its handler then aborted$`,
		"plain-handler": `^Crash: SIGSEGV reading 0x8 in audit` + at + `: a null pointer; its handler then ended with SIGSEGV$`,
		"term-handler":  `^Crash: SIGABRT in aborts` + at + `$`,
		"call":          `^Crash: SIGSEGV jumping to 0x0, called from fail` + at + `: a null pointer$`,
		"overflow":      `^Crash: SIGSEGV .*in descend` + at + `: a stack overflow$`,
		"bus":           `^Crash: SIGBUS reading 0x\w+ in audit` + at + `: the mapped file /\S+/bus.dat was cut short`,
		"assert":        `^Crash: SIGABRT in check` + at + `\n  .*ledger went negative.* failed.$`,
		"double-free":   `^  free\(\): double free detected`,
		"throw":         `^Crash: SIGABRT in load` + at + `\n  uncaught std::runtime_error: config key missing: \\x1b\[2Jdb.url$`,
		"nested":        `^  uncaught std::runtime_error: config key missing`,
		"rethrow":       `^  uncaught std::out_of_range: index 9$`,
		"throw-int":     `^  uncaught int$`,
	} {
		t.Run(mode, func(t *testing.T) { wantCause(t, want, testbed.Launch(t, exec.Command(exe, mode)).Crash(nil)) })
	}
	wantCause(t, `waits in settings .* for static guard settings::value, held by \d+ "crash", which is sleeping \(pause\) in compute`, testbed.Start(t, exe, "guard").Arg())
}

func TestRustLocksAndPanics(t *testing.T) {
	for _, level := range []string{"0", "2"} {
		exe := testbed.Compile(t, "rustc", "locks", "-g", "-Cpanic=abort", "-Copt-level="+level, testbed.Workload(t, "causes", "locks.rs"))
		wantCause(t, `for Mutex locks::LEDGER, whose holder is not known\n.* in locks::pay .* for RwLock locks::PRICES, `, testbed.Start(t, exe).Arg())
		wantCause(t, `^  uncaught panic: out of stock$`, testbed.Launch(t, exec.Command(exe, "literal")).Crash(nil))
		wantCause(t, `in locks::main .*\n  uncaught panic: order 42 has no lines$`, testbed.Launch(t, exec.Command(exe, "42")).Crash(nil))
	}
}

package main

import (
	"bytes"
	"cmp"
	"io"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// A runner is one way to do a job: sonde's or a peer's.
type runner struct {
	name string       // shown in the table; for a peer
	argv []string     // the command; its output is discarded
	call func() error // the same job through the library; either may be missing
	exit int          // the exit code that means it worked
	goal float64      // for a peer: how many times faster sonde is meant to be; 0 for no goal

	before func()               // runs untimed before each run
	pause  func() time.Duration // runs after each: how long the target was stopped since before
}

// A result holds medians. What was not measured is zero.
type result struct {
	wall, library, pause time.Duration
	peakKB               int
}

// self returns a runner for the sonde binary.
func (b *bench) self(args ...string) runner { return runner{argv: append([]string{b.sonde}, args...)} }

// and gives a command its library call.
func (r runner) and(call func() error) runner {
	r.call = call
	return r
}

// answersNo is for a command that exits with 1.
func (r runner) answersNo() runner {
	r.exit = 1
	return r
}

// peer returns a runner that is named after its command and flags.
func peer(goal float64, command string, args ...string) runner {
	return runner{name: command, goal: goal, argv: append(strings.Fields(command), args...)}
}

// shell returns a runner for a script, whose arguments are $1 and on.
func shell(name string, goal float64, script string, args ...string) runner {
	return runner{name: name, goal: goal, argv: append([]string{"sh", "-c", script, "sh"}, args...)}
}

// failure drops a call's value.
func failure[T any](_ T, err error) error { return err }

// closed closes a call's value.
func closed[T io.Closer](value T, err error) error {
	if err != nil {
		return err
	}
	return value.Close()
}

// compare measures sonde and then each peer, and prints a row for each peer.
func (b *bench) compare(job string, sonde runner, peers ...runner) {
	ours := b.measure(sonde)
	if len(peers) == 0 {
		b.row(job, ours, "", result{}, 0)
	}
	for _, peer := range peers {
		b.part(func(b *bench) { b.row(job, ours, peer.name, b.measure(peer), peer.goal) })
	}
}

// measure times a runner's command and its call. The command's first run measures memory.
func (b *bench) measure(r runner) (m result) {
	if r.argv != nil {
		m.wall, m.pause = b.repeat(r, func(first bool) (wall time.Duration) {
			if !first {
				return b.run(r, r.argv)
			}
			wall, m.peakKB = b.runForMemory(r)
			return wall
		})
	}
	if r.call != nil {
		m.library, m.pause = b.repeat(r, func(bool) time.Duration {
			began := time.Now()
			if err := r.call(); err != nil {
				b.Fatalf("%v", err)
			}
			return time.Since(began)
		})
		debug.FreeOSMemory() // now, and not during the next command
	}
	return m
}

// repeat runs something for the time budget. The first run warms the caches, and
// counts only if it alone took four budgets.
func (b *bench) repeat(r runner, run func(first bool) time.Duration) (wall, pause time.Duration) {
	const fewRuns, maxRuns = 4, 101
	var walls, pauses []time.Duration
	more := func(spent time.Duration) bool {
		return len(walls) < maxRuns && spent < b.budget || len(walls) < fewRuns && spent < fewRuns*b.budget
	}
	for start := time.Now(); len(walls) == 0 || more(time.Since(start)); {
		if r.before != nil {
			r.before()
		}
		if walls = append(walls, run(len(walls) == 0)); r.pause != nil {
			pauses = append(pauses, r.pause())
		}
	}
	return median(walls), median(pauses)
}

// median leaves out the first run if there are others.
func median[T cmp.Ordered](runs []T) (middle T) {
	if len(runs) > 1 {
		runs = runs[1:]
	}
	if len(runs) > 0 {
		middle = slices.Sorted(slices.Values(runs))[len(runs)/2]
	}
	return middle
}

func (b *bench) run(r runner, argv []string) time.Duration {
	var stderr bytes.Buffer
	cmd := exec.Command(testbed.Need(b, argv[0]), argv[1:]...)
	cmd.Stderr = &stderr
	began := time.Now()
	err := cmd.Run()
	wall := time.Since(began)
	if cmd.ProcessState.ExitCode() != r.exit {
		b.Fatalf("%s: %v, want exit code %d\n%s", cmd, err, r.exit, &stderr)
	}
	return wall
}

// runForMemory goes through GNU time, because a child of this process would
// inherit this process's peak as its own.
func (b *bench) runForMemory(r runner) (time.Duration, int) {
	testbed.Need(b, r.argv[0])
	if _, err := exec.LookPath("time"); err != nil {
		return b.run(r, r.argv), 0
	}
	file := filepath.Join(b.TempDir(), "peak")
	wall := b.run(r, append([]string{"time", "-q", "-f", "%M", "-o", file}, r.argv...))
	peakKB, _ := strconv.Atoi(strings.TrimSpace(string(testbed.Read(b, file))))
	return wall, peakKB
}

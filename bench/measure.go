package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// A runner is one way to do a job: sonde's or a peer's.
type runner struct {
	name string   // shown in the table; for a peer
	argv []string // the command; its output is discarded
	env  []string // added to the environment
	call func()   // in place of argv, for a library call
	exit int      // the exit code that means it worked
	goal float64  // for a peer: how many times faster sonde is meant to be; 0 for no goal

	before func()               // runs untimed before each run
	pause  func() time.Duration // runs after each: how long the target was stopped since before
}

// A result holds medians. What was not measured is zero.
type result struct {
	wall, pause time.Duration
	peakKB      int
}

// self returns a runner for the sonde binary.
func (b *bench) self(args ...string) runner { return runner{argv: append([]string{b.sonde}, args...)} }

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

// measure repeats a runner for the time budget. The first run warms the caches,
// measures memory, and counts only if it alone used up the budget.
func (b *bench) measure(r runner) result {
	const maxRuns = 101
	var walls, pauses []time.Duration
	var peakKB int
	for start := time.Now(); len(walls) == 0 || len(walls) < maxRuns && time.Since(start) < b.budget; {
		if r.before != nil {
			r.before()
		}
		var wall time.Duration
		switch {
		case r.call != nil:
			began := time.Now()
			r.call()
			wall = time.Since(began)
		case len(walls) == 0:
			wall, peakKB = b.runForMemory(r)
		default:
			wall = b.run(r, r.argv)
		}
		walls = append(walls, wall)
		if r.pause != nil {
			pauses = append(pauses, r.pause())
		}
	}
	return result{median(walls), median(pauses), peakKB}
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
	cmd.Env, cmd.Stderr = append(os.Environ(), r.env...), &stderr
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

func printHeader() {
	fmt.Println("| Job | sonde | Peer | Peer's time | Faster by | Goal | Peak MB: sonde / peer | Pause: sonde / peer |")
	fmt.Println("|---|--:|---|--:|--:|--:|--:|--:|")
}

// row prints one comparison. A suite that measures in its own way calls it directly.
func (b *bench) row(job string, ours result, peer string, theirs result, goal float64) {
	var ratio, verdict string
	if theirs.wall > 0 {
		times := float64(theirs.wall) / float64(ours.wall)
		ratio = fmt.Sprintf("%.1fx", times)
		if goal > 0 {
			verdict = fmt.Sprintf("%gx", goal)
		}
		if times < goal {
			verdict += " **missed**"
		}
	}
	fmt.Printf("| %s | %s | %s | %s | %s | %s | %s | %s |\n", job, duration(ours.wall), peer, duration(theirs.wall), ratio, verdict,
		pair(ours.peakKB, theirs.peakKB, func(kb int) string { return strconv.Itoa((kb + 512) / 1024) }),
		pair(ours.pause, theirs.pause, duration))
}

// pair shows both sides of a measure, and how many times lower sonde's is.
func pair[T ~int | ~int64](ours, theirs T, show func(T) string) string {
	switch {
	case ours == 0:
		return ""
	case theirs == 0:
		return show(ours)
	}
	return fmt.Sprintf("%s / %s (%.1fx)", show(ours), show(theirs), float64(theirs)/float64(ours))
}

func duration(d time.Duration) string {
	switch {
	case d == 0:
		return ""
	case d < 0: // a difference that is lost in the noise
		return "-" + duration(-d)
	case d < 10*time.Microsecond:
		return fmt.Sprintf("%d ns", d.Nanoseconds())
	case d < time.Millisecond:
		return fmt.Sprintf("%.2f ms", d.Seconds()*1e3)
	case d < 100*time.Millisecond:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1e3)
	}
	return fmt.Sprintf("%d ms", d.Milliseconds())
}

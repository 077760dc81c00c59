package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/profile"
)

func init() { register("profile", benchProfile) }

func benchProfile(b *bench) {
	compile := func(name string) string {
		return testbed.Compile(b, "gcc", name, "-O2", "-g", "-pthread", testbed.Workload(b, "profile", name+".c"))
	}
	b.part(func(b *bench) { benchSlowdown(b, "target", testbed.Start(b, compile("awkward"), "stalls")) })
	b.part(func(b *bench) { benchResult(b, "C", testbed.Start(b, compile("split"))) })
	b.part(func(b *bench) {
		benchResult(b, "2,000 sleeping threads and a busy one", testbed.Start(b, testbed.NativeTarget(b, "g++"), "2000", "30", "heartbeat"))
	})
	b.part(func(b *bench) {
		const script = `console.log("ready"); for (;;) JSON.parse(JSON.stringify(Array.from({length: 2000}, (_, i) => ({i, s: "x" + i}))))`
		benchResult(b, "node", testbed.Start(b, testbed.Need(b, "node"), "-e", script))
	})
}

// A profiler samples until it is interrupted, and may need a second command to give its result.
type profiler struct{ record, report []string }

func (b *bench) sondeProfiler(target *testbed.Program, method string) profiler {
	out := filepath.Join(b.TempDir(), "out.folded")
	return profiler{record: []string{b.sonde, "profile", target.Arg(), "--duration", "0", "--method", method, "-o", out}}
}

func (b *bench) perfProfiler(target *testbed.Program) profiler {
	perf, out := testbed.Need(b, "perf"), filepath.Join(b.TempDir(), "perf.data")
	return profiler{
		record: []string{perf, "record", "-q", "--no-buildid-cache", "-e", "cpu-clock", "-F", "99", "--call-graph", "dwarf", "-p", target.Arg(), "-o", out},
		// Its inlined frames come from addr2line, which takes it half a minute on node.
		report: []string{perf, "script", "--no-inline", "-i", out},
	}
}

// sample runs a profiler around during, and returns how long after that its result is there.
func (b *bench) sample(p profiler, during func()) time.Duration {
	recording := testbed.Launch(b, exec.Command(p.record[0], p.record[1:]...))
	time.Sleep(500 * time.Millisecond) // for it to start
	during()
	end := time.Now()
	recording.Signal(os.Interrupt)
	// perf ends by raising the signal again.
	if err := recording.Cmd.Wait(); recording.Cmd.ProcessState.ExitCode() > 0 {
		b.Fatalf("%s: %v", recording.Cmd, err)
	}
	if p.report != nil {
		b.run(runner{}, p.report)
	}
	return time.Since(end)
}

// medianOfThree is for measures that take seconds each.
func medianOfThree(measure func() time.Duration) result {
	runs := []time.Duration{measure(), measure(), measure()}
	slices.Sort(runs)
	return result{wall: runs[1]}
}

// sampled is for how long a profile runs.
const sampled = time.Second

func benchResult(b *bench, name string, target *testbed.Program) {
	measure := func(p profiler) result {
		return medianOfThree(func() time.Duration { return b.sample(p, func() { time.Sleep(sampled) }) })
	}
	ours := measure(b.sondeProfiler(target, "perf"))
	ours.library = medianOfThree(func() time.Duration {
		ctx, cancel := context.WithTimeout(context.Background(), sampled)
		defer cancel()
		if _, err := sonde.Profile(ctx, target.Arg(), sonde.Options{}, profile.Options{}); err != nil {
			b.Fatalf("%v", err)
		}
		end, _ := ctx.Deadline()
		return time.Since(end)
	}).wall
	b.row("profile of "+name+": from the end to the result", ours, "perf record, perf script --no-inline", measure(b.perfProfiler(target)), 5)
}

// benchSlowdown has the target itself add up the moments in which it does not
// run, since a difference of 1% between two timings is lost in their noise.
func benchSlowdown(b *bench, what string, target *testbed.Program) {
	stalled := func() time.Duration {
		var microseconds int
		for _, wait := range []time.Duration{0, sampled} {
			time.Sleep(wait)
			target.Signal(syscall.SIGUSR1)
			microseconds, _ = strconv.Atoi(target.Await("stalled"))
		}
		return time.Duration(microseconds) * time.Microsecond
	}
	measure := func(p profiler) result {
		p.report = nil
		return medianOfThree(func() (extra time.Duration) {
			alone := stalled()
			b.sample(p, func() { extra = stalled() - alone })
			return extra
		})
	}
	// These get no ratio, since either side may be below the noise.
	show := func(name string, p profiler) {
		lost := measure(p)
		b.row(fmt.Sprintf("%s at 99 Hz: time that a busy %s loses each second (%+.2f%%; the goal is under 1%%)", name, what, 100*lost.wall.Seconds()), lost, "", result{}, 0)
	}
	show("profile", b.sondeProfiler(target, "perf"))
	show("profile --method pause", b.sondeProfiler(target, "pause"))
	show("perf record, for comparison,", b.perfProfiler(target))
}

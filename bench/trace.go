package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/probe"
)

func init() { register("trace", benchTrace) }

// A million calls take as many milliseconds as one takes nanoseconds.
const million = 1_000_000

func benchTrace(b *bench) {
	testbed.NeedTracing(b)
	hot := testbed.Compile(b, "gcc", "hot", "-O2", "-g", testbed.Workload(b, "probe", "hot.c"))
	const many, some, few = "20000000", "3000000", "50000"
	bare := b.perMillionCalls(hot, many)
	added := func(argv ...string) result { return result{wall: max(b.perMillionCalls(argv...)-bare, 1)} }
	timed := added(b.sonde, "trace", "--module", "hot", "step", "--", hot, many)
	counted := added(b.sonde, "trace", "--module", "hot", "--count-only", "step", "--", hot, many)

	const timeJob, countJob = "trace: added to a million timed calls", "trace: added to a million counted calls (goal: 5 ms)"
	b.row(countJob, counted, "", result{}, 0)
	b.part(func(b *bench) {
		b.row(timeJob, timed, "uftrace", added(testbed.Need(b, "uftrace"), "record", "-P", "step", "--no-libcall", "-d", b.TempDir()+"/data", hot, some), 2)
	})
	b.part(func(b *bench) {
		pair := fmt.Sprintf("uprobe:%s:step { @start[tid] = nsecs } uretprobe:%[1]s:step { @ns = hist(nsecs - @start[tid]) }", hot)
		if out, err := exec.Command(testbed.Need(b, "bpftrace"), "-e", pair, "-c", hot+" 1").CombinedOutput(); err != nil {
			testbed.Missing(b, "a bpftrace that can attach: "+strings.TrimSpace(string(out)))
		}
		b.row(timeJob, timed, "bpftrace", added("bpftrace", "-e", pair, "-c", hot+" "+few), 100)
	})
	b.part(func(b *bench) { benchTraceCommand(b, "one function of a small program", "step", hot, "1") })
	b.part(func(b *bench) {
		benchTraceCommand(b, "every function of python3", "*", testbed.NeedFile(b, "/usr/bin/python3.11", "python3"), "-S", "-c", "")
	})
	b.part(benchTraceThreads)
}

// benchTraceCommand times a short run from start to result, which is mostly the patching.
func benchTraceCommand(b *bench, job, functions string, argv ...string) {
	what := probe.Options{Functions: []string{functions}, Modules: []string{filepath.Base(argv[0])}}
	ours := b.self(append([]string{"trace", "--module", what.Modules[0], functions, "--"}, argv...)...).and(func() error {
		cmd := exec.Command(argv[0], argv[1:]...)
		trace, err := sonde.TraceCommand(cmd, sonde.Options{}, what)
		if err != nil {
			return err
		}
		trace.Wait(context.Background())
		return errors.Join(failure(trace.Detach()), cmd.Wait())
	})
	const script = `data=$1/data pattern=$2; shift 2; uftrace record --match=glob -P "$pattern" --no-libcall -d "$data" "$@" && uftrace report -d "$data"`
	b.compare("trace -- COMMAND, "+job, ours, shell("uftrace record and report", 2, script, append([]string{b.TempDir(), functions}, argv...)...))
}

// perMillionCalls runs hot.c, which times its own loop, and returns the median of a few runs.
func (b *bench) perMillionCalls(argv ...string) time.Duration {
	var runs []time.Duration
	for range 6 {
		_, rest, _ := strings.Cut(testbed.Run(b, argv[0], argv[1:]...), "ns_per_call ")
		number, _, _ := strings.Cut(rest, "\n")
		nanoseconds, err := strconv.ParseFloat(number, 64)
		if err != nil {
			b.Fatalf("%v: %v", argv, err)
		}
		runs = append(runs, time.Duration(nanoseconds*million))
	}
	return median(runs)
}

func benchTraceThreads(b *bench) {
	target := testbed.Start(b, testbed.ProbeTarget(b, "g++"))
	p, err := sonde.OpenPID(target.PID, sonde.Options{})
	if err != nil {
		b.Fatalf("%v", err)
	}
	defer p.Close()
	var pause time.Duration
	during := func(work func()) {
		trace, err := p.Trace(probe.Options{Functions: []string{"step"}})
		if err != nil {
			b.Fatalf("%v", err)
		}
		work()
		result, err := trace.Detach()
		if err != nil {
			b.Fatalf("%v", err)
		}
		pause = result.Pause
	}
	during(func() {
		for _, threads := range []int{1, 2} {
			b.compare(fmt.Sprintf("trace: 5 million timed calls in each of %d threads", threads),
				runner{call: func() error { target.Ask("threads %d %d", threads, 5*million); return nil }})
		}
	})
	cycle := runner{call: func() error { during(func() {}); return nil }, pause: func() time.Duration { return pause }}
	b.compare("trace: attach and detach, 1 idle thread (goal: 5 ms of pause)", cycle)
	target.Ask("spin 16")
	b.compare("trace: attach and detach, 16 busy threads (goal: 2 ms of pause)", cycle)
}

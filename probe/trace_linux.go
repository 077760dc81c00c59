//go:build amd64 || arm64

package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/probe/internal/arena"
	"github.com/sonde-tools/sonde/probe/internal/inject"
	"github.com/sonde-tools/sonde/process"
)

// A Trace is a set of probes in a process. End it with Detach. It is not safe for concurrent use.
type Trace struct {
	live     *process.Live
	ownsLive bool
	helper   ptrace.Helper
	*installation
	collector *collector

	began, ended time.Time
	pause        time.Duration
}

// Attach puts probes in a running process, which must stay open until Detach.
// It fails if none of the functions can be traced; otherwise those that cannot
// are in the Result. The probes of a sonde that was killed are removed first.
func Attach(live *process.Live, options Options) (*Trace, error) {
	if err := check(&options); err != nil {
		return nil, err
	}
	clock := readClocks()
	if err := cmp.Or(live.Refresh(), checkTraceable(live)); err != nil {
		return nil, err
	}
	t := &Trace{live: live}
	earlier := &removal{live: live, helper: &t.helper, wanted: isAbandoned}
	if err := earlier.run(); err != nil {
		live.Warnf("cannot remove the probes of an earlier trace: %v", err)
	} else if len(earlier.traces) > 0 {
		_ = live.Refresh() // to see the room that this has made; an exit shows at the next step
	}
	err := t.install(&options, clock, func(step func(*inject.Halt) error) error {
		pause, err := inject.Do(live, &t.helper, patience/4, step) // giving up leaves no harm
		t.pause = max(t.pause, pause)
		return err
	})
	if err != nil {
		if t.installation != nil && t.file != nil {
			_, undoing := t.Detach()
			err = errors.Join(err, undoing)
		}
		t.helper.Close()
		return nil, err
	}
	return t, nil
}

// Start starts a command with probes that are in place before any code of its
// own or of its libraries runs. Wait for the command after Detach, not before.
func Start(cmd *exec.Cmd, options Options) (*Trace, error) {
	if err := check(&options); err != nil {
		return nil, err
	}
	clock := readClocks()
	t := &Trace{ownsLive: true}
	live, err := inject.Start(cmd, func(h *inject.Halt) error {
		t.live = h.Live
		if err := checkTraceable(h.Live); err != nil {
			return err
		}
		return t.install(&options, clock, h.Step)
	})
	if err == nil {
		return t, nil
	}
	if t.installation != nil {
		t.collector.stop()
		t.release()
	}
	t.helper.Close()
	if live != nil {
		live.Close()
	}
	return nil, err
}

func check(options *Options) error {
	switch {
	case len(options.Functions) == 0:
		return errors.New("name a function to trace")
	case options.Stacks < 0 || options.Stacks > MaxStacks:
		return fmt.Errorf("the number of stacks must be from 0 to %d", MaxStacks)
	case options.Stacks > 0 && options.Runtimes == nil:
		return errors.New("stacks need Runtimes in the options")
	}
	return nil
}

// install runs each step that needs the process to stand still through halted.
func (t *Trace) install(options *Options, clock reading, halted func(func(*inject.Halt) error) error) error {
	return mapfile.Guard(func() error {
		selected, err := selectFunctions(t.live.Target, options)
		if err != nil {
			return err
		}
		if t.installation, err = newInstallation(t.live, selected, options); err != nil {
			return err
		}
		if err := halted(t.mapMemory); err != nil {
			return err
		}
		tickLength := clock.tickLength()
		if err := t.build(tickLength); err != nil {
			return err
		}
		if options.Stacks > 0 {
			t.collector = collect(t.live, t.shared, tickLength, options.Runtimes)
			if err := t.helper.Start(t.live.PID); err != nil {
				return err
			}
			t.helper.Guard(t.file, arena.WaitUntilOffset)
		}
		if err := halted(t.patch); err != nil {
			return err
		}
		t.began = time.Now()
		t.collector.begin()
		return nil
	})
}

// Wait returns true when the process has exited or lost its probes, or false when ctx is done.
func (t *Trace) Wait(ctx context.Context) bool {
	// A pidfd tells of an exit at once. Without one, and for exec, there is the poll.
	const period = 20 * time.Millisecond
	exit := []unix.PollFd{{Fd: -1, Events: unix.POLLIN}}
	if fd, err := unix.PidfdOpen(t.live.PID, 0); err == nil {
		defer unix.Close(fd)
		exit[0].Fd = int32(fd)
	}
	wanted := arena.Magic(t.config.Arch)
	for magic := make([]byte, len(wanted)); t.ended.IsZero(); {
		if t.live.Read(magic, process.Addr(t.sites[0].addr)) != nil || string(magic) != wanted {
			t.ended = time.Now()
			break
		}
		timeout := period
		if deadline, ok := ctx.Deadline(); ok {
			timeout = max(min(timeout, time.Until(deadline)), time.Millisecond)
		}
		if ctx.Err() != nil {
			return false
		}
		_, _ = unix.Poll(exit, int(timeout.Milliseconds()))
	}
	return true
}

// Result returns what has been seen so far, but for the stacks, which come with Detach.
func (t *Trace) Result() *Result {
	r := &Result{
		PID: t.live.PID, CountOnly: !t.config.Timed, Functions: slices.Clone(t.functions), Refused: t.refused,
		Elapsed: cmp.Or(t.ended, time.Now()).Sub(t.began), Pause: t.pause, Warnings: t.live.Warnings(),
	}
	if t.shared.Memory == nil {
		return r
	}
	for i, totals := range t.shared.Read() {
		f := &r.Functions[i]
		f.Calls, f.Total = totals.Calls, time.Duration(totals.Nanoseconds)
		for b, calls := range totals.Histogram[:min(len(totals.Histogram), arena.Buckets-2)] { // the rest are centuries
			if f.Timed += calls; f.Timed > 0 {
				f.Histogram = append(f.Histogram, Bucket{1 << b &^ 1, 2 << b, calls})
			}
		}
		for n := len(f.Histogram); n > 0 && f.Histogram[n-1].Calls == 0; n-- {
			f.Histogram = f.Histogram[:n-1]
		}
	}
	return r
}

// Detach puts the original code back, in the process and in those it has
// forked, and returns the final result. It does that even with an error, which
// says that the probes are still in place.
func (t *Trace) Detach() (*Result, error) {
	stacks := t.collector.stop()
	r := &removal{live: t.live, helper: &t.helper, wanted: func(path string) bool { return path == t.path() }}
	err := mapfile.Guard(r.run)
	t.pause, t.ended = max(t.pause, r.pause), cmp.Or(t.ended, time.Now())
	switch pid := t.live.PID; {
	case t.live.Refresh() != nil:
		err = nil // it has exited
	case err != nil && r.restored:
		t.live.Warnf("the original code is back, but the trampolines stay mapped until %v: %v", advice.Clean, err)
		err = nil
	case err != nil:
		err = advice.Errorf("the probes of process %d are still in place; remove them with %v: %w", pid, advice.Clean, err)
	case !r.restored:
		t.live.Warnf("process %d lost its probes to exec or %v; later calls are not counted", pid, advice.Clean)
	}
	for _, g := range t.groups {
		if !t.began.IsZero() && slices.ContainsFunc(r.lost, func(p arena.Patch) bool { return g.module.Contains(process.Addr(p.Addr)) }) {
			t.live.Warnf("%s was unloaded during the trace; if it was loaded again, later calls are not counted", g.module.Path)
		}
	}
	t.helper.Close()
	result := t.Result()
	if t.release() {
		if err := mapfile.Guard(func() error { return removeFromForks(t.path(), t.live.PID) }); err != nil {
			t.live.Warnf("%v", err)
		}
	}
	result.Stacks, result.Warnings = stacks, t.live.Warnings()
	t.file, t.shared.Memory, t.collector = nil, nil, nil
	if t.ownsLive {
		t.live.Close()
	}
	return result, err
}

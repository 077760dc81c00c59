package profile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/format/cfi"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/perf"
	"github.com/sonde-tools/sonde/process"
)

// Samples a second, for each thread. The default is odd so that it does not
// fall into step with a program's own timers.
const (
	DefaultRate = 99
	MaxRate     = 10000
)

// Options say how to sample. The zero value samples the CPU time of one process
// until it exits or the context ends.
type Options struct {
	// Duration ends the profile, unless it is 0.
	Duration time.Duration
	// Rate is the samples a second for each thread; 0 means DefaultRate.
	Rate int
	// Wall samples threads whether they run or wait, and the tasks that wait for one, such as goroutines.
	Wall bool
	// Tree takes the process's descendants too, those that start later included.
	Tree bool
	// Kernel names the kernel's functions too, where it allows that, in the samples of threads that run.
	Kernel bool
	// Method forces a way of sampling. If it is empty, Perf is used where the kernel allows it.
	Method Method
}

// Check says what is wrong with the options, if anything.
func (o Options) Check() error {
	switch {
	case o.Rate < 0 || o.Rate > MaxRate:
		return fmt.Errorf("the rate must be from 1 to %d samples a second", MaxRate)
	case o.Duration < 0:
		return errors.New("the duration cannot be negative")
	case o.Method != "" && o.Method != Perf && o.Method != Pause:
		return fmt.Errorf("the method must be %s or %s", Perf, Pause)
	}
	return nil
}

// A recorder is one run of Record.
type recorder struct {
	Options
	profile  *Profile
	open     func(pid int) (Target, error)
	subjects map[int]*subject // nil for a process that could not be opened
	tally    *tally
	warnings map[string]bool
	kernel   kernelSymbols
}

// Record samples a process until the duration is over, the process exits or the
// context ends; each of those gives a profile and no error. It calls open for
// the process, for each descendant, and again after either runs another program.
func Record(ctx context.Context, pid int, open func(pid int) (Target, error), options Options) (*Profile, error) {
	if err := options.Check(); err != nil {
		return nil, err
	}
	target, err := open(pid)
	if err != nil {
		return nil, err
	}
	p := Empty(target.PID, options)
	p.Exe, p.Command = target.Exe, target.Command
	r := &recorder{options, p, open, map[int]*subject{p.PID: newSubject(target)}, newTally(), map[string]bool{}, nil}
	err = mapfile.Guard(func() error {
		defer func() {
			for pid := range r.subjects {
				r.drop(pid)
			}
		}()
		return r.run(ctx, target)
	})
	if err != nil {
		return nil, err
	}
	p.Warnings = slices.Sorted(maps.Keys(r.warnings))
	r.tally.fill(p)
	if p.Samples == 0 {
		p.Warnings = append(p.Warnings, whyEmpty(p))
	}
	return p, nil
}

// whyEmpty says why a profile has no samples.
func whyEmpty(p *Profile) string {
	switch {
	case p.Lost > 0:
		return fmt.Sprintf("there are no samples: all %d that were due were lost", p.Lost)
	case p.Wall || p.Duration < p.Period:
		return fmt.Sprintf("there are no samples: the process or the profile ended after %v, before the first was taken", p.Duration.Round(time.Microsecond))
	}
	return fmt.Sprintf("there are no samples: no thread was found to run for %v; a profile of wall time shows where they wait", p.Period.Round(time.Microsecond))
}

// Empty returns the profile of a process that ended before it could be opened.
func Empty(pid int, options Options) *Profile {
	period := time.Second / time.Duration(cmp.Or(options.Rate, DefaultRate))
	return &Profile{PID: pid, Start: time.Now(), Period: period, Wall: options.Wall, Method: cmp.Or(options.Method, Perf)}
}

func newSubject(target Target) *subject {
	return &subject{Target: target, unwind: map[*process.Module]*cfi.Table{}}
}

func (r *recorder) run(ctx context.Context, target Target) error {
	// A runtime can tell that code has not been replaced only for samples later than its first look.
	r.subject(r.profile.PID)
	if r.Kernel {
		var err error
		if r.kernel, err = readKernelSymbols(); err != nil {
			r.warnf("the kernel's functions have no names: %v", err)
		}
	}
	if r.Method != Pause {
		session, err := perf.Open(perf.Config{Arch: target.Arch, Period: r.profile.Period, Processes: r.processes, Children: r.Tree, Kernel: r.kernel != nil})
		if err == nil && r.Wall && session.UserOnly {
			// A thread's time in the kernel would be charged to its next sample outside it.
			session.Close()
			err = errors.New("wall time needs samples in the kernel, which kernel.perf_event_paranoid denies")
		}
		if err == nil {
			defer session.Close()
			if r.Kernel && session.UserOnly {
				r.warnf("the kernel's functions are hidden by kernel.perf_event_paranoid; CAP_PERFMON overrides it")
			}
			r.profile.Method = Perf
			return r.sampleByPerf(ctx, session)
		}
		if r.Method == Perf {
			return fmt.Errorf("cannot use perf events: %w", err)
		}
		r.warnf("sampling by short pauses, not by perf events: %v", err)
	}
	if r.profile.Method = Pause; r.Kernel {
		r.warnf("the kernel's functions are seen only by perf events")
	}
	return r.sampleByPauses(ctx)
}

// begin starts the clock. The returned function stops it.
func (r *recorder) begin(ctx context.Context) (context.Context, func()) {
	r.profile.Start = time.Now()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.Duration, 1<<62))
	return ctx, func() {
		cancel()
		r.profile.Duration = time.Since(r.profile.Start)
	}
}

// processes lists those that are to be sampled now.
func (r *recorder) processes() []int {
	if r.Tree {
		if tree, err := process.Descendants(r.profile.PID); err == nil {
			return tree
		}
	}
	return []int{r.profile.PID}
}

// subject returns a process ready to be walked, or nil if it cannot be read.
func (r *recorder) subject(pid int) *subject {
	if s, known := r.subjects[pid]; known && (s == nil || s.update()) {
		return s
	}
	r.drop(pid)
	target, err := r.open(pid)
	if err != nil {
		r.subjects[pid] = nil
		if !errors.Is(err, process.ErrExited) && !process.Gone(pid) {
			r.warnf("%v", err)
		}
		return nil
	}
	s := newSubject(target)
	r.subjects[pid] = s
	s.update()
	return s
}

// drop closes a process that has ended, or now runs another program.
func (r *recorder) drop(pid int) {
	if s := r.subjects[pid]; s != nil {
		for _, warning := range s.close() {
			r.warnf("%s", warning)
		}
	}
	delete(r.subjects, pid)
}

// dropExited reports whether the first process is still there.
func (r *recorder) dropExited() (alive bool) {
	first := r.profile.PID
	if _, known := r.subjects[first]; !known {
		r.subject(first)
	}
	for pid, s := range r.subjects {
		if pid != first && (s == nil || s.Exited()) {
			r.drop(pid)
		}
	}
	return r.subjects[first] != nil && !r.subjects[first].Exited()
}

func (r *recorder) warnf(format string, args ...any) {
	const maxWarnings = 20 // a build may start thousands of processes
	if len(r.warnings) < maxWarnings {
		r.warnings[fmt.Sprintf(format, args...)] = true
	}
}

package ptrace

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/procfs"
)

// This file keeps the deadline of a call that forgets how long it has waited. The
// call is made again with its whole timeout, and the tracer ends it when its time is up.

// A timeout is how long a call waits, or 0 for ever, and its result if nothing happens.
type timeout struct {
	length time.Duration
	result int64
}

func (c *call) timeout() timeout {
	if find := ruleFor(c.name()).timeout; find != nil {
		return find(c)
	}
	return timeout{}
}

func failure(errno unix.Errno) int64 { return -int64(errno) }

func (c *call) timespecAt(addr uint64) time.Duration {
	const year = 365 * 24 * 3600 // which is as good as for ever, and does not overflow
	words := c.thread.words(addr, 2)
	return time.Duration(min(words[0], year))*time.Second + time.Duration(words[1])
}

func timespecIn(arg int, result int64) func(*call) timeout {
	return func(c *call) timeout { return timeout{c.timespecAt(c.args[arg]), result} }
}

func epollTimeout(c *call) timeout {
	return timeout{length: time.Duration(max(int32(c.args[3]), 0)) * time.Millisecond}
}

func readTimeout(c *call) timeout {
	if c.file(0).kind == terminal {
		return timeout{length: c.file(0).readTimeout}
	}
	return timeout{c.file(0).readTimeout, failure(unix.EAGAIN)}
}

func writeTimeout(c *call) timeout { return timeout{c.file(0).writeTimeout, failure(unix.EAGAIN)} }

func spliceTimeout(c *call) timeout {
	return timeout{max(c.file(0).readTimeout, c.file(2).writeTimeout), failure(unix.EAGAIN)}
}

func connectTimeout(c *call) timeout {
	if c.file(0).local {
		return writeTimeout(c)
	}
	return timeout{c.file(0).writeTimeout, failure(unix.EINPROGRESS)}
}

// uringTimeout reads struct io_uring_getevents_arg.
func uringTimeout(c *call) timeout {
	const flags, extended, absolute, registered = 3, 8, 32, 64
	if c.args[flags]&(extended|absolute|registered) != extended {
		return timeout{}
	}
	return timeout{c.timespecAt(c.thread.words(c.args[4], 3)[2]), failure(unix.ETIME)}
}

// A sleep is the scheduler's record of a thread that does not run. Its zero value is unknown.
type sleep struct {
	// began is by the task clock of the processor that it last ran on.
	began time.Duration
	count uint64
	// weighed is when its load was last counted, by a like clock of the processor that it now belongs to.
	weighed   time.Duration
	processor int
}

func parseSleep(sched []byte) sleep {
	field := func(name string) string {
		_, rest, _ := bytes.Cut(sched, []byte("\n"+name+" "))
		_, rest, _ = bytes.Cut(rest, []byte(":"))
		value, _, _ := bytes.Cut(rest, []byte("\n"))
		return string(bytes.TrimSpace(value))
	}
	began, _ := time.ParseDuration(field("se.exec_start") + "ms")
	count, _ := strconv.ParseUint(field("nr_voluntary_switches"), 10, 64)
	weighed, _ := time.ParseDuration(field("se.avg.last_update_time") + "ns")
	return sleep{began: began, count: count, weighed: weighed}
}

// watchSleepers seizes threads that look has found in a call. An ignored signal
// can wake them from now on, so it notes since when those with a timeout sleep.
func (tr *tracer) watchSleepers(threads []*tracee) {
	for _, t := range threads {
		if t.state == free && t.sleptIn != nil && ruleFor(t.sleptIn.name()).timeout != nil {
			noted := parseSleep(t.read("sched"))
			noted.processor = t.stat().Processor
			tr.watchAlone(t)
			t.noted = noted
		}
	}
	tr.watch(threads...)
}

// cutSleep returns the noted sleep, if that is what has ended in the present stop.
// A thread that has no gate and was told to stop could have gone on to another call.
func (t *tracee) cutSleep(wasTold bool) sleep {
	if t.noted.began == 0 || wasTold && !t.wasGated || procfs.Number(t.read("status"), "voluntary_ctxt_switches", 10) != t.noted.count+1 {
		return sleep{}
	}
	return t.noted
}

// start returns a time no earlier than that at which the sleep began, given when each processor's task clock was zero.
//
// Those clocks drift apart, by seconds on a virtual machine, and the scheduler can move a thread that has just gone to sleep.
// So began is by the clock that agrees with weighed. If none does, as under frequency scaling, it is by the one that makes it latest.
func (s sleep) start(zeros map[int]time.Time, now time.Time) (start time.Time) {
	const agreement = 100 * time.Millisecond
	witness := zeros[s.processor].Add(s.weighed)
	var times []time.Time
	for _, zero := range zeros {
		if at := zero.Add(s.began); !at.After(now) {
			times = append(times, at)
		}
	}
	disagrees := func(at time.Time) bool { return at.Sub(witness).Abs() > agreement }
	if agreeing := slices.DeleteFunc(slices.Clone(times), disagrees); len(agreeing) > 0 {
		times = agreeing
	}
	return slices.MaxFunc(append(times, time.Time{}), time.Time.Compare)
}

// taskClocks returns when the task clock was zero on each processor that a thread may use, or nil.
func taskClocks(tid int) map[int]time.Time {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(tid, &allowed) != nil {
		return nil
	}
	done := make(chan map[int]time.Time)
	onDisposableThread(func() {
		hurry()
		zeros := map[int]time.Time{}
		for processor := 0; len(zeros) < allowed.Count(); processor++ {
			if !allowed.IsSet(processor) {
				continue
			}
			var one unix.CPUSet
			one.Set(processor)
			if unix.SchedSetaffinity(0, &one) != nil {
				done <- nil
				return
			}
			sched, _ := os.ReadFile("/proc/thread-self/sched")
			zeros[processor] = time.Now().Add(-parseSleep(sched).began)
		}
		done <- zeros
	})
	return <-done
}

// keepDeadline ends a step whose call has waited for its whole timeout, counting from before the step.
func (t *tracee) keepDeadline() {
	c := t.cut
	if t.state != finishing || !t.finish.entered || t.finish.expired || c.patience.length == 0 {
		return
	}
	if c.slept.began != 0 {
		if start := c.slept.start(taskClocks(t.tid), time.Now()); !start.IsZero() {
			c.waitsSince = start
		}
		c.slept = sleep{}
	}
	if !c.waitsSince.IsZero() && time.Since(c.waitsSince) > c.patience.length {
		t.finish.expired = true
		_ = t.command(unix.PTRACE_INTERRUPT, 0) // an exit shows at the next poll
	}
}

package ptrace

import (
	"bytes"
	"os"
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

func readTimeout(c *call) timeout { return timeout{c.file(0).readTimeout, failure(unix.EAGAIN)} }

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
	return sleep{began, count}
}

// watchSleepers seizes threads that look has found in a call. An ignored signal
// can wake them from now on, so it notes since when those with a timeout sleep.
func (tr *tracer) watchSleepers(threads []*tracee) {
	for _, t := range threads {
		if t.state == free && t.sleptIn != nil && ruleFor(t.sleptIn.name()).timeout != nil && len(tr.watchers) < mostWatchers {
			noted := parseSleep(t.read("sched"))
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

// start returns a time no earlier than that at which the sleep began. Task clocks drift apart,
// and the scheduler can move a thread that has just gone to sleep, so each processor's is tried.
func (s sleep) start(tid int) (start time.Time, ok bool) {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(tid, &allowed) != nil {
		return start, false
	}
	done := make(chan bool)
	onDisposableThread(func() {
		hurry()
		for processor, left := 0, allowed.Count(); left > 0; processor++ {
			if !allowed.IsSet(processor) {
				continue
			}
			left--
			var one unix.CPUSet
			one.Set(processor)
			if unix.SchedSetaffinity(0, &one) != nil {
				done <- false
				return
			}
			sched, _ := os.ReadFile("/proc/thread-self/sched")
			if ago := parseSleep(sched).began - s.began; ago >= 0 && time.Now().Add(-ago).After(start) {
				start = time.Now().Add(-ago)
			}
		}
		done <- !start.IsZero()
	})
	ok = <-done
	return start, ok
}

// keepDeadline ends a step whose call has waited for its whole timeout, counting from before the step.
func (t *tracee) keepDeadline() {
	c := t.cut
	if t.state != finishing || !t.finish.entered || t.finish.expired || c.patience.length == 0 {
		return
	}
	if c.slept.began != 0 {
		if start, ok := c.slept.start(t.tid); ok {
			c.waitsSince = start
		}
		c.slept = sleep{}
	}
	if !c.waitsSince.IsZero() && time.Since(c.waitsSince) > c.patience.length {
		t.finish.expired = true
		_ = t.command(unix.PTRACE_INTERRUPT, 0) // an exit shows at the next poll
	}
}

package ptrace

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A tracer traces one process. Its methods run on one OS thread.
type tracer struct {
	pid    int
	tasks  int      // /proc/PID/task
	memory *os.File // while any thread is traced
	buffer [8192]byte
	// ownerAway reports whether the sonde that gives the orders is suspended or dead.
	ownerAway func() bool

	threads map[int]*tracee
	mu      sync.Mutex // lets reap read traced
	traced  []*tracee
	// shared is the one of the watchers that takes any number of threads.
	watchers []*watcher
	shared   *watcher

	// The hold, if there is one. With all, it is of every thread.
	holding, all bool
	began        time.Time
	longest      time.Duration
	gates        gates
	loan         loan
	cpu          unix.Timespec // the process's, when last looked at

	lastNews time.Time
}

func newTracer(pid int) (*tracer, error) {
	tasks, err := unix.Open(fmt.Sprintf("/proc/%d/task", pid), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, ErrGone
	}
	return &tracer{pid: pid, tasks: tasks, threads: map[int]*tracee{}, ownerAway: func() bool { return false }}, nil
}

func (tr *tracer) close() {
	tr.closeMemory()
	_ = unix.Close(tr.tasks)
}

func (tr *tracer) thread(tid int) *tracee {
	t := tr.threads[tid]
	if t == nil {
		t = &tracee{tracer: tr, tid: tid}
		if t.hasExited() || t.isWorker() {
			t.state = dead
			return t
		}
		tr.threads[tid] = t
	}
	return t
}

// list returns the threads that can run user code, in order.
func (tr *tracer) list() (threads []*tracee) {
	var names []string
	_, _ = unix.Seek(tr.tasks, 0, 0)
	for n := 1; n > 0; {
		n, _ = unix.ReadDirent(tr.tasks, tr.buffer[:])
		_, _, names = unix.ParseDirent(tr.buffer[:max(n, 0)], -1, names)
	}
	for _, name := range names {
		tid, _ := strconv.Atoi(name)
		if t := tr.thread(tid); t.state != dead {
			threads = append(threads, t)
		}
	}
	return threads
}

func (tr *tracer) track(t *tracee) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if !slices.Contains(tr.traced, t) {
		tr.traced = append(tr.traced, t)
	}
}

// rename follows a thread that has left its number, as it does on exec. If it has exited instead, the next poll shows that.
func (tr *tracer) rename(t *tracee) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	delete(tr.threads, t.tid)
	if leader := tr.threads[tr.pid]; t.state != interrupted || leader != nil && leader.state != free && leader.state != dead {
		t.state = dead
		return
	}
	t.tid, tr.threads[tr.pid] = tr.pid, t
}

// reap collects the traced threads that have exited. It runs beside the tracer,
// because an exec waits for that, and holds a lock that the tracer may be waiting for.
func (tr *tracer) reap() {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, t := range tr.traced {
		tr.collect(t)
	}
}

// collect reports whether a dead thread is off our hands. Collecting a process
// passes it on to its parent, unless that is this very process.
func (tr *tracer) collect(t *tracee) bool {
	e, err := peek(t.tid, unix.WEXITED)
	if err == nil && e.exited() && (t.tid != tr.pid || os.Args[0] == helperName && t.tid != ownCommand) {
		_, _ = unix.Wait4(t.tid, nil, unix.WALL|unix.WNOHANG, nil)
	}
	return err != nil || e.exited()
}

// openMemory goes through any live thread, since the main one may have exited.
func (tr *tracer) openMemory() (err error) {
	if tr.memory != nil {
		return nil
	}
	for _, t := range tr.threads {
		if !t.hasExited() {
			if tr.memory, err = os.OpenFile(fmt.Sprintf("/proc/%d/mem", t.tid), os.O_RDWR, 0); err == nil {
				return nil
			}
		}
	}
	return cmp.Or(err, ErrGone)
}

func (tr *tracer) closeMemory() {
	if tr.memory != nil {
		tr.memory.Close()
		tr.memory = nil
	}
}

func (tr *tracer) read(addr uint64, data []byte) (err error) {
	if err = tr.openMemory(); err == nil {
		_, err = tr.memory.ReadAt(data, int64(addr))
	}
	return err
}

// write writes memory, whatever its protection. Each page is written whole or not at all.
func (tr *tracer) write(addr uint64, data []byte) (err error) {
	if err = tr.openMemory(); err == nil {
		_, err = tr.memory.WriteAt(data, int64(addr))
	}
	return err
}

// together is how long stopped threads wait for the others. A thread must get a
// processor to stop, which on an overloaded machine can take far longer.
const together = 300 * time.Microsecond

// stopSome lets the last wave go, and returns the next: those of some threads that stop at about the same time.
func (tr *tracer) stopSome(tids []int, sleepers bool, patience time.Duration) (wave []Thread) {
	tr.awaitIgnoredSignals()
	tr.releaseStopped(func(t *tracee) bool { return !slices.Contains(tids, t.tid) })
	tr.holding = true
	tr.watchBystanders(tids)
	var first time.Time
	for start := time.Now(); ; nap(start) {
		tids = slices.DeleteFunc(tids, func(tid int) bool {
			thread := tr.thread(tid).tryToStop(sleepers)
			if thread.State != Late {
				wave = append(wave, thread)
			}
			return thread.State != Late
		})
		if first.IsZero() && len(wave) > 0 {
			first = time.Now()
		}
		if len(tids) == 0 || len(wave) > 0 && time.Since(first) > together || time.Since(start) > patience || tr.ownerAway() {
			return wave
		}
	}
}

func (t *tracee) tryToStop(sleepers bool) Thread {
	if t.poll(); t.state == free || t.state == seized {
		switch p := t.look(); {
		case p.running && !t.mayStop():
		case p.running, sleepers && (t.letter() == 'T' || p.mayWake()):
			t.interrupt()
		case !t.noteExit():
			return Thread{TID: t.tid, State: Asleep}
		}
	}
	return t.report()
}

func (t *tracee) report() Thread {
	thread := Thread{TID: t.tid, State: Late}
	switch {
	case t.state == dead:
		thread.State = Gone
	case t.state == stopped, t.state == finishing:
		thread.State, thread.Regs, thread.GroupStop, thread.PC, thread.SP = Stopped, t.regs, t.groupStop, t.regs.PC(), t.regs.SP()
		if t.state == finishing {
			thread.State = Finishing
		}
	case t.wasGated:
		thread.State, thread.PC, thread.SP = Asleep, t.asleep.pc, t.asleep.sp
	case t.isRefused():
		thread.State = Refused
	}
	return thread
}

// isRefused outwaits another tracer that holds the thread only for a moment.
func (t *tracee) isRefused() bool {
	const moment = 2 * time.Millisecond
	return t.state == free && !t.refused.IsZero() && time.Since(t.refused) > moment && !t.heldBySonde()
}

func (tr *tracer) releaseStopped(which func(*tracee) bool) {
	for _, t := range tr.traced {
		if t.poll(); t.state != stopped || !which(t) {
			continue
		}
		since, counts := t.since, tr.holding && !t.groupStop
		if t.release(); counts {
			tr.longest = max(tr.longest, time.Since(since))
		}
		tr.lastNews = time.Now()
	}
}

// letGo ends the hold.
func (tr *tracer) letGo() {
	if !tr.holding {
		return
	}
	tr.endLoan()
	tr.awaitIgnoredSignals()
	tr.liftGates()
	tr.releaseStopped(func(*tracee) bool { return true })
	if !tr.began.IsZero() {
		tr.longest = max(tr.longest, time.Since(tr.began))
	}
	tr.holding, tr.all, tr.began = false, false, time.Time{}
	for _, t := range tr.threads {
		t.wasGated, t.seenAsleep, t.refused = false, false, time.Time{}
	}
}

// tend does what is due between orders.
func (tr *tracer) tend() {
	if tr.holding {
		tr.catchWoken()
		return
	}
	tr.releaseStopped(func(*tracee) bool { return true })
	for _, t := range tr.traced {
		t.keepDeadline()
		if t.state == seized && t.taken.result != 0 && time.Since(t.taken.at) > errorPatience {
			t.interrupt()
		}
	}
	tr.retireWatchers()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.traced = slices.DeleteFunc(tr.traced, func(t *tracee) bool { return t.state == free || t.state == dead && tr.collect(t) })
	const mostRemembered = 4096
	forget := len(tr.threads) > mostRemembered
	for tid, t := range tr.threads {
		if t.state == dead || t.state == free && forget {
			delete(tr.threads, tid)
		}
	}
	if len(tr.traced) == 0 {
		tr.closeMemory()
	}
}

// owes reports whether a thread would come to harm if its tracer ended now.
func (t *tracee) owes() bool {
	return t.state == stopped || t.state == finishing || t.state == seized && t.taken.result != 0 ||
		t.state == interrupted && !t.uncuttable && !t.hasExited()
}

package ptrace

import (
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/procfs"
)

// The kernel drops a signal that a process ignores, unless the thread that it is
// aimed at is traced (sig_ignored). It then ends a call as any signal does: that
// thread's, or if it is stopped, another's (complete_signal). This file deals with that.

func signalBit(signal unix.Signal) uint64 { return 1 << (signal - 1) }

func signalSet(status []byte, name string) uint64 {
	set, _ := strconv.ParseUint(procfs.Field(status, name), 16, 64)
	return set
}

func ignoredSignals(status []byte) uint64 {
	byDefault := signalBit(unix.SIGCHLD) | signalBit(unix.SIGCONT) | signalBit(unix.SIGURG) | signalBit(unix.SIGWINCH)
	return signalSet(status, "SigIgn") | byDefault&^signalSet(status, "SigCgt")
}

// signalEndsCall reports whether the thread is about to take a signal that would have cut its call without sonde.
func (t *tracee) signalEndsCall() bool {
	return t.groupStop || t.signal != 0 && ignoredSignals(t.read("status"))&signalBit(t.signal) == 0
}

// dueSignals are those that the thread will take as soon as it runs.
func (t *tracee) dueSignals() uint64 {
	status := t.read("status")
	return (signalSet(status, "SigPnd") | signalSet(status, "ShdPnd")) &^ signalSet(status, "SigBlk")
}

// watchBystanders seizes all other threads if one that is to be stopped is where signals are aimed:
// the main thread, or one that has a child. Those could otherwise cut their calls with no one there to finish them.
func (tr *tracer) watchBystanders(tids []int) {
	if !slices.ContainsFunc(tids, func(tid int) bool {
		t := tr.thread(tid)
		return tid == tr.pid || len(t.read("children")) > 0 && ignoredSignals(t.read("status"))&signalBit(unix.SIGCHLD) != 0
	}) {
		return
	}
	others := slices.DeleteFunc(tr.list(), func(t *tracee) bool { return t.state != free || slices.Contains(tids, t.tid) })
	for _, t := range others {
		t.look()
	}
	tr.watchSleepers(others)
}

// awaitIgnoredSignals lets a watched thread that such a signal has woken take it,
// and so stop. If a released thread took it first, the woken one would just see EINTR.
func (tr *tracer) awaitIgnoredSignals() {
	const patience = 100 * time.Millisecond
	isWoken := func(t *tracee) bool {
		t.poll()
		return t.state == seized && t.look().running && t.dueSignals() != 0
	}
	for start := time.Now(); len(tr.watchers) > 0 && time.Since(start) < patience; nap(start) {
		status := tr.thread(tr.pid).read("status")
		if signalSet(status, "ShdPnd")&ignoredSignals(status) == 0 || !slices.ContainsFunc(tr.traced, isWoken) {
			return
		}
	}
}

package ptrace

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/procfs"
)

// This file is what /proc shows of a thread that is not stopped.

// read returns a small file of the thread's, or nothing. It is good until the next read.
func (t *tracee) read(name string) []byte {
	fd, err := unix.Openat(t.tracer.tasks, strconv.Itoa(t.tid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, t.tracer.buffer[:])
	return t.tracer.buffer[:max(n, 0)]
}

func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 0, 64)
	return n
}

// letter returns the thread's state as ps shows it, or 0 if it is gone.
func (t *tracee) letter() byte { return t.stat().State }

func (t *tracee) stat() procfs.Stat {
	s, _ := procfs.ParseStat(t.read("stat"))
	t.flags = s.Flags
	return s
}

func (t *tracee) hasExited() bool {
	state := t.letter()
	return state == 0 || state == 'Z' || state == 'X'
}

// noteExit marks a thread dead if it has exited. No wait tells that of a main thread while others live.
func (t *tracee) noteExit() bool {
	if t.hasExited() {
		t.state = dead
	}
	return t.state == dead
}

// isWorker reports, after letter, whether the kernel runs the thread for io_uring
// or vhost. It never enters user code, and any signal cancels the request that it serves.
func (t *tracee) isWorker() bool {
	return t.flags&procfs.IOWorker != 0 || t.flags&procfs.UserWorker != 0 && bytes.Contains(t.read("comm"), []byte("vhost-"))
}

// A place is where a thread is. One that runs has none, and one that sleeps in a page fault has no call.
type place struct {
	running bool
	pc, sp  uint64
	call    *call
}

// look gives the zero place where the kernel does not tell.
func (t *tracee) look() (p place) {
	switch words := strings.Fields(string(t.read("syscall"))); len(words) {
	case 0:
		p.running = t.letter() == 'R'
	case 1:
		p.running = true
	case 9:
		p.call = &call{thread: t, number: int(number(words[0]))}
		for i := range p.call.args {
			p.call.args[i] = number(words[1+i])
		}
		t.sleptIn, t.woke = p.call, wake{}
		fallthrough
	default:
		p.sp, p.pc = number(words[len(words)-2]), number(words[len(words)-1])
		if t.state == seized {
			t.seized = activity{} // it may wake with another mask
		}
	}
	return p
}

// mayWake reports whether a stop is harmless to a thread that sleeps here.
func (p place) mayWake() bool {
	return p.pc != 0 && (p.call == nil || p.call.mayWake())
}

func (p place) mayFork() bool {
	return p.running || p.call != nil && copiesCode(p.call.name()) && !p.call.awaitsVfork()
}

func (p place) String() string {
	if p.call == nil {
		return "a call that this kernel does not show"
	}
	return p.call.name()
}

// heldBySonde reports whether the thread's tracer is another helper, which will let go by itself.
func (t *tracee) heldBySonde() bool {
	return IsHelper(int(number(procfs.Field(t.read("status"), "TracerPid"))))
}

// IsHelper reports whether a process, or that of a thread, is a helper of some sonde's.
func IsHelper(pid int) bool {
	command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return bytes.HasPrefix(command, []byte(helperName+"\x00"))
}

package perf

import (
	"encoding/binary"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/process/arch"
)

// shotPeriod is how much more a thread must run before its one sample is taken.
const shotPeriod = 20 * time.Microsecond

// A Shot is an event that takes one sample of one thread, on whichever processor it runs.
type Shot struct {
	// UserOnly says that there is no sample for as long as the thread stays in the kernel.
	UserOnly bool

	ring          ring
	registerWords int
}

// ErrNoRoom is wrapped by the error of a shot that may succeed once another is closed.
var ErrNoRoom = errors.New("there is no room for more perf events")

// userOnly remembers that the kernel hides its own time from this process.
var userOnly atomic.Bool

// NewShot readies a shot, which does nothing before Fire. If at is not 0, the sample is
// taken when the thread next gets to that instruction, by a debug register. The error is
// unix.ESRCH for a thread that has exited, and otherwise says why the kernel allows none.
func NewShot(a *arch.Arch, tid int, at uint64) (*Shot, error) {
	layout, _ := Registers(a)
	s := &Shot{UserOnly: userOnly.Load(), registerWords: layout.Words}
	attr := sampling(a, shotPeriod)
	attr.Bits |= unix.PerfBitDisabled
	attr.Wakeup = 1
	if at != 0 {
		const onExecution, wordSize = 4, 8 // linux/hw_breakpoint.h
		attr.Type, attr.Config, attr.Sample = unix.PERF_TYPE_BREAKPOINT, 0, 1
		attr.Bp_type, attr.Ext1, attr.Ext2 = onExecution, at, wordSize
	}
	if s.UserOnly {
		attr.Bits |= unix.PerfBitExcludeKernel
	}
	fd, err := unix.PerfEventOpen(&attr, tid, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if errors.Is(err, unix.EACCES) && !s.UserOnly {
		attr.Bits, s.UserOnly = attr.Bits|unix.PerfBitExcludeKernel, true
		fd, err = unix.PerfEventOpen(&attr, tid, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
		userOnly.Store(err == nil)
	}
	if errors.Is(err, unix.EMFILE) {
		return nil, errors.Join(ErrNoRoom, explain(err))
	} else if err != nil {
		return nil, explain(err)
	}
	const largestRecord = 1 << 16
	memory, err := unix.Mmap(fd, 0, os.Getpagesize()+max(largestRecord, os.Getpagesize()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		_ = unix.Close(fd)
		if errors.Is(err, unix.ENODEV) {
			return nil, unix.ESRCH
		}
		return nil, errors.Join(ErrNoRoom, errNoRing)
	}
	s.ring = ring{fd: fd, memory: memory}
	return s, nil
}

// Fire starts the event, which ends itself at its first sample.
func (s *Shot) Fire() { _ = unix.IoctlSetInt(s.ring.fd, unix.PERF_EVENT_IOC_REFRESH, 1) }

// Take returns the sample, if it has come.
func (s *Shot) Take() (sample Record, ok bool) {
	s.ring.drain(func(data []byte) {
		if record, valid := parse(data, s.registerWords); valid && record.Kind == Sampled {
			sample, ok = record, true
		}
	})
	return sample, ok
}

// Used returns the CPU time that the thread has had since Fire.
func (s *Shot) Used() time.Duration { return counted(s.ring.fd) }

// Close releases the event.
func (s *Shot) Close() {
	_ = unix.Munmap(s.ring.memory)
	_ = unix.Close(s.ring.fd)
}

// Await returns when a shot has its sample or has lost its thread, or after the timeout.
func Await(shots []*Shot, timeout time.Duration) {
	fds := make([]unix.PollFd, len(shots))
	for i, s := range shots {
		fds[i] = unix.PollFd{Fd: int32(s.ring.fd), Events: unix.POLLIN}
	}
	limit := unix.NsecToTimespec(int64(max(timeout, 0)))
	_, _ = unix.Ppoll(fds, &limit, nil)
}

// Warm has the kernel switch its scheduler's perf hooks on. That takes it several
// milliseconds, in the first open after a second without any event.
func Warm() {
	attr := placeholder()
	if fd, err := unix.PerfEventOpen(&attr, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC); err == nil {
		_ = unix.Close(fd)
	}
}

// counted reads a clock event's count.
func counted(fd int) time.Duration {
	var count [8]byte
	if n, _ := unix.Read(fd, count[:]); n != len(count) {
		return 0
	}
	return time.Duration(binary.LittleEndian.Uint64(count[:]))
}

package perf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/process/arch"

	"github.com/sonde-tools/sonde/internal/advice"
)

// maxEvents bounds threads times processors. An event that later threads
// inherit must be tied to one processor, so each thread needs one for each.
const maxEvents = 1 << 16

// A Session is the events of some processes. They end with sonde, however it ends.
type Session struct {
	// UserOnly says that the kernel does not let its own time be sampled.
	UserOnly bool

	config Config
	attr   unix.PerfEventAttr
	events []int
	// processors are those that are online, which may be more than sonde may run on.
	processors []int
	rings      []*ring // one for each processor; nil until it has an event
	pages      int     // of data in the next ring
	// doubled says that a thread was found to have inherited events and been given its own too.
	doubled atomic.Bool

	watchers sync.WaitGroup
	closing  atomic.Bool
}

// A ring is one processor's buffer, which all its events write to.
type ring struct {
	fd     int
	memory []byte
	// source is the one event whose samples count for each thread.
	source  map[int]uint64
	scratch []byte
	events  []int // all that write to it

	mu       sync.Mutex // for reading it, and for source and what follows
	gathered []Record
	watcher  func(*Record)
}

// Open starts sampling. An error says why the kernel does not allow it.
func Open(config Config) (*Session, error) {
	list, err := os.ReadFile("/sys/devices/system/cpu/online")
	if err != nil {
		return nil, err
	}
	processors, err := parseProcessors(string(list))
	if err != nil {
		return nil, err
	}
	const inheritThread = 1 << 35
	s := &Session{config: config, processors: processors, rings: make([]*ring, len(processors)), pages: ringPages(config.Period, len(processors))}
	s.attr = sampling(config.Arch, config.Period)
	s.attr.Wakeup = 1 // for Watch
	s.attr.Bits |= unix.PerfBitInherit | unix.PerfBitMmap | unix.PerfBitComm | unix.PerfBitCommExec | unix.PerfBitTask
	if !config.Children {
		s.attr.Bits |= inheritThread
	}
	if config.Kernel {
		s.attr.Bits &^= unix.PerfBitExcludeCallchainKernel
	}
	for err = s.attach(); err != nil; err = s.attach() {
		s.Close()
		switch {
		case errors.Is(err, unix.EINVAL) && s.attr.Bits&inheritThread != 0: // before Linux 5.13
			s.attr.Bits &^= inheritThread
		case errors.Is(err, unix.EACCES) && !s.UserOnly:
			s.attr.Bits, s.UserOnly = s.attr.Bits|unix.PerfBitExcludeKernel, true
		case errors.Is(err, errNoRing) && s.pages*os.Getpagesize() > 4*MaxStack+32:
			s.pages /= 2
		default:
			return nil, explain(err)
		}
	}
	return s, nil
}

// sampling describes an event that samples what parse decodes, each time a thread has run for a period.
func sampling(a *arch.Arch, period time.Duration) unix.PerfEventAttr {
	_, registers := Registers(a)
	return unix.PerfEventAttr{
		Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_CPU_CLOCK,
		Size:   uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Sample: uint64(period),
		Sample_type: unix.PERF_SAMPLE_TID | unix.PERF_SAMPLE_TIME | unix.PERF_SAMPLE_ID |
			unix.PERF_SAMPLE_CALLCHAIN | unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER,
		Sample_regs_user: registers, Sample_stack_user: MaxStack,
		Bits:    unix.PerfBitSampleIDAll | unix.PerfBitExcludeHv | unix.PerfBitExcludeCallchainKernel | unix.PerfBitUseClockID,
		Clockid: unix.CLOCK_MONOTONIC,
	}
}

// placeholder describes an event that counts nothing.
func placeholder() unix.PerfEventAttr {
	return unix.PerfEventAttr{
		Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_DUMMY,
		Size: uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Bits: unix.PerfBitDisabled | unix.PerfBitExcludeKernel | unix.PerfBitExcludeHv,
	}
}

var errNoRing = errors.New("too little memory may be locked for their buffers (see ulimit -l and kernel.perf_event_mlock_kb)")

func explain(err error) error {
	switch {
	case errors.Is(err, unix.EACCES):
		level, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid")
		return advice.Errorf("the kernel denies them (kernel.perf_event_paranoid is %s; CAP_PERFMON overrides it)", strings.TrimSpace(string(level)))
	case errors.Is(err, unix.EPERM):
		return errors.New("a seccomp filter or security module denies them, as in most containers")
	case errors.Is(err, unix.EMFILE):
		return errors.New("they need a file descriptor for each thread on each processor (see ulimit -n)")
	case errors.Is(err, unix.ENOSYS), errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENODEV):
		return errors.New("this kernel has none")
	}
	return err
}

// ringPages makes room for about a third of a second, within a total for all processors.
func ringPages(period time.Duration, processors int) int {
	const smallest, largest, total = 512 << 10, 32 << 20, 256 << 20
	size := smallest
	for size < largest && 2*size*processors <= total && time.Duration(size/MaxStack)*period < 300*time.Millisecond {
		size *= 2
	}
	return size / os.Getpagesize()
}

// attach gives events to every thread. One that starts meanwhile may or may not
// have inherited some, so it gets its own too, and Drain drops the duplicates.
func (s *Session) attach() error {
	const maxPasses = 4
	attached := map[int]bool{}
	for pass, before := 0, -1; pass < maxPasses && len(attached) > before; pass++ {
		before = len(attached)
		for _, pid := range s.config.Processes() {
			tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
			if len(tasks)*len(s.rings) > maxEvents {
				return fmt.Errorf("%d threads on %d processors need more than %d of them", len(tasks), len(s.rings), maxEvents)
			}
			for _, task := range tasks {
				if tid, _ := strconv.Atoi(task.Name()); !attached[tid] {
					attached[tid] = true
					if err := s.attachThread(tid); err != nil {
						return err
					}
				}
			}
		}
	}
	return nil
}

func (s *Session) attachThread(tid int) error {
	for i, cpu := range s.processors {
		r := s.rings[i]
		fd, err := unix.PerfEventOpen(&s.attr, tid, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
		switch {
		case errors.Is(err, unix.ESRCH):
			return nil
		case errors.Is(err, unix.ENODEV) && i > 0: // it has just gone offline
			continue
		case err != nil:
			return os.NewSyscallError("perf_event_open", err)
		}
		s.events = append(s.events, fd)
		if r != nil {
			if err := unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_OUTPUT, r.fd); err != nil {
				return os.NewSyscallError("PERF_EVENT_IOC_SET_OUTPUT", err)
			}
			r.events = append(r.events, fd)
			continue
		}
		memory, err := unix.Mmap(fd, 0, (1+s.pages)*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if errors.Is(err, unix.ENODEV) { // its thread has just exited
			return nil
		} else if err != nil {
			return errNoRing
		}
		s.rings[i] = &ring{fd: fd, memory: memory, source: map[int]uint64{}, events: []int{fd}}
	}
	// When a child has inherited all of a thread's events, the kernel saves work by
	// swapping theirs at a switch between the two. A child that exits then takes away the
	// parent's progress toward its next sample. One event that is not inherited prevents that.
	attr := placeholder()
	if fd, err := unix.PerfEventOpen(&attr, tid, -1, -1, unix.PERF_FLAG_FD_CLOEXEC); err == nil {
		s.events = append(s.events, fd)
	}
	return nil
}

// Interval returns how often to call Drain so that no ring fills.
func (s *Session) Interval() time.Duration {
	return time.Duration(s.pages*os.Getpagesize()/MaxStack) * s.config.Period / 4
}

// Drain returns the records written since the last call, in the order of their times.
func (s *Session) Drain() (records []Record) {
	rings := slices.DeleteFunc(slices.Clone(s.rings), func(r *ring) bool { return r == nil })
	for _, r := range rings {
		r.mu.Lock()
		s.gather(r)
		records, r.gathered = append(records, r.gathered...), nil
		r.mu.Unlock()
	}
	for _, record := range records {
		for _, r := range rings {
			if record.Kind == Exited {
				r.mu.Lock()
				delete(r.source, record.TID)
				r.mu.Unlock()
			}
		}
	}
	slices.SortStableFunc(records, func(a, b Record) int { return cmp.Compare(a.Time, b.Time) })
	return records
}

// gather empties a ring, whose lock the caller holds.
func (s *Session) gather(r *ring) {
	layout, _ := Registers(s.config.Arch)
	r.drain(func(data []byte) {
		record, ok := parse(data, layout.Words)
		if ok && record.Kind == Sampled {
			r.source[record.TID] = cmp.Or(r.source[record.TID], record.event)
			if ok = r.source[record.TID] == record.event; !ok {
				s.doubled.Store(true)
			} else if r.watcher != nil {
				r.watcher(&record)
			}
		}
		if ok {
			r.gathered = append(r.gathered, record)
		}
	})
}

func (r *ring) drain(visit func(record []byte)) {
	control, data := (*unix.PerfEventMmapPage)(unsafe.Pointer(&r.memory[0])), r.memory[os.Getpagesize():]
	head, tail := atomic.LoadUint64(&control.Data_head), control.Data_tail
	for tail < head {
		at := int(tail % uint64(len(data)))
		size := int(binary.LittleEndian.Uint16(data[at+6:])) // a header is aligned, so it never wraps
		if size < headerSize {
			break
		}
		if at+size <= len(data) {
			visit(data[at : at+size])
		} else {
			r.scratch = append(append(r.scratch[:0], data[at:]...), data[:at+size-len(data)]...)
			visit(r.scratch)
		}
		tail += uint64(size)
	}
	atomic.StoreUint64(&control.Data_tail, head)
}

// Stop ends the sampling, and returns the CPU time that the threads used, or 0
// if that is not known. It must not run beside Drain.
func (s *Session) Stop() (used time.Duration) {
	for _, fd := range s.events {
		_ = unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_DISABLE, 0)
		if !s.doubled.Load() {
			used += counted(fd)
		}
	}
	return used
}

// Close releases the events.
func (s *Session) Close() {
	s.closing.Store(true)
	s.watchers.Wait()
	s.closing.Store(false)
	for _, r := range s.rings {
		if r != nil {
			_ = unix.Munmap(r.memory)
		}
	}
	for _, fd := range s.events {
		_ = unix.Close(fd)
	}
	s.events = nil
	clear(s.rings)
}

// When returns a record's time by Go's clock, or a moment before. It is the same at each call.
func (r *Record) When() time.Time { return clockZero().Add(time.Duration(r.Time)) }

var clockZero = sync.OnceValue(func() (zero time.Time) {
	const tries = 3 // the scheduler may come between the two clocks
	for try := range tries {
		now := time.Now()
		var clock unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &clock) // this clock always exists
		if this := now.Add(-time.Duration(clock.Nano())); try == 0 || this.After(zero) {
			zero = this
		}
	}
	return zero
})

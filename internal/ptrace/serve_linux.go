package ptrace

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/procfs"
)

// A server carries out a sonde's orders. It never blocks on that sonde.
type server struct {
	*tracer
	// lapsed says that the hold was ended because sonde was suspended.
	lapsed bool
	// guard is a word of a file that is zeroed whenever sonde is away.
	guard       *os.File
	guardOffset int64

	socket  int // -1 once sonde has closed it
	in, out []byte

	ownerStat  int
	ownerAsked time.Time
}

// serve returns when sonde has gone, and no thread is owed anything.
func serve(socket, owner, pid int) {
	defer unix.Close(socket)
	tr, err := newTracer(pid)
	if err != nil {
		return
	}
	defer tr.close()
	s := &server{tracer: tr, socket: socket}
	s.ownerStat, _ = unix.Open(fmt.Sprintf("/proc/%d/stat", owner), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	defer unix.Close(s.ownerStat)
	tr.ownerAway = s.ownerAway
	defer every(50*time.Millisecond, tr.reap)()
	defer func() {
		s.lapse() // for a panic
		s.guard.Close()
	}()

	hurry()
	for s.socket >= 0 || slices.ContainsFunc(tr.traced, (*tracee).owes) {
		if s.exchange(); (tr.holding || s.guard != nil) && s.ownerAway() {
			s.lapse()
		}
		tr.tend()
	}
}

func every(period time.Duration, fn func()) (cancel func()) {
	ticker, done := time.NewTicker(period), make(chan struct{})
	go func() {
		for {
			select {
			case <-ticker.C:
				fn()
			case <-done:
				return
			}
		}
	}()
	return func() { close(done) }
}

// checkPeriod is how often the tracer looks at sonde while it holds a thread.
const checkPeriod = time.Millisecond

func (s *server) ownerAway() bool {
	if s.socket < 0 || time.Since(s.ownerAsked) < checkPeriod {
		return s.socket < 0
	}
	n, _ := unix.Pread(s.ownerStat, s.buffer[:], 0)
	switch stat, _ := procfs.ParseStat(s.buffer[:max(n, 0)]); stat.State {
	case 0, 'T', 't', 'Z', 'X':
		return true
	}
	s.ownerAsked = time.Now()
	return false
}

func (s *server) lapse() {
	s.lapsed = s.lapsed || s.holding
	if s.letGo(); s.guard != nil {
		_, _ = s.guard.WriteAt(make([]byte, 8), s.guardOffset)
	}
}

// exchange waits for as long as nothing else is due, and moves what bytes it can.
func (s *server) exchange() {
	var timeout *unix.Timespec
	switch {
	case s.holding:
		timeout = new(unix.NsecToTimespec(int64(checkPeriod)))
	case len(s.traced) > 0:
		timeout = new(unix.NsecToTimespec(int64(napLength(s.lastNews))))
	case s.guard != nil:
		timeout = new(unix.NsecToTimespec(int64(5 * checkPeriod)))
	}
	poll := []unix.PollFd{{Fd: int32(s.socket), Events: unix.POLLIN}}
	if len(s.out) > 0 {
		poll[0].Events |= unix.POLLOUT
	}
	if n, _ := unix.Ppoll(poll, timeout, nil); n <= 0 {
		return
	}
	s.in = slices.Grow(s.in, 64<<10)
	n, _, err := unix.Recvfrom(s.socket, s.in[len(s.in):cap(s.in)], unix.MSG_DONTWAIT)
	// An order that outlives its sonde would stop threads for no one.
	if poll[0].Revents&unix.POLLHUP != 0 || n <= 0 && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
		s.socket = -1
		return
	}
	s.in = s.in[:len(s.in)+max(n, 0)]
	var o order
	if rest, ok := cutFrame(s.in, &o); ok {
		s.in = append(s.in[:0], rest...)
		s.out = appendFrame(s.out, s.obey(&o))
	}
	if len(s.out) > 0 {
		n, _ := unix.SendmsgN(s.socket, s.out, nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		s.out = s.out[max(n, 0):]
	}
}

// obey carries out an order whole, or if the hold has lapsed, not at all.
func (s *server) obey(o *order) *answer {
	a := new(answer)
	if o.first {
		s.lapsed, s.longest, s.gates = false, 0, nil
	}
	if s.lapsed && o.op != opGuard {
		return &answer{err: ErrLapsed, pause: s.longest}
	}
	switch o.op {
	case opHello:
		a.flag = s.mayTrace()
	case opStop:
		a.threads = s.stopSome(o.tids, o.flag, o.patience)
	case opHoldAll:
		a.threads, a.err = s.holdAll(o.patience, o.flag)
	case opEdit:
		a.err = s.edit(o.edits)
	case opBorrow:
		var t *tracee
		if t, a.err = s.borrow(o.patience); a.err == nil {
			a.threads = []Thread{t.report()}
			a.programs, a.flag = t.filters()
		}
	case opCall:
		s.loan.stub = o.addr
		if a.results, a.err = s.makeCalls(o.calls); errors.Is(a.err, unix.EEXIST) {
			a.err = fmt.Errorf("%w: %w", a.err, ErrTaken)
		}
	case opRelease:
		s.letGo()
		s.tend()
	case opGuard:
		s.guard.Close()
		s.guard, _ = os.OpenFile(o.path, os.O_WRONLY, 0)
		s.guardOffset = int64(o.addr)
	}
	if errors.Is(a.err, ErrLapsed) {
		s.lapse()
	}
	if a.pause = s.longest; s.holding {
		for addr, covered := range s.gates {
			a.gates = append(a.gates, Edit{Addr: addr, Data: covered})
		}
	}
	return a
}

// mayTrace asks for a file that takes the same permission as tracing does.
func (tr *tracer) mayTrace() bool {
	fd, err := unix.Openat(tr.tasks, fmt.Sprint(tr.pid, "/mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(fd)
	}
	return !errors.Is(err, os.ErrPermission)
}

func (tr *tracer) edit(edits []Edit) error {
	if err := tr.loan.leaveStub(); err != nil { // whose way back an edit could outdate
		return err
	}
	for _, e := range edits {
		if e.TID != 0 {
			t := tr.thread(e.TID)
			if t.state != stopped || t.store(e.Data) != nil {
				return ErrGone
			}
			t.regs = e.Data
		} else if err := tr.writeCode(e.Addr, e.Data); err != nil {
			if errors.Is(err, unix.EIO) {
				err = errors.New("the mapping is shared, or the kernel forbids writing to code (proc_mem.force_override)")
			}
			return fmt.Errorf("cannot write to %#x in process %d: %w", e.Addr, tr.pid, err)
		}
	}
	return nil
}

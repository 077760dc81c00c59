package process

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file reads a live process's memory.

// read batches its ranges for process_vm_readv, which stops at the first byte it cannot read.
func (p *proc) read(chunks []chunk) {
	if p.mem.inUse.Load() {
		p.readByFile(chunks)
		return
	}
	const mostRanges, onStack = 1024, 4
	local, remote := make([]unix.Iovec, 0, onStack), make([]unix.RemoteIovec, 0, onStack)
	for retries := 3; len(chunks) > 0; {
		local, remote = local[:0], remote[:0]
		batch := chunks[:min(len(chunks), mostRanges)]
		for _, c := range batch {
			vector := unix.Iovec{Base: unsafe.SliceData(c.data)}
			vector.SetLen(len(c.data))
			local, remote = append(local, vector), append(remote, unix.RemoteIovec{Base: uintptr(c.addr), Len: len(c.data)})
		}
		n, err := unix.ProcessVMReadv(p.viaTID(), local, remote, 0)
		if errors.Is(err, unix.ESRCH) && retries > 0 && p.findLiveThread() {
			retries--
			continue
		}
		if isDenial(err) {
			p.mem.open(p, err)
			p.readByFile(chunks)
			return
		}
		n = max(n, 0)
		done := 0
		for ; done < len(batch) && n >= len(batch[done].data); done++ {
			n -= len(batch[done].data)
		}
		if done < len(batch) {
			batch[done].data = batch[done].data[:n]
			done++
		}
		chunks = chunks[done:]
	}
}

func (p *proc) whyUnreadable(addr Addr) string {
	switch {
	case errors.Is(unix.Kill(p.target.PID, 0), unix.ESRCH):
		return "the process has exited"
	case p.mem.failure() != nil:
		return p.mem.failure().Error()
	case p.target.layout.Load() == nil || p.target.MappingAt(addr) == nil:
		return "it is not mapped"
	}
	return "it is mapped, but not readable"
}

// isDenial tells a refusal of the call itself, in whichever words a seccomp filter chose, from a failure of one read.
func isDenial(err error) bool {
	return err != nil && !errors.Is(err, unix.EFAULT) && !errors.Is(err, unix.ESRCH) && !errors.Is(err, unix.ENOMEM)
}

// A memFile is /proc/PID/mem, which takes over once process_vm_readv is denied.
type memFile struct {
	once  sync.Once
	inUse atomic.Bool // the fields below are set
	file  *os.File
	err   error
}

func (m *memFile) open(p *proc, denial error) {
	m.once.Do(func() {
		fd, err := p.openFile(p.viaTID(), "mem")
		if errors.Is(err, fs.ErrNotExist) { // gVisor has it for the process alone
			fd, err = unix.Open(p.path("mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		}
		if err == nil {
			m.file = os.NewFile(uintptr(fd), "mem")
		} else {
			m.err = fmt.Errorf("both process_vm_readv (%w) and /proc/%d/mem (%w) are denied", denial, p.target.PID, err)
		}
		m.inUse.Store(true)
	})
}

// failure says why no memory at all can be read, if none can.
func (m *memFile) failure() error {
	if !m.inUse.Load() {
		return nil
	}
	return m.err
}

func (m *memFile) close() {
	if m.inUse.Load() && m.file != nil {
		_ = m.file.Close()
	}
}

func (p *proc) readByFile(chunks []chunk) {
	for i := range chunks {
		c, n := &chunks[i], 0
		if p.mem.file != nil && c.addr <= math.MaxInt64 {
			n, _ = p.mem.file.ReadAt(c.data[:p.ordinaryBytes(c.addr, len(c.data))], int64(c.addr))
		}
		c.data = c.data[:n]
	}
}

// ordinaryBytes returns how many of n bytes come before a device's memory. The file
// would read that too, and a device may take a read for a command.
func (p *proc) ordinaryBytes(addr Addr, n int) int {
	if p.target.layout.Load() == nil {
		return n
	}
	for at := addr; at-addr < Addr(n); {
		m := p.target.MappingAt(at)
		if m == nil {
			break // it may be newer than the list
		}
		device := strings.HasPrefix(m.Path, "/dev/") && !strings.HasPrefix(m.Path, "/dev/shm/") && m.Path != "/dev/zero" || strings.HasPrefix(m.Path, "/sys/")
		if device {
			return int(at - addr)
		}
		at = m.End
	}
	return n
}

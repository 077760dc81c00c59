package ptrace

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/process/arch"
)

// This file is how a thread of an arm64 process is lent for system calls. No branch leads
// far without a register, so its way back is a signal frame, below SP as the kernel's would be:
//
//	svc             the call that sonde asks for, with SP at the frame
//	rt_sigreturn    back to the thread's own mask, registers and code
//
// As on x86-64, the second line runs only if the tracer is killed.

const (
	callNumber                 arch.Reg = 8
	noteFPSIMD, noteSystemCall          = 2, 0x404
	noteSVE, noteStreamingSVE           = 0x405, 0x40b
)

// An arm64Stub has what the calls would otherwise cost the thread.
type arm64Stub struct {
	*tracee
	addr, mask uint64

	frame   uint64
	covered []byte // what the frame lies over
	// vectors are SVE's registers, if they are live. Any system call zeroes what they have beyond FPSIMD's.
	vectors    []byte
	vectorNote uintptr
	// waited says that the stop woke the thread from a call, and entered that it stands at that call's start.
	waited, entered bool
}

func (s *arm64Stub) place() error {
	s.saveVectors()
	frame, err := s.signalFrame()
	if err != nil {
		return err
	}
	s.frame, s.covered = (s.regs.SP()-uint64(len(frame)))&^15, make([]byte, len(frame))
	if err := s.tracer.read(s.frame, s.covered); err != nil {
		return fmt.Errorf("thread %d has no stack to spare: %w", s.tid, err)
	}
	const sysRTSigreturn = 139
	code := make([]byte, 0, StubSize)
	for _, in := range []arm64.Inst{arm64.SystemCall, arm64.Set(arm64.Reg(callNumber), sysRTSigreturn), arm64.SystemCall} {
		code = in.Append(code)
	}
	if err := s.write(s.addr, append(code[:stubMagic], StubMagic...)); err != nil {
		return err
	}
	if err := s.write(s.frame, frame); err != nil {
		return err
	}
	return s.learnRestart()
}

func (s *arm64Stub) saveVectors() {
	const size, flags, headerSize, isLive, largest = 0, 12, 16, 1, 9 << 10 // struct user_sve_header
	for _, note := range []uintptr{noteSVE, noteStreamingSVE} {
		data := make([]byte, largest)
		if s.regset(unix.PTRACE_GETREGSET, note, data) == nil && data[flags]&isLive != 0 {
			if n := binary.LittleEndian.Uint32(data[size:]); headerSize < n && n <= largest {
				s.vectors, s.vectorNote = data[:n], note
			}
		}
	}
}

// learnRestart finds out how the call that the thread was woken from goes on. Before
// the stop, do_signal has put the PC back on the svc. Only after it, and only if the PC
// is still there, does it choose restart_syscall, which keeps a sleep's deadline.
func (s *arm64Stub) learnRestart() error {
	c, code := &call{thread: s.tracee, number: int(s.regs.Get(callNumber))}, make([]byte, arm64.Len)
	for i, reg := range Host().SyscallArgs {
		c.args[i] = s.regs.Get(reg)
	}
	if s.tracer.read(s.regs.PC(), code) != nil || arm64.At(code) != arm64.SystemCall || s.cut != nil || !c.mayWake() {
		return nil //nolint:nilerr // it is not in such a call
	}
	if err := s.enterOwnCall(); err != nil {
		return err
	}
	regs, err := s.load()
	s.regs.set(callNumber, regs.Get(callNumber))
	s.waited, s.entered = true, true
	return err
}

// enterOwnCall runs the thread's svc and no more.
func (s *arm64Stub) enterOwnCall() error {
	return cmp.Or(s.setMask(^uint64(0)), s.runUntil(unix.PTRACE_SYSCALL, stepPatience, stop.atSyscall))
}

// signalFrame is struct rt_sigframe, as asm/sigcontext.h has it.
func (s *arm64Stub) signalFrame() ([]byte, error) {
	const (
		stackFlags, mask, registers, records = 152, 168, 312, 592
		mostRecords                          = 4096
		noSuchStackMode                      = 3 // so that the alternate stack stays as it is
		fpsimdMagic, sveMagic                = 0x46508001, 0x53564501
	)
	le, frame, fpsimd := binary.LittleEndian, make([]byte, records), make([]byte, 528)
	if err := s.regset(unix.PTRACE_GETREGSET, noteFPSIMD, fpsimd); err != nil {
		return nil, err
	}
	le.PutUint32(frame[stackFlags:], noSuchStackMode)
	le.PutUint64(frame[mask:], s.mask)
	copy(frame[registers:], s.regs)
	record := func(magic uint32, head, body []byte) {
		if size := 8 + len(head) + len(body); len(frame)+size < records+mostRecords { // vectors of up to 512 bits
			frame = slices.Concat(le.AppendUint32(le.AppendUint32(frame, magic), uint32(size)), head, body)
		}
	}
	record(fpsimdMagic, fpsimd[512:520], fpsimd[:512])
	if s.vectors != nil {
		head := []byte{s.vectors[8], s.vectors[9], 7: 0} // the length, and flags
		if s.vectorNote == noteStreamingSVE {
			head[2] = 1
		}
		record(sveMagic, head, s.vectors[16:])
	}
	return append(frame, make([]byte, 16)...), nil
}

func (s *arm64Stub) aim(c Call) (stops int, err error) {
	regs := slices.Clone(s.regs)
	regs.setCall(int(c.Number), c.Args)
	regs.set(callNumber, c.Number)
	regs.set(Host().SP, s.frame)
	if !s.entered {
		regs.Jump(s.addr)
		return 2, s.store(regs)
	}
	// Its own call becomes ours. To skip it would show a seccomp filter a call numbered -1.
	s.entered = false
	regs.Jump(s.addr + arm64.Len)
	return 1, cmp.Or(s.store(regs), s.regset(unix.PTRACE_SETREGSET, noteSystemCall, binary.LittleEndian.AppendUint32(nil, uint32(c.Number))))
}

func (s *arm64Stub) restore() error {
	err := cmp.Or(s.store(s.regs), s.write(s.frame, s.covered))
	if s.vectors != nil {
		err = cmp.Or(err, s.regset(unix.PTRACE_SETREGSET, s.vectorNote, s.vectors))
	}
	if err != nil || !s.waited {
		return cmp.Or(s.setMask(s.mask), err)
	}
	// The kernel has forgotten the call, so a signal that comes before the thread is let go would
	// not end it. The thread therefore makes it again, and is stopped on its way out as at first.
	if err := cmp.Or(s.enterOwnCall(), s.setMask(s.mask), s.command(unix.PTRACE_INTERRUPT, 0), s.resume(unix.PTRACE_CONT)); err != nil {
		return err
	}
	s.state, s.wasGated = interrupted, false
	for start := time.Now(); s.state == interrupted; s.poll() {
		if nap(start); time.Since(start) > stepPatience {
			return ErrStuck
		}
	}
	return nil
}

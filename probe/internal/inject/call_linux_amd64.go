package inject

import (
	"bytes"
	stdelf "debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// A caller is a thread that is borrowed for system calls. It makes them in a stub:
//
//	syscall                    the one that sonde asks for
//	rt_sigprocmask             back to the thread's own mask
//	movabs ...                 back to its own registers
//	jmp                        back to its own code
//
// sonde stops it after the first line and puts everything back itself. The rest
// runs only if sonde is killed. It uses no stack and changes no flag.
type caller struct {
	thread *ptrace.Tracee
	regs   []byte
	mask   uint64
	filter *Filter
	stub   uint64
}

// The stub's layout. It goes in the zeros between the end of some code and the end of its page.
const (
	stubPC     = 128
	stubMask   = 136
	stubString = 144
	stubMagic  = 184
	stubSize   = 192
	magic      = "sonde\x00\x00\x01"
)

var argumentRegisters = [...]x86.Reg{x86.RDI, x86.RSI, x86.RDX, x86.R10, x86.R8, x86.R9}

// A Call is a system call.
type Call struct {
	Number uint64
	Args   [6]uint64
	// String, if set, is the first argument.
	String string
}

func (c Call) name() string { return arch.AMD64.SyscallName(int(c.Number)) }

// Check returns an error if the process's seccomp filter would not let it make these calls.
func (h *Halt) Check(calls ...Call) error {
	if err := h.pickCaller(); err != nil {
		return err
	}
	restoreMask := Call{Number: unix.SYS_RT_SIGPROCMASK, Args: [6]uint64{unix.SIG_SETMASK, h.caller.stub + stubMask, 0, 8}}
	for _, c := range append(calls, restoreMask) {
		if !h.caller.filter.allows(c, h.caller.stub+2) {
			return fmt.Errorf("the seccomp filter of process %d forbids %s, which sonde would have it call", h.Live.PID, c.name())
		}
	}
	return nil
}

// Call makes a system call in the process. Until the Halt ends, one of its
// Threads has the registers of that call, so move threads first.
func (h *Halt) Call(c Call) (uint64, error) {
	if err := h.pickCaller(); err != nil {
		return 0, err
	}
	if c.String != "" {
		c.Args[0] = h.caller.stub + stubString
	}
	if err := h.Check(c); err != nil {
		return 0, err
	}
	t, first := h.caller.thread, h.caller.regs == nil
	if first {
		if err := h.writeStub(); err != nil {
			return 0, err
		}
	}
	if c.String != "" {
		if err := h.Write(append([]byte(c.String), 0), c.Args[0]); err != nil {
			return 0, err
		}
	}
	t.SetWord(Word(x86.RAX), c.Number)
	for i, r := range argumentRegisters {
		t.SetWord(Word(r), c.Args[i])
	}
	t.SetWord(wordOrigRAX, ^uint64(0)) // nothing to restart
	err := Move(t, h.caller.stub)
	if all := ^uint64(0); err == nil && first {
		err = signalMask(unix.PTRACE_SETSIGMASK, t, &all)
	}
	for stops := 0; stops < 2 && err == nil; stops++ { // in, and out
		err = t.NextSyscall()
	}
	if err != nil {
		return 0, fmt.Errorf("process %d: %s: %w", h.Live.PID, c.name(), err)
	}
	const mostErrno = 4095
	result := t.Word(Word(x86.RAX))
	if -result-1 < mostErrno {
		return 0, fmt.Errorf("process %d: %s: %w", h.Live.PID, c.name(), unix.Errno(-result))
	}
	return result, nil
}

func signalMask(request int, t *ptrace.Tracee, mask *uint64) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t.TID), 8, uintptr(unsafe.Pointer(mask)), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func (h *Halt) pickCaller() (err error) {
	if h.caller != nil {
		return nil
	}
	c := &caller{thread: h.Threads[0]}
	if i := slices.IndexFunc(h.Threads, func(t *ptrace.Tracee) bool { return t.Signal == 0 }); i >= 0 {
		c.thread = h.Threads[i]
	}
	if c.filter, err = readFilter(c.thread.TID); err != nil {
		return fmt.Errorf("process %d: %w", h.Live.PID, err)
	}
	if c.stub, _, err = h.findRoom(); err == nil {
		h.caller = c
	}
	return err
}

// findRoom finds the place for a stub, and reports whether a killed sonde has left one there.
func (h *Halt) findRoom() (addr uint64, leftOver bool, err error) {
	// Any module will do, but the vDSO is never unloaded.
	modules := slices.Clone(h.Live.Modules())
	if i := slices.IndexFunc(modules, func(m *process.Module) bool { return m.Path == "[vdso]" }); i > 0 {
		modules[0], modules[i] = modules[i], modules[0]
	}
	for _, m := range modules {
		file, err := m.File()
		if err != nil {
			continue
		}
		end := uint64(m.Bias) + endOfCode(file)
		addr, now := (end+pageSize-1)&^(pageSize-1)-stubSize, make([]byte, stubSize)
		if mapping := h.Live.MappingAt(process.Addr(addr)); addr < end || mapping == nil || !mapping.Executable || h.Read(now, addr) != nil {
			continue
		}
		if string(now[stubMagic:]) == magic {
			return addr, true, h.checkVacant(addr)
		}
		if bytes.Count(now, []byte{0}) == stubSize {
			return addr, false, nil
		}
	}
	return 0, false, fmt.Errorf("process %d has no spare bytes of code from which to make a system call", h.Live.PID)
}

const pageSize = 4096

func endOfCode(file *elf.File) (end uint64) {
	for _, s := range file.Segments {
		if s.Type == stdelf.PT_LOAD && s.Flags&stdelf.PF_X != 0 {
			end = s.Addr + s.Size
		}
	}
	if file.Name == "[vdso]" && len(file.Data) >= 64 { // it is mapped whole, and ends with its section headers
		const shoff, sectionHeaderSize = 0x28, 64
		end = max(end, binary.LittleEndian.Uint64(file.Data[shoff:])+sectionHeaderSize*uint64(len(file.Sections)))
	}
	return end
}

func (h *Halt) checkVacant(stub uint64) error {
	if slices.ContainsFunc(h.Threads, func(t *ptrace.Tracee) bool { return t.Word(WordPC)-stub < stubSize }) ||
		slices.ContainsFunc(h.Interruptions(), func(i Interruption) bool { return i.PC-stub < stubSize }) {
		return Busy(advice.Errorf("process %d has yet to finish a system call that a killed sonde began; let it run, and try again", h.Live.PID))
	}
	return nil
}

// RemoveStub removes the stub that a killed sonde has left, and reports whether there was one.
func (h *Halt) RemoveStub() (bool, error) {
	addr, leftOver, err := h.findRoom()
	if !leftOver {
		return false, nil
	}
	if err != nil {
		return true, err
	}
	return true, h.Write(make([]byte, stubSize), addr)
}

func (h *Halt) writeStub() error {
	c, le := h.caller, binary.LittleEndian
	t := c.thread
	if err := errors.Join(h.abortRestartableSequence(t), signalMask(unix.PTRACE_GETSIGMASK, t, &c.mask)); err != nil {
		return err
	}
	pc, rax := t.Word(WordPC), t.Word(Word(x86.RAX))
	// Do what the kernel would have done about a call that the stop interrupted.
	const restartSys, restartNoHand, restartBlock, syscallLen = 512, 514, 516, 2
	switch errno := -int64(rax); {
	case int32(t.Word(wordOrigRAX)) < 0:
	case restartSys <= errno && errno <= restartNoHand:
		pc, rax = pc-syscallLen, t.Word(wordOrigRAX)
	case errno == restartBlock:
		pc, rax = pc-syscallLen, unix.SYS_RESTART_SYSCALL
	}

	code := []byte{
		0x0f, 0x05, // syscall
		0xb8, unix.SYS_RT_SIGPROCMASK, 0, 0, 0, // mov to eax
		0xbf, unix.SIG_SETMASK, 0, 0, 0, // mov to edi
		0xba, 0, 0, 0, 0, // mov to edx
		0x41, 0xba, 8, 0, 0, 0, // mov to r10d
		0x48, 0x8d, 0x35, // lea to rsi
	}
	code = append(le.AppendUint32(code, uint32(stubMask-len(code)-4)), 0x0f, 0x05)
	for _, r := range append(argumentRegisters[:], x86.RCX, x86.R11, x86.RAX) {
		value := t.Word(Word(r))
		if r == x86.RAX {
			value = rax
		}
		code = le.AppendUint64(append(code, 0x48|byte(r>>3), 0xb8|byte(r&7)), value) // movabs
	}
	code = le.AppendUint32(append(code, 0xff, 0x25), uint32(stubPC-len(code)-6)) // jmp through RIP

	stub := make([]byte, stubSize)
	copy(stub, code)
	le.PutUint64(stub[stubPC:], pc)
	le.PutUint64(stub[stubMask:], c.mask)
	copy(stub[stubMagic:], magic)
	if err := h.Write(stub, c.stub); err != nil {
		return err
	}
	c.regs = slices.Clone(t.Regs)
	return nil
}

// abortRestartableSequence does for a thread stopped in an rseq critical section
// what the kernel would do on resuming it there, and will not once it has run elsewhere.
func (h *Halt) abortRestartableSequence(t *ptrace.Tracee) error {
	var config struct {
		area uint64
		_    [4]uint32
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GET_RSEQ_CONFIGURATION, uintptr(t.TID),
		unsafe.Sizeof(config), uintptr(unsafe.Pointer(&config)), 0, 0)
	if errno != 0 || config.area == 0 {
		return nil //nolint:nilerr // a kernel before 5.13 cannot tell
	}
	r := process.Reader{Memory: h.Live.NewCache()}
	section := r.Pointer(process.Addr(config.area) + 8)
	start, length, abort := r.U64(section+8), r.U64(section+16), r.U64(section+24)
	if t.Word(WordPC)-start >= length {
		return nil
	}
	return Move(t, abort)
}

// endCalls gives the borrowed thread back.
func (h *Halt) endCalls() error {
	c := h.caller
	if c == nil || c.regs == nil {
		return nil
	}
	err := c.thread.StopAgain()
	if err == nil {
		err = signalMask(unix.PTRACE_SETSIGMASK, c.thread, &c.mask)
	}
	if err == nil {
		copy(c.thread.Regs, c.regs)
		err = c.thread.StoreRegs()
	}
	if err != nil {
		return fmt.Errorf("process %d: %w", h.Live.PID, err)
	}
	c.regs = nil
	return h.Write(make([]byte, stubSize), c.stub)
}

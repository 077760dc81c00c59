package native

import (
	"strings"

	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// explainCrash finds the first signal, what its fault was, and the program's last words.
func (r *Runtime) explainCrash(memory process.Memory, crash *stack.Crash) {
	t := crash.Thread
	if t.Stack == nil {
		return
	}
	if message := r.abortMessage(memory); message != "" {
		crash.Messages = append(crash.Messages, message)
	}
	if t.Exception == "" {
		t.Exception = r.uncaught(memory, t)
	}
	if crash.Signal != t.Signal { // its runtime has told
		return
	}
	pc, regs := t.PC, t.Regs
	for i, f := range t.Frames { // the outermost came first
		if f.Kind != stack.Signal {
			continue
		}
		if frame, ok := readSignalFrame(r.target.Arch, t.Stack, f.SP); ok {
			if signal := r.causeOf(&frame); signal != nil {
				crash.Signal, crash.Frame, pc, regs = signal, i+1, frame.pc, &frame.regs
			}
		}
	}
	// A handler that raises its signal again ends first, so that signal finds the thread at the faulting instruction.
	if s := crash.Signal; s.Name == "SIGSEGV" && s.Sender == r.target.NSPID && t.Syscall == nil {
		if addr, ok := r.operand(pc, regs); ok && r.isInaccessible(addr) {
			crash.Signal = segmentationFault(addr)
		}
	}
	if crash.Signal.FromProcessor {
		r.explainFault(crash, pc, regs)
	}
}

// A signalFrame is the kernel's struct rt_sigframe.
type signalFrame struct {
	pc   process.Addr
	regs process.Regs
	// info is filled in only for a handler that asked for it (SA_SIGINFO), and otherwise is whatever the stack held.
	info []byte
	// faultAddr and trap are of the thread's latest fault, which need not be this signal. trap is x86-64's.
	faultAddr process.Addr
	trap      uint64
}

// readSignalFrame reads it from the SP at which the handler returns.
func readSignalFrame(a *arch.Arch, memory process.Memory, sp process.Addr) (f signalFrame, ok bool) {
	const infoSize = 128
	r := process.Reader{Memory: memory}
	context := sp + sigcontextOffset(a)
	words := r.Bytes(context, 8*a.Sigcontext.Words)
	if a == arch.ARM64 {
		f.info, f.faultAddr = r.Bytes(sp, infoSize), r.Pointer(context-8)
	} else {
		const trapnoAt, cr2At, ucontextSize = 20 * 8, 22 * 8, 304
		f.info, f.trap, f.faultAddr = r.Bytes(sp+ucontextSize, infoSize), r.U64(context+trapnoAt), r.Pointer(context+cr2At)
	}
	f.pc = f.regs.Load(a.Sigcontext, words)
	return f, r.Err == nil
}

// causeOf returns the signal of a frame if it is a fault, or an abort, and the frame bears that out.
func (r *Runtime) causeOf(f *signalFrame) *process.Signal {
	const protectionFault, pageFault = 13, 14
	switch s := process.ParseSiginfo(f.info); {
	case s == nil:
	case s.Fault && (s.Addr == f.faultAddr || s.Addr == f.pc), s.FromProcessor && !s.Fault && f.trap == protectionFault:
		return s
	case s.Name == "SIGABRT" && s.Sender == r.target.NSPID:
		return s
	}
	// Without the siginfo, the latest fault is this signal if the interrupted instruction would make it again.
	const widest = 64
	addr, hasOperand := r.operand(f.pc, &f.regs)
	isPageFault := f.trap == pageFault || r.target.Arch == arch.ARM64
	if isPageFault && r.isInaccessible(f.faultAddr) && (f.pc == f.faultAddr || hasOperand && f.faultAddr-addr < widest) {
		return segmentationFault(f.faultAddr)
	}
	return nil
}

func segmentationFault(addr process.Addr) *process.Signal {
	return &process.Signal{Number: 11, Name: "SIGSEGV", FromProcessor: true, Fault: true, Addr: addr}
}

func (r *Runtime) isInaccessible(addr process.Addr) bool {
	m := r.target.MappingAt(addr)
	return m == nil || !m.Readable && !m.MayHoldCode()
}

// operand returns the address that the instruction at pc reads or writes through registers.
func (r *Runtime) operand(pc process.Addr, regs *process.Regs) (process.Addr, bool) {
	var in x86.Inst
	text := r.codeAround(pc).after
	if r.target.Arch == arch.ARM64 {
		if len(text) < arm64.Len {
			return 0, false
		}
		addr, ok := arm64.At(text).Address(func(reg arm64.Reg) uint64 {
			v, _ := regs.Get(reg.DWARF())
			return v
		})
		return process.Addr(addr), ok
	}
	if !in.Scan(text) || in.Access() == x86.UnknownAccess || in.RIPRelative || in.Prefixes&(x86.FS|x86.GS) != 0 {
		return 0, false
	}
	operand, _ := in.Memory()
	value := func(reg x86.Reg) uint64 {
		if reg > x86.R15 {
			return 0
		}
		v, _ := regs.Get(reg.DWARF())
		return v
	}
	return process.Addr(value(operand.Base) + value(operand.Index)*uint64(operand.Scale) + uint64(in.Disp(text))), true
}

func (r *Runtime) explainFault(crash *stack.Crash, pc process.Addr, regs *process.Regs) {
	a, s := r.target.Arch, crash.Signal
	for reg, name := range a.RegNames {
		if value, known := regs.Get(arch.Reg(reg)); known {
			crash.Registers = append(crash.Registers, stack.Register{Name: name, Value: value})
		}
	}
	crash.Registers = append(crash.Registers, stack.Register{Name: "pc", Value: uint64(pc)})
	isMemoryFault := s.Fault && (s.Name == "SIGSEGV" || s.Name == "SIGBUS")
	access := "jumping to"
	if !isMemoryFault || s.Addr != pc {
		crash.Instruction, access = describeInstruction(a, r.codeAround(pc).after, pc)
	}
	if !isMemoryFault {
		return
	}
	const nullReach = 64 << 10 // vm.mmap_min_addr: nothing can be mapped below it
	sp, _ := regs.Get(a.SP)
	crash.Access = access
	switch m := r.target.MappingAt(s.Addr); {
	case s.Addr < nullReach:
		crash.Cause = "a null pointer"
	case s.Name == "SIGBUS" && s.PastEnd && m != nil && strings.HasPrefix(m.Path, "/"):
		crash.Cause = "the mapped file " + m.Path + " was cut short, or its disk failed or is full"
	case s.Addr != pc && r.isOverflow(crash.Thread.Frames[crash.Frame:], process.Addr(sp), s.Addr):
		crash.Cause = "a stack overflow"
	case access == "writing" && m != nil && m.Readable && !m.Writable:
		crash.Cause = "that memory is read-only"
	}
}

// isOverflow reports whether a fault is in the innermost frame, and that lies beyond the low end of its callers' stack.
func (r *Runtime) isOverflow(frames []stack.Frame, sp, fault process.Addr) bool {
	const belowSP = 128 << 10 // runtimes probe the stack ahead of use
	for _, f := range frames {
		if m := r.target.MappingAt(f.SP); m != nil && m.Writable {
			return fault < m.Start && fault+belowSP >= sp
		}
	}
	return false
}

// describeInstruction prints an instruction, and says how it uses memory if that is known.
func describeInstruction(a *arch.Arch, text []byte, pc process.Addr) (printed, access string) {
	var out []byte
	var reads, writes bool
	if in := new(x86.Inst); a == arch.AMD64 && in.Scan(text) {
		out, _ = new(x86.Printer).Append(nil, text, uint64(pc))
		reads, writes = in.Access() == x86.Reads, in.Access() == x86.Writes
	} else if a == arch.ARM64 && len(text) >= 4 {
		out, _ = new(arm64.Printer).Append(nil, text, uint64(pc), "")
		reads, writes = arm64.At(text).Access() == arm64.Load, arm64.At(text).Access() == arm64.Store
	}
	if reads {
		access = "reading"
	} else if writes {
		access = "writing"
	}
	return strings.Join(strings.Fields(string(out)), " "), access
}

package plan

import (
	stdelf "debug/elf"
	"errors"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process/arch"
)

// The lengths of the two jumps that a window can start with on x86-64.
const (
	JumpLen      = 5
	ShortJumpLen = 2
)

var amd64Traits = traits{
	jumpLen: JumpLen, sp: uint16(arch.RSP), entryDepth: 8,
	sigreturn: "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05",
	relative:  uint32(stdelf.R_X86_64_RELATIVE), irelative: uint32(stdelf.R_X86_64_IRELATIVE),
}

type amd64Machine struct {
	// fixed says that the file is loaded at its own addresses.
	fixed bool
}

func (amd64Machine) scan(in *inst, code []byte) {
	x := &in.X86
	in.invalid = !x.Scan(code)
	in.Code, in.Flow, in.padding, in.nop = code[:x.Len], x.Flow, x.IsPadding(), x.IsNop()
	in.Target, in.Relative = x.Target(code, in.Addr)
}

func (m amd64Machine) sweep(code []byte, pc, end uint64, found func(target, from uint64)) {
	for in := new(x86.Inst); pc < end && len(code) > 0; pc, code = pc+uint64(in.Len), code[in.Len:] {
		if in.Scan(code); in.DispLen < 4 && in.ImmLen < 4 && !in.Relative {
			continue
		}
		if target, ok := m.address(in, code, pc); ok {
			found(target, pc)
		}
	}
}

// address returns the address that an instruction's operand names, if any. In
// a file that is loaded at a fixed address, that may be a plain number.
func (m amd64Machine) address(in *x86.Inst, code []byte, pc uint64) (uint64, bool) {
	switch target, ok := in.Target(code, pc); {
	case ok || !m.fixed:
		return target, ok
	case in.ImmLen >= 4 && (in.Opcode&^7 == 0xb8 || in.Opcode == 0xc7): // mov
		return uint64(in.Imm(code)), true
	}
	return uint64(in.Disp(code)), in.DispLen >= 4
}

func (amd64Machine) mustStay(in *inst) bool {
	switch x := &in.X86; {
	case x.Is(x86.Map0F, 0x05), x.Is(x86.Map0F, 0x34), x.Is(x86.Map1Byte, 0xcd):
		// System calls: so that no thread ever sleeps in a trampoline, or is cloned in one.
		return true
	case x.Flow == x86.Trap: // a handler may look up where it was
		return !in.padding || in.reached
	case x.Flow == x86.IndirectCall:
		memory, _ := x.Memory()
		return x.Digit() != 2 || x.REX >= x86.REXW<<1 || memory.Base == x86.RSP || x.RM() == x86.RSP
	case x.Relative:
		return x.Opcode == 0xc7 || x.Width() == 2 // xbegin
	default:
		return x.RIPRelative && x.Prefixes&x86.AddressSize != 0
	}
}

func (amd64Machine) inFrame(b *body, i int) bool { return b.hasFrame(b.insts[i].Addr) }

func (m amd64Machine) markWaysIn(b *body, pointers []uint64) {
	for i := range b.insts {
		in := &b.insts[i]
		if in.X86.IsEndBranch() {
			in.landing = true
		}
		if target, ok := m.address(&in.X86, in.Code, in.Addr); ok && !in.Flow.IsBranch() {
			if b.land(target); in.Flow.IsCall() && target == b.morestack {
				b.land(in.End() + 1)
			}
		}
	}
	m.markIndirectJumps(b, pointers)
}

// markIndirectJumps marks every place that an indirect jump might lead to within
// the function, and tells tail calls from the jumps of a switch. A jump table has
// no size, so whatever the function refers to is read as one; a false entry only
// keeps an instruction in place.
func (m amd64Machine) markIndirectJumps(b *body, pointers []uint64) {
	mayStayInside := func(in inst) bool { return in.Flow == x86.IndirectJump && !in.X86.RIPRelative }
	hasTable, hasLabel := false, false
	if slices.ContainsFunc(b.insts, mayStayInside) {
		hasPointers := len(pointers) > 0
		for _, p := range pointers {
			b.markRoot(p)
		}
		for i := range b.insts {
			in := &b.insts[i]
			switch addr, ok := m.address(&in.X86, in.Code, in.Addr); {
			case !ok || in.X86.Relative || addr == b.start():
			case b.at(addr) != nil:
				hasLabel = b.markRoot(addr)
			default:
				hasTable = b.markTable(addr, 4) || hasTable
				hasPointers = m.fixed && b.markTable(addr, 8) || hasPointers
			}
		}
		if hasLabel && !hasPointers {
			b.opaque = "it computes where it jumps to"
		}
		hasTable = hasTable || hasPointers
	}
	for i := range b.insts {
		in := &b.insts[i]
		if in.Flow != x86.IndirectJump {
			continue
		}
		switch inFrame := b.hasFrame(in.Addr); {
		case inFrame && !hasTable && !in.X86.RIPRelative:
			b.opaque = "it jumps through a table that cannot be found"
		case !inFrame:
			memory, isMemory := in.X86.Memory()
			in.Exit = !hasTable || isMemory && memory.Index == x86.NoReg || b.followsEpilogue(i)
		}
	}
}

func (amd64Machine) coverEntry(l *layout) error {
	b := l.body
	if crossesPage(b.start(), JumpLen) {
		return errors.New("its first five bytes lie in two pages, which cannot be written at once")
	}
	last := 0
	for i := 0; i < len(b.insts) && b.insts[i].Addr-b.start() < JumpLen; i++ {
		in := &b.insts[i]
		switch offset := in.Addr - b.start(); {
		case i > 0 && b.insts[i-1].Flow.IsCall():
			return fmt.Errorf("a call returns to +%d, inside the jump", offset)
		case i > 0 && (in.landing || len(in.jumpers) > 0):
			return fmt.Errorf("it is jumped into at +%d, inside the jump", offset)
		case !in.movable():
			return fmt.Errorf("its instruction at +%d cannot run elsewhere", offset)
		}
		last = i
	}
	l.windows = []window{{first: 0, last: last}}
	return l.coverLoops(b.insts[:1])
}

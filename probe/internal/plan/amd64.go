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

func (m amd64Machine) scan(in *inst, code []byte) {
	var x x86.Inst
	in.invalid = !x.Scan(code)
	in.size, in.Flow, in.padding, in.nop = x.Len, x.Flow, x.IsPadding(), x.IsNop()
	in.landing, in.stays = in.landing || x.IsEndBranch(), mustStay(&x)
	if mayName(&x) {
		in.Target, in.names = m.address(&x, code, in.Addr)
	}
}

func mayName(in *x86.Inst) bool { return in.DispLen >= 4 || in.ImmLen >= 4 || in.Relative }

// shape scans an instruction again.
func shape(b *body, in *inst) (x x86.Inst) {
	x.Scan(b.code(in))
	return x
}

func (m amd64Machine) sweep(code []byte, pc, end uint64, found func(target, from uint64)) {
	for in := new(x86.Inst); pc < end && len(code) > 0; pc, code = pc+uint64(in.Len), code[in.Len:] {
		if in.Scan(code); !mayName(in) {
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

func mustStay(x *x86.Inst) bool {
	switch {
	case x.Is(x86.Map0F, 0x05), x.Is(x86.Map0F, 0x34), x.Is(x86.Map1Byte, 0xcd):
		// System calls: so that no thread ever sleeps in a trampoline, or is cloned in one.
		return true
	case x.Flow == x86.Trap:
		return !x.IsPadding()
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
	for _, i := range b.naming {
		in := &b.insts[i]
		if b.land(in.Target); in.Flow.IsCall() && in.Target == b.morestack {
			b.land(in.End() + 1)
		}
	}
	if b.hasIndirectJump {
		m.markIndirectJumps(b, pointers)
	}
}

// markIndirectJumps marks every place that an indirect jump might lead to within
// the function, and tells tail calls from the jumps of a switch. A jump table has
// no size, so whatever the function refers to is read as one; a false entry only
// keeps an instruction in place.
func (m amd64Machine) markIndirectJumps(b *body, pointers []uint64) {
	mayStayInside := func(in inst) bool { return in.Flow == x86.IndirectJump && !shape(b, &in).RIPRelative }
	hasTable, hasLabel := false, false
	if slices.ContainsFunc(b.insts, mayStayInside) {
		hasPointers := len(pointers) > 0
		for _, p := range pointers {
			b.markRoot(p)
		}
		for _, i := range b.naming {
			in := &b.insts[i]
			switch addr := in.Target; {
			case in.Flow == x86.Call || addr == b.start():
			case b.at(addr) >= 0:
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
		x := shape(b, in)
		switch inFrame := b.hasFrame(in.Addr); {
		case inFrame && !hasTable && !x.RIPRelative:
			b.opaque = "it jumps through a table that cannot be found"
		case !inFrame:
			memory, isMemory := x.Memory()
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
		case i > 0 && (in.landing || in.jumper != 0):
			return fmt.Errorf("it is jumped into at +%d, inside the jump", offset)
		case !in.movable():
			return fmt.Errorf("its instruction at +%d cannot run elsewhere", offset)
		}
		last = i
	}
	l.windows = []window{{first: 0, last: last}}
	return l.coverLoops(0)
}

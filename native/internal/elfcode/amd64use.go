package elfcode

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// describeAMD64 says how the instruction at an offset in a part uses its sites.
func (s *scanner) describeAMD64(sites []site, in *x86.Inst, own span, offset int) {
	next := offset + int(in.Len)
	for i := range sites {
		found := &sites[i]
		inDisp := in.DispLen > 0 && int(found.offset) == offset+int(in.DispOff)
		memory, _ := in.Memory()
		switch {
		case flowUse(in).isFlow():
			found.use = flowUse(in)
		case found.kind == code.Indirect: // the access is to the slot
		case inDisp && (memory.Index != x86.NoReg || memory.Base != x86.NoReg && memory.Base != x86.RIP):
			found.use, found.size = useIndexed, memory.Scale
			if isDispatch(in, memory) {
				found.hints |= hintDispatch
			}
		case inDisp && !in.Is(x86.Map1Byte, 0x8d):
			part := s.from(own.start)[:own.size()]
			found.use, found.size, found.element = useAccess, accessSize(in, part[offset:]), elementAMD64(in, part[next:])
		case found.to.form == imported:
		case inDisp:
			s.followAMD64(found, own, next, in.Reg())
		case in.Opcode&^7 == 0xb8:
			s.followAMD64(found, own, next, in.OpcodeReg())
		case in.Opcode == 0x3d || in.Opcode == 0x81 && in.Digit() == 7:
			found.hints |= hintEnd
		}
	}
}

// flowUse returns useAddress for all but a direct call or jump.
func flowUse(in *x86.Inst) use {
	switch in.Flow {
	case x86.Call:
		return useCall
	case x86.Jump:
		return useJump
	case x86.CondJump:
		return useBranch
	}
	return useAddress
}

func isDispatch(in *x86.Inst, m x86.Memory) bool {
	return (in.Flow == x86.IndirectCall || in.Flow == x86.IndirectJump) && m.Index != x86.NoReg && m.Scale == 8
}

const callerSavedAMD64 = 1<<x86.RAX | 1<<x86.RCX | 1<<x86.RDX | 1<<x86.RSI | 1<<x86.RDI | 1<<x86.R8 | 1<<x86.R9 | 1<<x86.R10 | 1<<x86.R11

// maxLookahead is how many instructions an address is followed for.
const maxLookahead = 200

// followAMD64 looks at what the code does with the address that a site puts in
// a register. The next instruction is at an offset in the part.
func (s *scanner) followAMD64(found *site, own span, next int, reg x86.Reg) {
	const window = 32
	part := s.from(own.start)[:own.size()]
	near := part[max(0, next-window):min(len(part), next+window)]
	passed := func() {
		found.hints |= hintPassed
		for i := 0; i+5 <= len(near); i++ { // mov $n,%ecx, %edx or %esi
			if op := near[i]; (op == 0xb9 || op == 0xba || op == 0xbe) && near[i+3] == 0 && near[i+4] == 0 {
				found.length = max(found.length, binary.LittleEndian.Uint16(near[i+1:]))
			}
		}
	}
	compared := false
	var in x86.Inst
scan:
	for n, b := 0, part[next:]; n < maxLookahead && len(b) > 0; n, b = n+1, b[in.Len:] {
		in.Scan(b)
		if m, ok := in.Memory(); ok && (m.Base == reg || m.Index == reg) && !in.IsNop() {
			switch other := m.Base ^ m.Index ^ reg; {
			case m.Base == reg && isDispatch(&in, m):
				found.hints |= hintDispatch
			case m.Base == reg && in.Is(x86.Map1Byte, 0x63) && m.Scale == 4 && s.addsRegisters(b[in.Len:], reg, in.Reg()):
				found.hints |= hintOffsets
			case m.Base == reg && in.Is(x86.Map1Byte, 0x03) && m.Scale == 8 && in.Reg() == reg && s.got != 0:
				// A jump table of the large model, whose index does not count from one.
			case m.Index == x86.NoReg && in.Disp(b) < 0:
				found.hints, found.reach = found.hints|hintEnd, int16(max(in.Disp(b), math.MinInt16))
			case other < 16 && in.Disp(b) == 0 && found.to.form == bare && bytes.Contains(near, []byte{0xb8 + byte(other&7), 1, 0, 0, 0}):
				// A loop that counts from one starts an element past its base.
				found.to = location{base: found.to.base + uint64(m.Scale), addend: -int32(m.Scale), form: anchored}
			}
			return
		}
		if !compared && reg != x86.RAX && in.Flow == x86.Jump && s.indexesAfterJump(&in, part, len(part)-len(b), reg) {
			return
		}
		if reg == x86.RAX && in.Flow == x86.Call && s.calleeUsesRAX(&in, b, own.end-uint64(len(b))) {
			found.hints |= hintStart
		}
		isCall := in.Flow == x86.Call || in.Flow == x86.IndirectCall
		isFarJump := in.Flow == x86.IndirectJump && s.isFar(found) // as a tail call is in the large model
		if in.Flow == x86.Return || isFarJump || isCall && callerSavedAMD64>>reg&1 != 0 || in.Flow == x86.Jump && (compared || callerSavedAMD64>>reg&1 != 0) {
			break
		}
		if in.Map != x86.Map1Byte && (in.Map != x86.Map0F || in.Opcode&0xf0 != 0x40) { // not cmov
			continue
		}
		switch op := in.Opcode; {
		case writtenRegister(&in) == reg:
			break scan
		case op&^7 == 0x50 && in.OpcodeReg() == reg: // push
			passed()
			return
		case !in.HasModRM || in.RM() != reg && (in.Reg() != reg || isGroup(op)):
		case op == 0x39 || op == 0x3b:
			compared = true
		case op == 0x29 && in.RM() == reg: // a length, by subtraction
			compared = true
			break scan
		case op == 0x89 || op == 0x8b || in.Map == x86.Map0F:
			passed()
			return
		default:
			return
		}
	}
	if compared {
		found.hints |= hintEnd
	} else {
		passed()
	}
}

// indexesAfterJump reports whether a jump at an offset enters a loop that indexes from a register:
//
//	lea table-4(%rip),%r10
//	jmp L2
//	...
//	L2: xor (%r10,%rcx,4),%eax
func (s *scanner) indexesAfterJump(jump *x86.Inst, part []byte, offset int, reg x86.Reg) bool {
	target, _ := jump.Target(part[offset:], uint64(offset))
	if !s.readsAs(code.Version2) || s.isObject() || callerSavedAMD64>>reg&1 == 0 || target >= uint64(len(part)) {
		return false
	}
	m, _, ok := firstAccess(part[target:], reg)
	return ok && m.Index != x86.NoReg && m.Scale > 1
}

// calleeUsesRAX reports whether a call goes to assembly that takes a variable's address in rax, as no compiler's code does.
func (s *scanner) calleeUsesRAX(call *x86.Inst, b []byte, pc uint64) bool {
	target, _ := call.Target(b, pc)
	if !s.readsAs(code.Version2) || s.isObject() || s.isGo {
		return false
	}
	m, displacement, ok := firstAccess(s.from(target), x86.RAX)
	return ok && m.Index == x86.NoReg && displacement == 0
}

// firstAccess returns the first memory operand with a register as its base, in code that
// runs straight on and leaves the register as it is.
func firstAccess(b []byte, reg x86.Reg) (m x86.Memory, displacement int64, ok bool) {
	const window = 16
	var in x86.Inst
	for n := 0; n < window && len(b) > 0; n, b = n+1, b[in.Len:] {
		in.Scan(b)
		if m, ok := in.Memory(); ok && m.Base == reg && !in.IsNop() {
			return m, in.Disp(b), !in.Is(x86.Map1Byte, 0x8d)
		}
		if in.Flow != x86.Next && in.Flow != x86.CondJump || writtenRegister(&in) == reg {
			break
		}
	}
	return m, 0, false
}

// isGroup reports whether the reg field of a one-byte opcode extends it, and is no register.
func isGroup(op byte) bool {
	return op&0xfc == 0x80 || op&0xf8 == 0xc0 || op&0xf0 == 0xd0 || op >= 0xf6 || op == 0x8f
}

// writtenRegister returns the register that a common instruction overwrites
// without reading, or NoReg.
func writtenRegister(in *x86.Inst) x86.Reg {
	switch op := in.Opcode; {
	case in.Encoding != x86.Legacy:
	case in.Map == x86.Map0F && (op == 0xb6 || op == 0xb7 || op == 0xbe || op == 0xbf):
		return in.Reg()
	case in.Map != x86.Map1Byte:
	case op == 0x8b || op == 0x8d || op == 0x63 || (op == 0x31 || op == 0x33) && in.Reg() == in.RM():
		return in.Reg()
	case op == 0x89 || op == 0xc7:
		return in.RM()
	case op&^7 == 0xb8 || op&^7 == 0x58:
		return in.OpcodeReg()
	}
	return x86.NoReg
}

// addsRegisters reports whether one of the next instructions adds two registers: with
// add, or as glibc's assembly does, with lea (%r11,%rcx,1),%rcx.
func (f *file) addsRegisters(b []byte, x, y x86.Reg) bool {
	var in x86.Inst
	for n := 0; n < 4 && len(b) > 0; n, b = n+1, b[in.Len:] {
		in.Scan(b)
		if (in.Is(x86.Map1Byte, 0x01) || in.Is(x86.Map1Byte, 0x03)) && (in.Reg() == x && in.RM() == y || in.Reg() == y && in.RM() == x) {
			return true
		}
		if m, _ := in.Memory(); in.Is(x86.Map1Byte, 0x8d) && m == (x86.Memory{Base: x, Index: y, Scale: 1}) && f.readsAs(code.Version2) {
			return true
		}
	}
	return false
}

package elfcode

import (
	stdelf "debug/elf"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

func (s *scanner) scanAMD64() {
	usesThread := false
	for part := range s.parts {
		usesThread = s.scanPartAMD64(part) || usesThread
	}
	if usesThread && s.tls.size > 0 {
		s.scanThreadLocalsAMD64()
	}
}

func (s *scanner) scanPartAMD64(part int) (usesThread bool) {
	own := s.parts[part]
	section, size := s.from(own.start), int(own.size())
	relocated := s.pointersIn(own)
	guesses := s.Type == stdelf.ET_EXEC && !s.isGo // Go's code is position-independent
	sites := s.sites[part]

	var in x86.Inst
	for offset := 0; offset < size; offset += int(in.Len) {
		b := section[offset:]
		if in.Scan(b); offset+int(in.Len) > size {
			in.Scan(b[:size-offset])
		}
		pc := own.start + uint64(offset)
		s.jumpsIndirectly = s.jumpsIndirectly || in.Flow == x86.IndirectJump
		usesThread = usesThread || in.Prefixes&x86.FS != 0 && in.Disp(b) <= 0

		first := len(sites)
		for ; len(relocated) > 0 && relocated[0].place < pc+uint64(in.Len); relocated = relocated[1:] {
			if p := &relocated[0]; p.end() <= own.end {
				found := siteOf(p, own.start)
				if p.hints&hintRelative != 0 {
					found.to = p.to.plus(int64(pc + uint64(in.Len) - p.place))
				}
				sites = append(sites, found)
			}
		}
		if len(sites) > 0 && int(sites[len(sites)-1].offset)+int(sites[len(sites)-1].width) > offset {
			// Relocations have said what there is to say, unless the assembler resolved a field itself.
			if field, _ := relativeField(&in); field == 0 || len(sites) > first && int(sites[first].offset) <= offset+field || len(sites) == first {
				s.describeAMD64(sites[first:], &in, section[offset:size], offset)
				continue
			}
		}

		switch {
		case in.Relative || in.RIPRelative:
			field, width := relativeField(&in)
			if target, _ := in.Target(b, pc); !own.has(target) || s.uncut && in.Flow != x86.Jump && in.Flow != x86.CondJump {
				sites = append(sites, site{})
				copy(sites[first+1:], sites[first:])
				sites[first] = site{to: at(target), offset: uint32(offset + field), width: width}
			}
		case guesses && in.DispLen >= 4 && in.Prefixes&(x86.FS|x86.GS) == 0 && !in.IsNop():
			if value := uint64(in.Disp(b)); s.isNearImage(value) {
				sites = append(sites, site{to: at(value), offset: uint32(offset) + uint32(in.DispOff), kind: code.Absolute, width: in.DispLen})
			}
		}
		if guesses && in.ImmLen >= 4 && !in.Relative && (len(sites) == first || sites[len(sites)-1].offset < uint32(offset)+uint32(in.ImmOff)) {
			sites = s.guessImmediate(sites, &in, b, offset)
		}
		if len(sites) > first {
			s.describeAMD64(sites[first:], &in, section[offset:size], offset)
			if in.RIPRelative && in.Opcode == 0x8d && s.tls.size > 0 {
				usesThread = s.noteModule(&sites[first], &in) || usesThread
			}
		}
	}
	s.sites[part] = sites
	return usesThread
}

func relativeField(in *x86.Inst) (offset int, width uint8) {
	switch {
	case in.Relative:
		return int(in.ImmOff), in.ImmLen
	case in.RIPRelative:
		return int(in.DispOff), in.DispLen
	}
	return 0, 0
}

// isNearImage reports whether a displacement is an address. With an index it may
// stand a little outside what it reaches.
func (f *file) isNearImage(value uint64) bool {
	r := f.regionAt(value)
	return value != 0 && (r != nil && r.class != classThread || f.regionAt(value+maxBias) != nil || f.regionAt(value-maxBias) != nil)
}

// guessImmediate adds a site for an immediate that looks like an address, in an
// instruction that compilers use for one.
func (s *scanner) guessImmediate(sites []site, in *x86.Inst, b []byte, offset int) []site {
	if in.Map != x86.Map1Byte {
		return sites
	}
	value, wide := uint64(in.Imm(b)), in.REX&x86.REXW != 0
	switch op, digit := in.Opcode, in.Digit(); {
	case op&^7 == 0xb8 && !wide: // mov to a 32-bit register, which clears the rest
		value = uint64(uint32(value))
	case op&^7 == 0xb8, op == 0x68: // movabs, push
	case wide && (op == 0xc7 || op == 0x05 || op == 0x2d || op == 0x3d): // mov, and add, sub and cmp with rax
	case wide && op == 0x81 && (digit == 0 || digit == 5 || digit == 7):
	default:
		return sites
	}
	h, ok := s.judgeNumber(value)
	if _, isOwn := s.locate(value); isOwn && !ok {
		h, ok = hintNumber, true // the address of a label
	}
	if !ok || value == 0 {
		return sites
	}
	return append(sites, site{to: at(value), offset: uint32(offset) + uint32(in.ImmOff), kind: code.Absolute, width: in.ImmLen, hints: h})
}

// describeAMD64 says how an instruction, which starts rest, uses its sites.
func (s *scanner) describeAMD64(sites []site, in *x86.Inst, rest []byte, offset int) {
	for i := range sites {
		found := &sites[i]
		inDisp := in.DispLen > 0 && int(found.offset) == offset+int(in.DispOff)
		memory, _ := in.Memory()
		switch {
		case in.Flow == x86.Call:
			found.use = useCall
		case in.Flow == x86.Jump:
			found.use = useJump
		case in.Flow == x86.CondJump:
			found.use = useBranch
		case found.kind == code.Indirect: // the access is to the slot
		case inDisp && (memory.Index != x86.NoReg || memory.Base != x86.NoReg && memory.Base != x86.RIP):
			found.use, found.size = useIndexed, memory.Scale
			if isDispatch(in, memory) {
				found.hints |= hintDispatch
			}
		case inDisp && !in.Is(x86.Map1Byte, 0x8d):
			found.use, found.size = useAccess, accessSize(in, rest)
		case found.to.form == imported:
		case inDisp:
			found.hints |= followAMD64(rest[in.Len:], in.Reg())
		case in.Opcode&^7 == 0xb8:
			found.hints |= followAMD64(rest[in.Len:], in.OpcodeReg())
		case in.Opcode == 0x3d || in.Opcode == 0x81 && in.Digit() == 7:
			found.hints |= hintEnd
		}
	}
}

func isDispatch(in *x86.Inst, m x86.Memory) bool {
	return (in.Flow == x86.IndirectCall || in.Flow == x86.IndirectJump) && m.Index != x86.NoReg && m.Scale == 8
}

const callerSavedAMD64 = 1<<x86.RAX | 1<<x86.RCX | 1<<x86.RDX | 1<<x86.RSI | 1<<x86.RDI | 1<<x86.R8 | 1<<x86.R9 | 1<<x86.R10 | 1<<x86.R11

// maxLookahead is how many instructions an address is followed for.
const maxLookahead = 200

// followAMD64 looks at what the following instructions do with an address in a register.
func followAMD64(b []byte, reg x86.Reg) (h hints) {
	var in x86.Inst
	for n := 0; n < maxLookahead && len(b) > 0; n, b = n+1, b[in.Len:] {
		in.Scan(b)
		isCall := in.Flow == x86.Call || in.Flow == x86.IndirectCall
		if m, ok := in.Memory(); ok && (m.Base == reg || m.Index == reg) && !in.IsNop() {
			switch {
			case m.Base != reg:
			case isDispatch(&in, m):
				return hintDispatch
			case in.Is(x86.Map1Byte, 0x63) && m.Scale == 4 && addsRegisters(b[in.Len:], reg, in.Reg()):
				return hintOffsets
			case m.Index == x86.NoReg && in.Disp(b) < 0:
				return hintEnd
			}
			return 0
		}
		if in.Flow == x86.Return || isCall && callerSavedAMD64>>reg&1 != 0 || in.Flow == x86.Jump && h != 0 {
			return h
		}
		if in.Map != x86.Map1Byte && in.Opcode&0xf0 != 0x40 { // not cmov
			continue
		}
		switch op := in.Opcode; {
		case writtenRegister(&in) == reg:
			return h
		case op&^7 == 0x50 && in.OpcodeReg() == reg: // push
			return 0
		case !in.HasModRM || in.RM() != reg && (in.Reg() != reg || isGroup(op)):
		case op == 0x39 || op == 0x3b || op == 0x29 && in.RM() == reg: // cmp, and a length by subtraction
			if h = hintEnd; op == 0x29 {
				return h
			}
		default:
			return 0
		}
	}
	return h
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

// addsRegisters reports whether one of the next instructions adds two registers.
func addsRegisters(b []byte, x, y x86.Reg) bool {
	var in x86.Inst
	for n := 0; n < 4 && len(b) > 0; n, b = n+1, b[in.Len:] {
		in.Scan(b)
		if (in.Is(x86.Map1Byte, 0x01) || in.Is(x86.Map1Byte, 0x03)) && (in.Reg() == x && in.RM() == y || in.Reg() == y && in.RM() == x) {
			return true
		}
	}
	return false
}

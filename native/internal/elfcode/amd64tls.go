package elfcode

import (
	"cmp"
	stdelf "debug/elf"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// noteModule recognises "lea slot(%rip),%rdi" for the module's own thread-local
// block. The form that asks for one variable has a padding prefix.
func (s *scanner) noteModule(found *site, in *x86.Inst) bool {
	if in.Reg() != x86.RDI || in.Prefixes&x86.OperandSize != 0 || found.to.form != bare || !s.isIn(classSlots, found.to.base) {
		return false
	}
	if p := s.pointerAt(found.to.base); p == nil || p.kind != code.Relocation+code.RefKind(stdelf.R_X86_64_DTPMOD64) {
		return false
	}
	found.hints |= hintModule
	s.asksForModule = true
	return true
}

// registers is a set of x86-64 registers.
type registers uint64

func (set registers) has(r x86.Reg) bool { return r < 32 && set>>r&1 != 0 }

// scanThreadLocalsAMD64 finds the offsets of thread-local variables, which the
// linker wrote in as plain numbers. They count from the thread pointer in an
// executable, and from the module's block in a library.
func (s *scanner) scanThreadLocalsAMD64() {
	var ever registers // those that hold a base somewhere in the function
	for pass := range 2 {
		for part := range s.parts {
			known := len(s.sites[part])
			ever = s.threadPassAMD64(part, ever, pass == 1)
			if sites := s.sites[part]; len(sites) > known {
				slices.SortStableFunc(sites, func(a, b site) int { return cmp.Compare(a.offset, b.offset) })
				s.sites[part] = slices.CompactFunc(sites, func(a, b site) bool { return a.offset == b.offset })
			}
		}
	}
}

func (s *scanner) threadPassAMD64(part int, ever registers, record bool) registers {
	var (
		in        x86.Inst
		live      registers // those that hold a base if the code runs straight through
		askedFor  bool      // the next call returns the module's block
		whole     = s.bytesOf(part)
		remaining = s.sites[part]
	)
	for offset := 0; offset < len(whole); offset += int(in.Len) {
		b := whole[offset:]
		in.Scan(b)
		for ; len(remaining) > 0 && int(remaining[0].offset) < offset+int(in.Len); remaining = remaining[1:] {
			askedFor = askedFor || remaining[0].hints&hintModule != 0
		}
		if record {
			s.threadFieldsAMD64(part, &in, b, offset, live, ever)
		}

		m, inMemory := in.Memory()
		readsPointer := inMemory && in.Prefixes&x86.FS != 0 && m.Base == x86.NoReg && m.Index == x86.NoReg && in.Disp(b) == 0
		copies := in.Is(x86.Map1Byte, 0x89) && live.has(in.Reg()) || in.Is(x86.Map1Byte, 0x8b) && live.has(in.RM())
		switch written := writtenRegister(&in); {
		case in.Flow == x86.Call || in.Flow == x86.IndirectCall:
			if live &^= callerSavedAMD64; askedFor {
				live, askedFor = live|1<<x86.RAX, false
			}
		case written == x86.NoReg:
		case readsPointer || copies:
			live |= 1 << written
		default:
			live &^= 1 << written
		}
		ever |= live
	}
	return ever
}

func (s *scanner) threadFieldsAMD64(part int, in *x86.Inst, b []byte, offset int, live, ever registers) {
	add := func(value int64, field uint8, sure bool, found site) {
		address, ok := s.threadAddress(value)
		if value >= 0 {
			address, ok = threadBase+uint64(value), value < s.tls.size && s.asksForModule && in.Prefixes&x86.FS == 0
		}
		if !sure {
			found.hints |= hintNumber
		}
		if ok {
			found.to, found.offset, found.kind, found.width = at(address), uint32(offset)+uint32(field), code.ThreadLocal, 4
			s.sites[part] = append(s.sites[part], found)
		}
	}
	if m, ok := in.Memory(); ok && in.DispLen == 4 && !in.RIPRelative && !in.IsNop() {
		disp := in.Disp(b)
		// An assembler uses four bytes for a small number only if a relocation asked for them.
		forced := m.Base != x86.NoReg && disp == int64(int8(disp)) && in.Encoding != x86.EVEX
		if m.Base == x86.NoReg && disp >= 0 {
			return
		}
		sure := in.Prefixes&x86.FS != 0 || m.Base == x86.NoReg && m.Index == x86.NoReg || forced || live.has(m.Base) || live.has(m.Index)
		found := site{use: useAccess, size: accessSize(in, b)}
		if in.Is(x86.Map1Byte, 0x8d) || m.Index != x86.NoReg || in.Prefixes&x86.FS != 0 && m.Base != x86.NoReg {
			found = site{use: useAddress}
		}
		if sure || ever.has(m.Base) || ever.has(m.Index) {
			add(disp, in.DispOff, sure, found)
		}
	}
	// The linker turns a load of the offset from the GOT into a mov or an add of it.
	if reg := in.RM(); in.Map == x86.Map1Byte && in.REX&x86.REXW != 0 && in.ImmLen == 4 && reg != x86.NoReg && in.Digit() == 0 {
		switch {
		case in.Imm(b) >= 0: // clang's large model; a mere number would take the shorter mov
			if in.Opcode == 0xc7 && s.readsAs(code.Version2) && meetsThreadPointer(b[in.Len:], reg, live) {
				add(in.Imm(b), in.ImmOff, true, site{})
			}
		case in.Opcode == 0xc7:
			if sure := meetsThreadPointer(b[in.Len:], reg, live); sure || reg != x86.RAX || !isReturned(s.bytesOf(part), offset+int(in.Len)) {
				add(in.Imm(b), in.ImmOff, sure, site{})
			}
		case in.Opcode == 0x81:
			add(in.Imm(b), in.ImmOff, live.has(reg) || in.Imm(b) >= -128, site{})
		}
	}
}

// isReturned reports whether the code from an offset on, past any branches that
// are not taken, returns what rax holds. No compiler returns an offset.
func isReturned(part []byte, offset int) bool {
	var in x86.Inst
	for n := 0; n < maxLookahead && offset >= 0 && offset < len(part); n++ {
		b := part[offset:]
		in.Scan(b)
		m, inMemory := in.Memory()
		switch offset += int(in.Len); {
		case in.Flow == x86.Jump:
			offset += int(in.Imm(b))
		case in.Flow != x86.Next && in.Flow != x86.CondJump:
			return in.Flow == x86.Return
		case writtenRegister(&in) == x86.RAX, inMemory && (m.Base == x86.RAX || m.Index == x86.RAX):
			return false
		}
	}
	return false
}

// meetsThreadPointer reports whether the following code uses a register as an
// offset from the thread pointer.
func meetsThreadPointer(b []byte, reg x86.Reg, bases registers) bool {
	var in x86.Inst
	for n := 0; n < maxLookahead && len(b) > 0; n, b = n+1, b[in.Len:] {
		in.Scan(b)
		m, inMemory := in.Memory()
		adds := in.Is(x86.Map1Byte, 0x03) || in.Is(x86.Map1Byte, 0x01)
		switch {
		case inMemory && in.Prefixes&x86.FS != 0 && (m.Base == reg || m.Index == reg || adds && in.Reg() == reg):
			return true
		case inMemory && (m.Base == reg && bases.has(m.Index) || m.Index == reg && bases.has(m.Base)):
			return true
		case adds && (in.Reg() == reg && bases.has(in.RM()) || in.RM() == reg && bases.has(in.Reg())):
			return true
		case writtenRegister(&in) == reg, in.Flow == x86.Return, in.Flow == x86.Call && callerSavedAMD64>>reg&1 != 0:
			return false
		case in.Prefixes&x86.FS != 0 && in.Is(x86.Map1Byte, 0x8b) && in.Disp(b) == 0 && m.Base == x86.NoReg:
			bases |= 1 << in.Reg()
		}
	}
	return false
}

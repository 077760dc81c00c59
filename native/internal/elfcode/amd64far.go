package elfcode

import (
	"cmp"
	stdelf "debug/elf"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// Position-independent code of the large model (psABI 3.5) first finds the GOT,
// and then reaches everything by a 64-bit distance from there. The medium model
// does so for its large variables. The linker wrote the distances in as plain numbers:
//
//	L1: lea    L1(%rip),%r15
//	    movabs $_GLOBAL_OFFSET_TABLE_-L1,%r11
//	    add    %r11,%r15
//	    movabs $table@GOTOFF,%rax
//	    mov    (%r15,%rax,1),%eax

// findGOT returns the address of _GLOBAL_OFFSET_TABLE_, or zero if no code counts from it.
func (f *file) findGOT() (got uint64) {
	if f.arch != code.AMD64 || f.isObject() || !f.readsAs(code.Version2) {
		return 0
	}
	for tag, value := range f.dynamicTags() {
		if tag == stdelf.DT_PLTGOT {
			return value
		}
	}
	for i := range f.regions {
		if r := &f.regions[i]; r.section.Name == ".got.plt" || r.section.Name == ".got" && got == 0 {
			got = r.start
		}
	}
	return got
}

// A farCode is what the scan of a function keeps for scanFarAMD64.
type farCode struct {
	loads []wideLoad

	// origins are the lea instructions that lead into the function, or to the GOT.
	origins []wideLoad
}

// A wideLoad is an instruction that puts a known 64-bit value in a register.
type wideLoad struct {
	value uint64
	part  int
	next  int // the offset of the instruction after it
	reg   x86.Reg
}

// noteFar keeps an instruction that may be a step of the large model.
func (s *scanner) noteFar(in *x86.Inst, b []byte, part, offset int) {
	load := wideLoad{part: part, next: offset + int(in.Len)}
	if in.ImmLen == 8 {
		load.value, load.reg = uint64(in.Imm(b)), in.OpcodeReg()
		s.far.loads = append(s.far.loads, load)
		return
	}
	own := s.parts[part]
	if load.value, _ = in.Target(b, own.start+uint64(offset)); own.has(load.value) || load.value == s.got {
		load.reg = in.Reg()
		s.far.origins = append(s.far.origins, load)
	}
}

// scanFarAMD64 adds a site for each number that the function counts from the GOT.
func (s *scanner) scanFarAMD64() {
	bases := s.findBases()
	// The cold part of a stripped function is scanned by itself, and finds the GOT in a register.
	isCold := len(bases) == 0 && s.Type == stdelf.ET_DYN && slices.ContainsFunc(s.far.loads, s.isNarrowDistance) &&
		s.unwind.startsInFrame(s.parts[0].start)
	if len(bases) == 0 && !isCold {
		return
	}
	for _, load := range s.far.loads {
		other, sum, next, isAdded := s.additionOf(load)
		found := site{to: at(s.got + load.value), width: 8}
		isOther := func(base wideLoad) bool {
			return base.reg == other && base.part == load.part && s.lastsUntil(base, next)
		}
		switch isNarrow := s.isNarrowDistance(load); {
		case isNarrow && (isAdded || !isCold):
		case isAdded && s.isNearImage(found.to.base) && slices.ContainsFunc(bases, isOther):
			found.hints = hintNumber
		default:
			continue
		}
		if sum != x86.NoReg {
			s.followAMD64(&found, s.parts[load.part], next, sum)
		} else if !isAdded { // it is one of several that are added later, as strings mostly are
			found.hints |= hintPassed
		}
		s.addFar(load, found)
	}
}

// isNarrowDistance reports whether a number leads from the GOT into the file, and fits in
// 32 bits. A compiler spends eight bytes on such a number only for a relocation.
func (s *scanner) isNarrowDistance(load wideLoad) bool {
	return int64(load.value) == int64(int32(load.value)) && s.isNearImage(s.got+load.value)
}

// findBases returns where the function puts the GOT's address in a register.
// The numbers that it does so with become sites, and are no longer among the loads.
func (s *scanner) findBases() (bases []wideLoad) {
	for _, origin := range s.far.origins {
		if origin.value == s.got {
			sites := s.sites[origin.part]
			if i := slices.IndexFunc(sites, func(found site) bool { return int(found.offset) == origin.next-4 }); i >= 0 {
				sites[i].hints |= hintGOT
			}
			bases = append(bases, origin)
			continue
		}
		s.far.loads = slices.DeleteFunc(s.far.loads, func(load wideLoad) bool {
			if origin.value+load.value != s.got {
				return false
			}
			other, sum, next, _ := s.additionOf(load)
			if other != origin.reg || sum == x86.NoReg {
				return false
			}
			bases = append(bases, wideLoad{s.got, load.part, next, sum})
			s.addFar(load, site{to: at(s.got), width: 8, hints: hintGOT})
			return true
		})
	}
	return bases
}

// lastsUntil reports whether nothing overwrites a loaded register before the instruction
// that ends at an offset. A pop is in an epilogue, which the code on the way there jumps over.
func (s *scanner) lastsUntil(load wideLoad, end int) bool {
	const farthest = 16 << 10
	if end <= load.next || end-load.next > farthest {
		return false
	}
	var in x86.Inst
	for b := s.bytesOf(load.part)[load.next:end]; in.Scan(b) && int(in.Len) < len(b); b = b[in.Len:] {
		e := in.Effect(b)
		isAssigned := e.Op >= x86.Add && e.Op != x86.Store && e.To == load.reg || e.Op != x86.Pop && writtenRegister(&in) == load.reg
		if isAssigned || in.Flow.IsCall() && callerSavedAMD64>>load.reg&1 != 0 {
			return false
		}
	}
	return true
}

// addFar puts a site on the number of a load, in place of any guess.
func (s *scanner) addFar(load wideLoad, found site) {
	found.offset = uint32(load.next - 8)
	sites := s.sites[load.part]
	i, isTaken := slices.BinarySearchFunc(sites, found.offset, func(s site, offset uint32) int { return cmp.Compare(s.offset, offset) })
	switch {
	case !isTaken:
		s.sites[load.part] = slices.Insert(sites, i, found)
	case s.pointerAt(s.parts[load.part].start+uint64(found.offset)) == nil:
		sites[i] = found
	}
}

// isFar reports whether a site is a distance from the GOT.
func (f *file) isFar(s *site) bool { return f.got != 0 && s.kind == code.Relative && s.width == 8 }

// additionOf finds the instruction that adds something to a loaded number. other is the register
// that it adds, and sum the one that then holds the sum, from the offset next on. Each may be NoReg.
func (s *scanner) additionOf(load wideLoad) (other, sum x86.Reg, next int, ok bool) {
	part, reg := s.bytesOf(load.part), load.reg
	var in x86.Inst
	next = load.next
	for n := 0; n < maxLookahead && next >= 0 && next < len(part); n++ {
		b := part[next:]
		in.Scan(b)
		next += int(in.Len)
		m, inMemory := in.Memory()
		isAdd := (in.Is(x86.Map1Byte, 0x01) || in.Is(x86.Map1Byte, 0x03)) && in.Width() == 8
		switch {
		case inMemory && !in.IsNop() && (m.Base == reg || m.Index == reg):
			if sum = x86.NoReg; in.Is(x86.Map1Byte, 0x8d) && in.Disp(b) == 0 {
				sum = in.Reg()
			}
			other = m.Base ^ m.Index ^ reg
			return other, sum, next, other != x86.NoReg && m.Scale == 1 && in.Prefixes&x86.FS == 0
		case isAdd && (in.Reg() == reg || in.RM() == reg):
			if sum = in.Reg(); in.Opcode == 0x01 {
				sum = in.RM()
			}
			return in.Reg() ^ in.RM() ^ reg, sum, next, true
		case in.Flow == x86.Jump:
			next += int(in.Imm(b))
		case !in.Flow.FallsThrough(), writtenRegister(&in) == reg, in.Flow.IsCall() && callerSavedAMD64>>reg&1 != 0:
			return x86.NoReg, x86.NoReg, 0, false
		}
	}
	return x86.NoReg, x86.NoReg, 0, false
}

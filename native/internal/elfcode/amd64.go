package elfcode

import (
	stdelf "debug/elf"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

func (s *scanner) scanAMD64() {
	usesThread := false
	s.far = farCode{s.far.loads[:0], s.far.origins[:0]}
	for part := range s.parts {
		usesThread = s.scanPartAMD64(part) || usesThread
	}
	if len(s.far.loads) > 0 && s.got != 0 {
		s.scanFarAMD64()
	}
	if usesThread && s.tls.size > 0 && !s.options.ListOnly { // no variable says where a function is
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
		if in.ImmLen == 8 || in.RIPRelative && in.Is(x86.Map1Byte, 0x8d) {
			s.noteFar(&in, b, part, offset)
		}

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
				s.describeAMD64(sites[first:], &in, own, offset)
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
			s.describeAMD64(sites[first:], &in, own, offset)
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
	if value >= threadBase { // which is our own address for thread-local storage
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

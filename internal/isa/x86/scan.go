package x86

// window is what the scanner reads from. It is longer than any run of prefixes
// and fields that can precede the length check, and a power of two so that
// masking an index stands in for a bounds check.
type window [32]byte

func (w *window) at(i uint) byte { return w[i%uint(len(w))] }

// Scan measures the instruction at the start of code. If there is none there,
// or it is cut short, Scan returns false and describes one byte with no
// operands, so that a loop can always advance by Len.
//
// Pass the rest of the section rather than a slice cut to size where that is
// possible: the last 32 bytes take a slower path.
func (in *Inst) Scan(code []byte) bool {
	var w *window
	if len(code) >= len(window{}) {
		w = (*window)(code)
	} else {
		w = new(window)
		copy(w[:], code)
	}
	*in = Inst{}

	var i uint
	op := w[0]
	form := oneByte[op]
	for form&prefix != 0 {
		if op&0xf0 == 0x40 {
			in.REX = op & 15
		} else {
			in.REX = 0 // REX counts only when it comes last
			in.Prefixes |= legacyPrefix[op]
		}
		if i++; i == MaxLen {
			return in.reject()
		}
		op = w.at(i)
		form = oneByte[op]
	}
	i++
	if op == 0x0f {
		in.Map = Map0F
		op = w.at(i)
		form = twoByte[op]
		i++
	}
	in.Opcode = op
	if form&special != 0 {
		if form, i = in.scanSpecial(w, i, form); form == xx {
			return in.reject()
		}
	}

	if form&modRM != 0 {
		m := w.at(i)
		i++
		in.ModRM, in.HasModRM = m, true
		if m < 0xc0 {
			disp := dispByMod[m>>6]
			switch {
			case m&7 == 4:
				in.SIB = w.at(i)
				i++
				if m < 0x40 && in.SIB&7 == 5 {
					disp = 4
				}
			case m&0xc7 == 5:
				disp, in.RIPRelative = 4, true
			}
			in.DispOff, in.DispLen = uint8(i), disp
			i += uint(disp)
		}
	}

	imm := uint8(form & immMask)
	if form&immShrinks != 0 && in.Prefixes&OperandSize != 0 && in.REX&REXW == 0 {
		imm = 2
	}
	in.ImmOff, in.ImmLen = uint8(i), imm
	in.Flow, in.Relative = Flow(form>>flowShift), form&relative != 0
	i += uint(imm)
	if i > MaxLen || i > uint(len(code)) {
		return in.reject()
	}
	in.Len = uint8(i)
	return true
}

var dispByMod = [4]uint8{0, 1, 4, 0}

func (in *Inst) reject() bool {
	*in = Inst{Len: 1}
	return false
}

// scanSpecial settles the form of an opcode that its table entry cannot. The
// byte at i follows the opcode; the result gives the offset to go on from.
func (in *Inst) scanSpecial(w *window, i uint, f form) (form, uint) {
	if f == xx {
		return xx, i
	}
	next := w.at(i)
	if in.Map == Map0F {
		return in.scanSpecial0F(next, i, f)
	}
	digit := next >> 3 & 7
	switch op := in.Opcode; op {
	case 0xff:
		return group5[digit], i
	case 0xf6, 0xf7: // of group 3, only test has an immediate
		if digit > 1 {
			return rm, i
		}
	case 0xc7:
		if next == 0xf8 { // xbegin
			return modRM | j4 | immShrinks, i
		}
	case 0xa0, 0xa1, 0xa2, 0xa3:
		in.DispOff, in.DispLen = uint8(i), 8
		if in.Prefixes&AddressSize != 0 {
			in.DispLen = 4
		}
		return no, i + uint(in.DispLen)
	case 0xc4, 0xc5, 0x62:
		return in.scanVector(w, i)
	case 0x8f:
		if next&0x1f >= 8 {
			return in.scanVector(w, i)
		}
	case 0xd5: // REX2: M0 R4 X4 B4 W R3 X3 B3
		if in.REX != 0 || i > 1 && w.at(i-2) == 0x40 {
			return xx, i
		}
		in.REX, in.Map, in.Opcode = next&0x7f, Map(next>>7), w.at(i+1)
		if f = oneByte[in.Opcode]; in.Map == Map0F {
			f = twoByte[in.Opcode]
		}
		switch {
		case f == es || f == pf:
			return xx, i
		case f&special != 0:
			return in.scanSpecial(w, i+2, f)
		}
		return f, i + 2
	default: // B8 to BF
		if in.REX&REXW != 0 {
			return 8, i
		}
	}
	return f, i
}

func (in *Inst) scanSpecial0F(next byte, i uint, f form) (form, uint) {
	switch in.Opcode {
	case 0x38:
		in.Map, in.Opcode = Map0F38, next
		return rm, i + 1
	case 0x3a:
		in.Map, in.Opcode = Map0F3A, next
		return rb, i + 1
	case 0x78: // SSE4a's extrq and insertq share vmread's opcode
		if in.Prefixes&(OperandSize|RepNE) != 0 {
			return modRM | 2, i
		}
	default: // moves of control and debug registers ignore the mod field
		in.ModRM, in.HasModRM = next|0xc0, true
		return no, i + 1
	}
	return f, i
}

// scanVector reads the payload of a VEX, EVEX or XOP prefix, and the opcode.
func (in *Inst) scanVector(w *window, i uint) (form, uint) {
	p0, p1 := w.at(i), w.at(i+1)
	in.Encoding, in.Map, in.REX = VEX, Map(p0&0x1f), ^p0>>5|p1>>7<<3
	switch in.Opcode {
	case 0xc5:
		in.Map, in.REX, p1 = Map0F, ^p0>>5&REXR, p0
		i++
	case 0xc4:
		i += 2
	case 0x8f:
		in.Encoding = XOP
		i += 2
	default:
		in.Encoding, in.Map = EVEX, Map(p0&7)
		in.REX |= ^p0&0x10<<2 | p0&8<<1 | ^p1&4<<3
		i += 3
	}
	in.Prefixes |= impliedPrefix[p1&3]
	in.Opcode = w.at(i)
	return vectorForm(in.Encoding, in.Map, in.Opcode, w.at(i+1)), i + 1
}

var impliedPrefix = [4]Prefix{0, OperandSize, Rep, RepNE}

func vectorForm(e Encoding, m Map, op, next byte) form {
	switch {
	case e == XOP && m == 8, m == Map0F3A:
		return rb
	case e == XOP && m == 9, m == Map0F38, e == EVEX && (m == 5 || m == 6):
		return rm
	case e == XOP && m == 10:
		return modRM | 4
	case m == Map0F && op == 0x77: // vzeroupper and vzeroall
		return no
	case m == Map0F && twoByte[op] == rb:
		return rb
	case m == Map0F:
		return rm
	case e == EVEX && m == 4: // APX's promoted integer instructions
		switch op {
		case 0x24, 0x2c, 0x6b, 0x80, 0x83, 0xc0, 0xc1:
			return rb
		case 0x69, 0x81:
			return rz
		case 0xf6, 0xf7:
			if next>>3&7 <= 1 {
				return oneByte[op]
			}
		}
		return rm
	}
	return xx
}

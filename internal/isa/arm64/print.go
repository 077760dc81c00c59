package arm64

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/arch/arm64/arm64asm"
)

// A Printer writes instructions in GNU syntax. The zero value is ready. It is
// not safe for concurrent use, and is worth keeping: arm64asm searches its
// table from the top for each instruction, so its answers are remembered.
type Printer struct {
	texts map[Inst]string
}

// maxTexts bounds what a Printer remembers.
const maxTexts = 1 << 18

// Append appends the text of the instruction at the start of code, whose
// address is pc, and returns its length: Len, or what is left of code.
//
// A name, if not empty, replaces the address of a Relative instruction, the
// constant of an Offset, or the immediate of movz or movk; on any other it is a
// comment. What cannot be printed is shown as ".inst" or ".byte".
func (p *Printer) Append(dst, code []byte, pc uint64, name string) ([]byte, int) {
	if len(code) < Len {
		return fmt.Appendf(dst, ".byte  %s", strings.ReplaceAll(fmt.Sprintf("% #x", code), " ", ",")), len(code)
	}
	in := At(code)
	if form, target := in.Relative(pc); form != None {
		if head, _, ok := strings.Cut(p.text(in&^Inst(form.Mask())), ".+"); ok {
			if dst = append(dst, head...); name != "" {
				return append(dst, name...), Len
			}
			return appendHex(dst, target), Len
		}
	}
	if o, ok := in.Offset(); ok && (name != "" || o.Value != 0) {
		if head, _, ok := strings.Cut(p.text(in&^OffsetMask|1<<10), ", #"); ok && o.Op != Prefetch {
			return appendOffset(append(dst, head...), o, name), Len
		}
	}
	if name != "" && in&0x5f800000 == 0x52800000 { // movz and movk
		if head, tail, ok := strings.Cut(p.text(in&^0x1fffe0|1<<29), "#0x0"); ok {
			mnemonic := [2]string{"movz", "movk"}[in.bits(29, 1)]
			return fmt.Append(dst, mnemonic, head[len(mnemonic):], name, tail), Len
		}
	}
	if text := p.text(in); text != "" {
		dst = append(dst, text...)
	} else {
		dst = fmt.Appendf(dst, ".inst  0x%08x", uint32(in))
	}
	if name != "" {
		dst = append(append(dst, "  // "...), name...)
	}
	return dst, Len
}

func appendHex(dst []byte, v uint64) []byte { return strconv.AppendUint(append(dst, "0x"...), v, 16) }

func appendOffset(dst []byte, o Offset, name string) []byte {
	switch dst = append(dst, ", "...); {
	case name != "":
		dst = append(dst, name...)
	case o.Op == Add:
		dst = appendHex(append(dst, '#'), uint64(o.Value))
	default:
		dst = strconv.AppendUint(append(dst, '#'), uint64(o.Value), 10)
	}
	if o.Op != Add {
		dst = append(dst, ']')
	}
	return dst
}

// text returns nothing for an instruction that cannot be printed.
func (p *Printer) text(in Inst) string {
	text, ok := p.texts[in]
	if !ok {
		if p.texts == nil || len(p.texts) == maxTexts {
			p.texts = make(map[Inst]string)
		}
		if text = in.describeNewer(); text == "" {
			text = in.describe()
		}
		if mnemonic, operands, _ := strings.Cut(text, " "); operands != "" {
			operands = strings.ReplaceAll(strings.ReplaceAll(operands, ", ", ","), ",", ", ")
			text = mnemonic + "       "[min(len(mnemonic), 6):] + operands
		}
		p.texts[in] = text
	}
	return text
}

func (in Inst) describe() string {
	decoded, err := arm64asm.Decode([]byte{byte(in), byte(in >> 8), byte(in >> 16), byte(in >> 24)})
	if err != nil {
		return ""
	}
	return strings.NewReplacer("{ ", "{", " }", "}", " - ", "-", ", #0, mul vl", "", "s3_3_c13_c0_2", "tpidr_el0",
		"s3_3_c4_c4_0", "fpcr", "s3_3_c4_c4_1", "fpsr").Replace(strings.TrimSpace(arm64asm.GNUSyntax(decoded)))
}

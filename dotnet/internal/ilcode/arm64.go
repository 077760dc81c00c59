package ilcode

import (
	"bytes"
	"encoding/hex"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
)

// appendARM64Operands relies on the compiler following each adrp with the
// instruction that completes it. Any other adrp is compared as a number.
func appendARM64Operands(dst []operand, text []byte, pc uint64) []operand {
	for at := 0; at+arm64.Len <= len(text); at += arm64.Len {
		in := arm64.At(text[at:])
		form, target := in.Relative(pc + uint64(at))
		ref := refField{Offset: uint32(at), Width: arm64.Len, Mask: form.Mask()}
		if form == arm64.ADRP {
			ref.Kind = code.Page
			if low, ok := completion(text[at+arm64.Len:]); ok && low.Base == in.Rd() {
				target += uint64(low.Value)
				second := refField{Offset: uint32(at + arm64.Len), Width: arm64.Len, Kind: code.PageOffset, Mask: arm64.OffsetMask}
				dst = append(dst, operand{ref, target, unknownSize}, operand{second, target, unknownSize})
			} else {
				dst = append(dst, operand{ref, target | notAnAddress, unknownSize})
			}
		} else if form != arm64.None && target-pc >= uint64(len(text)) {
			dst = append(dst, operand{ref, target, unknownSize})
		}
	}
	return dst
}

// notAnAddress puts a number beyond any image.
const notAnAddress = 1 << 62

func completion(text []byte) (arm64.Offset, bool) {
	if len(text) < arm64.Len {
		return arm64.Offset{}, false
	}
	return arm64.At(text).Offset()
}

// arm64Length reads a function's length from its unwind data, which is in the
// format of Windows' .xdata on every system.
func (c *compiled) arm64Length(unwind uint32) uint32 {
	if unwind&3 != 0 { // the data is packed into the word itself
		return unwind >> 2 & 0x7ff * arm64.Len
	}
	data, _ := c.File.From(unwind) // a fault shows when the frame is described
	in := binread.New("unwind info", data)
	return in.U32() & 0x3ffff * arm64.Len
}

// addARM64Frame gives the unwind and GC info as bytes. They hold no addresses, so
// that is enough to compare them.
func (l *loader) addARM64Frame(block int, rva uint32) error {
	start := code.At(block, 0)
	if rva&3 != 0 {
		l.f.AddFact(code.EH, "packed unwind", l.flags(&otherFlags, rva), start)
		return nil
	}
	data, err := l.image.From(rva)
	if err != nil {
		return err
	}
	const singleEpilog = 1 << 21
	in := binread.New("unwind info", data)
	header := in.U32()
	epilogs, words := header>>22&0x1f, header>>27
	if header>>22 == 0 {
		extended := in.U32()
		epilogs, words = extended&0xffff, extended>>16&0xff
	}
	if header&singleEpilog == 0 {
		words += epilogs
	}
	in.Skip(4 * uint64(words))
	l.f.AddFact(code.EH, "unwind", hex.EncodeToString(data[:in.Offset()]), start)
	if in.Skip(4); block > 0 || in.Err() != nil { // past the address of the runtime's handler
		return in.Err()
	}
	info, err := l.untilNext(rva + uint32(in.Offset()))
	l.f.AddFact(code.GC, "encoded", hex.EncodeToString(bytes.TrimRight(info, "\x00")))
	return err
}

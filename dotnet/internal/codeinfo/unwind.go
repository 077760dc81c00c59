package codeinfo

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// UnwindInfo is a Windows x64 UNWIND_INFO, which CoreCLR uses on Linux as well.
// A method's body and each of its funclets have one.
type UnwindInfo struct {
	// Raw is the header and the codes. It holds no addresses.
	Raw []byte
	// Size is the distance to what follows: Raw, padding, and the address of the
	// personality routine. In a ReadyToRun image the GC info starts there.
	Size int

	codes []unwindCode // the prolog's last step comes first
}

type unwindCode struct {
	end      uint8 // the offset just after the instruction
	op       uint8
	register x86.Reg
	value    int64
}

// UNWIND_OP_CODES, from the runtime's inc/win64unwind.h.
const (
	opPush          = 0
	opAllocLarge    = 1
	opAllocSmall    = 2
	opSetFrame      = 3
	opSave          = 4
	opSaveFar       = 5
	opSaveXMM       = 8
	opSaveXMMFar    = 9
	opSetFrameLarge = 11 // CoreCLR's own, for Unix
)

// ParseUnwindInfo decodes the unwind info at the start of data.
func ParseUnwindInfo(data []byte) (UnwindInfo, error) { return parseUnwindInfo(data, nil) }

func parseUnwindInfo(data []byte, spare []unwindCode) (UnwindInfo, error) {
	if len(data) < 4 || len(data) < 4+2*int(data[2]) {
		return UnwindInfo{}, fmt.Errorf("unwind info: %w", ErrShort)
	}
	if version := data[0] & 7; version != 1 {
		return UnwindInfo{}, fmt.Errorf("unwind info: unknown version %d", version)
	}
	u := UnwindInfo{Raw: data[:4+2*int(data[2])], codes: slices.Grow(spare[:0], int(data[2]))}
	u.Size = (len(u.Raw) + 3) &^ 3
	switch flags := data[0] >> 3; {
	case flags&4 != 0:
		u.Size += 12 // a cold part has its hot part's RUNTIME_FUNCTION
	case flags&3 != 0:
		u.Size += 4
	}
	r := bitReader{data: u.Raw[4:]}
	for r.err == nil && r.pos < 8*len(r.data) {
		word := r.bits(16)
		c := unwindCode{end: uint8(word), op: uint8(word >> 8 & 15), register: x86.Reg(word >> 12)}
		switch c.op {
		case opPush:
		case opAllocSmall:
			c.value = int64(c.register)*8 + 8
		case opAllocLarge:
			c.op, c.value = opAllocSmall, operand(&r, c.register != 0, 8)
		case opSetFrame:
			c.register, c.value = x86.Reg(data[3]&15), int64(data[3]>>4)*16
		case opSetFrameLarge:
			c.op, c.register, c.value = opSetFrame, x86.Reg(data[3]&15), int64(r.bits(32))*16
		case opSave, opSaveFar:
			c.op, c.value = opSave, operand(&r, c.op == opSaveFar, 8)
		case opSaveXMM, opSaveXMMFar:
			c.op, c.value = opSaveXMM, operand(&r, c.op == opSaveXMMFar, 16)
		default:
			return UnwindInfo{}, fmt.Errorf("unwind info: unknown operation %d", c.op)
		}
		u.codes = append(u.codes, c)
	}
	if r.err != nil {
		return UnwindInfo{}, errors.New("unwind info: the last code lacks its operand")
	}
	return u, nil
}

// operand reads 32 bits as they are, or 16 bits to be scaled.
func operand(r *bitReader, far bool, scale int64) int64 {
	if far {
		return int64(r.bits(32))
	}
	return int64(r.bits(16)) * scale
}

// FrameAt returns the frame before the instruction at an offset from the function's
// start. It does not hold in an epilog, which has no codes: see EpilogFrame.
func (u UnwindInfo) FrameAt(offset uint32) x86.Frame {
	frame := x86.Entry()
	for i := len(u.codes) - 1; i >= 0 && uint32(u.codes[i].end) <= offset; i-- {
		switch c := u.codes[i]; c.op {
		case opPush:
			frame.Apply(x86.Effect{Op: x86.Push, From: c.register})
		case opAllocSmall:
			frame.Apply(x86.Effect{Op: x86.Add, To: x86.RSP, From: x86.RSP, N: -c.value})
		case opSetFrame: // only a method whose rsp will move has this code
			frame.Apply(x86.Effect{Op: x86.Add, To: c.register, From: x86.RSP, N: c.value})
		case opSave:
			frame.Saved[c.register] = frame.Depth - int32(c.value)
		}
	}
	return frame
}

// EpilogFrame returns the frame before the first instruction of code, if that is in
// an epilog that has released its locals: pops, then a return or a tail call.
// The code lies at offset in a method of the given size.
func EpilogFrame(code []byte, offset, size uint32) (x86.Frame, bool) {
	var popped []x86.Reg
	for in := range x86.Each(code, uint64(offset)) {
		if e := in.Effect(in.Code); e.Op == x86.Pop {
			popped = append(popped, e.To)
			continue
		}
		if !leaves(in, size) {
			break
		}
		frame := x86.Entry()
		for _, register := range slices.Backward(popped) {
			frame.Apply(x86.Effect{Op: x86.Push, From: register})
		}
		return frame, true
	}
	return x86.Frame{}, false
}

// leaves reports whether the instruction is a return or a tail call.
func leaves(in *x86.Placed, size uint32) bool {
	switch in.Flow {
	case x86.Jump: // one to the prolog is a call of the method itself
		target, _ := in.Target(in.Code, in.Addr)
		return in.ImmLen == 4 && (target == 0 || target >= uint64(size))
	case x86.IndirectJump: // a needless REX.W tells a tail call from the jump of a switch
		return in.RIPRelative || in.REX&x86.REXW != 0
	}
	return in.Flow == x86.Return
}

// PrologSize returns the length of the instructions that build the frame.
func (u UnwindInfo) PrologSize() int {
	if len(u.Raw) < 2 {
		return 0
	}
	return int(u.Raw[1])
}

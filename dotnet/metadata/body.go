package metadata

import (
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/sonde-tools/sonde/internal/binread"
)

// A Body is a method's IL and what goes with it (II.25.4).
type Body struct {
	Code       []byte
	MaxStack   uint16
	InitLocals bool
	Locals     Token // a StandAloneSig, or nil
	Clauses    []Clause

	HeaderSize int // the bytes before Code
	Size       int // of the whole: header, code and clauses
}

// A Clause is one exception handler. Offsets are into the body's Code.
type Clause struct {
	Kind                     ClauseKind
	TryStart, TryEnd         uint32
	HandlerStart, HandlerEnd uint32
	Class                    Token  // what a Catch clause catches
	FilterStart              uint32 // where a Filter clause's test begins
}

// A ClauseKind is the kind of an exception handler.
type ClauseKind uint32

// The kinds of handler.
const (
	Catch   ClauseKind = 0
	Filter  ClauseKind = 1
	Finally ClauseKind = 2
	Fault   ClauseKind = 4
)

func (k ClauseKind) String() string {
	switch k {
	case Catch:
		return "catch"
	case Filter:
		return "filter"
	case Finally:
		return "finally"
	case Fault:
		return "fault"
	}
	return fmt.Sprintf("handler %#x", uint32(k))
}

const (
	formatMask   = 0x03
	tinyFormat   = 0x02
	fatFormat    = 0x03
	moreSections = 0x08
	initLocals   = 0x10

	sectionEH   = 0x01
	sectionFat  = 0x40
	sectionMore = 0x80
)

// ParseBody reads the method body that data starts with. Its address decides
// how the clauses are aligned.
func ParseBody(data []byte, rva uint32) (Body, error) {
	in := binread.New("method body", data)
	var b Body
	switch flags := in.U8(); flags & formatMask {
	case tinyFormat:
		b.MaxStack, b.HeaderSize = 8, 1
		b.Code = in.Bytes(uint64(flags >> 2))
	case fatFormat:
		b.HeaderSize = int(in.U8()>>4) * 4
		b.MaxStack, b.InitLocals = in.U16(), flags&initLocals != 0
		size := in.U32()
		b.Locals = Token(in.U32())
		if b.HeaderSize < int(in.Offset()) {
			in.Failf("a fat header cannot be %d bytes long", b.HeaderSize)
		}
		in.Seek(uint64(b.HeaderSize))
		b.Code = in.Bytes(uint64(size))
		for more := flags&moreSections != 0; more && in.Err() == nil; {
			more = b.readSection(&in, rva)
		}
	default:
		in.Failf("%#x starts no header", flags)
	}
	if err := in.Err(); err != nil {
		return Body{}, err
	}
	b.Size = int(in.Offset())
	return b, nil
}

// readSection reads one data section, and reports whether another follows.
func (b *Body) readSection(in *binread.Reader, rva uint32) bool {
	in.Skip(-(uint64(rva) + in.Offset()) & 3)
	header := in.U32()
	fat := header&sectionFat != 0
	size, clauseSize := int(header>>8), 24
	if !fat {
		size, clauseSize = size&0xff, 12
	}
	if header&sectionEH == 0 {
		in.Skip(uint64(max(size-4, 0)))
		return header&sectionMore != 0
	}
	// Some compilers leave the header out of the size; dividing serves both.
	for n := size / clauseSize; n > 0 && in.Err() == nil; n-- {
		var c Clause
		if fat {
			c = Clause{Kind: ClauseKind(in.U32()), TryStart: in.U32(), TryEnd: in.U32(), HandlerStart: in.U32(), HandlerEnd: in.U32()}
		} else {
			c = Clause{
				Kind: ClauseKind(in.U16()), TryStart: uint32(in.U16()), TryEnd: uint32(in.U8()),
				HandlerStart: uint32(in.U16()), HandlerEnd: uint32(in.U8()),
			}
		}
		c.TryEnd += c.TryStart
		c.HandlerEnd += c.HandlerStart
		switch extra := in.U32(); c.Kind {
		case Catch:
			c.Class = Token(extra)
		case Filter:
			c.FilterStart = extra
		}
		b.Clauses = append(b.Clauses, c)
	}
	return header&sectionMore != 0
}

// An Opcode is an IL operation. Those of two bytes are 0xfe00 and up.
type Opcode uint16

func (op Opcode) index() int { return int(op&0x1ff) | int(op>>15)<<8 }

// String returns the mnemonic, or "" if there is no such operation.
func (op Opcode) String() string { return opcodes[op.index()].name }

// Operand returns the kind of operand that follows the opcode.
func (op Opcode) Operand() OperandKind { return opcodes[op.index()].operand }

// An OperandKind is the form of an instruction's operand.
type OperandKind uint8

// The kinds of operand.
const (
	OperandNone OperandKind = iota
	OperandInt8
	OperandInt32
	OperandInt64
	OperandUint8 // an argument's or local's index, or a prefix's flags
	OperandUint16
	OperandFloat32
	OperandFloat64
	OperandToken
	OperandBranch8 // a distance from the end of the instruction
	OperandBranch32
	OperandSwitch // a count, and that many four-byte distances
)

var operandSizes = [...]uint8{
	OperandInt8: 1, OperandInt32: 4, OperandInt64: 8, OperandUint8: 1, OperandUint16: 2, OperandFloat32: 4,
	OperandFloat64: 8, OperandToken: 4, OperandBranch8: 1, OperandBranch32: 4, OperandSwitch: 4,
}

// An Instruction is one IL instruction.
type Instruction struct {
	Opcode  Opcode
	Len     int    // in bytes, with the operand
	Operand []byte // little-endian
}

// Token returns the operand of an instruction that takes an [OperandToken].
func (in Instruction) Token() Token { return Token(binary.LittleEndian.Uint32(in.Operand)) }

// DecodeInstruction reads the instruction that code starts with. It reports
// false for an opcode that does not exist or an operand that is cut short.
func DecodeInstruction(code []byte) (Instruction, bool) {
	if len(code) == 0 {
		return Instruction{}, false
	}
	op, start := Opcode(code[0]), 1
	if op == 0xfe && len(code) > 1 {
		op, start = 0xfe00|Opcode(code[1]), 2
	}
	info := &opcodes[op.index()]
	end := int64(start) + int64(operandSizes[info.operand])
	if info.operand == OperandSwitch && end <= int64(len(code)) {
		end += 4 * int64(binary.LittleEndian.Uint32(code[start:]))
	}
	if info.name == "" || end > int64(len(code)) {
		return Instruction{}, false
	}
	return Instruction{op, int(end), code[start:end]}, true
}

// SkipPlain passes over instructions that are sound and have no token, from an
// offset in code. It is much quicker than decoding them, and may stop early.
func SkipPlain(code []byte, at int) int {
	for at < len(code) {
		info := &opcodes[code[at]]
		next := at + 1 + int(operandSizes[info.operand])
		if info.operand == OperandToken || info.operand == OperandSwitch || info.name == "" || next > len(code) {
			break
		}
		at = next
	}
	return at
}

// BodyAddress returns the RVA of a method's IL, or zero if it has none.
func (r *Reader) BodyAddress(method Token) uint32 {
	const codeType = 0x3 // zero for IL; otherwise native code, or the runtime's own
	if r.Uint(MethodDefImplFlags, method.Row())&codeType != 0 {
		return 0
	}
	return r.Uint(MethodDefRVA, method.Row())
}

// Tokens yields each token in the body, with the offset of the IL that uses it.
// It stops at an instruction that cannot be decoded.
func (b *Body) Tokens() iter.Seq2[uint32, Token] {
	return func(yield func(uint32, Token) bool) {
		for at := SkipPlain(b.Code, 0); ; at = SkipPlain(b.Code, at) {
			in, ok := DecodeInstruction(b.Code[at:])
			if !ok {
				break
			}
			if in.Opcode.Operand() == OperandToken && !yield(uint32(at), in.Token()) {
				return
			}
			at += in.Len
		}
		for _, c := range b.Clauses {
			if c.Kind == Catch && !yield(c.HandlerStart, c.Class) {
				return
			}
		}
		if !b.Locals.IsNil() {
			yield(0, b.Locals)
		}
	}
}

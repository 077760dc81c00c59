package ilcode

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/binread"
)

// A snapshot holds IL too, so this cannot wait for an assembly to be opened.
func init() { code.Register(CIL, instructionSet{}) }

type instructionSet struct{}

func signed(operand []byte) int64 {
	in := binread.New("operand", operand)
	return in.Int(len(operand))
}

func (instructionSet) Scan(bytes []byte, pc uint64) (out code.Instruction) {
	in, ok := metadata.DecodeInstruction(bytes)
	if !ok {
		return code.Instruction{Len: 1}
	}
	out.Len = in.Len
	if kind := in.Opcode.Operand(); kind == metadata.OperandBranch8 || kind == metadata.OperandBranch32 {
		out.Target, out.Offset, out.Width = pc+uint64(in.Len)+uint64(signed(in.Operand)), 1, uint8(len(in.Operand))
	}
	return out
}

func (instructionSet) AppendText(dst, bytes []byte, pc uint64, operands []code.Operand) []byte {
	in, ok := metadata.DecodeInstruction(bytes)
	if !ok {
		return fmt.Appendf(dst, ".byte %#x", bytes)
	}
	dst = append(dst, in.Opcode.String()...)
	if len(in.Operand) == 0 {
		return dst
	}
	const column = "          "
	dst = append(append(dst, column[min(len(in.Opcode.String()), len(column)):]...), ' ')
	if len(operands) > 0 {
		return append(dst, operands[0].Text...)
	}
	next, le := pc+uint64(in.Len), binary.LittleEndian
	switch in.Opcode.Operand() {
	case metadata.OperandUint8, metadata.OperandUint16:
		return strconv.AppendInt(dst, signed(in.Operand)&(1<<(8*len(in.Operand))-1), 10)
	case metadata.OperandFloat32:
		return strconv.AppendFloat(dst, float64(math.Float32frombits(le.Uint32(in.Operand))), 'g', -1, 32)
	case metadata.OperandFloat64:
		return strconv.AppendFloat(dst, math.Float64frombits(le.Uint64(in.Operand)), 'g', -1, 64)
	case metadata.OperandToken:
		return append(dst, in.Token().String()...)
	case metadata.OperandBranch8, metadata.OperandBranch32:
		return fmt.Appendf(dst, "IL_%04x", next+uint64(signed(in.Operand)))
	case metadata.OperandSwitch:
		dst = append(dst, '(')
		for at := 4; at < len(in.Operand); at += 4 {
			if at > 4 {
				dst = append(dst, ", "...)
			}
			dst = fmt.Appendf(dst, "IL_%04x", next+uint64(signed(in.Operand[at:at+4])))
		}
		return append(dst, ')')
	}
	return strconv.AppendInt(dst, signed(in.Operand), 10)
}

package code

import (
	"fmt"

	"github.com/sonde-tools/sonde/internal/isa/iga"
)

// intelGPUSet has its text from Intel's disassembler, which is a program.
type intelGPUSet struct{}

// Scan gives no targets: branches never leave their section, and count by their bytes.
func (intelGPUSet) Scan(text []byte, _ uint64) Instruction {
	return Instruction{Len: iga.InstructionSize(text)}
}

func (intelGPUSet) AppendText(dst, text []byte, _ uint64, operands []Operand) []byte {
	dst = fmt.Appendf(dst, "% x", text)
	for _, o := range operands {
		dst = append(append(dst, "  // "...), o.Text...)
	}
	return dst
}

func (intelGPUSet) PrintBlock(arch string, b *Block, assembler string) (map[int]string, error) {
	return iga.Listing(assembler, arch, b.Bytes)
}

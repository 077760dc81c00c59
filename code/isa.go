package code

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/internal/isa/iga"
)

// The architectures that are built in.
const (
	AMD64 = "x86-64"
	ARM64 = "arm64"
)

// An InstructionSet splits code into instructions and prints them. It sees only
// bytes, so that a snapshot prints as its source did. It is used from many
// goroutines at once.
type InstructionSet interface {
	// Scan describes the instruction at the start of code, which is not empty
	// and stands at address pc. Len is at least 1 and at most len(code), even
	// for bytes that are no instruction.
	Scan(code []byte, pc uint64) Instruction

	// AppendText appends the text of the instruction that is the whole of code.
	// Each operand's Text goes in place of the field that it covers; one that
	// has no place is appended as a comment. What cannot be printed is shown as
	// bytes.
	AppendText(dst, code []byte, pc uint64, operands []Operand) []byte
}

// A BlockPrinter is an [InstructionSet] whose text comes a block at a time, as
// from an outside program.
type BlockPrinter interface {
	// PrintBlock returns the text of each instruction, by its offset. The
	// listing adds the names of references as comments. After an error, which
	// the listing shows, AppendText is used instead. assembler is the path of
	// the program, or empty for the one on PATH.
	PrintBlock(arch string, b *Block, assembler string) (map[int]string, error)
}

// An Instruction is what the comparison needs to know of one instruction.
type Instruction struct {
	Len int

	// Target is the address that a PC-relative operand names. The operand's
	// field is described as in a [Ref], from the start of the instruction; Width
	// is zero if there is no such operand.
	Target uint64
	Mask   uint32
	Offset uint8
	Width  uint8

	// Jump is not zero for a branch that has a short and a long encoding, and is
	// equal for the two. Such branches are compared by Jump and target alone.
	Jump uint16

	// Padding marks an instruction that assemblers use to align the next one.
	Padding bool
}

// An Operand is the text for a field of an instruction: a name or a label.
type Operand struct {
	Offset int // from the start of the instruction
	Width  int
	Text   string
}

var instructionSets sync.Map

// Register makes set the instruction set of functions whose Arch is name, or is
// name followed by a slash and a variant, as in "intel-gpu/xe-hpg".
func Register(name string, set InstructionSet) { instructionSets.Store(name, set) }

// Lookup returns the instruction set for an Arch, or nil. Code without one is
// still compared, by its bytes and references, and is shown as bytes.
func Lookup(arch string) InstructionSet {
	switch arch {
	case "":
		return nil
	case AMD64:
		return &amd64Set{}
	case ARM64:
		return arm64Set{}
	}
	name, _, _ := strings.Cut(arch, "/")
	if name == iga.Family {
		return intelGPUSet{}
	}
	set, _ := instructionSets.Load(name)
	found, _ := set.(InstructionSet)
	return found
}

// Resolve gives a reference to each PC-relative operand that leaves its block
// and has none yet, and sorts the references. A target in another of f's blocks
// is [Local]. For any other, name is asked; if it is nil or does not know, a
// target inside one of f's constants is that [Constant], and what remains is
// kept as an [Address].
//
// name may add constants to f. The old slices of references are left as they
// were.
func (f *Function) Resolve(name func(address uint64) (Target, bool)) {
	set := Lookup(f.Arch)
	byOffset := func(a, b Ref) int { return cmp.Compare(a.Offset, b.Offset) }
	for i := range f.Blocks {
		b := &f.Blocks[i]
		given := slices.SortedFunc(slices.Values(b.Refs), byOffset)
		refs := slices.Clip(given)
		for at := 0; set != nil && at < len(b.Bytes); {
			in := set.Scan(b.Bytes[at:], b.Address+uint64(at))
			field := uint32(at) + uint32(in.Offset)
			at += in.Len
			if in.Width == 0 || in.Target-b.Address < uint64(len(b.Bytes)) {
				continue
			}
			for len(given) > 0 && given[0].Offset+uint32(given[0].Width) <= field {
				given = given[1:]
			}
			if len(given) == 0 || given[0].Offset >= field+uint32(in.Width) {
				refs = append(refs, Ref{Offset: field, Width: uint16(in.Width), Mask: in.Mask, Target: f.targetOf(in.Target, name)})
			}
		}
		slices.SortFunc(refs, byOffset)
		b.Refs = refs
	}
}

func (f *Function) targetOf(address uint64, name func(uint64) (Target, bool)) Target {
	if t, ok := f.Locate(address); ok {
		return t
	}
	if name != nil {
		if t, ok := name(address); ok {
			return t
		}
	}
	for i := range f.Constants {
		c := &f.Constants[i]
		if offset := address - c.Address; offset < uint64(len(c.Bytes)) {
			return Target{Kind: Constant, Index: int32(i), Offset: int64(offset)}
		}
	}
	return Target{Kind: Address, Offset: int64(address)}
}

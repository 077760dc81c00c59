package arena

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/probe/internal/plan"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// NamePrefix starts the name of the memory file behind every mapping of a trace.
const NamePrefix = "sonde-probes-"

// Owns reports whether a mapping, or an open file, with this path is part of a trace.
func Owns(path string) bool { return strings.HasPrefix(path, "/memfd:"+NamePrefix) }

// Magic starts an arena. It is written last, before any patch.
func Magic(a *arch.Arch) string { return machineOf(a).magic() }

// After the magic, the header has the offset and the size of the description.
const magicSize, headerSize = 16, 64

// ErrUnused is the result of reading an arena that no patch has ever led to.
var ErrUnused = errors.New("the probes were never installed")

// A Description is what an arena says about itself.
type Description struct {
	Arch      *arch.Arch
	Functions []string
	// Rows are in order of address.
	Rows    []Row
	Patches []Patch
}

// A Row tells how to leave a trampoline from one of its instructions.
type Row struct {
	At uint64
	// Resume is the original instruction that does the same from here on. It is
	// 0 in a shared routine, whose caller's row has it.
	Resume uint64
	// Function is an index of Description.Functions.
	Function uint32
	// Depth is how far SP is below the function's.
	Depth uint8
	// Saved is how many registers are on the stack, of a list that each machine has.
	Saved uint8
	Exit  bool
}

// A Patch is a jump written over the module's code. It lies in one page.
type Patch struct {
	Addr       uint64
	Old, New   [plan.JumpLen]byte
	Len, Phase uint8
	// Hop marks a jump that a short one leads to, in the middle of other code.
	Hop bool
}

const (
	countSize, rowSize, patchSize = 4, 23, 21
	// mostSaved bounds Row.Saved on either machine.
	mostSaved = 6
)

// A describer writes a description row by row.
type describer struct {
	out       []byte
	rowsStart int
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func (d *describer) begin(room int, probes []Probe) {
	d.out = binary.LittleEndian.AppendUint32(make([]byte, 0, room), uint32(len(probes)))
	for _, p := range probes {
		d.out = append(append(d.out, p.Name...), 0)
	}
	d.out = append(d.out, make([]byte, countSize)...)
	d.rowsStart = len(d.out)
}

func (d *describer) add(r *Row) {
	le := binary.LittleEndian
	d.out = append(le.AppendUint32(le.AppendUint64(le.AppendUint64(d.out, r.At), r.Resume), r.Function), r.Depth, r.Saved, flag(r.Exit))
}

// end returns the description that is to follow some code, and fills in the code's header but for the magic.
func (d *describer) end(code []byte, patches []Patch) []byte {
	le := binary.LittleEndian
	le.PutUint32(d.out[d.rowsStart-countSize:], uint32((len(d.out)-d.rowsStart)/rowSize))
	out := le.AppendUint32(d.out, uint32(len(patches)))
	for _, p := range patches {
		out = append(append(le.AppendUint64(out, p.Addr), p.Old[:]...), p.New[:]...)
		out = append(out, p.Len, p.Phase, flag(p.Hop))
	}
	le.PutUint32(code[magicSize:], uint32(len(code)))
	le.PutUint32(code[magicSize+4:], uint32(len(out)))
	return out
}

// Read reads the description of the arena in a range of memory.
func Read(a *arch.Arch, memory process.Memory, where process.Range) (*Description, error) {
	m := process.Reader{Memory: memory}
	magic := m.Bytes(where.Start, magicSize)
	offset, size := m.U32(where.Start+magicSize), m.U32(where.Start+magicSize+4)
	switch {
	case m.Err != nil:
		return nil, m.Err
	case magic[0] == 0:
		return nil, ErrUnused
	case string(magic) != Magic(a):
		return nil, advice.Errorf("the probes at %v were made by a newer sonde; use that one", where.Start)
	case uint64(offset)+uint64(size) > where.Size():
		return nil, fmt.Errorf("the description of the probes at %v lies outside their mapping", where.Start)
	}
	r := binread.New(fmt.Sprint("the probes at ", where.Start), m.Bytes(where.Start+process.Addr(offset), int(size)))
	d := &Description{Arch: a, Functions: make([]string, r.Count(uint64(r.U32()), 1))}
	for i := range d.Functions {
		d.Functions[i] = r.CString()
	}
	d.Rows = make([]Row, r.Count(uint64(r.U32()), rowSize))
	for i := range d.Rows {
		row := Row{r.U64(), r.U64(), r.U32(), r.U8(), r.U8(), r.U8() != 0}
		if d.Rows[i] = row; int(row.Function) >= len(d.Functions) || row.Saved > mostSaved {
			r.Failf("row %d is out of range", i)
		}
	}
	d.Patches = make([]Patch, r.Count(uint64(r.U32()), patchSize))
	for i := range d.Patches {
		p := &d.Patches[i]
		p.Addr = r.U64()
		copy(p.Old[:], r.Bytes(plan.JumpLen))
		copy(p.New[:], r.Bytes(plan.JumpLen))
		p.Len, p.Phase, p.Hop = r.U8(), r.U8(), r.U8() != 0
		if p.Len == 0 || p.Len > plan.JumpLen || p.Addr%plan.PageSize+uint64(p.Len) > plan.PageSize {
			r.Failf("patch %d is not a jump within one page", i)
		}
	}
	if err := cmp.Or(m.Err, r.Err()); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Description) row(pc uint64) (Row, error) {
	i, found := slices.BinarySearchFunc(d.Rows, pc, func(r Row, pc uint64) int { return cmp.Compare(r.At, pc) })
	if !found {
		return Row{}, fmt.Errorf("%#x is not an instruction of a trampoline", pc)
	}
	return d.Rows[i], nil
}

// A Way is how to get from inside a trampoline back to the function.
type Way struct {
	Function string
	Exit     bool
	PC, SP   uint64
	Saved    []Saved
}

// A Saved is a register that a probe has put on the stack.
type Saved struct {
	Reg   arch.Reg
	Value uint64
	// FlagMask, if it is not zero, says that Value holds these bits of x86-64's flags instead.
	FlagMask uint64
}

// Leave works out where a thread at pc would be without the trampoline. Going
// there drops what is left of the probe's work, and nothing of the function's.
func (d *Description) Leave(pc, sp uint64, stack process.Memory) (Way, error) {
	row, err := d.row(pc)
	if err != nil {
		return Way{}, err
	}
	m := process.Reader{Memory: stack}
	sp, pc, saved := machineOf(d.Arch).unwind(row, sp, &m)
	if row.Resume == 0 {
		row, err = d.row(pc)
	}
	if err = cmp.Or(m.Err, err); err != nil {
		return Way{}, err
	}
	return Way{d.Functions[row.Function], row.Exit, row.Resume, sp + uint64(row.Depth), saved}, nil
}

// Restore gives a thread's NT_PRSTATUS the registers of a way, but for the PC.
func (d *Description) Restore(way Way, regs []byte) {
	le := binary.LittleEndian
	word := func(reg arch.Reg) []byte { return regs[8*int(d.Arch.PRStatus.Regs[reg]):] }
	for _, s := range way.Saved {
		if s.FlagMask == 0 {
			le.PutUint64(word(s.Reg), s.Value)
		} else {
			le.PutUint64(regs[8*wordFlags:], le.Uint64(regs[8*wordFlags:])&^s.FlagMask|s.Value)
		}
	}
	le.PutUint64(word(d.Arch.SP), way.SP)
}

// Original returns the instruction that a thread at pc can be moved to with no
// other change, if there is one.
func (d *Description) Original(pc uint64) (uint64, bool) {
	row, err := d.row(pc)
	return row.Resume, err == nil && row.Resume != 0 && row.Depth == 0
}

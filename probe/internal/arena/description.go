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
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/probe/internal/plan"
	"github.com/sonde-tools/sonde/process"
)

// NamePrefix starts the name of the memory file behind every mapping of a trace.
const NamePrefix = "sonde-probes-"

// Owns reports whether a mapping, or an open file, with this path is part of a trace.
func Owns(path string) bool { return strings.HasPrefix(path, "/memfd:"+NamePrefix) }

// Magic starts an arena. It is written last, before any patch. The digit is the
// format's version: a later sonde has to read what an earlier one left behind.
const Magic = "sonde probes 1\n\x00"

// After the magic, the header has the offset and the size of the description.
const headerSize = 64

// ErrUnused is the result of reading an arena that no patch has ever led to.
var ErrUnused = errors.New("the probes were never installed")

// A Description is what an arena says about itself.
type Description struct {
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
	// Saved is how many of the Saved registers a routine has on the stack.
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

// Target is where a long jump goes.
func (p *Patch) Target() uint64 {
	return p.Addr + plan.JumpLen + uint64(int32(binary.LittleEndian.Uint32(p.New[1:])))
}

const rowSize, patchSize = 23, 21

// appendTo adds the description to an arena's code, and fills in the header but for the magic.
func (d *Description) appendTo(out []byte) []byte {
	le, start := binary.LittleEndian, len(out)
	flag := func(set bool) byte {
		if set {
			return 1
		}
		return 0
	}
	out = le.AppendUint32(out, uint32(len(d.Functions)))
	for _, name := range d.Functions {
		out = append(append(out, name...), 0)
	}
	out = le.AppendUint32(out, uint32(len(d.Rows)))
	for _, r := range d.Rows {
		out = le.AppendUint32(le.AppendUint64(le.AppendUint64(out, r.At), r.Resume), r.Function)
		out = append(out, r.Depth, r.Saved, flag(r.Exit))
	}
	out = le.AppendUint32(out, uint32(len(d.Patches)))
	for _, p := range d.Patches {
		out = append(append(le.AppendUint64(out, p.Addr), p.Old[:]...), p.New[:]...)
		out = append(out, p.Len, p.Phase, flag(p.Hop))
	}
	le.PutUint32(out[len(Magic):], uint32(start))
	le.PutUint32(out[len(Magic)+4:], uint32(len(out)-start))
	return out
}

// Read reads the description of the arena in a range of memory.
func Read(memory process.Memory, where process.Range) (*Description, error) {
	m := process.Reader{Memory: memory}
	magic := m.Bytes(where.Start, len(Magic))
	offset, size := m.U32(where.Start+process.Addr(len(Magic))), m.U32(where.Start+process.Addr(len(Magic)+4))
	switch {
	case m.Err != nil:
		return nil, m.Err
	case magic[0] == 0:
		return nil, ErrUnused
	case string(magic) != Magic:
		return nil, advice.Errorf("the probes at %v were made by a newer sonde; use that one", where.Start)
	case uint64(offset)+uint64(size) > where.Size():
		return nil, fmt.Errorf("the description of the probes at %v lies outside their mapping", where.Start)
	}
	r := binread.New(fmt.Sprint("the probes at ", where.Start), m.Bytes(where.Start+process.Addr(offset), int(size)))
	d := &Description{Functions: make([]string, r.Count(uint64(r.U32()), 1))}
	for i := range d.Functions {
		d.Functions[i] = r.CString()
	}
	d.Rows = make([]Row, r.Count(uint64(r.U32()), rowSize))
	for i := range d.Rows {
		row := Row{r.U64(), r.U64(), r.U32(), r.U8(), r.U8(), r.U8() != 0}
		if d.Rows[i] = row; int(row.Function) >= len(d.Functions) || int(row.Saved) > len(Saved) {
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
		if p.Len == 0 || p.Len > plan.JumpLen || p.Addr%pageSize+uint64(p.Len) > pageSize {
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
	// Saved holds the values of as many of the Saved registers.
	Saved []uint64
}

// Leave works out where a thread at pc would be without the trampoline. Going
// there drops what is left of the probe's work, and nothing of the function's.
func (d *Description) Leave(pc, sp uint64, stack process.Memory) (Way, error) {
	var saved []uint64
	row, err := d.row(pc)
	if err == nil && row.Resume == 0 {
		m := process.Reader{Memory: stack}
		sp += 8 * uint64(row.Saved)
		for i := range uint64(row.Saved) {
			saved = append(saved, m.U64(process.Addr(sp-8-8*i)))
		}
		row, err = d.row(m.U64(process.Addr(sp)))
		sp, err = sp+8, cmp.Or(m.Err, err)
	}
	if err != nil {
		return Way{}, err
	}
	return Way{d.Functions[row.Function], row.Exit, row.Resume, sp + uint64(row.Depth), saved}, nil
}

// Restore calls set for each saved register but Flags, and returns flags with those restored.
func (w *Way) Restore(flags uint64, set func(x86.Reg, uint64)) uint64 {
	const fromAH, overflowBit = 0xd5, 11 // SF, ZF, AF, PF and CF
	for i, value := range w.Saved {
		if Saved[i] == Flags {
			flags = flags&^(fromAH|1<<overflowBit) | value>>8&fromAH | value&1<<overflowBit
		} else {
			set(Saved[i], value)
		}
	}
	return flags
}

// Original returns the instruction that a thread at pc can be moved to with no
// other change, if there is one.
func (d *Description) Original(pc uint64) (uint64, bool) {
	row, err := d.row(pc)
	return row.Resume, err == nil && row.Resume != 0 && row.Depth == 0
}

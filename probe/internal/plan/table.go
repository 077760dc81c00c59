package plan

import (
	stdelf "debug/elf"
	"encoding/binary"
	"slices"

	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// markIndirectJumps marks every place that an indirect jump might lead to within
// the function, and tells tail calls from the jumps of a switch. A jump table has
// no size, so whatever the function refers to is read as one; a false entry only
// keeps an instruction in place. pointers are the relocated pointers into the function.
func (b *body) markIndirectJumps(pointers []uint64) {
	mayStayInside := func(in inst) bool { return in.Flow == x86.IndirectJump && !in.RIPRelative }
	hasTable, hasLabel := false, false
	if slices.ContainsFunc(b.insts, mayStayInside) {
		hasPointers := len(pointers) > 0
		for _, p := range pointers {
			b.markRoot(p)
		}
		for i := range b.insts {
			in := &b.insts[i]
			switch addr, ok := b.address(&in.Inst.Inst, in.Code, in.Addr); {
			case !ok || in.Relative || addr == b.start():
			case b.at(addr) != nil:
				hasLabel = b.markRoot(addr)
			default:
				hasTable = b.markTable(addr, 4) || hasTable
				hasPointers = b.file.Type == stdelf.ET_EXEC && b.markTable(addr, 8) || hasPointers
			}
		}
		if hasLabel && !hasPointers {
			b.opaque = "it computes where it jumps to"
		}
		hasTable = hasTable || hasPointers
	}
	for i := range b.insts {
		in := &b.insts[i]
		if in.Flow != x86.IndirectJump {
			continue
		}
		switch inFrame := b.inFrame(in.Addr); {
		case inFrame && !hasTable && !in.RIPRelative:
			b.opaque = "it jumps through a table that cannot be found"
		case !inFrame:
			memory, isMemory := in.Memory()
			in.Exit = !hasTable || isMemory && memory.Index == x86.NoReg || b.followsEpilogue(i)
		}
	}
}

// followsEpilogue reports whether the frame was given up in the same straight run of code.
func (b *body) followsEpilogue(i int) bool {
	for i--; i > 0 && b.insts[i].Flow == x86.Next; i-- {
		if b.inFrame(b.insts[i].Addr) {
			return true
		}
	}
	return false
}

// markTable reads entries of four bytes, relative to the table, or absolute ones
// of eight, and reports whether any leads into the function.
func (b *body) markTable(table uint64, width int) (found bool) {
	// An index that starts above zero puts the address before the table.
	const mostMisses = 8
	data, end, misses := b.file.From(table), next(b.data, table), 0
	for at := 0; at+width <= len(data) && misses <= mostMisses; at += width {
		target := table + uint64(int32(binary.LittleEndian.Uint32(data[at:])))
		if width == 8 {
			target = binary.LittleEndian.Uint64(data[at:])
		}
		switch hit := b.markRoot(target); {
		case hit:
			found, misses = true, 0
		case table+uint64(at) >= end: // something else starts here
			return found
		case !b.isCode(target) && (target != 0 || !found):
			misses++
		}
	}
	return found
}

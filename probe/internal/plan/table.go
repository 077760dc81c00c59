package plan

import (
	"encoding/binary"

	"github.com/sonde-tools/sonde/internal/isa"
)

// followsEpilogue reports whether the frame was given up in the same straight run of code.
func (b *body) followsEpilogue(i int) bool {
	for i--; i > 0 && b.insts[i].Flow == isa.Next; i-- {
		if b.hasFrame(b.insts[i].Addr) {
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
	data, misses := b.file.From(table), 0
	if len(data) < width {
		return false
	}
	end := next(b.data, table)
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

package vm

import "github.com/sonde-tools/sonde/internal/binread"

// Before V8 14, Maglev's code has an empty position table. But each call has a safepoint, which names
// the exit that the call would deoptimise by, and the relocations have a position for each exit.

// callPositions returns the positions of the calls in Maglev's code, by the offsets of their return addresses.
func (h *Heap) callPositions(id codeID) map[int]position {
	relocations, _ := h.byteArray(h.field(Value(id.Start)-Value(h.stream.header)+objectTag, streamRelocations))
	exits := exitPositions(relocations, h.deoptOffsetMode)

	// src/codegen/maglev-safepoint-table.h. The table follows the instructions.
	const headerSize, mostEntries = 16, 1 << 20
	header := binread.New("safepoints", h.Bytes(id.End, headerSize))
	header.Skip(4) // the number of stack slots
	count, config := int(min(header.U32(), mostEntries)), int(header.U32())
	hasExits, registersSize, pcSize, indexSize := config&1 != 0, config>>1&7, config>>4&7, config>>7&7
	if !hasExits || pcSize == 0 {
		return nil
	}
	entrySize := pcSize + indexSize + pcSize + 1 + registersSize
	calls := map[int]position{}
	for table := h.Bytes(id.End+headerSize, count*entrySize); len(table) > 0; table = table[entrySize:] {
		exit := littleEndian(table[pcSize+indexSize:][:pcSize]) - 1
		calls[littleEndian(table[:pcSize])] = exits[exit]
	}
	return calls
}

func littleEndian(b []byte) (n int) {
	for i, c := range b {
		n |= int(c) << (8 * i)
	}
	return n
}

// exitPositions reads relocations, which run from the last byte to the first (src/codegen/reloc-info.cc).
// The modes that have data are on either side of offsetMode, which is DEOPT_SCRIPT_OFFSET.
func exitPositions(relocations []byte, offsetMode int) map[int]position {
	const (
		tagBits, longTag, shortDeltaBits            = 2, 3, 6
		constPool, offset, inlining, reason, pcJump = -2, 0, 1, 2, 5
	)
	reversed := make([]byte, len(relocations))
	for i, c := range relocations {
		reversed[len(reversed)-1-i] = c
	}
	exits := map[int]position{}
	r := binread.New("relocations", reversed)
	for pc := 0; r.Len() > 0 && r.Err() == nil; {
		first := int(r.U8())
		if first&longTag != longTag {
			pc += first >> tagBits
			continue
		}
		mode := first>>tagBits - offsetMode
		if mode == pcJump {
			pc += int(r.ULEB()) << shortDeltaBits
			continue
		}
		pc += int(r.U8())
		switch {
		case mode == offset:
			exits[pc] |= position(r.U32()+1) << offsetShift
		case mode == inlining:
			exits[pc] |= position(r.U32()+1) << inliningShift
		case mode == reason:
			r.Skip(1)
		case mode >= constPool:
			r.Skip(4)
		}
	}
	return exits
}

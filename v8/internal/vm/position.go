package vm

import "github.com/sonde-tools/sonde/internal/binread"

// A position is a SourcePosition. From the lowest bit: whether it is in V8's own
// C++; 30 bits of offset in the source; and 16 that number the inlined call. Both count from 1, and 0 is none.
type position uint64

const offsetShift, inliningShift = 1, 31

// functionEntry is the offset of a function that has not reached its first bytecode.
const functionEntry = -1

// inSource returns the offset in the script, or -1.
func (p position) inSource() int {
	if p&1 != 0 {
		return -1
	}
	return int(p>>offsetShift&(1<<30-1)) - 1
}

// inlining returns the number of the inlined call that the position is in, or -1.
func (p position) inlining() int { return int(uint16(p>>inliningShift)) - 1 }

// positionAt looks an offset of bytecode or machine code up in a source position
// table, whose entries are the differences in offset and in position from the one before.
func (l *Layout) positionAt(table []byte, offset int) (found position) {
	r := binread.New("source positions", table)
	for at := int64(functionEntry); r.Len() > 0; {
		step := r.ULEB()
		if l.flaggedPositions {
			at += int64(step >> 2)
		} else {
			at += int64(step >> 1) // the sign, which tells statements from expressions, is the lowest bit
		}
		zigzag := r.ULEB()
		if r.Err() != nil {
			return 0
		}
		if at > int64(offset) {
			break
		}
		found += position(zigzag>>1 ^ -(zigzag & 1))
	}
	return found
}

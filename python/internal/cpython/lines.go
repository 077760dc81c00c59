package cpython

// The three formats of a line table. Each function returns the distance from the
// code's first line to that of the instruction at an offset, if it has one.

// lineByIncrements reads co_lnotab, of 3.8 and 3.9: pairs of steps in the bytecode and in the source.
func lineByIncrements(table []byte, offset int) (line int, ok bool) {
	for at := 0; len(table) >= 2; table = table[2:] {
		if at += int(table[0]); at > offset {
			break
		}
		line += int(int8(table[1]))
	}
	return line, true
}

// lineByRanges reads the co_linetable of 3.10: pairs of a range's length and its step in the source.
func lineByRanges(table []byte, offset int) (line int, ok bool) {
	const noLine = -128
	for end := 0; len(table) >= 2; table = table[2:] {
		step := int(int8(table[1]))
		if step != noLine {
			line += step
		}
		if end += int(table[0]); offset < end {
			return line, step != noLine
		}
	}
	return 0, false
}

// lineByLocations reads the co_linetable of 3.11 and later. Only the first byte of an
// entry has its top bit set; it gives the entry's form and how many instructions it covers.
func lineByLocations(table []byte, offset int) (line int, ok bool) {
	const oneLine, noColumns, long, noLine = 10, 13, 14, 15
	end := 0
	for i, b := range table {
		if b&0x80 == 0 {
			continue
		}
		form := int(b >> 3 & 15)
		switch {
		case form == noColumns || form == long:
			line += signedVarint(table[i+1:])
		case oneLine <= form && form < noColumns:
			line += form - oneLine
		}
		if end += unit * int(b&7+1); offset < end {
			return line, form != noLine
		}
	}
	return 0, false
}

// signedVarint reads groups of six bits, the lowest first. The sign is the lowest bit.
func signedVarint(data []byte) int {
	const more, longest = 0x40, 6
	value := 0
	for i, b := range data[:min(len(data), longest)] {
		if value |= int(b&(more-1)) << (6 * i); b&more == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}

package codeinfo

// A Fixup is one slot of a ReadyToRun image's import sections.
type Fixup struct{ Section, Slot uint32 }

// ParseFixups appends the slots that must be filled before a ReadyToRun method
// may run, and reports how many bytes of data list them. Sections, and the slots
// of each, are given as distances, and zero ends a run of them.
func ParseFixups(dst []Fixup, data []byte) ([]Fixup, int, error) {
	r := bitReader{data: data}
	for section := r.nibbles(); r.err == nil; {
		for slot := r.nibbles(); ; {
			dst = append(dst, Fixup{section, slot})
			distance := r.nibbles()
			if distance == 0 {
				break
			}
			slot += distance
		}
		distance := r.nibbles()
		if distance == 0 {
			break
		}
		section += distance
	}
	return dst, (r.pos + 7) / 8, r.err
}

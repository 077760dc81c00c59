package elfcode

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/sonde-tools/sonde/code"
)

// A table is a mark at 32-bit offsets from itself.
type table struct {
	address, end uint64
	owner        uint64 // the function, if it is a jump table

	// fromEntry says that each offset counts from its own place, as some assembly has it.
	fromEntry bool
}

// tableEntry returns what an entry of a table of offsets points at.
func (f *file) tableEntry(table, place uint64) (uint64, bool) {
	if f.isObject() { // where it is a relocation, whose addend makes up for its place
		p := f.pointerAt(place)
		if p == nil {
			return 0, false
		}
		return p.to.address() - (place - table), p.hints&hintRelative != 0 && p.width == 4 && p.to.form != imported
	}
	b := f.from(place)
	if len(b) < 4 {
		return 0, false
	}
	offset := int32(binary.LittleEndian.Uint32(b))
	return table + uint64(offset), offset != 0
}

// entryWidth is 8 for a jump table of the large code model: its entries are those of
// any other, each followed by four bytes of its sign. Those would lead to no code.
func (f *file) entryWidth(t *table) uint64 {
	if f.got == 0 || t.owner == 0 || t.fromEntry || !f.isWideEntry(t.address) || !f.isWideEntry(t.address+8) {
		return 4
	}
	return 8
}

func (f *file) isWideEntry(place uint64) bool {
	offset := int64(f.word(place))
	return offset != 0 && offset == int64(int32(offset))
}

func (f *file) entryOf(t *table, place uint64) (uint64, bool) {
	if t.fromEntry {
		return f.tableEntry(place, place)
	}
	return f.tableEntry(t.address, place)
}

// startsWithColdCases reports whether a table leads to one nameless function, which may
// be a cold part that is not yet joined, and then into the function that takes its address.
func (f *file) startsWithColdCases(address uint64, own span) bool {
	const mostCases = 256
	first, _ := f.tableEntry(address, address)
	cold := f.named.at(first)
	if cold == nil || cold.kind != kindFunction || cold.nameCount > 0 || !f.readsAs(code.Version2) {
		return false
	}
	for i := uint64(1); i < mostCases; i++ {
		if target, ok := f.tableEntry(address, address+4*i); !ok || !cold.has(target) {
			return ok && own.has(target)
		}
	}
	return false
}

// mayBeTableEntry reports whether an object's relocation may count from the start of a
// table, as in ".long .rodata+12-." for the fourth entry. What it leads to is known
// only after readTables; a mark before that would cut off content that nothing then compares.
func (f *file) mayBeTableEntry(p *pointer) bool {
	if p.hints&hintRelative == 0 || p.to.form != bare || !f.readsAs(code.Version2) {
		return false
	}
	r := f.regionAt(p.place)
	return r != nil && r.holdsData() && !f.isIn(classCode, p.to.address())
}

func sortTables(tables []table) {
	slices.SortFunc(tables, func(a, b table) int { return cmp.Or(cmp.Compare(a.address, b.address), cmp.Compare(b.owner, a.owner)) })
}

// readTables makes a pointer of each entry of the tables of offsets. A table has
// no size; it ends at the next mark, or at an entry that leads nowhere.
func (f *file) readTables(all *findings) {
	sortTables(all.tables)
	all.tables = slices.CompactFunc(all.tables, func(a, b table) bool { return a.address == b.address })
	var targets findings
	var entryHints hints
	if f.readsAs(code.Version2) {
		entryHints = hintStart
	}
	total := 0
	for i, t := range all.tables {
		limit := f.regionAt(t.address).end
		if j, _ := slices.BinarySearchFunc(all.marks, t.address+1, func(m mark, a uint64) int { return cmp.Compare(m.address, a) }); j < len(all.marks) {
			limit = min(limit, all.marks[j].address)
		}
		if i+1 < len(all.tables) {
			limit = min(limit, all.tables[i+1].address)
		}
		if it := f.named.at(t.address); it != nil {
			limit = min(limit, it.end)
		} else if next := f.named.before(t.address) + 1; next < len(f.named.all) {
			limit = min(limit, f.named.starts[next])
		}
		if next := f.pointersFrom(t.address); len(next) > 0 && !f.isObject() {
			limit = min(limit, next[0].place)
		}
		var own span
		if it := f.named.at(t.owner); it != nil {
			own = it.span
		}
		width := f.entryWidth(&t)
		for place := t.address; place+width <= limit && (width == 4 || f.isWideEntry(place)); place += width {
			target, ok := f.entryOf(&t, place)
			if t.fromEntry && !ok {
				continue
			}
			r := cmp.Or(f.regionAt(target), f.regionAt(target-1))
			if !ok || r == nil || t.owner != 0 && r.class != classCode || target >= t.address && target <= place {
				break
			}
			if target > place {
				limit = min(limit, target)
			}
			all.tables[i].end, total = place+width, total+1
			switch {
			case t.owner == 0:
				f.note(&targets, &site{to: at(target), hints: entryHints}, 0)
			case !own.has(target):
				f.note(&targets, &site{to: at(target), use: useBranch}, t.owner)
			}
		}
	}
	entries := make([]pointer, 0, total)
	for _, t := range all.tables {
		width := f.entryWidth(&t)
		for place := t.address; place < t.end; place += width {
			if target, ok := f.entryOf(&t, place); ok {
				entries = append(entries, pointer{place: place, to: at(target), kind: code.Relative, width: uint8(width), hints: entryHints})
			}
		}
	}
	f.addPointers(entries)
	for i := 0; i < len(f.pointers) && f.isObject(); i++ {
		if p := &f.pointers[i]; f.mayBeTableEntry(p) { // and was none
			f.note(&targets, &site{to: p.to, hints: hintPassed}, 0)
		}
	}
	if all.add(&targets); len(targets.marks) > 0 {
		all.marks = sortMarks(all.marks)
	}
}

package elfcode

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/code"
)

// A program can walk a section from one end to the other, as C code does with
// __start_hooks and __stop_hooks, and as the loader does with .init_array. Then
// the order of what is in it is part of its meaning. Each such table is a datum.

// findWalkedTables returns the pieces of each table, in order, by its name.
func (f *file) findWalkedTables() map[string][]span {
	tables := map[string][]span{}
	for i := range f.regions {
		if r := &f.regions[i]; f.isWalked(r) {
			name := "(section " + r.section.Name + ")"
			tables[name] = append(tables[name], r.span)
		}
	}
	// A section that is one datum has its order already, unless an object has several of one name.
	maps.DeleteFunc(tables, func(_ string, pieces []span) bool {
		return len(pieces) == 1 && f.isIn(classWhole, pieces[0].start)
	})
	for name, bounded := range f.findBounded() {
		tables["(from "+name+")"] = []span{bounded}
	}
	return tables
}

func (f *file) isWalked(r *region) bool {
	switch {
	case r.size() == 0 || !r.isCustom:
		return false
	case r.class == classWhole:
		return strings.HasSuffix(r.section.Name, "_array") || strings.Contains(r.section.Name, "_array.") || strings.HasSuffix(r.section.Name, "tors")
	case r.class == classCode:
		return f.boundedSections[r.section.Name]
	case !r.holdsData():
		return false
	case f.isObject(), f.stripped:
		return true // the file cannot say that nothing does
	}
	return f.boundedSections[r.section.Name] || f.hasUnreferencedItem(r)
}

// hasUnreferencedItem reports whether a section holds something that only a walk can reach.
func (f *file) hasUnreferencedItem(r *region) bool {
	return slices.ContainsFunc(f.itemsIn(r.span), func(it item) bool { return it.kind == kindDatum && !it.isTaken })
}

func (f *file) itemsIn(s span) []item {
	first, _ := slices.BinarySearch(f.items.starts, s.start)
	end, _ := slices.BinarySearch(f.items.starts, s.end)
	return f.items.all[first:end]
}

// noteBound records a symbol of no size that may stand at one end of a table.
func (f *file) noteBound(n *name) {
	for _, prefix := range [...]string{"__start_", "__stop_"} {
		if section, ok := strings.CutPrefix(n.text, prefix); ok {
			f.boundedSections[section] = true
			return
		}
	}
	if !isMarker(n.text) && !isLabel(n.text) {
		f.bounds[n.text] = n.address
	}
}

// findBounded returns the data between two symbols such as hooks_start and
// hooks_end, which a linker script or assembly defines, by the name of the first.
func (f *file) findBounded() map[string]span {
	found := map[string]span{}
	for name, start := range f.bounds {
		for _, words := range [...][2]string{{"start", "end"}, {"start", "stop"}, {"begin", "end"}} {
			end, ok := f.bounds[strings.Replace(name, words[0], words[1], 1)]
			if r := f.regionAt(start); ok && start < end && r != nil && r.holdsData() && end <= r.end && (r.isCustom || r.span != span{start, end}) {
				found[name] = span{start, end}
			}
		}
	}
	return found
}

// describeWalkedTables adds a datum for each table. loadWalked fills it in.
func (f *file) describeWalkedTables() {
	if !f.readsAs(code.Version2) {
		return
	}
	f.walked = f.findWalkedTables()
	for _, name := range slices.Sorted(maps.Keys(f.walked)) {
		f.extras = append(f.extras, code.Function{Name: name})
	}
}

// loadWalked lists the entries of a table. What is in a named entry is compared where it is named.
func (l *loader) loadWalked(pieces []span) {
	fn := l.function
	for _, piece := range pieces {
		r, items := l.regionAt(piece.start), l.itemsIn(piece)
		if r.class == classWhole || l.stripped && r.data != nil {
			block := &fn.Blocks[fn.AddBlock("", l.shownAddress(piece.start), r.bytes(piece))]
			block.Refs = l.appendPointers(block.Refs, piece, l.pointersIn(piece))
		}
		for i := 0; i < len(items) && r.class != classWhole; i++ {
			if it := &items[i]; it.kind != kindIgnored {
				fn.AddFact(code.Data, "entry", "at "+strconv.FormatUint(it.start-piece.start, 10), l.targetIn(it, it.start))
			}
		}
		fn.AddFact(code.Data, "size", strconv.FormatUint(piece.size(), 10))
	}
}

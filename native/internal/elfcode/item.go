package elfcode

import (
	"cmp"
	stdelf "debug/elf"
	"math/bits"
	"slices"
)

// An item is a function or one of its parts, a variable, or a constant.
type item struct {
	span
	firstName, nameCount int32    // in the file's names; a nameless item has none
	symbol               int32    // in the source: its own, or that of its hot part
	sites                siteList // of code
	part                 uint8    // of its function; zero for the hot part
	kind                 itemKind
	isOpen               bool // a nameless variable whose address is taken, so that it may go on past its end
	isTaken              bool // something does more than call it; known only of aliases and in custom sections
	isInterposable       bool // an export that another file can replace
}

type itemKind uint8

const (
	kindFunction itemKind = iota
	kindDatum
	kindLiteral  // a constant with a made-up name, until it is known whether anything uses it
	kindConstant // compared as part of whatever uses it
	kindIgnored  // describes the layout; referred to by name
)

// An itemList holds items by address. Only strings overlap, by sharing a tail.
type itemList struct {
	all    []item
	starts []uint64

	// buckets narrows a search: it holds the first item that starts in or after
	// each stretch of 1<<shift bytes. The last stretch has no end.
	buckets []int32
	shift   int
}

func newItemList(items []item) itemList {
	byStart := func(a, b item) int { return cmp.Compare(a.start, b.start) }
	if !slices.IsSortedFunc(items, byStart) {
		slices.SortStableFunc(items, byStart)
	}
	l := itemList{all: items, starts: make([]uint64, len(items))}
	if len(items) == 0 {
		return l
	}
	// The last few may be far from the rest, as thread-local variables are.
	first, far := items[0].start, len(items)-1
	for far > 0 && items[far].start-first >= 1<<32 {
		far--
	}
	l.shift = bits.Len64((items[far].start - first) / uint64(len(items)))
	last := (items[far].start - first) >> l.shift
	l.buckets = make([]int32, 0, last+2)
	for i := range items {
		l.starts[i] = items[i].start
		for uint64(len(l.buckets)) <= min(last, (items[i].start-first)>>l.shift) {
			l.buckets = append(l.buckets, int32(i))
		}
	}
	l.buckets = append(l.buckets, int32(len(items)))
	return l
}

// with returns the list with more items, which start where none of its own does.
func (l *itemList) with(more []item) itemList {
	if len(more) == 0 {
		return *l
	}
	old, all := l.all, make([]item, 0, len(l.all)+len(more))
	for _, it := range newItemList(more).all {
		for ; len(old) > 0 && old[0].start < it.start; old = old[1:] {
			all = append(all, old[0])
		}
		all = append(all, it)
	}
	return newItemList(append(all, old...))
}

// before returns the index of the last item that starts at or before an address.
func (l *itemList) before(address uint64) int {
	if len(l.starts) == 0 || l.starts[0] > address {
		return none
	}
	bucket := min((address-l.starts[0])>>l.shift, uint64(len(l.buckets)-2))
	low, high := int(l.buckets[bucket]), int(l.buckets[bucket+1])
	for low < high {
		if mid := (low + high) / 2; l.starts[mid] <= address {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low - 1
}

// at returns the item that holds an address, or nil. An empty item holds its start.
func (l *itemList) at(address uint64) *item {
	if i := l.before(address); i >= 0 && (address < l.all[i].end || address == l.all[i].start) {
		return &l.all[i]
	}
	return nil
}

// gaps calls visit for each part of a region that no item covers.
func (l *itemList) gaps(r *region, visit func(span)) {
	from := r.start
	for i := max(0, l.before(r.start)); i < len(l.all) && l.all[i].start < r.end; i++ {
		if it := &l.all[i]; it.start >= r.start {
			if from < it.start {
				visit(span{from, it.start})
			}
			from = max(it.end, it.start+1)
		}
	}
	if from < r.end {
		visit(span{from, r.end})
	}
}

func (f *file) namesOf(it *item) []name { return f.names[it.firstName : it.firstName+it.nameCount] }

// findNamedItems makes an item of each symbol, and of each function that only
// the unwind table knows.
func (f *file) findNamedItems() {
	items := make([]item, 0, max(len(f.names), len(f.unwind.entries)))
	var open []int // the items that have no size, and reach to the next
	add := func(it item) {
		if last := len(items) - 1; last >= 0 && items[last].end > it.start {
			// A symbol inside another is an entry point, and takes the rest.
			items[last].end, it.end = it.start, max(it.end, items[last].end)
		}
		if it.size() == 0 {
			open = append(open, len(items))
		}
		items = append(items, it)
	}
	covered := func(address uint64) bool { return len(items) > 0 && address < items[len(items)-1].end }

	frames := f.unwind.entries
	addFrames := func(before uint64) {
		for ; len(frames) > 0 && frames[0].start < before; frames = frames[1:] {
			isNew := len(items) == 0 || items[len(items)-1].start < frames[0].start
			if r := f.regionAt(frames[0].start); isNew && !covered(frames[0].start) && r != nil && r.class == classCode {
				add(item{span: span{frames[0].start, min(frames[0].end, r.end)}})
			}
		}
	}
	for first := 0; first < len(f.names); {
		group := sameAddress(f.names[first:])
		it := f.itemOf(group)
		it.firstName, first = int32(first), first+len(group)
		addFrames(it.start)
		if it.size() == 0 && len(frames) > 0 && frames[0].start == it.start && it.kind == kindFunction {
			it.end = min(frames[0].end, f.regionAt(it.start).end)
		}
		isPublic := slices.ContainsFunc(group, func(n name) bool { return f.isPublic(&n) })
		if it.size() > 0 || !covered(it.start) || isPublic {
			add(it)
		}
	}
	addFrames(^uint64(0))

	for _, i := range open {
		it := &items[i]
		r := f.regionAt(it.start)
		if it.end = r.end; i+1 < len(items) {
			it.end = min(it.end, items[i+1].start)
		}
		switch {
		case it.kind == kindFunction:
			it.end = it.start + f.solidLen(r.bytes(it.span))
			if f.isLabelledTable(it) {
				it.kind, it.span = kindDatum, f.withoutPadding(it.span)
			}
		case f.names[it.firstName].kind() != stdelf.STT_NOTYPE && f.names[it.firstName].text != "__dso_handle":
			it.end = it.start // an empty variable
		default:
			it.end = f.trimmed(r, it.span).end
		}
	}
	for i := range f.regions {
		if r := &f.regions[i]; r.class == classWhole && r.size() > 0 {
			f.names = append(f.names, name{text: r.section.Name, address: r.start, size: r.size()})
			items = append(items, item{span: r.span, firstName: int32(len(f.names) - 1), nameCount: 1, kind: kindDatum})
		}
	}
	f.named = newItemList(items)
}

// itemOf makes an item of the names of one address.
func (f *file) itemOf(group []name) item {
	it := item{span: span{group[0].address, group[0].address}, nameCount: int32(len(group)), kind: kindDatum}
	for i := range group {
		it.end = max(it.end, it.start+group[i].size)
	}
	isReal := func(n name) bool { return n.exported || !isLiteral(n.text) }
	switch r := f.regionAt(it.start); {
	case f.golang != nil && isGoLayout(group[0].text):
		it.kind = kindIgnored
	case r.class == classCode && group[0].kind() != stdelf.STT_OBJECT:
		it.kind = kindFunction
	case r.class == classReadOnly && !slices.ContainsFunc(group, isReal):
		it.kind = kindLiteral
	}
	return it
}

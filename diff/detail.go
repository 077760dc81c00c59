package diff

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/wiring/listing"
)

// A detailer makes the details of one pair of sources.
type detailer struct {
	pairing *pairing
	facets  code.Facets
	names   [2]*listing.Names

	assembler string

	spare sync.Pool // of *buffers
}

// buffers are the largest of a view's parts that its detail does not keep.
type buffers struct {
	loaded            [2]code.Function
	others            [2][]item // constants or facts
	pairs, otherPairs []pair
	lines             [2][]item
	keys              [2][]string
	keyText           []byte // which the keys are views of
	lineRows          [2][]int
	lineStarts        [2][]uint64
	labels            []string
	places            []code.Target
}

func newDetailer(p *pairing, facets code.Facets) *detailer {
	return &detailer{
		pairing: p, facets: facets, names: [2]*listing.Names{listing.NewNames(p.a.source), listing.NewNames(p.b.source)},
		spare: sync.Pool{New: func() any { return new(buffers) }},
	}
}

func (d *detailer) of(a, b int32) func() (*Detail, error) {
	return func() (detail *Detail, err error) {
		err = mapfile.Guard(func() error {
			detail = d.detail(a, b)
			return nil
		})
		return detail, err
	}
}

// A view is one function or datum being set beside its counterpart.
type view struct {
	comparer
	*buffers
	pages [2]page
	texts strings.Builder // see keep
}

// keep returns text as a string that shares its allocation with many others.
func (v *view) keep(text []byte) string {
	v.texts.Write(text)
	return v.texts.String()[v.texts.Len()-len(text):]
}

// A page is one side of a view.
type page struct {
	side     *side
	function *code.Function
	writer   listing.Writer
	sources  map[code.Target]string
	lines    []item // of the blocks, in order

	// For each of those but the headings: its position, and its row in the aligned blocks.
	starts []uint64
	rows   []int
}

// rowOf returns the row of the line that starts at a place.
func (p *page) rowOf(t code.Target) (int, bool) {
	i, ok := slices.BinarySearch(p.starts, position(int(t.Index), t.Offset))
	if !ok || t.Kind != code.Local || t.Offset != int64(uint32(t.Offset)) {
		return 0, false
	}
	return p.rows[i], true
}

// An item is a line that is yet to be aligned.
type item struct {
	cursor  listing.Cursor
	fact    *code.Fact
	heading string
}

func (d *detailer) detail(a, b int32) *Detail {
	v := &view{comparer: comparer{pairing: d.pairing, facets: d.facets, final: true}, buffers: d.spare.Get().(*buffers)}
	v.fa, v.fb = v.loaded[0], v.loaded[1]
	defer func() {
		v.loaded = [2]code.Function{v.fa, v.fb}
		d.spare.Put(v.buffers)
	}()
	v.pages = [2]page{{side: &v.a, function: &v.fa}, {side: &v.b, function: &v.fb}}
	for i, index := range [2]int32{a, b} {
		p := &v.pages[i]
		if index == none {
			*p.function = code.Function{}
		} else if p.side.source.Load(int(index), d.facets|code.Boundaries.Set(), p.function) != nil {
			return &Detail{} // the change's reason says why
		}
		if index != none {
			v.addresses[i] = p.side.symbol(index).Address
		}
		p.sources = listing.SourceLines(p.function)
		p.writer = listing.Writer{Names: d.names[i], Function: p.function, Assembler: d.assembler}
	}

	if detail := textDetail(&v.fa, &v.fb); detail != nil {
		return detail
	}
	own, shown := ownFacet(&v.fa), d.facets&(code.Code.Set()|code.Data.Set())
	switch {
	case a == none:
		own = ownFacet(&v.fb)
	case b != none:
		if out := v.compare(); out.changed != 0 {
			shown = out.changed
		} else if out.doubt == "" {
			shown = 0
		}
	}
	if (a == none || b == none) && own == code.Data {
		shown = d.facets // a datum may be nothing but facts
	}
	return v.sections(own, shown)
}

func (v *view) sections(own code.Facet, shown code.Facets) *Detail {
	for i := range v.pages {
		v.lines[i] = appendBlockItems(v.lines[i][:0], v.pages[i].function)
		v.pages[i].lines = v.lines[i]
	}
	blocks := v.alignItems(v.lines, &v.pairs)
	others := func(appendItems func([]item, *code.Function) []item) alignment {
		for i := range v.pages {
			v.others[i] = appendItems(v.others[i][:0], v.pages[i].function)
		}
		return v.alignItems(v.others, &v.otherPairs)
	}
	labels := v.label(blocks, shown.Has(own))

	detail := &Detail{}
	for facet := range code.Boundaries + 1 {
		if !shown.Has(facet) {
			continue
		}
		var all []Row
		if facet == own {
			all = v.appendRows(all, blocks, labels, own == code.Data)
		}
		if facet == code.Data {
			all = v.appendRows(all, others(appendConstantItems), nil, true)
		}
		all = v.appendRows(all, others(func(items []item, f *code.Function) []item { return appendFactItems(items, f, facet) }), nil, true)
		if len(all) == 0 {
			continue
		}
		at := len(detail.Sections)
		if len(headlines(v.fa.Facts, v.fb.Facts, facet.Set())) > 0 {
			at = 0
		}
		detail.Sections = slices.Insert(detail.Sections, at, Section{facet, all})
	}
	for i := range v.pages {
		if err := v.pages[i].writer.PrintError(); err != nil {
			detail.Note = err.Error()
		}
	}
	return detail
}

func appendBlockItems(items []item, f *code.Function) []item {
	const typicalLine = 4 // bytes
	set := code.Lookup(f.Arch)
	for i := range f.Blocks {
		items = slices.Grow(items, len(f.Blocks[i].Bytes)*9/8/typicalLine+8)
		if i > 0 {
			items = append(items, item{cursor: listing.Cursor{Index: i}, heading: listing.BlockName(f, i)})
		}
		for c := listing.NewCursor(set, &f.Blocks[i], i); c.Next(); {
			items = append(items, item{cursor: c})
		}
	}
	return items
}

// appendConstantItems lists the constants in the order of their first use.
func appendConstantItems(items []item, f *code.Function) []item {
	listed := make([]bool, len(f.Constants))
	var visit func(t *code.Target)
	visitAll := func(b *code.Block) {
		for i := range b.Refs {
			visit(&b.Refs[i].Target)
		}
	}
	visit = func(t *code.Target) {
		if t.Kind != code.Constant || listed[t.Index] {
			return
		}
		listed[t.Index] = true
		b := &f.Constants[t.Index]
		items = append(items, item{heading: cmp.Or(b.Name, "constant")})
		for c := listing.NewCursor(nil, b, int(t.Index)); c.Next(); {
			items = append(items, item{cursor: c})
		}
		visitAll(b)
	}
	for i := range f.Blocks {
		visitAll(&f.Blocks[i])
	}
	for i := range f.Constants {
		visit(&code.Target{Kind: code.Constant, Index: int32(i)})
	}
	return items
}

func appendFactItems(items []item, f *code.Function, facet code.Facet) []item {
	for _, fact := range listing.FactsOf(f, facet) {
		items = append(items, item{fact: fact})
	}
	return items
}

// An alignment is the items of both sides, and which stand beside which.
type alignment struct {
	items [2][]item
	pairs []pair
}

func (v *view) alignItems(items [2][]item, storage *[]pair) alignment {
	al, keys := alignment{items: items}, &v.keys
	v.keyText = v.keyText[:0]
	for i := range v.pages {
		keys[i] = slices.Grow(keys[i][:0], len(al.items[i]))[:len(al.items[i])]
		text := v.keyText
		for j := range al.items[i] {
			start := len(text)
			text = al.items[i][j].appendKey(text, v.pages[i].side)
			keys[i][j] = binread.View(text[start:])
		}
		v.keyText = text
	}
	al.pairs = align((*storage)[:0], keys[0], keys[1])
	*storage = al.pairs
	return al
}

// appendKey appends what the item is aligned by: all but its places and the
// content of its constants.
func (it *item) appendKey(dst []byte, s *side) []byte {
	switch {
	case it.heading != "":
		return append(dst, "heading"...)
	case it.fact != nil:
		dst = append(append(append(dst, it.fact.Name...), 0), it.fact.Value...)
		for i := range it.fact.Targets {
			dst = s.appendTarget(dst, &it.fact.Targets[i], false)
		}
		return dst
	}
	dst = appendInstruction(dst, &it.cursor)
	for i := range it.cursor.Refs {
		dst = s.appendTarget(dst, &it.cursor.Refs[i].Target, false)
	}
	return dst
}

// label numbers the rows that something on either side refers to. If the rows
// will not be shown, offsets serve better.
func (v *view) label(blocks alignment, shown bool) []string {
	var rows []int
	for i := range v.pages {
		p := &v.pages[i]
		p.starts, p.rows = v.lineStarts[i][:0], v.lineRows[i][:0]
		places := v.places[:0]
		for row, pair := range blocks.pairs {
			if at := [2]int{pair.a, pair.b}[i]; at != none && blocks.items[i][at].heading == "" {
				c := &p.lines[at].cursor
				p.starts, p.rows = append(p.starts, position(c.Index, int64(c.Offset))), append(p.rows, row)
				places = listing.AppendPlaces(places, c)
			}
		}
		v.lineStarts[i], v.lineRows[i] = p.starts, p.rows
		for j := range p.function.Constants {
			for c := listing.NewCursor(nil, &p.function.Constants[j], j); len(c.Block.Refs) > 0 && c.Next(); {
				places = listing.AppendPlaces(places, &c)
			}
		}
		for _, place := range places {
			if row, ok := p.rowOf(place); ok && shown {
				rows = append(rows, row)
			}
		}
		v.places = places
	}
	slices.Sort(rows)
	v.labels = append(v.labels[:0], make([]string, len(blocks.pairs))...)
	labels := v.labels
	for n, row := range slices.Compact(rows) {
		labels[row] = listing.LabelName(n)
	}
	for i := range v.pages {
		v.pages[i].writer.Label = func(t code.Target) string {
			if row, ok := v.pages[i].rowOf(t); ok {
				return labels[row]
			}
			return ""
		}
	}
	return labels
}

// appendRows writes an alignment out. content says whether a line differs when only a
// constant that it refers to does.
func (v *view) appendRows(all []Row, al alignment, labels []string, content bool) []Row {
	const typicalText = 24
	if all == nil && len(al.pairs) > 0 {
		if spare, ok := spareRows.Get().(*[]Row); ok {
			all = *spare
		}
	}
	all = slices.Grow(all, len(al.pairs))[:len(all)+len(al.pairs)]
	rows := all[len(all)-len(al.pairs):]
	v.texts.Reset()
	v.texts.Grow(typicalText * (len(al.items[0]) + len(al.items[1])))
	var text []byte
	// line fills in l. known is its text, if that need not be written again.
	line := func(l *Line, side, at, row int, known string) {
		p, it := &v.pages[side], &al.items[side][at]
		switch {
		case it.heading != "":
			l.Text = "[" + it.heading + "]"
			return
		case it.fact != nil:
			text = p.writer.AppendFact(text[:0], it.fact)
			l.Text = v.keep(text)
			return
		case known == "":
			text = p.writer.AppendLine(text[:0], &it.cursor)
			known = v.keep(text)
		}
		l.Address, l.Text = it.cursor.Address(), known
		if labels != nil {
			l.Label = labels[row]
		}
		if labels != nil && len(p.sources) > 0 {
			l.Source = p.sources[code.At(it.cursor.Index, int64(it.cursor.Offset))]
		}
	}
	// The text of a plain x86 instruction follows from its bytes alone.
	isX86 := labels != nil && v.fa.Arch == code.AMD64 && v.fb.Arch == code.AMD64
	isPlain := func(it *item) bool { return it.heading == "" && it.cursor.Width == 0 && len(it.cursor.Refs) == 0 }
	clear(rows)
	for i, pair := range al.pairs {
		switch row := &rows[i]; {
		case pair.a == none:
			row.Op = Insert
			line(&row.B, 1, pair.b, i, "")
		case pair.b == none:
			row.Op = Delete
			line(&row.A, 0, pair.a, i, "")
		case isX86 && pair.equal && isPlain(&al.items[0][pair.a]) && isPlain(&al.items[1][pair.b]):
			row.Op = Equal
			line(&row.A, 0, pair.a, i, "")
			line(&row.B, 1, pair.b, i, row.A.Text)
		default:
			line(&row.A, 0, pair.a, i, "")
			line(&row.B, 1, pair.b, i, "")
			if row.Op = Replace; v.sameItems(&al.items[0][pair.a], &al.items[1][pair.b], pair.equal, content) {
				row.Op = Equal
			}
		}
	}
	return all
}

// sameItems settles what the keys left out, by the rules of the verdict.
func (v *view) sameItems(a, b *item, equalKeys, content bool) bool {
	switch {
	case a.heading != "" || b.heading != "":
		return equalKeys
	case a.fact != nil:
		return v.fact(a.fact, b.fact) == equal
	}
	same := true
	check := func(ra, rb *code.Ref) {
		if ra.Target.Kind == code.Local && rb.Target.Kind == code.Local {
			same = same && v.sameRow(ra.Target, rb.Target)
		} else if l := v.references(ra, rb); l != equal && (content || l != otherContent) {
			same = false
		}
	}
	ca, cb := &a.cursor, &b.cursor
	ta, branchA := ca.Branch()
	tb, branchB := cb.Branch()
	switch {
	case branchA || branchB:
		return equalKeys && branchA == branchB && v.sameRow(ta, tb)
	case equalKeys && ca.Jump != 0 && len(ca.Refs) == 1 && len(cb.Refs) == 1:
		check(&ca.Refs[0], &cb.Refs[0])
		return same && ca.Refs[0].Kind == cb.Refs[0].Kind
	}
	return sameBytes(currentOf(ca), currentOf(cb), check) && same
}

// sameRow reports whether two places are in one row of the aligned blocks.
func (v *view) sameRow(a, b code.Target) bool {
	rowA, okA := v.pages[0].rowOf(a)
	rowB, okB := v.pages[1].rowOf(b)
	if okA && okB {
		return rowA == rowB
	}
	atEnd := func(f *code.Function, t code.Target) bool { return t.Offset == int64(len(f.Blocks[t.Index].Bytes)) }
	return a == b || a.Index == b.Index && atEnd(&v.fa, a) && atEnd(&v.fb, b)
}

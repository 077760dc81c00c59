package elfcode

import (
	"cmp"
	stdelf "debug/elf"
	"encoding/binary"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// A list of functions needs two things of the survey: where unclaimed code is entered,
// and which nameless functions are cold parts. Most are plainly not, since they are
// called. So a search of the bytes finds what may refer to the others, and only that is decoded.

// A lead says that one of the named items may refer to another, or to unclaimed code.
type lead struct {
	from, to int32  // to is none for unclaimed code
	offset   uint32 // in the instruction, from the start of its item
	isJump   bool
}

// leads are what the search of some functions finds.
type leads struct {
	inCode   []lead
	tables   []table // which may be of offsets, with the function that takes their address
	inTables []lead  // which have no offset
}

// doubts is a search for the instructions that a list must decode.
type doubts struct {
	*file
	text      span // from the first code to the last
	unclaimed []span
	hotOf     map[uint64]uint64

	// entries counts, for each item, what seems to call it or take its address.
	entries []atomic.Int32
	inDoubt []bool // it may be a cold part

	isLost atomic.Bool // a short cut would cost more than a scan of all the code
}

// surelyEntered is a count of entries that stray bytes do not come to.
const surelyEntered = 2

// canDecodeLess reports whether all references in the code are PC-relative.
func (f *file) canDecodeLess() bool {
	isRelocated := func(r region) bool { return r.class == classCode && f.hasPointers(r.span) }
	return f.options.ListOnly && f.arch == code.AMD64 && f.Type == stdelf.ET_DYN && !slices.ContainsFunc(f.regions, isRelocated)
}

// surveyDoubts is surveyAll for a list of functions. Of the jumps that it finds,
// those that isEntered reports lead to no cold part, and are not all there are.
func (f *file) surveyDoubts(all *findings, unclaimed []span, hotOf map[uint64]uint64) (isEntered func(jump) bool, err error) {
	d := doubts{file: f, unclaimed: unclaimed, hotOf: hotOf, entries: make([]atomic.Int32, len(f.named.all))}
	for i := range f.regions {
		if r := &f.regions[i]; r.class == classCode {
			d.text = span{cmp.Or(d.text.start, r.start), r.end}
		}
	}
	f.surveyPointers(all)
	for _, j := range all.jumps {
		d.entries[f.named.before(j.to)].Store(surelyEntered)
	}
	found, err := d.search()
	if err != nil {
		return nil, err
	}
	d.findDoubts(found)
	isSettled := func(l lead) bool { return l.to != none && !d.inDoubt[l.to] }
	if err := d.decode(all, d.appendShortLeads(slices.DeleteFunc(found.inCode, isSettled))); err != nil {
		return nil, err
	}
	if d.isLost.Load() {
		*all = findings{}
		return func(jump) bool { return false }, f.surveyAll(all)
	}

	// Whether something is a jump table takes its whole function to tell.
	var owners []item
	for _, l := range slices.DeleteFunc(found.inTables, isSettled) {
		if owner := f.named.at(d.hotStart(l.from)); len(owners) == 0 || owners[len(owners)-1].start != owner.start {
			owners = append(owners, *owner)
		}
	}
	for _, t := range found.tables {
		all.marks = append(all.marks, mark{address: t.address}) // where the table before it ends
	}
	known := f.named // before unclaimed code joins it
	isEntered = func(j jump) bool {
		i := known.before(j.to)
		return i >= 0 && known.starts[i] == j.to && !d.inDoubt[i]
	}
	return isEntered, f.surveyCode(all, owners, false)
}

func (d *doubts) hotStart(i int32) uint64 {
	it := &d.named.all[i]
	if it.part > 0 {
		return d.hotOf[it.start]
	}
	return it.start
}

func (d *doubts) search() (found leads, err error) {
	const batch = 128
	items := d.named.all
	batches := make([]leads, (len(items)+batch-1)/batch)
	err = parallel.ForWith(len(batches), func(fields *[]x86.Lead, b int) error {
		for i := b * batch; i < min(len(items), (b+1)*batch); i++ {
			if it := &items[i]; it.kind == kindFunction {
				text := d.from(it.start)
				*fields = x86.AppendLeads((*fields)[:0], text, int(it.size()))
				d.follow(&batches[b], int32(i), text, *fields)
			}
		}
		return nil
	})
	for _, b := range batches {
		found.inCode, found.tables = append(found.inCode, b.inCode...), append(found.tables, b.tables...)
	}
	d.followTables(&found)
	return found, err
}

func (d *doubts) follow(found *leads, from int32, text []byte, fields []x86.Lead) {
	start := d.named.starts[from]
	section := d.regionAt(start)
	for _, field := range fields {
		address := start + uint64(field.End) + uint64(field.Distance)
		if !section.has(address) {
			if !d.text.has(address) && !field.IsLEA(text) {
				continue
			}
			r := d.regionAt(address)
			if r != nil && r.class == classReadOnly && field.IsLEA(text) && d.mayBeJumpTable(address, from, field) {
				found.tables = append(found.tables, table{address: address, owner: start})
			}
			if r == nil || r.class != classCode {
				continue
			}
		}
		flow := field.Flow(text)
		l := lead{from: from, offset: field.End - 1, isJump: flow == x86.Jump || flow == x86.CondJump}
		found.inCode = d.add(found.inCode, l, address, flow == x86.Call || field.IsLEA(text))
	}
}

// mayBeJumpTable allows whatever noteSite would take for one.
func (d *doubts) mayBeJumpTable(address uint64, from int32, field x86.Lead) bool {
	own := d.named.all[from].span
	first, ok := d.tableEntry(address, address)
	switch {
	case ok && (own.has(first) || first == own.end):
		return true
	case !ok || !d.isIn(classCode, first):
		return false
	case d.startsWithColdCases(address, own):
		return true
	}
	in, start := d.instructionAt(own, field.End-1)
	s, found := scanner{file: d.file}, []site{{to: at(address), offset: field.End - 4, width: 4}}
	s.describeAMD64(found, &in, own, start)
	return found[0].hints&hintOffsets != 0
}

// followTables adds a lead for each entry of a jump table that leaves its function.
func (d *doubts) followTables(found *leads) {
	const mostOwners = 16
	sortTables(found.tables)
	found.tables = slices.Compact(found.tables)
	for rest := found.tables; len(rest) > 0; rest = rest[1:] {
		t, from := rest[0], d.named.before(rest[0].owner)
		if len(rest) > mostOwners && rest[mostOwners].address == t.address {
			d.isLost.Store(true)
			return
		}
		r, own := d.regionAt(t.address), d.named.all[from].span
		limit := r.end
		if next := slices.IndexFunc(rest, func(other table) bool { return other.address > t.address }); next >= 0 {
			limit = min(limit, rest[next].address)
		}
		for b := r.bytes(span{t.address, limit}); len(b) >= 4; b = b[4:] {
			target := t.address + uint64(int32(binary.LittleEndian.Uint32(b)))
			if own.has(target) {
				continue
			} else if !d.isIn(classCode, target) && !d.isIn(classCode, target-1) {
				break
			}
			found.inTables = d.add(found.inTables, lead{from: int32(from), isJump: true}, target, false)
		}
	}
}

// add appends a lead to an address in code, unless it can tell nothing new.
func (d *doubts) add(found []lead, l lead, address uint64, enters bool) []lead {
	l.to = int32(d.named.before(address))
	if l.to < 0 || !d.named.all[l.to].has(address) {
		l.to = none
		if d.isNearUnclaimed(address) {
			return append(found, l)
		}
		return found
	}
	it := &d.named.all[l.to]
	if d.entries[l.to].Load() >= surelyEntered || it.nameCount > 0 || !l.isJump && address != it.start {
		return found
	}
	if enters {
		d.entries[l.to].Add(1)
	}
	return append(found, l)
}

func (d *doubts) isNearUnclaimed(address uint64) bool {
	i := sort.Search(len(d.unclaimed), func(i int) bool { return d.unclaimed[i].end > address })
	return i < len(d.unclaimed) && d.unclaimed[i].start <= address+mostPadding+x86.MaxLen
}

// findDoubts marks the nameless functions that nothing seems to enter, or that
// only one thing does while another seems to jump there.
func (d *doubts) findDoubts(found leads) {
	d.inDoubt = make([]bool, len(d.entries))
	for i := range d.named.all {
		it := &d.named.all[i]
		d.inDoubt[i] = it.kind == kindFunction && it.nameCount == 0 && d.entries[i].Load() == 0
	}
	for _, list := range [2][]lead{found.inCode, found.inTables} {
		for _, l := range list {
			if l.to != none && l.isJump && d.entries[l.to].Load() < surelyEntered {
				d.inDoubt[l.to] = true
			}
		}
	}
}

// appendShortLeads appends what may be jumps of two bytes to what is in doubt, which the search does not see.
func (d *doubts) appendShortLeads(found []lead) []lead {
	const reach = 2 + 128
	items := d.named.all
	around := func(target span) {
		near := span{target.start - min(target.start, reach), target.end + reach}
		for i := max(0, d.named.before(near.start)); i < len(items) && items[i].start < near.end; i++ {
			it := &items[i]
			if it.kind != kindFunction || it.span == target {
				continue
			}
			text, end := d.from(it.start), min(it.end, near.end)-it.start
			for at := max(it.start, near.start) - it.start; at+1 < end; at++ {
				if to, ok := x86.ShortLead(text[at], text[at+1]); ok && target.has(it.start+at+uint64(to)) {
					found = append(found, lead{from: int32(i), offset: uint32(at)})
				}
			}
		}
	}
	for i, doubted := range d.inDoubt {
		if doubted {
			around(items[i].span)
		}
	}
	for _, s := range d.unclaimed {
		around(s)
	}
	return found
}

// instructionAt returns the instruction that holds an offset in a function, and its own offset.
func (d *doubts) instructionAt(function span, offset uint32) (in x86.Inst, start int) {
	if d.isLost.Load() {
		return in, 0
	}
	text := d.from(function.start)[:function.size()]
	start, ok := x86.StartOf(text, int(offset))
	if !ok {
		d.isLost.Store(true)
	}
	in.Scan(text[start:])
	return in, start
}

// decode notes what the instruction at each lead does refer to.
func (d *doubts) decode(all *findings, found []lead) error {
	const batch = 256
	batches := make([]findings, (len(found)+batch-1)/batch)
	err := parallel.For(len(batches), func(b int) error {
		for _, l := range found[b*batch : min(len(found), (b+1)*batch)] {
			own := d.named.all[l.from].span
			in, start := d.instructionAt(own, l.offset)
			if target, ok := in.Target(d.from(own.start)[start:], own.start+uint64(start)); ok && !own.has(target) {
				d.note(&batches[b], &site{to: at(target), use: flowUse(&in)}, d.hotStart(l.from))
			}
		}
		return nil
	})
	for i := range batches {
		all.add(&batches[i])
	}
	return err
}

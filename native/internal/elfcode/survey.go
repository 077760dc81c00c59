package elfcode

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// A mark is an address of nameless data that something refers to.
type mark struct {
	address uint64
	size    uint32 // of an access that goes no further; zero if that is not known
	reach   reach
}

// A reach says how much may be read through a mark.
type reach uint8

const (
	reachNone     reach = iota // it is only a boundary
	reachIfLoose               // a string, unless it is the tail of another: then it may be a mere number
	reachSize                  // its size
	reachString                // the string there, or as many bytes as its size if that can be its length
	reachPointers              // the pointers that follow it
	reachPiece                 // the bytes up to the next mark
	reachAny                   // those, and perhaps what lies beyond
)

// A jump is a transfer to a function that has no name.
type jump struct {
	from, to uint64 // the starts of the two items; from is zero for a call or a pointer
	telling  bool   // it is not how one function passes control to another
}

// findings are what a survey of the code and the pointers turns up.
type findings struct {
	marks  []mark
	tables []table
	jumps  []jump
	inGaps []site   // references to unclaimed code
	taken  []uint64 // the starts of items; see item.isTaken
	ends   []uint64 // in nameless variables, what the code compares with or counts back from
	// sectionEnds are those ends of sections of variables that the program may count back from.
	sectionEnds []uint64
}

func (all *findings) add(more *findings) {
	all.marks, all.tables = append(all.marks, more.marks...), append(all.tables, more.tables...)
	all.jumps, all.inGaps = append(all.jumps, more.jumps...), append(all.inGaps, more.inGaps...)
	all.taken, all.ends = append(all.taken, more.taken...), append(all.ends, more.ends...)
	all.sectionEnds = append(all.sectionEnds, more.sectionEnds...)
}

// survey finds every place that the code and the data refer to, and with that
// the functions that nothing else describes.
func (f *file) survey(unclaimed []span, hotOf map[uint64]uint64) (*findings, error) {
	f.findUnnamedCode(unclaimed)
	all := new(findings)
	var err error
	isEntered := func(jump) bool { return false }
	if f.canDecodeLess() {
		isEntered, err = f.surveyDoubts(all, unclaimed, hotOf)
	} else {
		err = f.surveyAll(all)
	}
	if err != nil {
		return nil, err
	}

	found, err := f.cutUnclaimed(unclaimed, all.inGaps)
	if err != nil {
		return nil, err
	}
	if f.mayBeLargeARM64() {
		f.readPools(all, found)
	}
	f.named = f.named.with(found)
	if err := f.surveyCode(all, found, false); err != nil {
		return nil, err
	}
	all.marks = append(all.marks, f.golang.marks()...)
	all.marks = sortMarks(all.marks)
	f.readTables(all)
	for _, start := range all.taken {
		f.named.at(start).isTaken = true
	}
	f.joinByJumps(slices.DeleteFunc(all.jumps, isEntered), hotOf)
	f.setColdParts(hotOf)
	return all, nil
}

func (f *file) surveyAll(all *findings) error {
	var inData findings
	err := parallel.Do(
		func() error { f.surveyPointers(&inData); return nil },
		func() error { return f.surveyCode(all, f.named.all, false) },
	)
	all.add(&inData)
	return err
}

// surveyCode scans the functions among some items. Unless they are still uncut,
// they are among the named items, which then keep their sites.
func (f *file) surveyCode(all *findings, items []item, uncut bool) error {
	const batch = 256
	type worker struct {
		scanner
		found  findings
		packed []byte
	}
	var mu sync.Mutex
	batches, firstChunk := (len(items)+batch-1)/batch, len(f.siteChunks)
	f.siteChunks = append(f.siteChunks, make([][]byte, batches)...)
	marks := make([][]mark, batches+1)
	err := parallel.ForWith(batches, func(w *worker, b int) error {
		w.uncut, w.packed = uncut, w.packed[:0]
		w.found = findings{w.found.marks[:0], w.found.tables[:0], w.found.jumps[:0], w.found.inGaps[:0], w.found.taken[:0], w.found.ends[:0], nil}
		for i := b * batch; i < min(len(items), (b+1)*batch); i++ {
			if items[i].kind != kindFunction || items[i].part != 0 {
				continue
			}
			w.scan(f, items[i].span, f.cold[items[i].start])
			for part, own := range w.parts {
				for j := range w.sites[part] {
					w.noteSite(&w.found, &w.sites[part][j])
				}
				f.noteSectionEnds(&w.found, w.sites[part])
				if !uncut && !f.options.ListOnly {
					f.named.at(own.start).sites = siteList{uint32(firstChunk + b), uint32(len(w.packed))}
					w.packed = f.packSites(w.packed, w.sites[part], own.start, w.jumpsIndirectly)
				}
			}
			w.noteHandlers(&w.found)
		}
		f.siteChunks[firstChunk+b], marks[b] = bytes.Clone(w.packed), slices.Clone(sortMarks(w.found.marks))
		w.found.marks, w.found.jumps = w.found.marks[:0], sortJumps(w.found.jumps)
		mu.Lock()
		defer mu.Unlock()
		all.add(&w.found)
		return nil
	})
	if marks[batches] = all.marks; batches > 0 {
		all.marks = slices.Concat(marks...)
	}
	return err
}

func (s *scanner) noteSite(all *findings, found *site) {
	if found.to.form == imported {
		return
	}
	s.note(all, found, s.parts[0].start)
	address := found.to.address()
	if found.use != useAddress || !s.mayBeTable(found) || !s.isIn(classReadOnly, address) {
		return
	}
	first, ok := s.tableEntry(address, address)
	_, isOwn := s.locate(first)
	_, isEnd := s.locateEnd(first)
	leadsToCode := isOwn || isEnd || found.hints&hintOffsets != 0 && s.isIn(classCode, first) || s.startsWithColdCases(address, s.parts[0])
	if ok && s.jumpsIndirectly && leadsToCode {
		all.tables = append(all.tables, table{address: address, owner: s.parts[0].start})
	} else if found.hints&hintOffsets != 0 {
		all.tables = append(all.tables, table{address: address})
	} else if second, ok := s.tableEntry(address+4, address+4); ok && s.parts[0].has(second) && !s.isObject() {
		all.tables = append(all.tables, table{address: address, owner: s.parts[0].start, fromEntry: true})
	}
}

// mayBeTable reports whether a site may be the address of a table of offsets. Assembly does not always align one.
func (s *scanner) mayBeTable(found *site) bool {
	isAligned := found.to.address()%4 == 0
	if found.hints&hintOffsets != 0 {
		return isAligned || s.readsAs(code.Version2)
	}
	return isAligned && s.jumpsIndirectly
}

// note records what a site tells of the layout. from is the function that it is in, or zero.
func (f *file) note(all *findings, found *site, from uint64) {
	address := found.to.address()
	if found.to.form == anchored && found.use != useAccess {
		address = found.to.base
	}
	r := f.regionAt(address)
	if r != nil && !found.use.isFlow() && (r.isCustom || r.class == classCode && f.hasAliases) {
		if it := f.named.at(address); it != nil && it.start != from && (r.isCustom || it.nameCount > 1) {
			all.taken = append(all.taken, it.start)
		}
	}
	switch {
	case r == nil:
	case r.class == classSlots:
		if found.hints&hintModule == 0 && (found.use == useAccess || f.pointerAt(address) != nil) {
			if to, _ := f.inSlot(address); to.form != imported && !f.isIn(classSlots, to.address()) && !f.isIn(classSlots, to.base) {
				f.note(all, &site{to: to}, 0)
			}
		}
	case r.class == classCode && found.hints&hintNumber == 0 && !f.isInNamedCode(address):
		if target, ok := f.stubs[address]; ok {
			address = target
		}
		switch it := f.named.at(address); {
		case it == nil:
			all.inGaps = append(all.inGaps, site{to: at(address), use: found.use})
		case it.nameCount > 0 || it.kind != kindFunction || it.start == from:
		case found.use == useJump || found.use == useBranch:
			all.jumps = append(all.jumps, jump{from, it.start, found.use == useBranch || address != it.start})
		case address == it.start:
			all.jumps = append(all.jumps, jump{to: it.start})
		}
	case r.holdsData():
		switch it := f.named.at(address); {
		case it != nil && it.kind != kindLiteral:
		case !f.isWeak(found, r, address, it):
			all.marks = append(all.marks, f.markOf(found, r, address))
		case it == nil && found.hints&hintNumber != 0 && r.class == classReadOnly && f.isInString(r, address):
			all.marks = append(all.marks, mark{address: address, reach: reachIfLoose})
		case found.hints&hintEnd != 0 && f.stripped && r.class != classReadOnly:
			all.ends = append(all.ends, address)
		}
	}
}

// noteSectionEnds takes the sites of one function of a stripped file. One that takes an address twice in a row has
// two names for it, and so an empty table: crtbegin's, of __TMC_LIST__ and __TMC_END__, lies at the end of .data.
func (f *file) noteSectionEnds(all *findings, sites []site) {
	if !f.stripped {
		return
	}
	var taken []uint64
	for i := range sites {
		s := &sites[i]
		if s.use > useIndexed || s.to.form == imported {
			continue
		}
		if r := f.regionAt(s.to.address() - 1); r == nil || r.end != s.to.address() || r.class == classReadOnly || !r.holdsData() {
			continue
		}
		isTwin := func(other site) bool { return other.to == s.to && other.kind == s.kind && other.use == useAddress }
		if slices.ContainsFunc(sites[max(i-2, 0):i], isTwin) { // on arm64, each takes two instructions
			return
		}
		taken = append(taken, s.to.address())
	}
	all.sectionEnds = append(all.sectionEnds, slices.Compact(taken)...)
}

func (f *file) markOf(found *site, r *region, address uint64) mark {
	switch {
	case f.hasExactSize(found, r, address):
		return mark{address, uint32(found.size), reachSize}
	case found.use == useAccess:
		return mark{address: address, reach: reachPiece}
	case found.hints&hintDispatch != 0 && r.class != classReadOnly:
		return mark{address: address, reach: reachPointers}
	case found.hints&hintPassed != 0 && r.class == classReadOnly && !f.counted:
		return mark{address, uint32(found.length), reachString}
	}
	return mark{address: address, reach: reachAny}
}

// hasExactSize reports whether a site reads some known bytes and no others.
func (f *file) hasExactSize(found *site, r *region, address uint64) bool {
	if found.use != useAccess || found.size == 0 || r.end-address < uint64(found.size) {
		return false
	}
	near := f.pointersIn(span{address - min(address, 7), address + uint64(found.size)})
	return r.class != classReadOnly || len(near) == 0 || near[len(near)-1].end() <= address
}

func (f *file) surveyPointers(all *findings) {
	var r *region
	for i := range f.pointers {
		p := &f.pointers[i]
		if r == nil || !r.has(p.place) {
			r = f.regionAt(p.place)
		}
		if r == nil || r.class == classCode || r.class == classTable || p.to.form == imported || p.hints&hintCopy != 0 {
			continue
		}
		if r.class == classSlots && p.kind != code.Absolute { // its users say which variable is meant
			continue
		}
		if p.hints&hintRelative != 0 && f.isIn(classCode, p.to.address()) { // of a jump table, most likely
			continue
		}
		if f.mayBeTableEntry(p) {
			continue
		}
		if f.golang != nil {
			if it := f.named.at(p.place); it != nil && it.kind == kindIgnored {
				continue
			}
		}
		found := siteOf(p, p.place)
		if p.place-r.start <= 8 && p.to.address() == p.place { // __dso_handle, which only stands for the file
			found.use, found.size = useAccess, 8
		}
		if next := r.from(min(p.end(), r.end)); p.kind == code.Absolute && len(next) >= 8 && binary.LittleEndian.Uint64(next) <= math.MaxUint16 {
			found.length = binary.LittleEndian.Uint16(next)
		}
		found.hints |= hintPassed
		f.note(all, &found, 0)
		f.noteSectionEnds(all, []site{found})
	}
	for _, entry := range f.entryPoints() {
		f.note(all, &site{to: at(entry), use: useCall}, 0)
	}
}

// sortMarks sorts marks, and joins those of one address.
func sortMarks(marks []mark) []mark {
	slices.SortFunc(marks, func(a, b mark) int { return cmp.Compare(a.address, b.address) })
	joined := marks[:0]
	for _, m := range marks {
		if last := len(joined) - 1; last >= 0 && joined[last].address == m.address {
			joined[last] = mark{m.address, max(m.size, joined[last].size), max(m.reach, joined[last].reach)}
		} else {
			joined = append(joined, m)
		}
	}
	return joined
}

// findUnnamedCode lists the code that the survey has something to learn about,
// if there is so little that the list is quicker to search than the items.
func (f *file) findUnnamedCode(unclaimed []span) {
	const few = 256
	spans := slices.Clone(unclaimed)
	for i := range spans {
		spans[i].start -= min(spans[i].start, mostPadding)
	}
	for i := 0; i < len(f.named.all) && len(spans) <= few; i++ {
		if it := &f.named.all[i]; it.kind == kindFunction && it.nameCount == 0 {
			spans = append(spans, it.span)
		}
	}
	if f.mostlyNamed = len(spans) <= few && len(f.stubs) == 0; f.mostlyNamed {
		slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.end, b.end) })
		f.unnamedCode = spans
	}
}

func (f *file) isInNamedCode(address uint64) bool {
	i := sort.Search(len(f.unnamedCode), func(i int) bool { return f.unnamedCode[i].end > address })
	return f.mostlyNamed && (i == len(f.unnamedCode) || address < f.unnamedCode[i].start)
}

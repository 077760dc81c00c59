package elfcode

import (
	"cmp"
	stdelf "debug/elf"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// A location is what a field points at.
type location struct {
	base   uint64 // an address, or an index into the file's imports
	addend int32
	form   form
}

type form uint8

const (
	bare     form = iota // only the sum is known
	anchored             // base is a symbol's address, so the item is beyond doubt
	imported
)

func at(address uint64) location { return location{base: address} }

func (l location) address() uint64 { return l.base + uint64(l.addend) }

func (l location) plus(n int64) location {
	if sum := int64(l.addend) + n; l.form != bare && sum == int64(int32(sum)) {
		l.addend = int32(sum)
		return l
	}
	if l.form == imported {
		l.addend = ^int32(n>>32) ^ int32(n) // too far to show, but still told apart
		return l
	}
	return at(l.address() + uint64(n))
}

// A pointer is a field whose meaning is known without decoding instructions:
// from a relocation, a table's format, or a guess.
type pointer struct {
	place uint64
	to    location
	kind  code.RefKind
	width uint8
	hints hints
}

func (p *pointer) end() uint64 { return p.place + uint64(p.width) }

// pointersFrom returns the pointers that start at or after an address.
func (f *file) pointersFrom(address uint64) []pointer {
	if len(f.pointers) == 0 || address <= f.pointers[0].place { // as code mostly is
		return f.pointers
	}
	return f.pointers[sort.Search(len(f.pointers), func(i int) bool { return f.pointers[i].place >= address }):]
}

// pointersIn returns the pointers that start in a span.
func (f *file) pointersIn(s span) []pointer {
	rest, n := f.pointersFrom(s.start), 0
	for n < len(rest) && rest[n].place < s.end {
		n++
	}
	return rest[:n]
}

func (f *file) pointerAt(place uint64) *pointer {
	if found := f.pointersIn(span{place, place + 1}); len(found) > 0 {
		return &found[0]
	}
	return nil
}

// addPointers merges more pointers into the file's. Where two overlap, the new
// one holds.
func (f *file) addPointers(more []pointer) {
	if len(more) == 0 {
		return
	}
	sortPointers(more)
	var end uint64
	more = slices.DeleteFunc(more, func(p pointer) bool {
		overlaps := p.place < end
		if !overlaps {
			end = p.end()
		}
		return overlaps
	})
	rest := more
	f.pointers = slices.DeleteFunc(f.pointers, func(old pointer) bool {
		for len(rest) > 0 && rest[0].end() <= old.place {
			rest = rest[1:]
		}
		return len(rest) > 0 && rest[0].place < old.end()
	})
	count := len(f.pointers)
	if cap(f.pointers) < count+len(more) {
		f.pointers = append(make([]pointer, 0, count+len(more)), f.pointers...)
	}
	mergePointers(f.pointers[:count+len(more)], count, more)
	f.pointers = f.pointers[:count+len(more)]
}

// mergePointers fills all with its own first count pointers and with more, both sorted.
func mergePointers(all []pointer, count int, more []pointer) {
	for to := len(all) - 1; len(more) > 0; to-- {
		if last := &more[len(more)-1]; count == 0 || all[count-1].place <= last.place {
			all[to], more = *last, more[:len(more)-1]
		} else {
			count--
			all[to] = all[count]
		}
	}
}

// sortPointers is quick on what linkers write: a long sorted run, and a rest.
func sortPointers(pointers []pointer) {
	byPlace := func(a, b pointer) int {
		if a.place != b.place {
			return cmp.Compare(a.place, b.place)
		}
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.to.address(), b.to.address()))
	}
	run := 1
	for run < len(pointers) && pointers[run-1].place <= pointers[run].place {
		run++
	}
	if run >= len(pointers) {
		return
	}
	rest := slices.Clone(pointers[run:])
	slices.SortFunc(rest, byPlace)
	mergePointers(pointers, run, rest)
}

// What the loader does with a relocation.
type dynamicRole uint8

const (
	roleOther dynamicRole = iota
	roleNone
	roleRelative // the addend is an address
	roleSymbol
	roleThread // the addend is an offset in thread-local storage
	roleModule
	roleCopy
)

func (f *file) roleOf(relocation uint32) dynamicRole {
	if f.Machine == elf.MachineARM64 {
		switch stdelf.R_AARCH64(relocation) {
		case stdelf.R_AARCH64_NONE:
			return roleNone
		case stdelf.R_AARCH64_RELATIVE, stdelf.R_AARCH64_IRELATIVE:
			return roleRelative
		case stdelf.R_AARCH64_ABS64, stdelf.R_AARCH64_GLOB_DAT, stdelf.R_AARCH64_JUMP_SLOT:
			return roleSymbol
		case stdelf.R_AARCH64_TLS_DTPREL64, stdelf.R_AARCH64_TLS_TPREL64, stdelf.R_AARCH64_TLSDESC:
			return roleThread
		case stdelf.R_AARCH64_TLS_DTPMOD64:
			return roleModule
		case stdelf.R_AARCH64_COPY:
			return roleCopy
		}
		return roleOther
	}
	switch stdelf.R_X86_64(relocation) {
	case stdelf.R_X86_64_NONE:
		return roleNone
	case stdelf.R_X86_64_RELATIVE, stdelf.R_X86_64_IRELATIVE:
		return roleRelative
	case stdelf.R_X86_64_64, stdelf.R_X86_64_GLOB_DAT, stdelf.R_X86_64_JMP_SLOT:
		return roleSymbol
	case stdelf.R_X86_64_DTPOFF64, stdelf.R_X86_64_TPOFF64, stdelf.R_X86_64_TLSDESC:
		return roleThread
	case stdelf.R_X86_64_DTPMOD64:
		return roleModule
	case stdelf.R_X86_64_COPY:
		return roleCopy
	}
	return roleOther
}

// readDynamicRelocations finds the pointers that the loader fills in.
func (f *file) readDynamicRelocations() error {
	dynsym, versions := f.DynamicSymbols(), f.Versions()
	f.imports = make([]string, dynsym.Len())
	for i := 1; i < dynsym.Len(); i++ {
		if s := dynsym.At(i); !s.Defined() || s.Section == stdelf.SHN_ABS {
			version, _ := versions.Of(i)
			f.imports[i] = importName(&dynsym, s, version)
		}
	}
	count := 0
	for i := range f.regions {
		if s := f.regions[i].section; s.Type == stdelf.SHT_RELA {
			count += len(s.Data) / elf.RelocationSize
		}
	}
	f.pointers = make([]pointer, 0, count)
	for i := range f.regions {
		switch s := f.regions[i].section; s.Type {
		case stdelf.SHT_RELA:
			for r := range elf.Relocations(s) {
				if int(r.Symbol) >= max(1, dynsym.Len()) {
					return f.corrupt("a relocation in %s names symbol %d of %d", s.Name, r.Symbol, dynsym.Len())
				}
				f.addDynamic(r, &dynsym)
			}
		case elf.SectionRELR, androidRELR:
			for place := range elf.PackedRelocations(s) {
				if len(f.pointers) > len(f.Data)/4 {
					return f.corrupt("%s relocates more words than the file has", s.Name)
				}
				place = f.dataPlace(place)
				f.pointers = append(f.pointers, pointer{place: place, to: at(f.word(place)), kind: code.Absolute, width: 8})
			}
		case stdelf.SHT_REL, androidRel, androidRela:
			return f.unsupported("the relocations in %s, which are not in RELA or RELR form", s.Name)
		}
	}
	return f.checkPointers()
}

func importName(table *elf.SymbolTable, s elf.Symbol, version string) string {
	name := string(table.Name(s))
	if version != "" {
		name += "@" + version
	}
	if s.Bind() == stdelf.STB_WEAK {
		name += "@weak"
	}
	return name
}

// dataPlace moves a place among the initial values of thread-local storage to their region.
func (f *file) dataPlace(place uint64) uint64 {
	if f.tls.image.has(place) {
		return threadBase + place - f.tls.image.start
	}
	return place
}

func (f *file) addDynamic(r elf.Relocation, dynsym *elf.SymbolTable) {
	p := pointer{place: f.dataPlace(r.Offset), kind: code.Relocation + code.RefKind(r.Type&0xfff), width: 8}
	role := f.roleOf(r.Type)
	switch role {
	case roleNone:
		return
	case roleRelative, roleSymbol:
		p.kind = code.Absolute
	case roleThread:
		p.to = at(threadBase)
	case roleModule: // the next slot has the offset
		p.to = at(threadBase + f.word(p.place+8))
	default:
		p.width = 0 // its bytes are compared too
	}
	if r.Symbol != 0 {
		s := dynsym.At(int(r.Symbol))
		switch p.to = (location{base: s.Value, form: anchored}); {
		case f.imports[r.Symbol] != "":
			p.to = location{base: uint64(r.Symbol), form: imported}
		case s.Type() == stdelf.STT_TLS:
			p.to.base += threadBase
		case s.Type() == stdelf.STT_SECTION:
			p.to.form = bare
		}
	}
	if role == roleCopy {
		p.hints = hintCopy
	}
	p.to = p.to.plus(r.Addend)
	f.pointers = append(f.pointers, p)
}

// checkPointers sorts the relocations, and makes sure that each will be seen.
func (f *file) checkPointers() error {
	sortPointers(f.pointers)
	var r *region
	for i := range f.pointers {
		p := &f.pointers[i]
		if r == nil || !r.has(p.place) {
			r = f.regionAt(p.place)
		}
		if r == nil || p.end() > r.end || r.data == nil && p.width > 0 {
			return f.corrupt("a relocation applies to %#x, which no section holds", p.place)
		}
		if i > 0 && p.place < f.pointers[i-1].end() {
			p.place, p.width = f.pointers[i-1].end(), 0 // two that apply to one field are both kept
		}
	}
	return nil
}

// guessPointers finds the pointers of an executable with a fixed address, which
// has no relocations for them: aligned words that hold an address of the file.
func (f *file) guessPointers() error {
	var image span
	for i := range f.regions {
		if r := &f.regions[i]; r.class != classThread {
			image = span{cmp.Or(image.start, r.start), r.end + 1}
		}
	}
	type stretch struct {
		span
		region *region
	}
	var stretches []stretch
	for i := range f.regions {
		const longest = 64 << 10
		r := &f.regions[i]
		if r.data == nil || !r.holdsData() && r.class != classWhole || r.section.Type == stdelf.SHT_NOTE {
			continue
		}
		for start := alignUp(r.start, 8); start < r.end; start += longest {
			stretches = append(stretches, stretch{span{start, min(start+longest, r.end)}, r})
		}
	}
	found := make([][]pointer, len(stretches))
	err := parallel.ForWith(len(stretches), func(scratch *[]pointer, i int) error {
		r, list := stretches[i].region, (*scratch)[:0]
		for place := stretches[i].start; place+8 <= stretches[i].end; place += 8 {
			value := binary.LittleEndian.Uint64(r.from(place))
			if !image.has(value) || value == 0 {
				continue
			}
			if h, ok := f.judgeWord(r, place, value); ok {
				list = append(list, pointer{place: place, to: at(value), kind: code.Absolute, width: 8, hints: h})
			}
		}
		*scratch, found[i] = list, slices.Clone(list)
		return nil
	})
	known := f.pointers
	f.pointers = slices.Concat(found...)
	f.addPointers(known)
	return err
}

// judgeWord says whether a word that could be an address is taken for one.
func (f *file) judgeWord(r *region, place, value uint64) (hints, bool) {
	target := f.regionAt(value)
	isCode := target != nil && target.class == classCode
	if f.golang != nil && f.golang.scalarWords[place] {
		return 0, false
	}
	if f.golang != nil && f.golang.scalars.has(place) {
		// Only the linker's lists of packages and their init functions point anywhere from here.
		if it := f.named.at(value); it != nil {
			return hintNumber, it.start == value
		}
		return 0, value == f.golang.module || f.stripped && f.golang.scalars.has(value) && value%8 == 0
	}
	if f.isInNamedString(r, place) {
		return 0, false
	}
	if isCode && (f.isIn(classCode, f.word(place-8)) || f.isIn(classCode, f.word(place+8))) {
		return 0, true // only a table has pointers into a function, and it has several
	}
	if r.class == classReadOnly && f.named.at(place) == nil && isText(r.from(place)[:3]) {
		// A string's last three characters, and the padding after them.
		if !f.stripped && f.golang == nil || place > r.start && isText(r.from(place - 1)[:1]) {
			return 0, false
		}
	}
	if isCode {
		it := f.named.at(value)
		return 0, it == nil || it.start == value
	}
	if f.golang != nil && !f.golang.mayPointAt(f, place, value) {
		return hintNumber, target != nil
	}
	if f.golang != nil && target != nil && target.holdsData() && f.named.at(value) == nil {
		return 0, true // however round: Go keeps mere numbers elsewhere
	}
	return f.judgeNumber(value)
}

// isInNamedString reports whether a word starts in a constant such as __func__, whose
// last three letters and the padding after them can read as an address.
func (f *file) isInNamedString(r *region, place uint64) bool {
	it := f.named.at(place)
	if it == nil || r.class != classReadOnly || f.golang != nil || !f.readsAs(code.Version2) {
		return false
	}
	return f.names[it.firstName].size > 0 && it.end < place+8 // a pointer would be inside its variable
}

// judgeNumber says whether a value that may be an address or a plain number is
// taken for an address, and whether that is in doubt.
func (f *file) judgeNumber(value uint64) (h hints, ok bool) {
	if low := uint16(value); low == 0 || low == 0xffff || value%100_000 == 0 {
		h = hintNumber
	}
	r, it := f.regionAt(value), f.named.at(value)
	switch {
	case r == nil:
		return h, f.markers[value] != "" || f.regionEndingAt(value) != nil
	case r.class == classTable, r.class == classSlots:
		return hintNumber, true
	case it != nil && it.start == value && (value&0xfff == 0 || value%1000 == 0):
		return hintNumber, true
	case r.class == classCode:
		return h, it == nil || it.start == value
	case it != nil && it.start == value:
		return h, true
	case it != nil:
		return hintNumber, true
	case r.class == classReadOnly && value > r.start && f.isInString(r, value):
		return hintNumber, true
	case r.class == classReadOnly:
		return 0, true // its content is compared only here, so the number must not excuse it
	}
	return h, true
}

package elfcode

import (
	"cmp"
	stdelf "debug/elf"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/pattern"
)

// Where things are put is mostly no part of their meaning. This file and walked.go
// describe the placement that a program can see. All of it came with version 2.

// readsAs reports whether the file is to be described as a version does, or a later one.
func (f *file) readsAs(version code.Version) bool { return f.options.Version.Has(version) }

// addPlacement adds what others can see of where a named function or variable is.
func (l *loader) addPlacement(it *item, n *name) {
	add := func(name, value string) { l.function.AddFactSince(code.Version2, code.ABI, name, value) }
	r := l.regionAt(it.start)
	if r.class == classWhole && l.isObject() {
		add("section", r.section.Name) // the 200 of .init_array.00200 is a priority, and no counter
	}
	if r.class == classWhole {
		return
	}
	if it.kind == kindDatum && l.isPublic(n) {
		add("size", strconv.FormatUint(n.size, 10)) // which a copy relocation builds into its users
	}
	if alignment := l.alignmentOf(it, r); alignment > 0 {
		add(code.Alignment, strconv.FormatUint(alignment, 10))
	}
	if shared := l.sharedAddress(it, n); shared != "" {
		add("same address as", shared)
	}
	const retain = 0x200000 // SHF_GNU_RETAIN
	if l.isObject() && r.section.Flags&retain != 0 {
		add("linker", "keeps it even if it is unused")
	}
	if l.isObject() && r.section.Flags&stdelf.SHF_MERGE != 0 {
		add("linker", "may merge it with an equal one")
	}
}

// isPublic reports whether another file can refer to a name.
func (f *file) isPublic(n *name) bool {
	return n.exported || f.isObject() && n.bind() != stdelf.STB_LOCAL
}

// alignmentOf returns the alignment that the file records for one item, or zero.
func (f *file) alignmentOf(it *item, r *region) uint64 {
	if f.isObject() && it.start == r.start && strings.HasSuffix(r.section.Name, "."+f.names[it.firstName].text) {
		return max(1, r.section.Align) // it has a section of its own, as with -fdata-sections
	}
	if f.stripped || f.golang != nil {
		return 0
	}
	return f.info.alignments()[it.start]
}

// sharedAddress returns the name that stands for all those of an item, if it has
// several and the program can tell. That is so of aliases and merged variables, and
// of functions that the linker folded unless they are only ever called.
func (f *file) sharedAddress(it *item, n *name) (least string) {
	if it.nameCount < 2 {
		return ""
	}
	// An empty variable or a label is at the address of whatever follows it.
	counts := func(n *name) bool { return n.size > 0 || n.kind() == stdelf.STT_FUNC }
	count, isVisible := 0, it.kind == kindDatum || it.isTaken
	for i := range f.namesOf(it) {
		other := &f.namesOf(it)[i]
		if key, variant := pattern.Key(other.text); counts(other) && variant != ".localalias" {
			count, isVisible, least = count+1, isVisible || f.isPublic(other), min(cmp.Or(least, key), key)
		}
	}
	if count < 2 || !isVisible || !counts(n) {
		return ""
	}
	return least
}

// addFilePlacement adds to the description of the header how the sections and the segments are aligned.
func (f *file) addFilePlacement(header *code.Function) {
	greatest := map[string]uint64{}
	for i := range f.regions {
		r := &f.regions[i]
		const widestVector = 64
		isPool := f.isObject() && r.section.Flags&stdelf.SHF_MERGE != 0 && r.section.Align < widestVector // aligned as its users need
		if r.size() > 0 && (r.holdsData() || r.class == classCode) && !isPool {
			name := f.outputName(r.section.Name)
			greatest[name] = max(1, greatest[name], r.section.Align)
		}
		if r.section.Flags&stdelf.SHF_WRITE == 0 && f.isMappedWritable(r.start) {
			header.AddFactSince(code.Version2, code.Data, "in a writable segment", r.section.Name)
		}
	}
	for _, s := range f.Segments {
		if s.Type == stdelf.PT_LOAD || s.Type == stdelf.PT_TLS {
			greatest[s.Type.String()] = max(1, greatest[s.Type.String()], s.Align)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(greatest)) {
		header.AddFactSince(code.Version2, code.Data, code.Alignment, strconv.FormatUint(greatest[name], 10), code.Name(name))
	}
}

// outputName returns the section of a linked file that a section goes to.
func (f *file) outputName(section string) string {
	if !f.isObject() {
		return section
	}
	if strings.HasPrefix(section, ".data.rel.ro") {
		return ".data.rel.ro"
	}
	return cmp.Or(standardSection(section), section)
}

func (f *file) isMappedWritable(address uint64) bool {
	for _, s := range f.Segments {
		if s.Type == stdelf.PT_LOAD && address-s.Addr < s.Size {
			return s.Flags&stdelf.PF_W != 0
		}
	}
	return false
}

// markInterposable marks the exports of a library that a program can replace with its own.
func (f *file) markInterposable() {
	if !f.isLibrary() || !f.readsAs(code.Version2) {
		return
	}
	f.hasInterposable = true
	isDefault := func(n name) bool { return n.exported && stdelf.ST_VISIBILITY(n.other) == stdelf.STV_DEFAULT }
	for i := range f.named.all {
		it := &f.named.all[i]
		it.isInterposable = slices.ContainsFunc(f.namesOf(it), isDefault)
	}
}

func (f *file) isLibrary() bool {
	for tag, value := range f.dynamicTags() {
		if tag == stdelf.DT_FLAGS_1 && stdelf.DynFlag1(value)&stdelf.DF_1_PIE != 0 {
			return false
		}
	}
	return f.Type == stdelf.ET_DYN
}

// isBound reports whether a jump or a pointer leads straight to an export, as -Bsymbolic
// makes it, where the loader would otherwise look the name up. plainCallee finds such calls.
func (f *file) isBound(s *site) bool {
	isJumpOrPointer := s.use == useJump || s.use == useBranch || s.kind == code.Absolute
	if !f.hasInterposable || s.to.form != bare || !isJumpOrPointer {
		return false
	}
	it := f.items.at(s.to.base)
	return it != nil && it.isInterposable && it.start == s.to.base
}

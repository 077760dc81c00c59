package elfcode

import (
	"cmp"
	stdelf "debug/elf"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/binread"
)

// dynamicTags yields the entries of the dynamic section.
func (f *file) dynamicTags() iter.Seq2[stdelf.DynTag, uint64] {
	return func(yield func(stdelf.DynTag, uint64) bool) {
		s := f.SectionOfType(stdelf.SHT_DYNAMIC)
		if s == nil {
			return
		}
		for r := binread.New(s.Name, s.Data); r.Len() >= 16; {
			if tag, value := stdelf.DynTag(r.U64()), r.U64(); tag == stdelf.DT_NULL || !yield(tag, value) {
				return
			}
		}
	}
}

// entryPoints returns the addresses at which the loader starts code.
func (f *file) entryPoints() (entries []uint64) {
	if f.Entry != 0 {
		entries = append(entries, f.Entry)
	}
	for tag, value := range f.dynamicTags() {
		if tag == stdelf.DT_INIT || tag == stdelf.DT_FINI {
			entries = append(entries, value)
		}
	}
	return entries
}

// describeFile adds the data that stand for the file as a whole.
func (f *file) describeFile() {
	add := func(d code.Function) {
		if len(d.Facts) > 0 {
			f.extras = append(f.extras, d)
		}
	}
	add(f.describeHeader())
	add(f.describeDynamic())
	slices.SortFunc(f.exports, func(a, b code.Fact) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Value, b.Value)) })
	add(code.Function{Name: "(other symbols)", Facts: f.exports})
}

func addressTarget(address uint64) code.Target {
	return code.Target{Kind: code.Address, Offset: int64(address)}
}

func (f *file) describeHeader() code.Function {
	d := code.Function{Name: "(ELF header)"}
	d.AddFact(code.Data, "type", f.Type.String())
	d.AddFact(code.Data, "ABI", fmt.Sprintf("%v version %d, flags %#x", stdelf.OSABI(f.Data[stdelf.EI_OSABI]), f.Data[stdelf.EI_ABIVERSION], f.Flags))
	// A library that names no entry gets the start of its code from some linkers.
	if r := f.regionAt(f.Entry); f.Entry != 0 && (r == nil || f.Entry != r.start || f.Type == stdelf.ET_EXEC || f.Section(".interp") != nil) {
		d.AddFact(code.Data, "entry", "", addressTarget(f.Entry))
	}
	var kinds []string
	for _, s := range f.Segments {
		switch s.Type {
		case stdelf.PT_LOAD, stdelf.PT_GNU_RELRO, stdelf.PT_GNU_EH_FRAME, stdelf.PT_INTERP:
			kinds = append(kinds, fmt.Sprint(s.Type, " ", s.Flags))
		case stdelf.PT_GNU_STACK:
			kinds = append(kinds, fmt.Sprint(s.Type, " ", s.Flags, " size ", s.Size))
		}
	}
	slices.Sort(kinds)
	for _, kind := range slices.Compact(kinds) {
		d.AddFact(code.Data, "segment", kind)
	}
	if f.isObject() {
		stack := f.Section(".note.GNU-stack")
		d.AddFact(code.Data, "executable stack", fmt.Sprint(stack == nil || stack.Flags&stdelf.SHF_EXECINSTR != 0))
		f.addLinkerInputs(&d)
	}
	f.addFilePlacement(&d)
	return d
}

// addLinkerInputs adds what makes the linker take more files into a program,
// whose constructors then run: libraries that an object asks for, and undefined
// symbols that it does not use.
func (f *file) addLinkerInputs(d *code.Function) {
	if s := f.Section(".deplibs"); s != nil {
		d.AddFactSince(code.Version2, code.Data, "libraries", strings.ReplaceAll(string(s.Data), "\x00", " "))
	}
	var unused []string
	symtab := f.Symbols()
	for i := 1; i < symtab.Len(); i++ {
		if s := symtab.At(i); !s.Defined() && s.Bind() == stdelf.STB_GLOBAL && f.imports[i] == "" && string(symtab.Name(s)) != "_GLOBAL_OFFSET_TABLE_" {
			unused = append(unused, string(symtab.Name(s)))
		}
	}
	slices.Sort(unused)
	for _, name := range unused {
		d.AddFactSince(code.Version2, code.Data, "unreferenced symbol", name)
	}
}

func (f *file) describeDynamic() code.Function {
	d := code.Function{Name: "(dynamic section)"}
	for tag, value := range f.dynamicTags() {
		label := strings.TrimPrefix(tag.String(), "DT_")
		switch tag {
		case stdelf.DT_NEEDED, stdelf.DT_SONAME, stdelf.DT_RPATH, stdelf.DT_RUNPATH, stdelf.DT_AUXILIARY, stdelf.DT_FILTER, stdelf.DT_AUDIT, stdelf.DT_DEPAUDIT:
			d.AddFact(code.Data, label, f.LinkedString(f.SectionOfType(stdelf.SHT_DYNAMIC), value))
		case stdelf.DT_INIT, stdelf.DT_FINI:
			d.AddFact(code.Data, label, "", addressTarget(value))
		case stdelf.DT_FLAGS:
			d.AddFact(code.Data, label, stdelf.DynFlag(value).String())
		case stdelf.DT_FLAGS_1:
			d.AddFact(code.Data, label, stdelf.DynFlag1(value).String())
		case stdelf.DT_SYMBOLIC, stdelf.DT_TEXTREL, stdelf.DT_BIND_NOW:
			d.AddFact(code.Data, label, "")
		}
	}
	// The order of the needed libraries counts, and that of the tags does not.
	slices.SortStableFunc(d.Facts, func(a, b code.Fact) int { return cmp.Compare(a.Name, b.Name) })

	versions := f.Versions()
	for _, version := range slices.Sorted(slices.Values(versions.Defined)) {
		d.AddFact(code.Data, "version", version)
	}
	// An import that code refers to is compared there.
	used := make([]bool, len(f.imports))
	for i := range f.pointers {
		if to := f.pointers[i].to; to.form == imported {
			used[to.base] = true
		}
	}
	var unused []string
	for i, name := range f.imports {
		if name != "" && !used[i] && !f.isObject() {
			unused = append(unused, name)
		}
	}
	slices.Sort(unused)
	for _, name := range unused {
		d.AddFact(code.Data, "unreferenced symbol", name)
	}
	return d
}

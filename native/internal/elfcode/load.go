package elfcode

import (
	stdelf "debug/elf"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/cfi"
	"github.com/sonde-tools/sonde/internal/pattern"
)

// An entry ties a symbol of the source to its item and name.
type entry struct{ item, name int32 }

// source lists the functions and data in the order of their addresses, and then
// what describes the file as a whole.
func (f *file) source() *code.Source {
	count := 0
	for i := range f.items.all {
		if it := &f.items.all[i]; it.kind <= kindDatum && it.part == 0 {
			count += max(1, int(it.nameCount))
		}
	}
	const mostExtras = 4
	list := make([]code.Symbol, 0, count+mostExtras)
	f.entries = make([]entry, 0, count)
	open, openUntil := "", uint64(0) // the last variable that may reach as far as its section
	for i := range f.items.all {
		it := &f.items.all[i]
		if it.kind > kindDatum || it.part > 0 {
			continue
		}
		it.symbol = int32(len(list))
		s := code.Symbol{Address: f.shownAddress(it.start), Size: it.size(), Datum: it.kind == kindDatum, Private: true}
		if it.kind == kindFunction {
			for _, cold := range f.cold[it.start] {
				s.Size += cold.size()
				f.items.at(cold.start).symbol = it.symbol
			}
		}
		if it.nameCount == 0 {
			if s.Name, s.Anonymous = f.madeUpName(it), true; it.start < openUntil {
				s.Scope = open
			}
			if it.isOpen {
				open, openUntil = s.Name, f.regionAt(it.start).end
			}
			list, f.entries = append(list, s), append(f.entries, entry{int32(i), none})
		} else {
			openUntil = 0
		}
		for j, n := range f.namesOf(it) {
			s.Name, s.Key, s.Scope, s.Alias = n.text, "", n.scope, j > 0
			s.Private = !n.exported && (!f.isObject() || n.bind() == stdelf.STB_LOCAL)
			if !n.isPlain {
				key, variant := pattern.Key(n.text)
				if s.Alias && variant == ".localalias" {
					continue
				} else if key != n.text {
					s.Key, s.Scope = key, n.scope+variant
				}
				if pattern.IsRust(n.text) {
					s.Scope = "" // its "source file" is a unit that rustc drew at will
				}
			}
			list, f.entries = append(list, s), append(f.entries, entry{int32(i), it.firstName + int32(j)})
		}
	}
	if !f.options.ListOnly {
		f.describeFile()
		f.describeWalkedTables()
	}
	for i := range f.extras {
		s := code.Symbol{Name: f.extras[i].Name, Size: f.extras[i].Size(), Datum: true}
		for _, piece := range f.walked[s.Name] {
			s.Size, s.Since = s.Size+piece.size(), code.Version2
		}
		list = append(list, s)
	}
	f.info.init(f)
	return &code.Source{Name: f.Name, Arch: f.arch, Symbols: list, Loader: f.load, Warnings: f.warnings, Closer: f.close}
}

func (f *file) close() error {
	f.info.close()
	f.debug.Close()
	return nil
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil && path != "" {
		return filepath.ToSlash(abs)
	}
	return path
}

// shownAddress returns an address as other tools give it: from the start of its
// section in an object, and of the block in thread-local storage.
func (f *file) shownAddress(address uint64) uint64 {
	switch i := f.regionBefore(address); {
	case i < 0:
	case f.isObject():
		return address - f.regions[i].start
	case f.regions[i].class == classThread:
		return address - threadBase
	}
	return address
}

func (f *file) madeUpName(it *item) string {
	prefix := "sub_"
	switch r := f.regionAt(it.start); {
	case f.isObject():
		prefix = r.section.Name + "+0x"
	case r.class == classThread:
		prefix = "tls_"
	case it.kind == kindDatum:
		prefix = "data_"
	}
	return prefix + strconv.FormatUint(f.shownAddress(it.start), 16)
}

// A loader builds one function at a time, and keeps its storage between them.
type loader struct {
	scanner
	function    *code.Function
	constants   map[span]code.Target
	readings    []code.Target
	inJumpTable bool

	machine  cfi.Machine
	rowTexts map[string]string
	key      []byte
}

var loaders = sync.Pool{New: func() any { return &loader{constants: map[span]code.Target{}, rowTexts: map[string]string{}} }}

func (f *file) load(i int, want code.Facets, fn *code.Function) error {
	if f.options.ListOnly {
		return errors.New("the file was opened only to list its functions")
	}
	l := loaders.Get().(*loader)
	l.file, l.function, l.parts, l.readings = f, fn, l.parts[:0], l.readings[:0]
	if i < len(f.entries) {
		l.loadEntry(f.entries[i], want)
	} else {
		l.loadExtra(&f.extras[i-len(f.entries)])
	}
	// Clearing costs in step with the most that a map ever held.
	if len(l.constants) > 64 {
		l.constants = map[span]code.Target{}
	}
	clear(l.constants)
	l.file, l.function = nil, nil
	loaders.Put(l)
	return nil
}

func (l *loader) loadEntry(e entry, want code.Facets) {
	it, fn := &l.items.all[e.item], l.function
	var n *name
	if e.name != none {
		n = &l.names[e.name]
		fn.Reset(n.text, "")
	} else {
		fn.Reset(l.madeUpName(it), "")
	}
	if it.kind == kindDatum {
		l.loadDatum(it)
	} else {
		l.loadFunction(it, want)
	}
	if want.Has(code.ABI) {
		l.addLinkage(it, n)
	}
	if want.Has(code.ABI) && n != nil {
		l.addPlacement(it, n)
	}
}

func (l *loader) loadFunction(it *item, want code.Facets) {
	fn := l.function
	fn.Arch = l.arch
	l.start(l.file, it.span, l.cold[it.start])
	for part, own := range l.parts {
		name, holder := "", it
		if part > 0 {
			name, holder = "cold", l.items.at(own.start)
		}
		fn.AddBlock(name, l.shownAddress(own.start), l.bytesOf(part))
		l.sites[part], l.jumpsIndirectly = l.unpackSites(l.sites[part], holder)
		refs, end := slices.Grow(fn.Blocks[part].Refs, len(l.sites[part])), uint32(0)
		for _, s := range l.sites[part] {
			if s.offset < end { // two relocations of one field
				s.offset, s.width, s.mask = end, 0, 0
			}
			refs, end = append(refs, l.refOf(s, own.start)), s.offset+uint32(s.width)
		}
		fn.Blocks[part].Refs = refs
	}
	if want.Has(code.EH) {
		l.addUnwindFacts()
	}
	isGo := l.isGo && l.addGoFacts(it.start, want)
	if want.Has(code.Boundaries) && !isGo {
		l.addLines()
	}
	if want.Has(code.Vars) {
		l.addVariables()
	}
}

func (l *loader) loadDatum(it *item) {
	fn, r := l.function, l.regionAt(it.start)
	pointers := l.pointersIn(span{it.start, max(it.end, it.start+1)})
	if len(pointers) > 0 && pointers[0].hints&hintCopy != 0 {
		fn.AddFact(code.Data, "value", "copied from a library")
	}
	switch {
	case r.data != nil:
		fn.AddBlock("", l.shownAddress(it.start), r.bytes(it.span))
		fn.Blocks[0].Refs = l.appendPointers(fn.Blocks[0].Refs, it.span, l.pointersIn(it.span))
	case it.nameCount > 0:
		fn.AddFact(code.Data, "zero bytes", strconv.FormatUint(it.size(), 10))
	}
}

// loadExtra loads a description of the file. Its facts hold plain addresses until now.
func (l *loader) loadExtra(extra *code.Function) {
	fn := l.function
	fn.Reset(extra.Name, "")
	l.loadWalked(l.walked[extra.Name])
	for _, b := range extra.Blocks {
		fn.AddBlock("", 0, b.Bytes)
	}
	for _, fact := range extra.Facts {
		fn.AddFactSince(fact.Since, fact.Facet, fact.Name, fact.Value, fact.Targets...)
		for i, t := range fact.Targets {
			if t.Kind == code.Address {
				fn.Facts[len(fn.Facts)-1].Targets[i] = l.targetOf(at(uint64(t.Offset)))
			}
		}
	}
}

// targetOf returns the likeliest reading of a plain pointer.
func (l *loader) targetOf(to location) code.Target { return l.refOf(site{to: to}, 0).Target }

// addLinkage adds the ABI facet: how the symbol is bound, and where it is put.
func (l *loader) addLinkage(it *item, n *name) {
	fn, r := l.function, l.regionAt(it.start)
	if it.kind == kindDatum {
		fn.AddFact(code.ABI, "storage", storageOf(r))
	}
	if name := r.section.Name; r.class != classWhole && standardSection(name) == "" {
		fn.AddFact(code.ABI, "section", name)
	}
	if l.isObject() && r.section.Flags&stdelf.SHF_GROUP != 0 {
		fn.AddFact(code.ABI, "group", "comdat")
	}
	// Only an export's binding outlasts linking, so stripping changes nothing.
	if n == nil || !n.exported && !l.isObject() || r.class == classWhole {
		return
	}
	fn.AddFact(code.ABI, "binding", n.linkage())
	if n.exported && n.scope != "" {
		fn.AddFact(code.ABI, "version", n.scope)
	}
	if kind := n.kind(); kind != stdelf.STT_FUNC && kind != stdelf.STT_OBJECT && kind != stdelf.STT_TLS {
		fn.AddFact(code.ABI, "type", strings.Replace(kind.String(), "STT_LOOS", "STT_GNU_IFUNC", 1))
	}
	if flags := n.other &^ 3; flags != 0 {
		fn.AddFact(code.ABI, "flags", fmt.Sprintf("%#x", flags))
	}
}

func storageOf(r *region) string {
	switch {
	case r.class == classThread:
		return "thread-local"
	case r.class == classCode:
		return "executable"
	case r.class == classReadOnly || r.section.Flags&stdelf.SHF_WRITE == 0:
		return "read-only"
	}
	return "writable"
}

// Package elfcode opens an x86-64 or arm64 ELF file as a [code.Source]: an
// executable, a shared library or an object, stripped or not.
//
// It lays the file's sections out as regions, and cuts those into items: the
// functions and variables that symbols and unwind tables describe, and then
// whatever the code and the data point at. A survey of all code finds those
// places. After that, any function can be loaded by itself, with each address
// replaced by the item that it names.
package elfcode

import (
	stdelf "debug/elf"
	"errors"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/internal/symbols"
)

// Options say where a file came from, so that its debug file can be found.
type Options struct {
	// Path is the file's path. If it is empty, only the build ID is looked up.
	Path string

	// DebugDirs are searched for a separate debug file, before the usual places.
	DebugDirs []string

	// Debuginfod holds the URLs of servers to ask for it.
	Debuginfod []string

	// Stripped reads the file as if it had no debug information and no symbols but its
	// exports, so that it can be compared with a file that has none.
	Stripped bool

	// Version is that of the description to give, so that the file can be compared
	// with an old snapshot. Where the same bytes have come to be cut or named in
	// another way, the new way is taken if Version.Has it.
	Version code.Version

	// ListOnly asks only for the functions among the source's Symbols, which takes
	// no scan of the code if all have names. Nothing can then be loaded.
	ListOnly bool
}

// ErrDebugFile is wrapped by the error for a separate debug file, which
// describes code but holds none.
var ErrDebugFile = errors.New("a separate debug file, which holds no code")

// A file is an ELF file, cut into items. It does not change once it is open.
type file struct {
	*elf.File
	arch     string
	options  Options
	debug    *symbols.Table // finds the debug file
	warnings []string

	regions   []region // by address
	bySection []int32  // the region of each section, or none
	tls       threadLayout
	got       uint64 // what the large code model counts from

	pointers []pointer // by place
	imports  []string

	names    []name
	exports  []code.Fact // those that name no item
	markers  map[uint64]string
	stripped bool

	// What may be the ends of tables, and the tables that a program can walk.
	bounds          map[string]uint64
	boundedSections map[string]bool
	walked          map[string][]span

	named itemList // what has an extent of its own, before anything is cut by use
	items itemList
	cold  map[uint64][]span // by the start of the hot part
	stubs map[uint64]uint64 // veneers, and where they lead

	// For the survey, and from it.
	hasAliases  bool
	mostlyNamed bool
	unnamedCode []span
	siteChunks  [][]byte

	unwind unwindTable
	golang *goProgram // nil if there is no Go code
	info   debugInfo

	// counted says that strings have a length beside them and no terminator.
	counted bool

	// hasInterposable says that items are marked as such.
	hasInterposable bool

	// relaxesPairs says that lld linked the file.
	relaxesPairs bool

	entries []entry // one for each of the source's symbols
	extras  []code.Function
}

// none is an index that refers to nothing.
const none = -1

// Open reads the ELF file in data, which must stay as it is until the source
// is closed. Errors carry name.
func Open(name string, data []byte, options Options) (source *code.Source, err error) {
	err = mapfile.Guard(func() error {
		parsed, err := elf.Parse(name, data)
		if err != nil {
			return err
		}
		f := &file{File: parsed, options: options}
		if f.arch, err = archOf(parsed); err != nil {
			return err
		}
		f.debug = options.debugTable(parsed)
		if err := f.read(); err != nil {
			f.debug.Close()
			return err
		}
		source = f.source()
		source.Stripped = f.stripped && !f.isObject()
		if !f.stripped && !f.isObject() {
			source.Image = f.strippedImage
		}
		source.Reread = func(view code.View) (*code.Source, error) {
			other := options
			other.Version, other.Stripped = view.Version, options.Stripped || view.Stripped
			return Open(name, data, other)
		}
		return nil
	})
	return source, err
}

func (o *Options) debugTable(f *elf.File) *symbols.Table {
	if o.Stripped && f.Type != stdelf.ET_REL {
		return symbols.NewByID(nil, "", nil) // which finds nothing
	}
	return symbols.New(f, absolute(o.Path), &symbols.Search{Dirs: o.DebugDirs, Debuginfod: o.Debuginfod})
}

// archOf refuses what is ELF but holds no code that sonde can read.
func archOf(f *elf.File) (string, error) {
	symtab := f.Symbols()
	switch {
	case !f.Is64 || f.Machine != elf.MachineAMD64 && f.Machine != elf.MachineARM64:
		return "", advice.Errorf("%s is for %s; sonde compares x86-64 and arm64", f.Name, f.MachineName())
	case f.Type != stdelf.ET_REL && f.Type != stdelf.ET_EXEC && f.Type != stdelf.ET_DYN:
		return "", fmt.Errorf("%s is an ELF file of type %v, not a program, a library or an object", f.Name, f.Type)
	case len(f.Sections) == 0:
		return "", advice.Errorf("%s has no section headers, so its code cannot be told from its data; use a copy that has them", f.Name)
	case isDebugFile(f):
		return "", advice.Errorf("%s is %w; name the stripped file instead, and give this one's folder with %v", f.Name, ErrDebugFile, advice.DebugDirs)
	case f.Type == stdelf.ET_REL && isSlimLTO(&symtab):
		return "", advice.Errorf("%s is GCC's LTO bytecode, which holds no machine code; build it without -flto or with -ffat-lto-objects, or compare the linked program", f.Name)
	case f.Machine == elf.MachineARM64:
		return code.ARM64, nil
	}
	return code.AMD64, nil
}

func isSlimLTO(symtab *elf.SymbolTable) bool {
	_, found := symtab.Find("__gnu_lto_slim")
	return found
}

// isDebugFile recognises objcopy's --only-keep-debug, and what dwz and
// -gsplit-dwarf write.
func isDebugFile(f *elf.File) bool {
	loads, describes := false, false
	for i := range f.Sections {
		switch s := &f.Sections[i]; {
		case s.Flags&stdelf.SHF_ALLOC != 0:
			loads = loads || s.Type != stdelf.SHT_NOTE && s.Type != stdelf.SHT_NOBITS
		case s.Name == ".debug_info" || s.Name == ".debug_info.dwo" || s.Name == ".debug_str":
			describes = true
		}
	}
	return describes && !loads || f.IsDebugOnly()
}

func (f *file) isObject() bool { return f.Type == stdelf.ET_REL }

func (f *file) read() error {
	if err := f.layOut(); err != nil {
		return err
	}
	var err error
	if f.isObject() {
		// Its unwind table means nothing until it is relocated.
		if err = f.readObjectRelocations(); err == nil {
			f.readNames()
			err = f.readUnwindTable()
		}
	} else {
		err = parallel.Do(f.readDynamicRelocations, f.readUnwindTable, func() error { f.readNames(); return nil })
	}
	if err != nil {
		return err
	}
	if err := f.readGo(); err != nil {
		return err
	}
	f.findNamedItems()
	var unclaimed []span
	hotOf := map[uint64]uint64{}
	err = parallel.Do(func() error { f.joinColdParts(hotOf); return nil }, func() error { unclaimed = f.unclaimedCode(); return nil })
	if err != nil {
		return err
	}
	f.setColdParts(hotOf)
	isNameless := func(it item) bool { return it.kind == kindFunction && it.nameCount == 0 }
	if f.options.ListOnly && len(unclaimed) == 0 && !slices.ContainsFunc(f.named.all, isNameless) {
		f.items = f.named
		return nil
	}
	f.got = f.findGOT()
	f.markStackObjects()
	if f.Type == stdelf.ET_EXEC {
		if err := f.guessPointers(); err != nil {
			return err
		}
	}
	f.findLongStrings()
	f.markInterposable()
	s, err := f.survey(unclaimed, hotOf)
	if f.items = f.named; err == nil && !f.options.ListOnly {
		f.cutData(s)
	}
	return err
}

func (f *file) corrupt(format string, args ...any) error {
	return advice.Damagedf("%s is corrupt: %s", f.Name, fmt.Sprintf(format, args...))
}

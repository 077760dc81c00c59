// Package symbols names the addresses of one ELF module, from the best source
// that there is for each: Go's tables, DWARF in the file or in a separate debug
// file, and the symbol tables.
//
// Addresses are the file's own, before the load bias. Nothing is read, and no
// debug file is looked for, until the first question.
package symbols

import (
	"cmp"
	"context"
	stdelf "debug/elf"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sonde-tools/sonde/internal/format/cfi"
	"github.com/sonde-tools/sonde/internal/format/dwarf"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/format/pclntab"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// A Location is a function, and the place in its source that an address is at.
// What is not known is empty.
type Location struct {
	Function, File string
	Line           int
}

// A Symbol is one name of a function.
type Symbol struct {
	Name        string // not demangled, and without a version
	Start, Size uint64
	Indirect    bool // the code is an IFUNC's resolver, not the function
	// Runtime names the runtime whose own tables describe each of its instructions, if one does.
	Runtime string
}

// A Table names the addresses of one module. It is safe for concurrent use.
type Table struct {
	file    *elf.File // nil if the module's own file is not to be had
	path    string
	buildID []byte
	search  *Search

	debugFile    func() foundFile
	debugInfo    func() *dwarf.Data
	index        func() *index
	goTable      func() *pclntab.Table
	symbolTables func() []*symbolTable
	unwindTable  func() *cfi.Table
	slotNames    func() map[uint64]string

	ctx        context.Context // ended by Close
	cancel     context.CancelFunc
	background sync.WaitGroup
	indexed    atomic.Pointer[index] // set once it is opened

	mu         sync.Mutex
	opened     []*elf.File
	debugData  []*dwarf.Data
	splitFiles map[place]*dwarf.Data
	warnings   []string
}

// New returns the table of a module whose file is at path in the target. The
// file stays the caller's, to be closed after the table. With a nil search,
// debug files are looked for on this machine.
func New(file *elf.File, path string, search *Search) *Table {
	var buildID []byte
	if file != nil {
		buildID = file.BuildID()
	}
	return newTable(file, buildID, path, search)
}

// NewByID returns the table of a module whose file is missing or is the wrong
// one. It has names only if a debug file with that build ID is found.
func NewByID(buildID []byte, path string, search *Search) *Table {
	return newTable(nil, buildID, path, search)
}

func newTable(file *elf.File, buildID []byte, path string, search *Search) *Table {
	if search == nil {
		search = &Search{}
	}
	t := &Table{file: file, path: path, buildID: buildID, search: search}
	t.splitFiles = map[place]*dwarf.Data{}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.debugFile = sync.OnceValue(t.findDebugFile)
	t.debugInfo = sync.OnceValue(t.openDebugInfo)
	t.index = sync.OnceValue(func() *index {
		if t.debugInfo() == nil {
			return nil
		}
		x := openIndex(search.CacheDir, cmp.Or(t.Debug(), file))
		t.indexed.Store(x)
		return x
	})
	t.goTable = sync.OnceValue(t.openGoTable)
	t.symbolTables = sync.OnceValue(t.openSymbolTables)
	t.unwindTable = sync.OnceValue(func() *cfi.Table { return cfi.Loaded(file) })
	t.slotNames = sync.OnceValue(t.readSlotNames)
	return t
}

// Locate returns the functions that an address is in, innermost first; all but
// the last were inlined. It returns none if no function is known to cover it.
func (t *Table) Locate(address uint64) []Location {
	if locations := t.locateGo(address); locations != nil {
		return locations
	}
	if name := t.pltName(address); name != "" {
		return []Location{{Function: Demangle(name)}}
	}
	frames := t.debugFrames(address)
	locations := make([]Location, max(1, len(frames)))
	for i, frame := range frames {
		locations[i] = Location{frame.Name, frame.File, frame.Line}
		if frame.LinkageName != "" {
			locations[i].Function = demangleFunction(frame.LinkageName)
		}
	}
	// Compilers give no linkage name to a static function, or to any with -g1.
	// Its mangled symbol then says more than its bare name.
	outer := &locations[len(locations)-1]
	if len(frames) == 0 || frames[len(frames)-1].LinkageName == "" {
		switch symbol, _ := t.findSymbol(address); {
		case outer.Function == "":
			outer.Function = Demangle(symbol.Name)
		case isMangled(symbol.Name):
			outer.Function = demangleFunction(symbol.Name)
		}
	}
	if len(locations) == 1 && *outer == (Location{}) {
		return nil
	}
	return locations
}

// debugFrames returns what DWARF says of an address.
func (t *Table) debugFrames(address uint64) []dwarf.Frame {
	frames, known := t.index().find(address)
	info := t.debugInfo()
	if known || info == nil {
		return frames
	}
	var err error
	if info.Listed(address) || !t.isStartup(address) {
		frames, err = info.Frames(address)
	}
	if err != nil {
		t.warnf("some inlined frames or lines are missing: %v", err)
	} else if t.ctx.Err() == nil && len(t.Warnings()) == 0 { // or else another run may have more to say
		t.index().add(address, frames)
	}
	return frames
}

// isStartup reports whether an address is in _start. Every program's main stack
// has it and its DWARF seldom does, so it is not worth a search of every unit.
func (t *Table) isStartup(address uint64) bool {
	const longest = 64
	if t.file == nil || address-t.file.Entry >= longest || t.file.Segment(stdelf.PT_INTERP) == nil {
		return false
	}
	symbol, _ := t.findSymbol(address)
	return symbol.Name == "_start"
}

func (t *Table) locateGo(address uint64) (locations []Location) {
	function, ok := t.findGo(address)
	if !ok {
		return nil
	}
	frames, err := function.Frames(address)
	if err != nil {
		t.warnf("some inlined frames or lines are missing: %v", err)
	}
	for _, frame := range frames {
		locations = append(locations, Location(frame))
	}
	return locations
}

func (t *Table) findGo(address uint64) (pclntab.Func, bool) {
	if table := t.goTable(); table != nil {
		return table.Find(address)
	}
	return pclntab.Func{}, false
}

func (t *Table) openGoTable() *pclntab.Table {
	file := t.file
	if file == nil {
		// What was found by build ID may be the whole program.
		if file = t.Debug(); file == nil || len(file.From(file.Entry)) == 0 {
			return nil
		}
	}
	table, err := pclntab.Open(file)
	if err != nil {
		t.warnf("Go's own names are not used: %v", err)
	}
	return table
}

// Function returns the extent of the function that covers an address. A cold
// part counts as a function of its own.
func (t *Table) Function(address uint64) (start, size uint64, ok bool) {
	if function, ok := t.findGo(address); ok && address-function.Entry < function.Size() {
		return function.Entry, function.Size(), true
	}
	symbol, ok := t.findSymbol(address)
	return symbol.Start, symbol.Size, ok
}

// NameAt returns the name of the function that starts at an address, or "". It reads no DWARF.
func (t *Table) NameAt(address uint64) string {
	if function, ok := t.findGo(address); ok && function.Entry == address {
		return function.Name()
	}
	if symbol, ok := t.findSymbol(address); ok && symbol.Start == address {
		return demangleFunction(symbol.Name)
	}
	return ""
}

// Functions yields each name of each function once, in no particular order. The
// size is 0 if the symbol states none.
func (t *Table) Functions() iter.Seq[Symbol] {
	type key struct {
		name  string
		start uint64
	}
	return func(yield func(Symbol) bool) {
		if table := t.goTable(); table != nil {
			for f := range table.Funcs() {
				if !yield(Symbol{Name: f.Name(), Start: f.Entry, Size: f.Size(), Runtime: "Go"}) {
					return
				}
			}
		}
		seen := map[key]bool{}
		for _, table := range t.symbolTables() {
			for symbol := range table.functions() {
				if f, isGo := t.findGo(symbol.Start); isGo && symbol.Start-f.Entry < f.Size() || seen[key{symbol.Name, symbol.Start}] {
					continue
				}
				if seen[key{symbol.Name, symbol.Start}] = true; !yield(symbol) {
					return
				}
			}
		}
	}
}

// Prefetch starts reading, in the background, what Locate will need, unless an earlier run has left an index.
func (t *Table) Prefetch(address uint64) {
	t.background.Go(func() {
		// Whoever asks for the address meets the same fault.
		_ = mapfile.Guard(func() error {
			if t.index().isEmpty() {
				t.Locate(address)
			}
			return nil
		})
	})
}

// Debug returns the module's separate debug file, or nil.
func (t *Table) Debug() *elf.File { return t.debugFile().File }

// Warnings returns what has gone wrong so far, in sentences that name the module.
func (t *Table) Warnings() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(slices.Values(t.warnings))
}

func (t *Table) warnf(format string, args ...any) {
	const maxWarnings = 5 // a damaged file would give one for each address
	warning := t.path + ": " + fmt.Sprintf(format, args...)
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.warnings) < maxWarnings && !slices.Contains(t.warnings, warning) && t.ctx.Err() == nil {
		t.warnings = append(t.warnings, warning)
	}
}

// Close ends the work in the background and unmaps the files that the table
// opened. Only Warnings may be called afterwards.
func (t *Table) Close() {
	closeDebugData := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.cancel()
		for _, data := range t.debugData {
			data.Close()
		}
	}
	closeDebugData() // which cuts a prefetch short
	t.background.Wait()
	closeDebugData() // and what it opened meanwhile
	t.indexed.Load().save()
	for _, file := range t.opened {
		file.Close()
	}
	t.opened = nil
}

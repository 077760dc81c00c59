package elfcode

import (
	"bytes"
	stdelf "debug/elf"
	"errors"
	"fmt"
	"go/version"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/pclntab"
)

// A goProgram is what the Go linker left in a file.
type goProgram struct {
	table *pclntab.Table
	text  span

	// From the runtime's moduledata.
	module, textBase, rodata uint64
	types, scalars           span            // the latter is the variables whose types hold no pointer
	layout                   map[uint64]bool // the starts of tables that only it refers to

	hasTypeSection bool // as since Go 1.27, whose map types are longer too

	scalarWords map[uint64]bool // by their addresses
	longStrings map[uint64]bool // by their starts; true if one variable has it
	extraMarks  []mark
}

// Words of moduledata, from runtime/symtab.go. Go 1.20 added two before gcdata,
// and Go 1.27 three among the bounds of the types.
const (
	moduleText     = 22
	moduleScalars  = 24
	moduleGCData   = 33
	moduleWords    = 69
	moduleAddition = 2
)

// isGoTable recognises the sections that describe the layout or the build.
func isGoTable(section string) bool {
	switch strings.TrimPrefix(section, ".data.rel.ro") {
	case ".gopclntab", ".gosymtab", ".typelink", ".itablink", ".go.buildinfo", ".go.fipsinfo", ".go.module":
		return true
	}
	return false
}

// isGoLayout recognises the symbols that do.
func isGoLayout(name string) bool {
	switch name {
	case "runtime.firstmoduledata", "runtime.gcdata", "runtime.gcbss", "runtime.textsectionmap", "runtime.findfunctab", "runtime.typelink",
		"runtime.itablink", "runtime.pclntab", "go:func.*", "go.func.*", "go:buildinfo.ref", "go:buildid", "go.buildid":
		return true
	}
	return false
}

// isGoMarker recognises the symbols that mark the ends of Go's sections.
func isGoMarker(name string) bool {
	rest, isRuntime := strings.CutPrefix(name, "runtime.")
	switch strings.TrimPrefix(rest, "e") {
	case "text", "rodata", "types", "data", "noptrdata", "bss", "noptrbss", "covctrs", "nd", "gcdata", "gcbss", "pclntab", "symtab":
		return isRuntime
	}
	return strings.HasSuffix(name, ".*") || name == "type:*" || name == "go:funcdesc" || name == "go:funcdescrel"
}

// readGo names Go's functions where the symbol table does not, and finds its types.
func (f *file) readGo() error {
	// A list of functions needs only their table, and an old snapshot was made without these checks.
	isStrict := !f.options.ListOnly && f.options.Version.Has(code.Version2)
	if release := version.Lang(pclntab.Version(f.File)); isStrict && release != "" && version.Compare(release, newestGo) > 0 {
		return f.refuseGo(release)
	}
	table, err := pclntab.Open(f.File)
	if isStrict && !f.isObject() && errors.Is(err, pclntab.ErrUnknownFormat) {
		return f.refuseGo("its function table has another format")
	}
	if table == nil {
		if err != nil {
			f.warnings = append(f.warnings, fmt.Sprintf("%v; its stack maps are compared as bytes", err))
			for i := range f.regions {
				if isGoTable(f.regions[i].section.Name) && f.regions[i].data != nil {
					f.regions[i].class = classReadOnly
				}
			}
		}
		return nil
	}
	g := &goProgram{table: table, layout: map[uint64]bool{}, scalarWords: map[uint64]bool{}, longStrings: map[uint64]bool{}}
	f.golang, f.counted = g, true
	named := len(f.names)
	for fn := range table.Funcs() {
		if g.text.start == 0 {
			g.text.start = fn.Entry
		}
		g.text.end = fn.End
		_, known := slices.BinarySearchFunc(f.names[:named], fn.Entry, func(n name, address uint64) int { return int(int64(n.address - address)) })
		if r := f.regionAt(fn.Entry); !known && r != nil && r.class == classCode {
			f.names = append(f.names, name{text: fn.Name(), address: fn.Entry, size: min(fn.Size(), r.end-fn.Entry), info: byte(stdelf.STT_FUNC)})
		}
	}
	if f.options.ListOnly && len(f.unwind.entries) == 0 { // there is no C, whose functions may be nameless
		if len(f.names) > named {
			f.sortNames()
		}
		return nil
	}
	f.readGoModule()
	before := len(f.names)
	types := f.findGoTypes()
	if isStrict && len(f.names) == before {
		return f.refuseGo("its module data does not lead to its types")
	}
	if len(f.names) > named {
		f.sortNames()
	}
	f.addPointers(types)
	return nil
}

// pointerOrWord returns the address that a word holds once it is loaded.
func (f *file) pointerOrWord(place uint64) uint64 {
	if p := f.pointerAt(place); p != nil && p.to.form != imported {
		return p.to.address()
	}
	return f.word(place)
}

// readGoModule finds the runtime's description of the file: the writable
// record that holds the bounds of the code.
func (f *file) readGoModule() {
	g := f.golang
	field := func(i int) uint64 { return f.pointerOrWord(g.module + 8*uint64(i)) }
	for _, r := range slices.Backward(f.regions) {
		for g.module = alignUp(r.start, 8); r.data != nil && r.section.Flags&stdelf.SHF_WRITE != 0 && g.module+8*moduleWords <= r.end; g.module += 8 {
			if field(moduleText-1) < g.text.end || field(moduleText) > g.text.start || !f.isIn(classCode, field(moduleText)) {
				continue
			}
			if header := f.from(field(0)); len(header) < 4 || header[0]&0xfe != 0xf0 || string(header[1:4]) != "\xff\xff\xff" {
				continue
			}
			gcData := moduleGCData + moduleAddition*int(f.from(field(0))[0]&1)
			g.textBase, g.types, g.rodata = field(moduleText), span{field(gcData + 2), field(gcData + 3)}, field(gcData+4)
			// Go 1.27 has types, typedesclen, etypes, itaboffset, itabsize and rodata.
			g.hasTypeSection = g.types.end < g.types.start && f.options.Version.Has(code.Version2)
			if g.hasTypeSection {
				g.types.end, g.rodata = field(gcData+4), field(gcData+7)
			}
			g.scalars = span{field(moduleScalars), field(moduleScalars + 1)}
			g.layout[field(gcData)], g.layout[field(gcData+1)] = true, true
			for i := gcData; i < moduleWords; i++ {
				if isSize := i == gcData+3 || i == gcData+5 || i == gcData+6; isSize && g.hasTypeSection {
					continue
				}
				if g.scalars.has(field(i)) { // the list of packages to initialise
					g.extraMarks = append(g.extraMarks, mark{address: field(i), reach: reachAny})
				}
				if field(i) != g.types.start && f.isIn(classReadOnly, field(i)) {
					g.layout[field(i)] = g.layout[field(i)] || f.word(field(i)) == 0 && f.pointerOrWord(field(i)+16) == g.textBase // textsectionmap
					m := mark{address: field(i)}
					if g.layout[m.address] {
						m.reach = reachPiece
					}
					g.extraMarks = append(g.extraMarks, m)
				}
			}
			if f.stripped && r.holdsData() {
				f.names = append(f.names, name{text: "runtime.firstmoduledata", address: g.module, size: 8 * moduleWords})
			}
			return
		}
	}
	g.module = 0
}

func (g *goProgram) marks() []mark {
	if g == nil {
		return nil
	}
	return g.extraMarks
}

// The record of the build's modules, settings and commit starts with this.
const goModInfoMagic = "0w\xaf\x0c\x92t\x08\x02A\xe1\xc1\x07\xe6\xd6\x18\xe6"

// ignores reports whether an item describes the layout or the build.
func (g *goProgram) ignores(f *file, it *item) bool {
	if g == nil || it.kind == kindFunction {
		return false
	}
	const stringSize = 16
	b := f.from(it.start)
	if p := f.pointerAt(it.start); p != nil && p.to.form == bare && it.size() <= stringSize && bytes.HasPrefix(f.from(p.to.base), []byte(goModInfoMagic)) {
		return true // the variable that holds that record, and its length
	}
	return it.nameCount == 0 && g.layout[it.start] || bytes.HasPrefix(b, []byte(goModInfoMagic)) || bytes.HasPrefix(b, []byte("\xff Go build ID:"))
}

// mayPointAt reports whether a word looks like one of Go's pointers to nameless
// data: aligned, or the first word of a string or slice.
func (g *goProgram) mayPointAt(f *file, place, value uint64) bool {
	const longest = 1 << 24
	r := f.regionAt(value)
	if r == nil || f.named.at(value) != nil || g.types.has(place) && f.named.at(place) != nil {
		return true
	}
	b, length := r.from(value), f.word(place+8)
	if length > 0 && length < longest && length <= r.end-value {
		return true
	}
	if r.class != classReadOnly {
		return value%8 == 0 || g.scalars.has(value) && !f.isIn(classReadOnly, place)
	}
	return value%8 == 0 && !isText(b[:min(len(b), 4)])
}

// markStackObjects marks the masks that stack objects refer to by offset.
func (f *file) markStackObjects() {
	g := f.golang
	if g == nil {
		return
	}
	for fn := range g.table.Funcs() {
		f.eachStackObject(fn, func(_, _, _ int32, mask span) {
			g.extraMarks = append(g.extraMarks, mark{mask.start, uint32(mask.size()), reachSize})
			f.addScalars(mask)
		})
	}
}

// eachStackObject visits a function's stackObjectRecords (runtime/stack.go).
func (f *file) eachStackObject(fn pclntab.Func, visit func(offset, size, pointerBytes int32, mask span)) {
	address, ok := fn.FuncData(pclntab.FuncDataStackObjects)
	if !ok {
		return
	}
	r := binread.New("", f.From(address))
	for range r.Count(r.U64(), 16) {
		offset, size, pointerBytes, start := int32(r.U32()), int32(r.U32()), int32(r.U32()), f.golang.rodata+uint64(r.U32())
		words := uint64(max(0, pointerBytes)) / 8
		visit(offset, size, pointerBytes, span{start, start + min((words+7)/8, uint64(len(f.from(start))))})
	}
}

// More of the indexes of internal/abi/symtab.go.
const (
	pcDataPanicBounds = 4
	funcDataDefers    = 4
	funcDataArguments = 5
)

// addGoFacts adds what the runtime's tables say of a function, if they know it.
func (l *loader) addGoFacts(start uint64, want code.Facets) bool {
	g, ok := l.golang.table.Find(start)
	if !ok || g.Entry != start {
		return false
	}
	fn := l.function
	addRuns := func(facet code.Facet, name string, runs func(func(pclntab.Run) bool), describe func(int32) string) {
		for run := range runs {
			if place, ok := l.locate(run.Start); ok {
				fn.AddFact(facet, name, describe(run.Value), place)
			}
		}
	}
	number := func(value int32) string { return strconv.Itoa(int(value)) }
	if want.Has(code.ABI) {
		fn.AddFact(code.ABI, "argument bytes", number(g.ArgumentSize))
		if address, ok := g.FuncData(funcDataArguments); ok {
			const end, longest = "\xff", 256
			b := l.From(address)
			layout, _, _ := bytes.Cut(b[:min(len(b), longest)], []byte(end))
			fn.AddFact(code.ABI, "argument layout", fmt.Sprintf("% x", layout))
		}
	}
	if want.Has(code.EH) {
		if g.ID != 0 || g.TopFrame() || g.WritesSP() {
			fn.AddFact(code.EH, "special", fmt.Sprintf("id %d, top frame %t, writes SP %t", g.ID, g.TopFrame(), g.WritesSP()))
		}
		addRuns(code.EH, "frame size", g.SPDeltas(), number)
		addRuns(code.EH, "bounds check", g.PCData(pcDataPanicBounds), number)
		if address, ok := g.FuncData(funcDataDefers); ok {
			r := binread.New("", l.From(address))
			fn.AddFact(code.EH, "open-coded defers", fmt.Sprintf("bits at -%d, slots at -%d", r.ULEB(), r.ULEB()))
		}
	}
	if want.Has(code.GC) {
		arguments, _ := g.StackMaps(pclntab.FuncDataArgumentMaps)
		locals, _ := g.StackMaps(pclntab.FuncDataLocalMaps)
		describe := func(index int32) string {
			return "arguments " + bitmapText(arguments, index) + ", locals " + bitmapText(locals, index)
		}
		fn.AddFact(code.GC, "pointers at entry", describe(0))
		addRuns(code.GC, "pointers", g.PCData(pclntab.PCDataStackMap), describe)
		addRuns(code.GC, "unsafe point", g.PCData(pclntab.PCDataUnsafePoint), number)
		l.eachStackObject(g, func(offset, size, pointerBytes int32, mask span) {
			fn.AddFact(code.GC, "stack object", fmt.Sprintf("at %d, %d bytes, pointers in %d: %x", offset, size, pointerBytes, l.from(mask.start)[:mask.size()]))
		})
	}
	if want.Has(code.Boundaries) {
		for run := range g.Lines() {
			if place, ok := l.locate(run.Start); ok {
				file, line := g.Position(run.Start)
				l.addLine(place, path.Base(file), line)
			}
		}
	}
	return true
}

// bitmapText shows a stack map with a digit for each word, lowest address first.
func bitmapText(maps pclntab.StackMaps, index int32) string {
	if index = max(index, 0); int(index) >= maps.Count || maps.Bits == 0 {
		return "none"
	}
	row := maps.Data[int(index)*((maps.Bits+7)/8):]
	text := make([]byte, maps.Bits)
	for i := range text {
		text[i] = '0' + row[i/8]>>(i%8)&1
	}
	return string(text)
}

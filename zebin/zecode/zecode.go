// Package zecode presents a zebin as a [code.Source], so that its kernels can be
// listed, compared and saved.
//
// Each .text section is one function, with the subroutines that the compiler put
// in it. The comparison needs no outside program; listings use iga64 if it is
// there. docs/zebin.md lists what is ignored.
package zecode

import (
	"debug/elf"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/isa/iga"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/internal/zeinfo"
)

type program struct {
	file    *zebin.File
	version code.Version
	arch    string
	symbols []zebin.Symbol
	info    metadata
	parsed  [3]*zebin.Section // the symbol table, .ze_info and the notes
	buffers []*object         // the constant buffers that are compared whole

	sections []section // by index
	source   *code.Source
	loaders  []func(want code.Facets, f *code.Function) error // by symbol of the source

	debug func() (map[int][]code.Fact, error)
}

// A section is what the other sections say of one.
type section struct {
	*zebin.Section
	symbols     []zebin.Symbol
	relocations []zebin.Relocation // by offset

	function int       // its symbol in the source, if it is a kernel
	objects  []*object // by offset, if it is data
}

// Open returns the code of the zebin in data, which must not change until the
// source is closed.
func Open(data []byte) (*code.Source, error) { return open(data, code.View{}) }

func open(data []byte, view code.View) (*code.Source, error) {
	f, err := zebin.Parse(data)
	if err != nil {
		return nil, err
	}
	p := &program{file: f, version: view.Version, arch: iga.Arch(f.Device(zebin.Device{}).Platform), sections: make([]section, len(f.Sections))}
	p.parsed = [...]*zebin.Section{f.SectionOfType(elf.SHT_SYMTAB), f.SectionOfType(zebin.SectionZeInfo), f.Section(zebin.NotesSection)}
	if err := p.readTables(); err != nil {
		return nil, err
	}
	if p.info, err = readMetadata(f); err != nil {
		return nil, err
	}
	p.debug = sync.OnceValues(p.readDebugInfo)
	p.source = &code.Source{
		Arch:   p.arch,
		Loader: func(i int, want code.Facets, f *code.Function) error { return p.loaders[i](want, f) },
	}
	if f.SectionOfType(zebin.SectionPISA) != nil {
		p.source.Reread = func(view code.View) (*code.Source, error) { return open(data, view) }
	}
	p.addKernels()
	p.addData()
	p.add(code.Symbol{Name: "(program)", Datum: true}, p.loadProgram)
	return p.source, nil
}

func (p *program) add(s code.Symbol, load func(code.Facets, *code.Function) error) int {
	p.source.Symbols, p.loaders = append(p.source.Symbols, s), append(p.loaders, load)
	return len(p.loaders) - 1
}

func (p *program) readTables() (err error) {
	if p.symbols, err = p.file.Symbols(p.file.SectionOfType(elf.SHT_SYMTAB)); err != nil {
		return err
	}
	p.symbols = p.file.Resolve(p.symbols)
	for _, s := range p.symbols {
		if s.Section != 0 && s.Section < len(p.sections) {
			p.sections[s.Section].symbols = append(p.sections[s.Section].symbols, s)
		}
	}
	for i, s := range p.file.Sections {
		if p.sections[i].Section = s; !s.IsRelocations() {
			continue
		}
		relocations, err := p.file.Relocations(s)
		if err != nil {
			return err
		}
		if s.Info == 0 || int64(s.Info) >= int64(len(p.sections)) {
			return advice.Damagedf("damaged zebin: %s applies to section %d, which does not exist", s.Name, s.Info)
		}
		for _, r := range relocations {
			if int64(r.Symbol) >= int64(len(p.symbols)) {
				return advice.Damagedf("damaged zebin: %s names symbol %d, of %d", s.Name, r.Symbol, len(p.symbols))
			}
		}
		p.sections[s.Info].relocations = append(p.sections[s.Info].relocations, relocations...)
	}
	for i := range p.sections {
		sortRelocations(p.sections[i].relocations)
		sortSymbols(p.sections[i].symbols)
	}
	return nil
}

// isData reports whether section i is compared as bytes: it is not code, not
// read into some other form, and not one that only tools use.
func (p *program) isData(i int) bool {
	switch s := p.sections[i]; s.Type {
	case elf.SHT_NULL, elf.SHT_STRTAB, elf.SHT_REL, elf.SHT_RELA:
		return false
	case zebin.SectionSPIRV, zebin.SectionVISAAsm, zebin.SectionGTPinInfo:
		return false
	case zebin.SectionPISA: // like SPIR-V, it is the compiler's input
		return !p.version.Has(code.Version2)
	default:
		forTools := s.Name == ".misc.buildOptions" || s.Name == ".note.intelgt.metrics" || strings.HasPrefix(s.Name, ".debug_")
		return !forTools && !s.IsKernel() && !slices.Contains(p.parsed[:], s.Section)
	}
}

// loadProgram gives what is said of the file as a whole.
func (p *program) loadProgram(_ code.Facets, f *code.Function) error {
	f.Reset("(program)", "")
	h := p.file.Header
	f.AddFact(code.ABI, "header", fmt.Sprintf("%v type=%#x machine=%d abi=%d.%d flags=%#x", h.Class, uint16(h.Type), uint16(h.Machine), uint8(h.OSABI), h.ABIVersion, h.Flags))
	device := p.file.Device(zebin.Device{})
	f.AddFact(code.ABI, "device", strings.TrimSpace(device.Name+" "+device.Version))
	notes, err := p.file.Notes()
	for _, n := range notes {
		if n.Type != zebin.NoteVersion {
			f.AddFact(code.ABI, "note "+strconv.Itoa(int(n.Type)), hex.EncodeToString(n.Data))
		}
	}
	for _, s := range p.symbols {
		if s.Section >= len(p.sections) { // SHN_ABS and the like
			f.AddFact(code.ABI, "symbol "+s.Name, fmt.Sprintf("%s section=%#x value=%#x", attributes(s), s.Section, s.Value))
		}
	}
	for _, e := range p.info.others {
		addEntry(f, e.key, e.node)
	}
	// The driver refuses a major version that is not its own, and lists kernels in this order.
	if major, _, _ := strings.Cut(p.info.version.Text(), "."); major != "" && major != "1" {
		f.AddFactSince(code.Version2, code.ABI, "major version", major)
	}
	if len(p.info.order) > 1 {
		for _, name := range p.info.order {
			f.AddFactSince(code.Version2, code.ABI, "kernel", name)
		}
	}
	return err
}

func attributes(s zebin.Symbol) string {
	name := func(constant fmt.Stringer) string { // STB_GLOBAL
		text := constant.String()
		return strings.ToLower(text[strings.IndexByte(text, '_')+1:])
	}
	text := name(s.Binding) + " " + name(s.Type)
	if s.Other != 0 {
		text += " " + name(elf.SymVis(s.Other))
	}
	return text
}

// metadata is .ze_info, sorted by what it speaks of.
type metadata struct {
	version *zeinfo.Node
	kernels map[string][]entry // by name; from "kernels" and the lists beside it
	others  []entry
	order   []string // of the kernels
}

// An entry is a part of .ze_info, and the top-level key that it is under.
type entry struct {
	key  string
	node *zeinfo.Node
}

var kernelLists = []string{"kernels", "kernels_misc_info", "kernels_cost_info"}

func readMetadata(f *zebin.File) (metadata, error) {
	m := metadata{kernels: make(map[string][]entry)}
	s := f.SectionOfType(zebin.SectionZeInfo)
	if s == nil {
		return m, nil
	}
	root, err := zeinfo.Parse(string(s.Data))
	if err != nil {
		return m, fmt.Errorf(".ze_info: %w", err)
	}
	hasCode := make(map[string]bool)
	for _, s := range f.Sections {
		if s.IsKernel() {
			hasCode[kernelName(s)] = true
		}
	}
	m.version = root.Get("version")
	for kernel := range root.Get("kernels").Children() {
		m.order = append(m.order, kernel.Get("name").Text())
	}
	for top := range root.Children() {
		switch {
		case top == m.version:
		case top.IsSequence():
			for item := range top.Children() {
				if name := item.Get("name").Text(); hasCode[name] && slices.Contains(kernelLists, top.Key) {
					m.kernels[name] = append(m.kernels[name], entry{top.Key, item})
				} else {
					m.others = append(m.others, entry{top.Key, item})
				}
			}
		default:
			m.others = append(m.others, entry{top.Key, top})
		}
	}
	return m, nil
}

// addEntry adds a node as one fact, in the style of YAML's flow collections.
func addEntry(f *code.Function, name string, n *zeinfo.Node) {
	f.AddFact(code.ABI, name, string(appendFlow(nil, n, nil)))
}

func appendFlow(out []byte, n, without *zeinfo.Node) []byte {
	out = append(out, n.Text()...)
	start := len(out)
	for c := range n.Children() {
		if c == without {
			continue
		}
		if len(out) > start {
			out = append(out, ", "...)
		}
		if c.Key != "" {
			out = append(append(out, c.Key...), '=')
		}
		if c.Value != "" {
			out = append(out, c.Text()...)
		} else {
			out = append(appendFlow(append(out, '{'), c, nil), '}')
		}
	}
	return out
}

package elfcode

import (
	"bytes"
	"cmp"
	stdelf "debug/elf"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/pattern"
	"github.com/sonde-tools/sonde/internal/permute"
)

// A name is a symbol that names a function or a variable.
type name struct {
	text          string
	scope         string // the source file of a local symbol, or the version of an export
	address, size uint64
	info, other   uint8
	exported      bool
	isPlain       bool // it has no suffix or hash, so that later passes need not fetch its text
}

func (n *name) bind() stdelf.SymBind { return stdelf.ST_BIND(n.info) }

func (n *name) kind() stdelf.SymType { return stdelf.ST_TYPE(n.info) }

// readNames gathers the symbols of the file and of its debug file, by address.
func (f *file) readNames() {
	f.markers, f.bounds, f.boundedSections = map[uint64]string{}, map[string]uint64{}, map[string]bool{}
	owner := f.File
	if !f.isObject() && !f.options.Stripped && f.SectionOfType(stdelf.SHT_SYMTAB) == nil {
		owner = cmp.Or(f.debug.Debug(), owner)
		f.warnings = f.debug.Warnings()
	}
	symtab, dynsym := owner.Symbols(), f.DynamicSymbols()
	if f.options.Stripped && !f.isObject() {
		symtab = elf.SymbolTable{}
	}
	f.stripped = symtab.Len() == 0
	f.names = make([]name, 0, symtab.Len()+dynsym.Len())
	f.addNames(owner, owner.SectionOfType(stdelf.SHT_SYMTAB), &symtab, nil)
	versions := f.Versions()
	f.addNames(f.File, f.SectionOfType(stdelf.SHT_DYNSYM), &dynsym, &versions)
	f.sortNames()

	if comment := f.Section(".comment"); comment != nil {
		f.counted = bytes.Contains(comment.Data, []byte("rustc version"))
		f.relaxesPairs = bytes.Contains(comment.Data, []byte("LLD")) && !f.isObject()
	}
}

// addNames reads one table. Only .dynsym has versions.
func (f *file) addNames(owner *elf.File, section *elf.Section, table *elf.SymbolTable, versions *elf.Versions) {
	if table.Len() == 0 {
		return
	}
	strtab := bytes.Clone(owner.Sections[section.Link].Data) // so that names outlive the mapping
	var source string
	for i := 1; i < table.Len(); i++ {
		s := table.At(i)
		n := name{text: binread.View(binread.StringAt(strtab, uint64(s.NameOffset))), size: s.Size, info: s.Info, other: s.Other}
		switch {
		case s.Type() == stdelf.STT_FILE:
			source = path.Base(n.text)
			continue
		case s.Type() == stdelf.STT_SECTION || !s.Defined() || n.text == "":
			continue
		case versions != nil:
			version, isDefault := versions.Of(i)
			if n.exported = s.Bind() != stdelf.STB_LOCAL; version != "" {
				n.scope = "@" + version
			}
			if version != "" && isDefault {
				n.scope = "@" + n.scope
			}
		case s.Bind() == stdelf.STB_LOCAL:
			n.scope = source
		}
		if at := strings.IndexByte(n.text, '@'); at > 0 && !f.isObject() && !strings.Contains(n.text, "/") {
			n.text = n.text[:at] // .dynsym has the version
		}
		var loaded bool
		if n.address, loaded = f.symbolAddress(table, i, s); loaded && !f.isObject() {
			index := int(table.SectionOf(i))
			loaded = index < len(owner.Sections) && owner.Sections[index].Flags&stdelf.SHF_ALLOC != 0
		}
		f.addName(n, s, loaded)
	}
}

func (f *file) addName(n name, s elf.Symbol, loaded bool) {
	if loaded && n.size == 0 && n.kind() == stdelf.STT_NOTYPE {
		f.noteBound(&n)
	}
	r := f.regionAt(n.address)
	switch {
	case !loaded && s.Section == stdelf.SHN_COMMON:
		f.addExport(&n, fmt.Sprintf("common, %d bytes aligned to %d", s.Size, s.Value))
	case !loaded:
		f.addExport(&n, fmt.Sprintf("= %#x", s.Value))
	case isLabel(n.text) && n.size == 0 && !n.exported:
	case r == nil || n.size == 0 && isMarker(n.text):
		if old := f.markers[n.address]; !isGoMarker(n.text) && (old == "" || n.text < old) {
			f.markers[n.address] = n.text
		}
		f.addExport(&n, "marker")
	case r.class != classCode && !r.holdsData():
		f.addExport(&n, "in "+r.section.Name)
	case r.class == classCode && isVeneer(n.text):
	case r.class == classReadOnly && n.size == 0 && !n.exported && n.bind() == stdelf.STB_LOCAL: // a label, which the linker may put anything after
	default:
		n.size = min(n.size, r.end-n.address)
		n.isPlain = !strings.Contains(n.text, ".") && !pattern.IsRust(n.text)
		f.names = append(f.names, n)
	}
}

// addExport records a symbol that others can bind to, but that names no item.
func (f *file) addExport(n *name, what string) {
	if f.isPublic(n) {
		f.exports = append(f.exports, code.Fact{Facet: code.Data, Name: n.text + n.scope, Value: n.linkage() + ", " + what})
	}
}

// sortNames orders the names by address, and joins the two tables' entries for
// one symbol. Of several names for one address, the most public comes first.
func (f *file) sortNames() {
	permute.SortBy(f.names, func(n *name) uint64 { return n.address })
	for rest := f.names; len(rest) > 0; {
		group := sameAddress(rest)
		if len(group) > 1 {
			slices.SortFunc(group, func(x, y name) int {
				return cmp.Or(strings.Compare(x.text, y.text), compareBools(x.exported, y.exported), strings.Compare(x.scope, y.scope))
			})
		}
		rest = rest[len(group):]
	}
	sorted := f.names[:0]
	for _, n := range f.names {
		if last := len(sorted) - 1; last >= 0 && n.exported && sorted[last].address == n.address && sorted[last].text == n.text {
			if sorted[last].exported {
				n.scope = sorted[last].scope + " " + n.scope
			}
			sorted = sorted[:last]
		}
		sorted = append(sorted, n)
	}
	f.names = sorted
	for rest := sorted; len(rest) > 0; {
		group := sameAddress(rest)
		if len(group) > 1 {
			f.hasAliases = true
			slices.SortStableFunc(group, func(a, b name) int { return cmp.Compare(a.rank(), b.rank()) })
		}
		rest = rest[len(group):]
	}
}

func sameAddress(names []name) []name {
	n := 1
	for n < len(names) && names[n].address == names[0].address {
		n++
	}
	return names[:n]
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// rank is least for the name that people know a function by.
func (n *name) rank() (rank int) {
	if n.size == 0 {
		rank += 4
	}
	if !n.exported && n.bind() == stdelf.STB_LOCAL {
		rank += 2
	}
	if strings.HasPrefix(n.text, "__") || strings.HasPrefix(n.text, "_IO_") {
		rank++
	}
	return rank
}

// linkage describes how others can bind to the symbol.
func (n *name) linkage() string {
	var text string
	switch n.bind() {
	case stdelf.STB_LOCAL:
		return "local"
	case stdelf.STB_GLOBAL:
		text = "global"
	case stdelf.STB_WEAK:
		text = "weak"
	case stdelf.STB_LOOS:
		text = "unique"
	default:
		text = n.bind().String()
	}
	if visibility := stdelf.ST_VISIBILITY(n.other); visibility != stdelf.STV_DEFAULT {
		text += " " + strings.ToLower(strings.TrimPrefix(visibility.String(), "STV_"))
	}
	return text
}

// isLabel recognises the names that assemblers keep for their own use.
func isLabel(name string) bool {
	isMapping := len(name) >= 2 && name[0] == '$' && (len(name) == 2 || name[2] == '.')
	return isMapping || strings.HasPrefix(name, ".L") || strings.HasPrefix(name, ".annobin")
}

// isMarker recognises the names that linkers give to the ends of things.
func isMarker(name string) bool {
	switch strings.Trim(name, "_") {
	case "end", "edata", "etext", "bss_start", "bss_end", "data_start", "TMC_END", "TMC_LIST", "executable_start", "ehdr_start",
		"GLOBAL_OFFSET_TABLE", "DYNAMIC", "GNU_EH_FRAME_HDR", "FRAME_END", "EH_FRAME_BEGIN", "TLS_MODULE_BASE", "abi_tag":
		return true
	}
	isBound := strings.HasSuffix(name, "_start") || strings.HasSuffix(name, "_end")
	return strings.HasPrefix(name, "__start_") || strings.HasPrefix(name, "__stop_") || isGoMarker(name) ||
		isBound && (strings.Contains(name, "_array_") || strings.HasPrefix(name, "__rela_iplt"))
}

func isVeneer(name string) bool {
	return strings.HasSuffix(name, "_veneer") && strings.HasPrefix(name, "__") || strings.HasPrefix(name, "__AArch64") ||
		strings.HasPrefix(name, "__CortexA53843419_") || strings.HasPrefix(name, "e843419") || strings.HasPrefix(name, "__erratum_")
}

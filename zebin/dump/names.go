package dump

import (
	"debug/elf"
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/zebin"
)

// undefined stands in the symbol table for no name, and for no section.
const undefined = "UNDEF"

// maxName leaves room for ".rela" or ".asm" in the 255 bytes of a file's name.
const maxName = 250

// isListed reports whether a section has a file and a line in sections.txt.
// String tables have neither, as the tables that use them spell names out.
func isListed(f *zebin.File, index int) bool {
	return index > 0 && index != f.NameTable && f.Sections[index].Type != elf.SHT_STRTAB
}

// isFileName reports whether name can only be an entry of the directory itself.
func isFileName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\\:\x00")
}

// plain replaces what is not safe in a file's name on some system, in a field
// of a table, or in a comment.
func plain(name string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || strings.ContainsRune(`/\:*?"<>|,`, r) {
			return '_'
		}
		return r
	}, name)
}

// fileNames returns the name under which each listed section is dumped. That is
// its own, as with ocloc, unless it is unsafe, too long or taken.
func fileNames(f *zebin.File) []string {
	names := make([]string, len(f.Sections))
	// Keys are in lower case, since some file systems do not tell cases apart.
	taken := map[string]bool{"": true, sectionsFile: true, manifestFile: true, strings.ToLower(undefined): true}
	claim := func(i int, name string) {
		stem := plain(name[:min(len(name), 100)])
		if isDeviceName(stem) {
			stem = "_" + stem
		}
		unsafe := len(name) > maxName || plain(name) != name || strings.HasSuffix(name, ".") || isDeviceName(name)
		for n := i; unsafe || taken[strings.ToLower(name)] || taken[strings.ToLower(name)+textSuffix]; n += len(f.Sections) {
			name, unsafe = fmt.Sprintf("%s~%d", stem, n), false
		}
		names[i], taken[strings.ToLower(name)], taken[strings.ToLower(name)+textSuffix] = name, true, true
	}
	for i, s := range f.Sections {
		if isListed(f, i) && !s.IsRelocations() {
			claim(i, s.Name)
		}
	}
	// ocloc finds what a relocation table applies to by its name.
	for i, s := range f.Sections {
		if !isListed(f, i) || !s.IsRelocations() {
			continue
		}
		prefix := relocationPrefix(s.Type)
		if target := int64(s.Info); target < int64(len(names)) && names[target] != "" && s.Name == prefix+f.Sections[target].Name {
			claim(i, prefix+names[target])
		} else {
			claim(i, s.Name)
		}
	}
	return names
}

func relocationPrefix(t elf.SectionType) string {
	if t == elf.SHT_RELA {
		return ".rela"
	}
	return ".rel"
}

// isDeviceName reports whether Windows takes name for a device.
func isDeviceName(name string) bool {
	stem, _, _ := strings.Cut(name, ".")
	return len(stem) >= 3 && len(stem) <= 4 &&
		slices.Contains([]string{"con", "prn", "aux", "nul", "com", "lpt"}, strings.TrimRight(strings.ToLower(stem), "0123456789"))
}

// symbolName returns a symbol's name as the table shows it. While a row still
// shows that, the symbol keeps the name that it had.
func symbolName(name string) string {
	if name == "" {
		return undefined
	}
	if strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == ',' }) {
		return plain(name)
	}
	return name
}

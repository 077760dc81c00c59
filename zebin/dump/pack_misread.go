package dump

import (
	"debug/elf"
	"slices"

	"github.com/sonde-tools/sonde/zebin"
)

// repairMisread undoes a fault of ocloc 22.43, which dumps the symbols of a
// 32-bit zebin as if they were laid out as 64-bit ones. Its Value is then the
// size, its last three columns are the low bits of the value, and the section is
// lost. That shows in a kernel's own symbol being undefined.
//
// A kernel's symbol, and the _entry after it, can be put right. Others cannot.
func (p *packer) repairMisread(file string, symbols []symbolRow) {
	kernelOf := func(s symbolRow) *part { return p.byName[zebin.TextPrefix+s.Name] }
	misread := func(s symbolRow) bool { return s.Section == 0 && s.Value != 0 && kernelOf(s) != nil }
	if p.manifest != nil || p.file.Class != elf.ELFCLASS32 || !slices.ContainsFunc(symbols, misread) {
		return
	}
	for i := 1; i < len(symbols); i++ {
		s := &symbols[i]
		kernel := kernelOf(*s)
		if s.Name == "_entry" {
			kernel = kernelOf(symbols[i-1])
		}
		if kernel == nil {
			p.problem(file, s.line, "this ocloc misreads the symbols of 32-bit files, and has lost the section of %s; take the zebin apart with `sonde zebin unpack`", s.Name)
			continue
		}
		value := uint64(elf.ST_INFO(s.Binding, s.Type)) | uint64(s.Other)<<8
		s.oldValue, s.Symbol = value, zebin.Symbol{Name: s.Name, Section: kernel.index, Value: value, Size: s.Value, Type: elf.STT_FUNC}
	}
}

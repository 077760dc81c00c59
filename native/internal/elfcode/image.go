package elfcode

import (
	"bytes"
	stdelf "debug/elf"
	"encoding/binary"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/elf"
)

// Places in Elf64_Ehdr and Elf64_Shdr.
const (
	headerSize         = 64
	headerSectionsAt   = 40
	headerEntrySizeAt  = 58
	headerNamesIndexAt = 62
	sectionOffsetAt    = 24
)

// strippedImage returns a linked file without its symbols and debug information.
// What is loaded keeps its place, and the other sections and their table follow it.
func (f *file) strippedImage() (code.Image, error) {
	le := binary.LittleEndian
	var image code.Image
	loadedEnd := uint64(headerSize)
	for _, s := range f.Segments {
		loadedEnd = max(loadedEnd, s.Offset+s.FileSize)
		if s.Type == stdelf.PT_LOAD && s.Flags&stdelf.PF_X != 0 {
			image.Base = s.Addr - s.Offset
		}
	}
	for i := range f.Sections {
		if s := &f.Sections[i]; s.Flags&stdelf.SHF_ALLOC != 0 && s.Data != nil {
			loadedEnd = max(loadedEnd, s.Offset+s.Size)
		}
	}
	loadedEnd = min(loadedEnd, uint64(len(f.Data)))

	entrySize, names := int(le.Uint16(f.Data[headerEntrySizeAt:])), int(le.Uint16(f.Data[headerNamesIndexAt:]))
	table := bytes.Clone(f.Data[le.Uint64(f.Data[headerSectionsAt:]):][:entrySize*len(f.Sections)])
	header := bytes.Clone(f.Data[:headerSize])
	image.Parts = [][]byte{header, f.Data[headerSize:loadedEnd]}
	end := loadedEnd
	for i := 1; i < len(f.Sections); i++ {
		entry := table[i*entrySize:][:entrySize]
		switch s := &f.Sections[i]; {
		case s.Flags&stdelf.SHF_ALLOC != 0:
		case i != names && s.Name != ".shstrtab" && isForDebuggers(s):
			clear(entry)
		default:
			le.PutUint64(entry[sectionOffsetAt:], end)
			image.Parts, end = append(image.Parts, s.Data), end+uint64(len(s.Data))
		}
	}
	le.PutUint64(header[headerSectionsAt:], end)
	image.Parts = append(image.Parts, table)
	return image, nil
}

// isForDebuggers reports whether stripping takes a section that is not loaded.
func isForDebuggers(s *elf.Section) bool {
	switch s.Type {
	case stdelf.SHT_SYMTAB, stdelf.SHT_SYMTAB_SHNDX, stdelf.SHT_STRTAB, stdelf.SHT_RELA:
		return true
	}
	return strings.Contains(s.Name, "debug") || s.Name == ".gdb_index"
}

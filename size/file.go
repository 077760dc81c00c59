package size

import (
	"cmp"
	stdelf "debug/elf"
	"slices"
	"strings"
	"unsafe"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/format/pe"
	"github.com/sonde-tools/sonde/internal/permute"
)

// A section is a part of a file.
type section struct {
	name         string
	offset, size uint64
	// address is 0 unless the file says where it is loaded.
	address uint64
	// isOwned says that its bytes belong to functions and variables, and not to the tables that serve them.
	isOwned bool
}

// A file is a source's bytes with their sections.
type file struct {
	data     []byte
	sections []section // by offset
	elf      *elf.File
}

func openFile(name string, data []byte) *file {
	f := &file{data: data}
	if parsed, err := elf.Parse(name, data); err == nil {
		f.elf = parsed
		for _, s := range parsed.Sections {
			isOwned := s.Flags&stdelf.SHF_EXECINSTR != 0 && !strings.HasPrefix(s.Name, ".plt") || strings.HasPrefix(s.Name, ".rodata") || strings.Contains(s.Name, "data") && s.Flags&stdelf.SHF_WRITE != 0
			f.sections = append(f.sections, section{s.Name, s.Offset, uint64(len(s.Data)), s.Addr, isOwned})
		}
	} else if parsed, err := pe.Parse(data); err == nil {
		for _, s := range parsed.Sections {
			f.sections = append(f.sections, section{name: s.Name, offset: uint64(s.Offset), size: uint64(s.FileSize)})
		}
	}
	f.sections = slices.DeleteFunc(f.sections, func(s section) bool { return s.size == 0 })
	slices.SortStableFunc(f.sections, func(a, b section) int { return cmp.Compare(a.offset, b.offset) })
	return f
}

// offsetOf finds a block in the file: most are a part of its bytes, and a copy is found by its address. Zero-filled data is in neither.
func (f *file) offsetOf(b *code.Block) (uint64, bool) {
	offset := uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b.Bytes))) - uintptr(unsafe.Pointer(unsafe.SliceData(f.data))))
	if offset < uint64(len(f.data)) {
		return offset, true
	}
	return f.offsetAt(b.Address)
}

func (f *file) offsetAt(address uint64) (uint64, bool) {
	for _, s := range f.sections {
		if s.address != 0 && address-s.address < s.size {
			return s.offset + address - s.address, true
		}
	}
	return 0, false
}

// A claim says whose some bytes are. Of two that overlap, the one with the lower rank has them.
type claim struct {
	start, end uint64
	rank       int
	row        string
}

// settle gives each byte of the file to one row.
func (f *file) settle(claims []claim, by By) map[string]uint64 {
	const ofSection, ofFile = 1 << 30, 1<<30 + 1
	for _, s := range f.sections {
		row := "[section " + s.name + "]"
		if by == Section {
			row = s.name
		} else if s.isOwned {
			row = Unattributed
		}
		claims = append(claims, claim{s.offset, s.offset + s.size, ofSection, row})
	}
	size, rest := uint64(len(f.data)), "[headers and padding]"
	if len(f.sections) == 0 {
		rest = "[not code]"
	}
	claims = append(claims, claim{0, size, ofFile, rest})
	permute.SortBy(claims, func(c *claim) uint64 { return c.start })

	sizes := map[string]uint64{}
	var open []claim // those that have begun, the strongest last
	for at := uint64(0); at < size; {
		for ; len(claims) > 0 && claims[0].start <= at; claims = claims[1:] {
			place, _ := slices.BinarySearchFunc(open, claims[0].rank, func(c claim, rank int) int { return cmp.Compare(rank, c.rank) })
			open = slices.Insert(open, place, claims[0])
		}
		for open[len(open)-1].end <= at {
			open = open[:len(open)-1]
		}
		winner := open[len(open)-1]
		end := min(winner.end, size)
		if len(claims) > 0 {
			end = min(end, claims[0].start)
		}
		sizes[winner.row] += end - at
		at = end
	}
	return sizes
}

package elfcode

import (
	"cmp"
	stdelf "debug/elf"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/elf"
)

// A span is the addresses from start up to end.
type span struct{ start, end uint64 }

func (s span) size() uint64 { return s.end - s.start }

func (s span) has(address uint64) bool { return address-s.start < s.end-s.start }

// A class says how the bytes of a region are accounted for.
type class uint8

const (
	classCode     class = iota
	classReadOnly       // also what only the loader writes to
	classWritable
	classThread // thread-local storage
	classWhole  // compared as one datum: .init_array, .interp, a note
	classStubs  // the PLT, which references are followed through
	classSlots  // the GOT, likewise
	classTable  // what describes the layout, or is read through the functions it describes
)

// A region is a loaded section.
type region struct {
	span
	section *elf.Section
	data    []byte // nil if it is all zeros
	class   class

	isCustom bool // the program named it, and not its compiler or linker
}

func (r *region) holdsData() bool { return r.class >= classReadOnly && r.class <= classThread }

// bytes returns part of the region, which must have data.
func (r *region) bytes(s span) []byte { return r.data[s.start-r.start : s.end-r.start] }

// from returns the region's data from an address in it on.
func (r *region) from(address uint64) []byte {
	if r.data == nil {
		return nil
	}
	return r.data[address-r.start:]
}

// threadBase is where thread-local storage is put, so that its offsets can be
// treated as addresses. No real address is near it.
const threadBase = 1 << 62

// A threadLayout places a linked file's thread-local storage.
type threadLayout struct {
	image   span  // of the initial values
	size    int64 // with the zero-filled part
	pointer int64 // the offset that the thread pointer stands at, in an executable
}

// layOut makes a region of each loaded section.
func (f *file) layOut() error {
	if s := f.Segment(stdelf.PT_TLS); s != nil {
		// ELF Handling For Thread-Local Storage, section 3: variant I on arm64, II on x86-64.
		align := max(1, s.Align)
		f.tls = threadLayout{span{s.Addr, s.Addr + s.FileSize}, int64(s.Size), int64(alignUp(s.Addr+s.Size, align) - s.Addr)}
		if f.Machine == elf.MachineARM64 {
			f.tls.pointer = -int64(alignUp(16, align))
		}
	}
	next := uint64(objectGap)
	for i := range f.Sections {
		s := &f.Sections[i]
		if s.Flags&stdelf.SHF_ALLOC == 0 || s.Type == stdelf.SHT_NULL || s.Size == 0 && !f.isObject() {
			continue
		}
		r := region{span: span{s.Addr, s.Addr + s.Size}, section: s, data: s.Data, class: f.classOf(s)}
		r.isCustom = standardSection(s.Name) == "" && !isToolchainSection(s.Name)
		switch {
		case f.isObject():
			r.span = span{next, next + s.Size}
			next = alignUp(r.end, objectGap) + objectGap
		case r.class == classThread:
			r.span = span{threadBase + s.Addr - f.tls.image.start, threadBase + s.Addr - f.tls.image.start + s.Size}
		}
		const largest = 1 << 48
		if s.Size >= largest || r.end < r.start || r.class == classCode && s.Size >= 1<<32 {
			return f.corrupt("section %s is said to be %d bytes at %#x", s.Name, s.Size, s.Addr)
		}
		if err := f.checkLoaded(s); err != nil {
			return err
		}
		f.regions = append(f.regions, r)
	}
	slices.SortStableFunc(f.regions, func(a, b region) int { return cmp.Compare(a.start, b.start) })
	index := make(map[*elf.Section]int32, len(f.regions))
	var loaded uint64
	for i := range f.regions {
		r := &f.regions[i]
		if i > 0 && r.start < f.regions[i-1].end {
			return f.corrupt("sections %s and %s overlap", f.regions[i-1].section.Name, r.section.Name)
		}
		if loaded += uint64(len(r.data)); loaded > uint64(len(f.Data)) {
			return f.corrupt("its sections overlap in the file")
		}
		index[r.section] = int32(i) + 1
	}
	f.bySection = make([]int32, len(f.Sections))
	for i := range f.Sections {
		f.bySection[i] = index[&f.Sections[i]] - 1
	}
	return nil
}

// checkLoaded makes sure that a section's bytes are those that the loader maps,
// since the loader reads segments and sonde reads sections.
func (f *file) checkLoaded(s *elf.Section) error {
	if f.isObject() || len(s.Data) == 0 {
		return nil
	}
	if mapped := f.From(s.Addr); len(mapped) < len(s.Data) || &mapped[0] != &s.Data[0] {
		return f.corrupt("no segment loads section %s from where its header says it is", s.Name)
	}
	return nil
}

// Android's types of relocation section.
const androidRel, androidRela, androidRELR = 0x60000001, 0x60000002, 0x6fffff00

func (f *file) classOf(s *elf.Section) class {
	switch s.Name {
	case ".plt", ".plt.got", ".plt.sec", ".plt.bnd", ".iplt":
		return classStubs
	case ".got", ".got.plt", ".igot.plt", ".igot":
		return classSlots
	case ".eh_frame", ".eh_frame_hdr", ".sframe", ".gnu.version", ".gnu.version_r", ".relro_padding", ".note.gnu.build-id", ".note.go.buildid":
		return classTable
	case ".interp", ".ctors", ".dtors":
		return classWhole
	}
	if isGoTable(s.Name) || strings.HasPrefix(s.Name, ".gcc_except_table") {
		return classTable
	}
	switch s.Type {
	case stdelf.SHT_DYNSYM, stdelf.SHT_STRTAB, stdelf.SHT_HASH, stdelf.SHT_GNU_HASH, stdelf.SHT_DYNAMIC, stdelf.SHT_RELA, elf.SectionRELR, androidRELR,
		stdelf.SHT_GNU_VERSYM, stdelf.SHT_GNU_VERDEF, stdelf.SHT_GNU_VERNEED:
		return classTable
	case stdelf.SHT_NOTE, stdelf.SHT_INIT_ARRAY, stdelf.SHT_FINI_ARRAY, stdelf.SHT_PREINIT_ARRAY:
		return classWhole
	}
	switch {
	case s.Flags&stdelf.SHF_TLS != 0:
		return classThread
	case s.Type == stdelf.SHT_NOBITS:
		return classWritable
	case s.Flags&stdelf.SHF_EXECINSTR != 0:
		return classCode
	case s.Flags&stdelf.SHF_WRITE == 0 || strings.HasPrefix(s.Name, ".data.rel.ro"):
		return classReadOnly
	}
	return classWritable
}

// standardSection returns which of the sections that compilers choose by themselves
// a name is, or is a part of: ".text" for ".text.main".
func standardSection(name string) string {
	for _, standard := range [...]string{".text", ".data", ".bss", ".rodata", ".tdata", ".tbss", ".noptrdata", ".noptrbss"} {
		if rest, ok := strings.CutPrefix(name, standard); ok && (rest == "" || rest[0] == '.') {
			return standard
		}
	}
	return ""
}

// isToolchainSection recognises the rarer sections that compilers and linkers choose.
func isToolchainSection(name string) bool {
	for _, prefix := range [...]string{".go.", ".ldata", ".lbss", ".lrodata", ".dynbss", ".tm_clone_table", ".debug_gdb_scripts", ".stapsdt.base"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// regionBefore returns the index of the last region that starts at or before an address.
func (f *file) regionBefore(address uint64) int {
	low, high := 0, len(f.regions)
	for low < high {
		if mid := (low + high) / 2; f.regions[mid].start <= address {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low - 1
}

// regionAt returns the region that holds an address, or nil.
func (f *file) regionAt(address uint64) *region {
	if i := f.regionBefore(address); i >= 0 && address < f.regions[i].end {
		return &f.regions[i]
	}
	return nil
}

func (f *file) isIn(c class, address uint64) bool {
	r := f.regionAt(address)
	return r != nil && r.class == c
}

// from returns the bytes from an address to the end of its region.
func (f *file) from(address uint64) []byte {
	if r := f.regionAt(address); r != nil {
		return r.from(address)
	}
	return nil
}

// word returns the eight bytes at an address, or zero.
func (f *file) word(address uint64) uint64 {
	if b := f.from(address); len(b) >= 8 {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// threadAddress returns the address of what lies at an offset from the thread
// pointer of an executable.
func (f *file) threadAddress(offset int64) (uint64, bool) {
	offset += f.tls.pointer
	return threadBase + uint64(offset), 0 <= offset && offset < f.tls.size
}

func alignUp(n, align uint64) uint64 { return (n + align - 1) / align * align }

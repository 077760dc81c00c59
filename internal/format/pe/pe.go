// Package pe reads the Portable Executable files that hold .NET code.
//
// The standard debug/pe is not used because it refuses the machine numbers of
// ReadyToRun images built for Linux and macOS, and copies what it reads.
package pe

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
)

// ErrNotPE means that the input is some other kind of file.
var ErrNotPE = errors.New("not a PE file")

// A Layout says where an image keeps its sections.
type Layout bool

// The layouts.
const (
	Flat   Layout = false // as in a file
	Mapped Layout = true  // as loaded: an RVA is an offset
)

// A Range is some bytes of the loaded image.
type Range struct{ RVA, Size uint32 }

// ReadRange reads an IMAGE_DATA_DIRECTORY.
func ReadRange(in *binread.Reader) Range { return Range{in.U32(), in.U32()} }

// Contains reports whether rva lies in the range.
func (r Range) Contains(rva uint32) bool { return rva-r.RVA < r.Size }

// Indexes into File.Directories.
const (
	ImportDirectory     = 1
	ResourceDirectory   = 2
	RelocationDirectory = 5
	DebugDirectory      = 6
	AddressDirectory    = 12
	CLIDirectory        = 14
)

// A File is a PE32 or PE32+ image. It is safe for concurrent use.
type File struct {
	Machine         uint16
	Characteristics uint16
	Is64            bool
	EntryPoint      uint32
	Directories     [16]Range
	Sections        []Section

	// OptionalHeader is that header's bytes, up to the directories.
	OptionalHeader []byte

	layout Layout
	size   uint64
	data   []byte
	reader io.ReaderAt // if data is nil
}

// A Section is one entry of the section table. Its Range is what is loaded.
type Section struct {
	Name string
	Range
	Offset, FileSize uint32
	Characteristics  uint32

	whole func() ([]byte, error) // of a File that has a reader
}

// stored returns how much of the section the file holds; the rest is zero.
func (s *Section) stored() uint32 { return min(s.Size, s.FileSize) }

// Parse reads the headers of a file's content, to which the result refers.
func Parse(data []byte) (*File, error) {
	return open(&File{data: data, size: uint64(len(data))})
}

// Open reads the headers of an image of the given size. The rest is read from r
// as it is asked for.
func Open(r io.ReaderAt, size int64, layout Layout) (*File, error) {
	return open(&File{reader: r, size: uint64(max(size, 0)), layout: layout})
}

func (f *File) read(offset, size uint64) ([]byte, error) {
	if offset > f.size || size > f.size-offset {
		return nil, advice.Damagedf("the file is truncated: it has %d bytes, and %d are needed", f.size, offset+size)
	}
	if f.reader == nil {
		return f.data[offset : offset+size : offset+size], nil
	}
	b := make([]byte, size)
	_, err := io.ReadFull(io.NewSectionReader(f.reader, int64(offset), int64(size)), b)
	return b, err
}

const (
	dosHeaderSize  = 64
	coffHeaderSize = 24 // with the signature
	sectionSize    = 40
	magic32        = 0x10b
	magic64        = 0x20b
)

func open(f *File) (*File, error) {
	dos, err := f.read(0, min(f.size, dosHeaderSize))
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(dos, []byte("MZ")) {
		return nil, ErrNotPE
	}
	in := binread.At("DOS header", dos, dosHeaderSize-4)
	at := uint64(in.U32())
	if in.Err() != nil {
		return nil, in.Err()
	}
	coff, err := f.read(at, coffHeaderSize)
	if err != nil {
		return nil, err
	}
	in = binread.New("PE header", coff)
	if string(in.Bytes(4)) != "PE\x00\x00" {
		return nil, ErrNotPE
	}
	f.Machine = in.U16()
	sections := uint64(in.U16())
	in.Skip(12)
	optionalSize := uint64(in.U16())
	f.Characteristics = in.U16()

	headers, err := f.read(at+coffHeaderSize, optionalSize+sections*sectionSize)
	if err != nil {
		return nil, err
	}
	if err := f.readOptionalHeader(headers[:optionalSize]); err != nil {
		return nil, err
	}
	f.readSections(headers[optionalSize:])
	return f, nil
}

func (f *File) readOptionalHeader(data []byte) error {
	in := binread.New("PE optional header", data)
	magic := in.U16()
	if magic != magic32 && magic != magic64 {
		in.Failf("%#x is the magic number of neither PE32 nor PE32+", magic)
	}
	f.Is64 = magic == magic64
	in.Seek(16)
	f.EntryPoint = in.U32()
	if f.Is64 {
		in.Seek(108)
	} else {
		in.Seek(92)
	}
	count := min(in.U32(), uint32(len(f.Directories)))
	f.OptionalHeader = data[:in.Offset()]
	for i := range count {
		f.Directories[i] = ReadRange(&in)
	}
	return in.Err()
}

func (f *File) readSections(table []byte) {
	in := binread.New("PE section table", table)
	f.Sections = make([]Section, len(table)/sectionSize)
	for i := range f.Sections {
		s := &f.Sections[i]
		s.Name = string(binread.StringAt(in.Bytes(8), 0))
		s.Size, s.RVA, s.FileSize, s.Offset = in.U32(), in.U32(), in.U32(), in.U32()
		in.Skip(12)
		s.Characteristics = in.U32()
		if s.Size == 0 { // old linkers leave it out
			s.Size = s.FileSize
		}
		if f.layout == Mapped {
			s.Offset, s.FileSize = s.RVA, s.Size
		}
		if f.reader != nil {
			s.whole = sync.OnceValues(func() ([]byte, error) { return f.read(uint64(s.Offset), uint64(s.stored())) })
		}
	}
}

// CheckSize reports a file that ends before its sections do.
func (f *File) CheckSize() error {
	for _, s := range f.Sections {
		if end := uint64(s.Offset) + uint64(s.stored()); end > f.size && s.stored() > 0 {
			_, err := f.read(end, 0)
			return err
		}
	}
	return nil
}

// SectionAt returns the section that holds rva, or nil.
func (f *File) SectionAt(rva uint32) *Section {
	for i := range f.Sections {
		if f.Sections[i].Contains(rva) {
			return &f.Sections[i]
		}
	}
	return nil
}

// Bytes returns a range that the file stores within one section.
func (f *File) Bytes(r Range) ([]byte, error) {
	if r.Size == 0 {
		return nil, nil
	}
	s := f.SectionAt(r.RVA)
	if s == nil || uint64(r.RVA-s.RVA)+uint64(r.Size) > uint64(s.stored()) {
		return nil, fmt.Errorf("no section holds the %d bytes at RVA %#x", r.Size, r.RVA)
	}
	return f.read(uint64(s.Offset)+uint64(r.RVA-s.RVA), uint64(r.Size))
}

// From returns what the file stores from rva to the end of its section, for
// structures that do not state their size. A File that has a reader reads the
// whole section for this, once.
func (f *File) From(rva uint32) ([]byte, error) {
	s := f.SectionAt(rva)
	if s == nil || rva-s.RVA > s.stored() {
		return nil, fmt.Errorf("no section holds RVA %#x", rva)
	}
	if s.whole == nil {
		return f.read(uint64(s.Offset)+uint64(rva-s.RVA), uint64(s.stored()-(rva-s.RVA)))
	}
	data, err := s.whole()
	if err != nil {
		return nil, err
	}
	return data[rva-s.RVA:], nil
}

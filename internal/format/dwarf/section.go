package dwarf

import (
	"bytes"
	stdelf "debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// A Section holds the bytes of one debug section. If it is compressed, it is
// inflated only as far as it has been read. A nil Section is an empty one.
type Section struct {
	name  string
	size  uint64
	ready atomic.Pointer[[]byte] // what is inflated so far; those bytes never change
	ahead atomic.Uint64          // the furthest that inflateAhead was asked for

	mu         sync.Mutex
	compressed []byte
	method     stdelf.CompressionType
	stream     io.Reader
	err        error
}

// Bytes returns a section that holds data.
func Bytes(data []byte) *Section {
	s := &Section{name: "debug section", size: uint64(len(data))}
	s.ready.Store(&data)
	return s
}

// ELFSections returns the debug sections of f. Those of a .dwo or .dwp file
// answer to their names without the suffix.
func ELFSections(f *elf.File) Sections {
	return func(name string) *Section {
		for _, name := range [...]string{name, ".z" + name[1:], name + ".dwo"} {
			if s := largest(f, name); s != nil {
				return ELFSection(f, s)
			}
		}
		return nil
	}
}

// largest picks among sections of one name: a .dwo file has one .debug_info.dwo
// for its code, and may have a small one for each type.
func largest(f *elf.File, name string) (found *elf.Section) {
	for i := range f.Sections {
		if s := &f.Sections[i]; s.Name == name && s.Data != nil && (found == nil || s.Size > found.Size) {
			found = s
		}
	}
	return found
}

// ELFSection returns the contents of one of f's sections, which may be
// compressed the standard way or in GNU's older one.
func ELFSection(f *elf.File, section *elf.Section) *Section {
	s := Bytes(section.Data)
	s.name = section.Name
	r := binread.New(s.name, section.Data)
	switch {
	case section.Flags&stdelf.SHF_COMPRESSED != 0:
		s.method = stdelf.CompressionType(uint32(f.Word(&r)))
		s.size = f.Word(&r)
		f.Word(&r) // alignment
	case strings.HasPrefix(s.name, ".zdebug") && r.Len() >= 12 && string(r.Bytes(4)) == "ZLIB":
		s.method, s.size = stdelf.COMPRESS_ZLIB, binary.BigEndian.Uint64(r.Bytes(8))
	default:
		return s
	}
	s.compressed, s.err = r.Rest(), r.Err()
	// A small file must not make us allocate without bound. Deflate cannot
	// exceed this ratio, and real debug sections stay below 50.
	const maxRatio = 1032
	if s.size > maxRatio*uint64(len(section.Data)) {
		s.err = advice.Damagedf("%s: %d compressed bytes are said to hold %d (corrupt)", s.name, len(section.Data), s.size)
	}
	if s.err != nil {
		s.size = uint64(len(section.Data))
	}
	s.ready.Store(new([]byte))
	return s
}

// Size returns the size of the section once it is inflated.
func (s *Section) Size() uint64 {
	if s == nil {
		return 0
	}
	return s.size
}

// All returns the whole section.
func (s *Section) All() ([]byte, error) { return s.prefix(s.Size()) }

// prefix returns the section from its start to at least end, or to its own end.
func (s *Section) prefix(end uint64) ([]byte, error) {
	if s == nil {
		return nil, nil
	}
	end = min(end, s.size)
	for {
		if ready := *s.ready.Load(); uint64(len(ready)) >= end {
			return ready, nil
		}
		if err := s.inflateStep(end); err != nil {
			return nil, err
		}
	}
}

// inflateStep inflates a little more, so that a reader that needs little does
// not wait for one that needs much.
func (s *Section) inflateStep(end uint64) error {
	const step = 64 << 10
	s.mu.Lock()
	defer s.mu.Unlock()
	ready := *s.ready.Load()
	if uint64(len(ready)) >= end {
		return nil
	}
	if s.err != nil {
		return s.err
	}
	next := min(uint64(len(ready))+step, s.size)
	if next > uint64(cap(ready)) {
		// The header's size is believed only as far as the stream bears it out.
		capacity := min(s.size, max(next, 8*uint64(len(s.compressed)), 2*uint64(cap(ready))))
		ready = append(make([]byte, 0, capacity), ready...)
	}
	ready, err := s.fill(ready, int(next))
	if err != nil {
		s.err = fmt.Errorf("%s: cannot inflate past offset %#x: %w", s.name, len(ready), err)
	}
	s.ready.Store(&ready)
	return nil
}

// fill extends ready to at least size bytes.
func (s *Section) fill(ready []byte, size int) (_ []byte, err error) {
	if s.stream == nil {
		switch s.method {
		case stdelf.COMPRESS_ZLIB:
			// The checksum is at the end, which is seldom reached, so only the header is passed over.
			const zlibHeader = 2
			s.stream = flate.NewReader(bytes.NewReader(s.compressed[min(zlibHeader, len(s.compressed)):]))
		case stdelf.COMPRESS_ZSTD:
			s.stream, err = zstd.NewReader(bytes.NewReader(s.compressed),
				zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(max(s.size, 8<<20)))
		default:
			err = fmt.Errorf("unknown compression %d", s.method)
		}
		if err != nil {
			return ready, err
		}
	}
	n, err := io.ReadFull(s.stream, ready[len(ready):size])
	return ready[:len(ready)+n], err
}

// inflateAhead inflates up to end in the background.
func (s *Section) inflateAhead(end uint64) {
	if s == nil || end <= uint64(len(*s.ready.Load())) || end <= s.ahead.Load() {
		return
	}
	s.ahead.Store(end)
	go mapfile.Guard(func() error { //nolint:errcheck // Whoever needs the bytes meets the same error.
		_, err := s.prefix(end)
		return err
	})
}

// close makes sure that the compressed bytes are not read again.
func (s *Section) close() {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.err = errors.New("the debug information is closed")
	}
}

// slice returns size bytes at offset.
func (s *Section) slice(offset, size uint64) ([]byte, error) {
	if s == nil {
		return nil, errNoSection
	}
	if offset > s.size || size > s.size-offset {
		return nil, advice.Damagedf("%s: %d bytes at %#x end past its size, %#x (truncated or corrupt)", s.name, size, offset, s.size)
	}
	data, err := s.prefix(offset + size)
	if err != nil {
		return nil, err
	}
	return data[offset : offset+size], nil
}

var errNoSection = errors.New("a debug section that is referred to is missing")

// parse runs read at offset, for a structure whose length is known only once it
// is read. If that fails short of the section's end, it runs again with more.
func (s *Section) parse(offset uint64, read func(*binread.Reader)) error {
	if s == nil {
		return errNoSection
	}
	for window := uint64(256); ; window *= 16 {
		data, err := s.prefix(min(offset, s.size) + window)
		if err != nil {
			return err
		}
		r := binread.At(s.name, data, offset)
		if read(&r); r.Err() == nil || uint64(len(data)) == s.size {
			return r.Err()
		}
	}
}

func (s *Section) cString(offset uint64) (text string, err error) {
	err = s.parse(offset, func(r *binread.Reader) { text = r.CString() })
	return text, err
}

// element returns an entry of the table of integers at base.
func (s *Section) element(base, index uint64, size int) (uint64, error) {
	data, err := s.slice(base+min(index, math.MaxUint32)*uint64(size), uint64(size))
	r := binread.New("", data)
	return r.Uint(size), err
}

// contribution returns the length-prefixed structure at offset (7.4), prefix
// included, and the size of the offsets in it.
func (s *Section) contribution(offset uint64) (data []byte, offsetSize int, err error) {
	offsetSize = 4
	length, err := s.element(offset, 0, 4)
	if length == math.MaxUint32 {
		offsetSize = 8
		length, err = s.element(offset+4, 0, 8)
	}
	if err != nil {
		return nil, 0, err
	}
	data, err = s.slice(offset, lengthSize(offsetSize)+min(length, math.MaxInt64))
	return data, offsetSize, err
}

// lengthSize returns the size of the length that starts a contribution.
func lengthSize(offsetSize int) uint64 { return uint64(2*offsetSize - 4) }

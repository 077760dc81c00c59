package pe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"testing"
)

// sample is a PE32+ file with one section, which holds a debug directory.
func sample() []byte {
	data := make([]byte, 0x300)
	put := func(at int, words ...uint32) {
		for i, word := range words {
			binary.LittleEndian.PutUint32(data[at+4*i:], word)
		}
	}
	copy(data, "MZ")
	put(0x3c, 0x40, 'P'|'E'<<8, 1<<16|0xfd1d, 0, 0, 0, 240, magic64)
	put(0x58+108, 16)
	put(0x58+112+8*DebugDirectory, 0x1000, 28)
	copy(data[0x148:], ".text")
	put(0x150, 0x180, 0x1000, 0x100, 0x200)
	put(0x204, 77, 0, DebugCodeView, 30, 0x1020, 0x220)
	copy(data[0x220:], "RSDS0123456789abcdef\x03\x00\x00\x00a.pdb")
	return data
}

func TestLayouts(t *testing.T) {
	file := sample()
	loaded := make([]byte, 0x1180)
	copy(loaded, file[:0x200])
	copy(loaded[0x1000:], file[0x200:])
	for name, open := range map[string]func() (*File, error){
		"bytes":  func() (*File, error) { return Parse(file) },
		"reader": func() (*File, error) { return Open(bytes.NewReader(file), int64(len(file)), Flat) },
		"loaded": func() (*File, error) { return Open(bytes.NewReader(loaded), int64(len(loaded)), Mapped) },
	} {
		f, err := open()
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		views, err := f.CodeViews()
		if want := (CodeView{[16]byte([]byte("0123456789abcdef")), 3, 77, "a.pdb"}); err != nil || len(views) != 1 || views[0] != want {
			t.Errorf("%s: got %+v, %v", name, views, err)
		}
		if rest, err := f.From(0x1020); err != nil || !bytes.HasPrefix(rest, []byte("RSDS")) {
			t.Errorf("%s: got %q, %v", name, rest, err)
		}
		if _, err := f.Bytes(Range{0x1170, 0x20}); err == nil {
			t.Errorf("%s: read past the end of a section", name)
		}
		if _, err := f.CLIHeader(); !errors.Is(err, ErrNative) {
			t.Errorf("%s: got %v for the CLI header of a native file", name, err)
		}
	}
}

func TestTruncation(t *testing.T) {
	for size := 2; size < len(sample()); size++ {
		f, err := Parse(sample()[:size])
		if err == nil {
			err = f.CheckSize()
		}
		if err == nil || !strings.Contains(err.Error(), "truncated") {
			t.Fatalf("%d bytes: got %v", size, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample())
	f.Fuzz(func(_ *testing.T, data []byte) {
		if file, err := Parse(data); err == nil {
			_, _ = file.CodeViews()
			header, _ := file.CLIHeader()
			_, _ = file.From(header.Metadata.RVA)
		}
	})
}

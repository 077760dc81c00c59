package elf

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func libc(t testbed.T) string { return testbed.NeedFile(t, "/lib/x86_64-linux-gnu/libc.so.6", "libc6") }

func TestAgreesWithStandardLibrary(t *testing.T) {
	data := testbed.Read(t, libc(t))
	ours, err := Parse("libc", data)
	if err != nil {
		t.Fatal(err)
	}
	theirs, _ := elf.NewFile(bytes.NewReader(data))
	for i, want := range theirs.Sections {
		if got := ours.Sections[i]; got.Name != want.Name || got.Addr != want.Addr || got.Size != want.FileSize || got.Type != want.Type {
			t.Errorf("section %d is %s, want %+v", i, got.Name, want.SectionHeader)
		}
	}
	for i, want := range theirs.Progs {
		if got := ours.Segments[i]; got != (Segment{want.Type, want.Flags, want.Off, want.Vaddr, want.Filesz, want.Memsz, want.Align}) {
			t.Errorf("segment %d is %+v, want %+v", i, got, want.ProgHeader)
		}
	}
	symbols, _ := theirs.DynamicSymbols()
	bare, _ := ParseSegments("libc", data)
	for _, f := range []*File{ours, bare} {
		table := f.DynamicSymbols()
		if table.Len() != len(symbols)+1 || len(f.BuildID()) != 20 {
			t.Fatalf("%d symbols and the build ID %x; want %d", table.Len(), f.BuildID(), len(symbols)+1)
		}
		for i, want := range symbols {
			if got := table.At(i + 1); string(table.Name(got)) != want.Name || got.Value != want.Value || got.Size != want.Size || got.Info != want.Info {
				t.Fatalf("symbol %d is %+v, want %+v", i+1, got, want)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	var seed bytes.Buffer
	for _, part := range []any{
		elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Phoff: 64, Phentsize: 56, Phnum: 2, Shoff: 176, Shentsize: 64, Shnum: 2},
		elf.Prog64{Type: uint32(elf.PT_LOAD), Filesz: 400}, elf.Prog64{Type: uint32(elf.PT_DYNAMIC), Off: 304, Filesz: 48},
		elf.Section64{Type: uint32(elf.SHT_NOTE), Size: 64}, elf.Section64{Type: uint32(elf.SHT_SYMTAB), Off: 304, Size: 48},
		[]elf.Dyn64{{Tag: int64(elf.DT_GNU_HASH), Val: 8}, {Tag: int64(elf.DT_SYMTAB), Val: 64}, {Tag: int64(elf.DT_STRTAB), Val: 1}},
	} {
		_ = binary.Write(&seed, binary.LittleEndian, part)
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, parse := range []func(string, []byte) (*File, error){Parse, ParseSegments} {
			file, err := parse("fuzz", data)
			if err != nil {
				continue
			}
			file.Lookup("main")
			if len(file.BuildID()) > len(data) || len(file.From(file.Entry)) > len(data) || len(file.Sections)+len(file.Segments) > len(data) {
				t.Fatal("more came out than went in")
			}
		}
	})
}

func BenchmarkLookup(b *testing.B) {
	path := libc(b)
	b.Run("ours", func(b *testing.B) {
		for b.Loop() {
			f, _ := Open(path)
			f.Lookup("qsort")
			f.Close()
		}
	})
	b.Run("standard", func(b *testing.B) {
		for b.Loop() {
			f, _ := elf.Open(path)
			_, _ = f.DynamicSymbols()
			f.Close()
		}
	})
}

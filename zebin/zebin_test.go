package zebin_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/zebin"
)

type failer interface{ Fatal(...any) }

func parse(t failer, data []byte) *zebin.File {
	f, err := zebin.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func encode(t failer, f *zebin.File) []byte {
	data, err := f.Bytes()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// checkAgainstStandardLibrary has debug/elf read the same sections and symbols.
func checkAgainstStandardLibrary(t failer, data []byte) {
	f := parse(t, data)
	std, err := elf.NewFile(bytes.NewReader(data))
	if err != nil || len(std.Sections) != len(f.Sections) {
		t.Fatal("debug/elf reads other sections: ", err)
	}
	for i, want := range std.Sections {
		s := f.Sections[i]
		content, _ := want.Data()
		if s.Name != want.Name || s.Type != want.Type || s.Flags != uint64(want.Flags) || s.Link != want.Link || s.Info != want.Info ||
			max(uint64(len(s.Data)), s.ZeroSize) != want.Size || s.Type != elf.SHT_NOBITS && !bytes.Equal(s.Data, content) {
			t.Fatal("section ", i, " is not ", want.SectionHeader)
		}
	}
	symbols, err := f.Symbols(f.SectionOfType(elf.SHT_SYMTAB))
	stdSymbols, _ := std.Symbols()
	if err != nil || len(symbols) != len(stdSymbols)+1 {
		t.Fatal("debug/elf reads other symbols: ", err)
	}
	for i, want := range stdSymbols {
		s := symbols[i+1]
		if s.Name != want.Name || s.Value != want.Value || s.Size != want.Size || s.Section != int(want.Section) || elf.ST_INFO(s.Binding, s.Type) != want.Info {
			t.Fatal("symbol ", s, " is not ", want)
		}
	}
}

func TestReadsWhatTheCompilerWrites(t *testing.T) {
	for _, build := range [][]string{{"globals", "tgllp"}, {"globals", "tgllp", "-32"}} {
		data := testbed.Zebin(t, build[0], build[1], build[2:]...)
		checkAgainstStandardLibrary(t, data)
		f := parse(t, data)
		if !bytes.Equal(encode(t, f), data) {
			t.Errorf("%v is written back as other bytes", build)
		}
		symbols, _ := f.Symbols(f.Section(".symtab"))
		relocations, err := f.Relocations(f.Section(".rel.data.global"))
		if err != nil || len(relocations) != 1 || symbols[relocations[0].Symbol].Name != "history" {
			t.Errorf("%v: cursor is relocated by %v (%v), want history", build, relocations, err)
		}
	}
}

func TestWritesWhatItIsGiven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := zebin.New(rapid.SampledFrom([]elf.Class{elf.ELFCLASS32, elf.ELFCLASS64}).Draw(t, "class"))
		name := rapid.StringMatching(`[a-c./]{0,6}`)
		word := rapid.Uint64Range(0, 1<<32-1)
		table := &zebin.Section{Name: ".symtab", Type: elf.SHT_SYMTAB, Link: 1}
		rela := &zebin.Section{Name: ".rela.x", Type: elf.SHT_RELA, Link: 2}
		f.Sections = append(f.Sections, table, rela, &zebin.Section{Name: ".bss.global", Type: elf.SHT_NOBITS, ZeroSize: word.Draw(t, "zeros")})
		for range rapid.IntRange(0, 4).Draw(t, "sections") {
			f.Sections = append(f.Sections, &zebin.Section{Name: name.Draw(t, "name"), Type: zebin.SectionMisc,
				Align: word.Draw(t, "align"), Data: rapid.SliceOf(rapid.Byte()).Draw(t, "data")})
		}
		symbols := []zebin.Symbol{{}, {Name: name.Draw(t, "symbol"), Section: 4, Value: word.Draw(t, "value"), Size: word.Draw(t, "size"), Type: elf.STT_OBJECT, Binding: elf.STB_WEAK}}
		relocations := []zebin.Relocation{{Offset: word.Draw(t, "offset"), Type: zebin.RelocAddressHigh, Symbol: 1, Addend: int64(rapid.Int32().Draw(t, "addend"))}}
		notes := []zebin.Note{{Type: zebin.NoteVersion, Data: []byte(name.Draw(t, "note"))}, {Type: zebin.NoteProductFamily, Data: []byte{29, 0, 0, 0}}}
		f.SetNotes(notes)
		if f.SetSymbols(table, symbols) != nil || f.SetRelocations(rela, relocations) != nil {
			t.Fatal("cannot set the tables")
		}

		data := encode(t, f)
		checkAgainstStandardLibrary(t, data)
		back := parse(t, data)
		gotRelocations, _ := back.Relocations(back.Sections[3])
		gotNotes, _ := back.Notes()
		gotSymbols, _ := back.Symbols(back.Sections[2])
		if !slices.Equal(gotRelocations, relocations) || !reflect.DeepEqual(gotNotes, notes) || gotSymbols[1].Name != symbols[1].Name || gotSymbols[1].Size != symbols[1].Size {
			t.Fatal("read back ", gotRelocations, gotNotes, gotSymbols)
		}
	})
}

func TestValueTooWide(t *testing.T) {
	f := zebin.New(elf.ELFCLASS32)
	if err := f.SetRelocations(&zebin.Section{Type: elf.SHT_REL}, []zebin.Relocation{{Symbol: 1 << 24}}); err == nil {
		t.Error("a symbol index of 25 bits was cut short in silence")
	}
}

func TestKernels(t *testing.T) {
	first := func(data []byte) zebin.Kernel {
		kernels, err := parse(t, data).Kernels()
		if err != nil {
			t.Fatal(err)
		}
		return kernels[0]
	}
	want := []zebin.Argument{{0, "y", "float*", "global"}, {1, "x", "float*", "global"}, {2, "a", "float", ""}, {3, "n", "uint", ""}}
	if k := first(testbed.StoredZebin(t, "saxpy.tgllp")); k.Name != "saxpy" || k.SIMD != 32 || k.GRF != 128 || k.Spill != 0 || !slices.Equal(k.Arguments, want) {
		t.Errorf("saxpy is %+v", k)
	}
	if k := first(testbed.Zebin(t, "matmul", "pvc")); k.SLM != 2*16*16*4 {
		t.Errorf("matmul has %d bytes of shared local memory", k.SLM)
	}
	if k := first(testbed.Zebin(t, "spill", "tgllp")); k.SIMD != 16 || k.Spill == 0 {
		t.Errorf("spill is %+v", k)
	}
}

func TestSpillSize(t *testing.T) {
	const scratch = "    per_thread_memory_buffers:\n      - type: scratch\n        usage: single_space\n        size: 16384\n"
	for _, c := range []struct {
		version, env string
		want         int
		bound        bool
	}{{"1.20", "", 16384, true}, {"1.73", "      spill_size: 8320\n", 8320, false}, {"1.73", "", 0, false}} {
		f := zebin.New(elf.ELFCLASS64)
		text := "version: '" + c.version + "'\nkernels:\n  - name: k\n    execution_env:\n      simd_size: 8\n" + c.env + scratch
		f.Sections = append(f.Sections, &zebin.Section{Type: zebin.SectionZeInfo, Data: []byte(text)})
		if k, err := f.Kernels(); err != nil || k[0].Spill != c.want || k[0].SpillIsBound != c.bound {
			t.Errorf("%v: got %+v (%v)", c, k, err)
		}
	}
}

func TestDevice(t *testing.T) {
	for _, c := range []struct {
		note        zebin.NoteType
		value       uint32
		given, want string
	}{
		{zebin.NoteProductConfig, 0x030e4000, "", "acm-g12"},
		{zebin.NoteProductConfig, 0x05010004, "tgllp", "lnl-m"},
		{zebin.NoteProductFamily, 1270, "", "dg2"},
		{zebin.NoteProductFamily, 1270, "dg2-g12", "acm-g12"},
		{zebin.NoteProductFamily, 29, "pvc", "tgllp"},
		{zebin.NoteCoreFamily, 0xc08, "", "xe-hpc"},
		{zebin.NoteProductFamily, 9999, "", ""},
		{zebin.NoteProductFamily, 9999, "12.60.7", "pvc"},
	} {
		f := zebin.New(elf.ELFCLASS64)
		f.SetNotes([]zebin.Note{{c.note, binary.LittleEndian.AppendUint32(nil, c.value)}})
		given, _ := zebin.LookupDevice(c.given)
		if got := f.Device(given); got.Name != c.want {
			t.Errorf("%+v: the device is %+v", c, got)
		}
	}
}

func TestEveryNameThatOclocListsIsKnown(t *testing.T) {
	_, list, _ := strings.Cut(testbed.Run(t, "ocloc", "disasm", "--help"), "can be: ")
	list, _, _ = strings.Cut(list, "\n")
	names := strings.Split(list, ", ")
	if len(names) < 20 {
		t.Fatalf("ocloc lists %q", names)
	}
	for _, name := range append(names, "DG2-G12", "adl_s", "bmg-g21-a0") {
		if d, err := zebin.LookupDevice(name); err != nil || d.Platform == "" {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(testbed.StoredZebin(f, "globals.acm-g10"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = zebin.Members(data)
		file, err := zebin.Parse(data)
		if err != nil {
			return
		}
		_, _ = file.Kernels()
		file.Device(zebin.Device{})
		for _, s := range file.Sections {
			if symbols, err := file.Symbols(s); err == nil && s.Type == elf.SHT_SYMTAB && file.SetSymbols(s, symbols) != nil {
				t.Fatal("cannot write the symbols back")
			}
			if relocations, err := file.Relocations(s); err == nil && s.IsRelocations() && file.SetRelocations(s, relocations) != nil {
				t.Fatal("cannot write the relocations back")
			}
		}
		if !bytes.Equal(encode(t, file), data) {
			t.Fatal("it is written back as other bytes")
		}
	})
}

package arena

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/probe/internal/plan"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

const base = 0x10000

// sample is an arena for "mov $1, %eax; ret".
func sample(t testing.TB) (*Image, []byte) {
	code := []byte{0xb8, 1, 0, 0, 0, 0xc3}
	insts := []plan.Inst{{Addr: 0x400000, Code: code[:5]}, {Addr: 0x400005, Code: code[5:], Exit: true}}
	insts[1].Flow = x86.Return
	image, err := Build(Config{Arch: arch.AMD64, Counters: Counters{PageSize: 4096, Functions: 1, Threads: 4, Timed: true, Stacks: 1}, CountersAddr: 1 << 40}, base, 0, []Probe{{
		Name: "one",
		Plan: &plan.Function{
			Parts:   []plan.Part{{Addr: 0x400000, Code: code}},
			Windows: []plan.Window{{Insts: insts, Start: 0x400000, End: 0x400006, ForEntry: true}},
		},
	}})
	if err != nil {
		t.Fatal(err)
	}
	copy(image.Code, Magic(arch.AMD64))
	return image, slices.Concat(image.Code, image.Description)
}

func read(data []byte) (*Description, error) {
	return Read(arch.AMD64, process.Copy(base, data), process.Range{Start: base, End: base + process.Addr(len(data))})
}

func TestDescriptionComesBack(t *testing.T) {
	image, data := sample(t)
	d, err := read(data)
	if err != nil || !slices.Equal(d.Patches, image.Patches) || !slices.Equal(d.Functions, []string{"one"}) {
		t.Fatalf("got %+v, %v", d, err)
	}
	rows := d.Rows
	for in := range x86.Each(image.Code[headerSize:], base+headerSize) {
		if in.IsPadding() {
			continue
		}
		if len(rows) == 0 || rows[0].At != in.Addr {
			t.Fatalf("the instruction at %#x has no row", in.Addr)
		}
		rows = rows[1:]
	}
	if last := d.Rows[len(d.Rows)-1]; len(rows) > 0 || last != (Row{At: last.At, Resume: 0x400005, Exit: true}) {
		t.Errorf("%d rows are left over, and the last is %+v", len(rows), last)
	}
	data[strings.IndexByte(Magic(arch.AMD64), '1')] = '2'
	if _, err := read(data); err == nil || !strings.Contains(err.Error(), "newer sonde") {
		t.Errorf("a later version gives %v", err)
	}
}

// TestVersion1 reads a description as the first release writes it.
func TestVersion1(t *testing.T) {
	header := "sonde probes 1\n\x00" + "\x18\x00\x00\x00" + "\x3a\x00\x00\x00"
	functions := "\x01\x00\x00\x00" + "f\x00"
	rows := "\x01\x00\x00\x00" + "\x40\x00\x01\x00\x00\x00\x00\x00" + "\x00\x00\x40\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "\x88\x00\x01"
	patches := "\x01\x00\x00\x00" + "\x00\x00\x40\x00\x00\x00\x00\x00" + "abcde" + "\xe9\x3b\x00\xc1\xff" + "\x05\x02\x00"
	d, err := read([]byte(header + functions + rows + patches))
	if err != nil {
		t.Fatal(err)
	}
	way, err := d.Leave(0x10040, 0x7000, nil)
	if want := (Way{Function: "f", Exit: true, PC: 0x400000, SP: 0x7088}); err != nil || !reflect.DeepEqual(way, want) {
		t.Errorf("got %+v, %v", way, err)
	}
	if p := d.Patches[0]; p.Target() != 0x10040 || string(p.Old[:]) != "abcde" || p.Phase != 2 {
		t.Errorf("got %+v", p)
	}
}

func FuzzRead(f *testing.F) {
	_, whole := sample(f)
	f.Add(whole)
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := read(data)
		if err != nil {
			return
		}
		if len(data)%2 == 1 { // the format is the same
			d.Arch = arch.ARM64
		}
		for _, row := range d.Rows {
			if way, err := d.Leave(row.At, base, process.Copy(base, data)); err == nil && len(way.Saved) > mostSaved {
				t.Fatalf("%d saved registers", len(way.Saved))
			}
		}
	})
}

func TestPlace(t *testing.T) {
	mapping := func(start, end process.Addr, path string) process.Mapping {
		return process.Mapping{Range: process.Range{Start: start, End: end}, Path: path}
	}
	exe, library := mapping(0x400000, 0x500000, "exe"), mapping(0x7f0000000000, 0x7f0000100000, "library")
	stack := mapping(0x7f0010000000, 0x7f0010100000, "[stack]")
	crowd := mapping(library.Start-1<<32, library.Start, "")
	config := Config{Arch: arch.AMD64, Counters: Counters{PageSize: 4096}}
	for _, c := range []struct {
		name     string
		mappings []process.Mapping
		module   process.Mapping
		size     uint64
		want     process.Addr
	}{
		{"just below", []process.Mapping{exe, library, stack}, library, 0x2000, library.Start - 0x2000},
		{"far above a heap", []process.Mapping{exe, library, stack}, exe, 0x400000, 0x7ff00000},
		{"beyond the stack's limit", []process.Mapping{exe, crowd, library, stack}, library, 0x2000, library.End},
		{"never within it", []process.Mapping{exe, crowd, library, stack}, library, 250 << 20, 0},
	} {
		if got, ok := config.Place(c.mappings, c.module.Range, c.size, 8<<20); got != c.want || ok != (c.want != 0) {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestPlaceOnARM64(t *testing.T) {
	const code, page = 0x7f0000000000, 64 << 10
	config := Config{Arch: arch.ARM64, Counters: Counters{PageSize: page}}
	// The module's data goes on for 1 GB, which no trampoline has to reach.
	module := process.Range{Start: code, End: code + 1<<30}
	for crowd, want := range map[process.Addr]process.Addr{100 << 20: code - 100<<20 - page, 127 << 20: 0} {
		got, _ := config.Place([]process.Mapping{
			{Range: process.Range{Start: code - crowd, End: code}},
			{Range: process.Range{Start: code, End: code + 1<<20}, Executable: true},
			{Range: process.Range{Start: code + 1<<20, End: module.End}},
		}, module, page, 8<<20)
		if got != want {
			t.Errorf("below a crowd of %v: got %v, want %v", crowd, got, want)
		}
	}
}

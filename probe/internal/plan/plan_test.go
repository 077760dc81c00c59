package plan

import (
	stdelf "debug/elf"
	"slices"
	"testing"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/isa"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/internal/symbols"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// check holds a plan against the rules that make it safe.
func check(t *testing.T, name string, m *Module, f *Function) {
	if m.file.Machine == stdelf.EM_AARCH64 {
		checkARM64(t, name, f)
		return
	}
	displaced := map[uint64]*Window{}
	for i := range f.Windows {
		w := &f.Windows[i]
		for j, in := range w.Insts {
			displaced[in.Addr] = w
			if in.Flow.IsCall() && (j != len(w.Insts)-1 || in.End() != w.End) {
				t.Fatalf("%s: the call at %#x returns into its window", name, in.Addr)
			}
		}
		length := uint64(JumpLen)
		if w.Hop != 0 {
			length = ShortJumpLen
			if !slices.ContainsFunc(f.Windows, func(h Window) bool { return h.Hop == 0 && h.Start+JumpLen <= w.Hop && w.Hop+JumpLen <= h.End }) {
				t.Fatalf("%s: the hop at %#x is not in spare bytes", name, w.Hop)
			}
		}
		if w.End-w.Start < length || crossesPage(w.Start, length) || i > 1 && f.Windows[i-1].Start < w.End && w.Start < f.Windows[i-1].End {
			t.Fatalf("%s: the window at %#x has no room of its own", name, w.Start)
		}
	}
	for _, part := range f.Parts {
		for in := (inst{Addr: part.Addr}); in.Addr-part.Addr < uint64(len(part.Code)); in.Addr = in.End() {
			m.machine.scan(&in, part.Code[in.Addr-part.Addr:])
			target := in.Target
			for _, w := range f.Windows {
				if source := displaced[in.Addr]; (in.Flow.IsBranch() || in.Flow == isa.Call) && w.Start < target && target < w.End &&
					(source == nil || displaced[target] == nil || source.Phase > w.Phase) {
					t.Fatalf("%s: the branch at %#x leads into the window at %#x", name, in.Addr, w.Start)
				}
			}
		}
	}
}

func checkARM64(t *testing.T, name string, f *Function) {
	for i, w := range f.Windows {
		if first := arm64.At(f.CodeAt(w.Start)); w.Kept != (first.IsBTI() || first.IsLandingPad() && w.Start == f.Parts[0].Addr) {
			t.Fatalf("%s: the jump at %#x covers a landing pad, or is left out for none", name, w.Start)
		}
		if w.Hop != 0 || w.Start%arm64.Len != 0 || i > 0 && f.Windows[i-1].Start < w.End && w.Start < f.Windows[i-1].End {
			t.Fatalf("%s: the window at %#x has no room of its own", name, w.Start)
		}
		for _, in := range w.Insts {
			if in.Flow.IsCall() || arm64.At(in.Code) == arm64.SystemCall {
				t.Fatalf("%s: the call at %#x would return into a trampoline", name, in.Addr)
			}
		}
	}
}

func TestEveryPlanForLibcIsSafe(t *testing.T) {
	t.Run("x86-64", func(t *testing.T) {
		planAll(t, testbed.NeedFile(t, "/usr/lib/x86_64-linux-gnu/libc.so.6", "libc6"), 90)
	})
	t.Run("arm64", func(t *testing.T) {
		planAll(t, testbed.NeedFile(t, "/usr/aarch64-linux-gnu/lib/libc.so.6", "libc6-arm64-cross"), 99)
	})
}

// planAll wants some percentage of a file's functions to be timed.
func planAll(t *testing.T, path string, percent int) {
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	table := symbols.New(file, path, nil)
	defer table.Close()
	functions := slices.Collect(table.Functions())
	m, err := NewModule(file, functions)
	if err != nil {
		t.Fatal(err)
	}
	timed := 0
	for _, symbol := range functions {
		if f, err := m.Plan(symbol.Start, symbol.Size, true); err == nil {
			if check(t, symbol.Name, m, f); f.Untimed == "" {
				timed++
			}
		}
	}
	if timed < len(functions)*percent/100 {
		t.Errorf("only %d of %d can be timed", timed, len(functions))
	}
}

func FuzzPlan(f *testing.F) {
	f.Add([]byte("\x55\x48\x89\xe5\x48\x81\xc7\x34\x12\x00\x00\x74\x05\xe8\x00\x10\x00\x00\x5d\xc3"), uint16(4080), false)
	f.Add([]byte("\x48\x8d\x15\x09\x00\x00\x00\x85\xff\x75\xf5\xff\xe2\x31\xc0\xc3\xfd\xff\xff\xff"), uint16(0), false)
	// bti c; ldxr; stxr; cbnz; adr; add; br; ret
	f.Add([]byte("\x5f\x24\x03\xd5\x22\x7c\x5f\xc8\x22\x7c\x03\xc8\xa3\xff\xff\x35\x61\x00\x00\x10\x22\x88\x22\x8b\x40\x00\x1f\xd6\xc0\x03\x5f\xd6"), uint16(4080), true)
	f.Fuzz(func(t *testing.T, code []byte, offset uint16, isARM64 bool) {
		start, size := 0x400000+uint64(offset), uint64(len(code))
		m, err := NewModule(&elf.File{
			Data: code, Type: stdelf.ET_EXEC, Machine: map[bool]stdelf.Machine{false: stdelf.EM_X86_64, true: stdelf.EM_AARCH64}[isARM64],
			Segments: []elf.Segment{{Type: stdelf.PT_LOAD, Flags: stdelf.PF_X, Addr: start, FileSize: size, Size: size}},
			Sections: []elf.Section{{Flags: stdelf.SHF_EXECINSTR, Addr: start, Size: size, Data: code}},
		}, nil)
		if err != nil {
			t.Fatal(err)
		}
		if plan, err := m.Plan(start, size, true); err == nil {
			check(t, "the function", m, plan)
		}
	})
}

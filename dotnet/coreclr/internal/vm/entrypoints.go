package vm

import (
	"bytes"
	"cmp"
	stdelf "debug/elf"
	"encoding/binary"
	"path"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/elf"
	"github.com/sonde-tools/sonde/process"
)

// Helpers names the runtime's functions that JIT code calls, and the slots through
// which it calls some. The libraries have no symbols, but they have tables of these
// functions: the JIT helpers by number, and the FCalls and QCalls by name.
func (v *View) Helpers() (functions, slots map[Addr]string) {
	functions, slots = map[Addr]string{}, map[Addr]string{}
	runtime := v.readTables(v.Library)
	jit := runtime // a single-file application has the JIT linked in
	for _, m := range v.Target.Modules() {
		if path.Base(m.Path) == "libclrjit.so" {
			jit = v.readTables(m)
		}
	}
	if v.Err != nil {
		return functions, slots
	}
	add := func(addr Addr, name string) {
		if addr != 0 && functions[addr] == "" {
			functions[addr] = name
		}
	}
	const maxHelpers = 1024
	names := jit.find("CORINFO_HELP_UNDEF")
	if names == 0 {
		v.failf("the JIT has no table of its helpers")
	}
	for i := uint64(1); v.Err == nil && strings.HasPrefix(jit.text(names+8*i), "CORINFO_HELP_"); i++ {
		name, entry := strings.Clone(jit.text(names+8*i)), v.Pointer(v.l.Global.JitHelpers+8*Addr(i))
		if entry > 0 && entry < maxHelpers { // one more than its place among those chosen at start-up
			slot := v.l.Global.DynamicJitHelpers + 8*(entry-1)
			slots[slot], entry = name, v.Pointer(slot)
		}
		add(entry, name)
	}
	add(v.Pointer(v.l.Global.StringAllocator), "fcall System.String.FastAllocateString") // chosen at start-up
	runtime.fcalls(func(function uint64, name string) { add(v.Library.Bias+Addr(function), "fcall "+name) })
	runtime.qcalls(func(function uint64, name string) { add(v.Library.Bias+Addr(function), "qcall "+name) })
	return functions, slots
}

// Extent returns the addresses of the runtime's library, with its uninitialised data.
func (vm *VM) Extent() process.Range {
	extent := vm.Library.Range
	if f, err := vm.Library.File(); err == nil {
		for _, s := range f.Segments {
			if s.Type == stdelf.PT_LOAD {
				extent.End = max(extent.End, vm.Library.Bias+Addr(s.Addr+s.Size))
			}
		}
	}
	return extent
}

// tables reads the constant tables of a library from its file, where each pointer
// is a relocation. A small dump does not have them in memory.
type tables struct {
	file     *elf.File
	pointers []pointer // by slot
}

type pointer struct{ slot, value uint64 }

func (v *View) readTables(m *process.Module) (t tables) {
	var err error
	if t.file, err = m.File(); err != nil {
		v.failf("%w", err)
		return t
	}
	section := t.file.Section(".rela.dyn")
	if section == nil {
		v.failf("%s has no relocations", m.Path)
		return t
	}
	const entrySize = 24
	data := t.file.From(section.Addr)
	for data = data[:min(section.Size, uint64(len(data)))]; len(data) >= entrySize; data = data[entrySize:] {
		if binary.LittleEndian.Uint64(data[8:]) == uint64(stdelf.R_X86_64_RELATIVE) {
			t.pointers = append(t.pointers, pointer{binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[16:])})
		}
	}
	slices.SortFunc(t.pointers, func(a, b pointer) int { return cmp.Compare(a.slot, b.slot) })
	return t
}

// pointer returns the pointer in a slot, or 0.
func (t *tables) pointer(slot uint64) uint64 {
	if i, ok := slices.BinarySearchFunc(t.pointers, slot, func(p pointer, slot uint64) int { return cmp.Compare(p.slot, slot) }); ok {
		return t.pointers[i].value
	}
	return 0
}

// text returns the identifier that a slot points to, or "". It refers to the file.
func (t *tables) text(slot uint64) string {
	const longest = 128
	data := t.file.From(t.pointer(slot))
	name, _, ended := bytes.Cut(data[:min(len(data), longest)], []byte{0})
	if !ended || bytes.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return ""
	}
	return binread.View(name)
}

// find returns the first slot that points to a string, or 0.
func (t *tables) find(text string) uint64 {
	wanted := []byte(text + "\x00")
	for i := range t.file.Segments {
		segment := &t.file.Segments[i]
		if at := bytes.Index(t.file.SegmentData(segment), wanted); at >= 0 {
			if p := slices.IndexFunc(t.pointers, func(p pointer) bool { return p.value == segment.Addr+uint64(at) }); p >= 0 {
				return t.pointers[p].slot
			}
			break
		}
	}
	return 0
}

// qcalls lists the table of vm/qcallentrypoints.cpp: pairs of a name and a function.
func (t *tables) qcalls(add func(function uint64, name string)) {
	const pair = 16
	slot := t.find("Enum_GetValuesAndNames")
	for slot != 0 && t.text(slot-pair) != "" {
		slot -= pair
	}
	for ; slot != 0 && t.text(slot) != ""; slot += pair {
		if function := t.pointer(slot + 8); function != 0 {
			add(function, t.text(slot))
		}
	}
}

// fcalls lists the tables of vm/ecalllist.h. An ECClass is a name, a namespace and
// its ECFuncs; each of those is flags, a function, a name and perhaps a signature.
func (t *tables) fcalls(add func(function uint64, name string)) {
	const endOfArray, hasSignature = 1, 2
	flags := func(slot uint64) uint64 {
		if data := t.file.From(slot); len(data) >= 8 {
			return binary.LittleEndian.Uint64(data)
		}
		return 0
	}
	for _, p := range t.pointers {
		// The flags are never zero, as a pointer is until it is relocated.
		if p.value%8 != 0 || flags(p.value) == 0 || t.text(p.value+16) == "" || !strings.HasPrefix(t.text(p.slot-8), "System") {
			continue
		}
		class := t.text(p.slot-8) + "." + t.text(p.slot-16) + "."
		for at := p.value; flags(at)&endOfArray == 0 && t.text(at+16) != ""; at += 24 + 4*(flags(at)&hasSignature) {
			if function := t.pointer(at + 8); function != 0 {
				add(function, class+t.text(at+16))
			}
		}
	}
}

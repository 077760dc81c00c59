package vm

import (
	stdelf "debug/elf"
	"encoding/binary"
	"path"
	"strings"

	"github.com/sonde-tools/sonde/internal/modulefile"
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
	table := process.Reader{Memory: &runtime}
	names := jit.find("CORINFO_HELP_UNDEF")
	if names == 0 {
		v.failf("the JIT has no table of its helpers")
	}
	for i := uint64(1); v.Err == nil && strings.HasPrefix(jit.text(names+8*i), "CORINFO_HELP_"); i++ {
		name, entry := strings.Clone(jit.text(names+8*i)), table.Pointer(v.l.Global.JitHelpers+8*Addr(i))
		if entry > 0 && entry < maxHelpers { // one more than its place among those chosen at start-up
			slot := v.l.Global.DynamicJitHelpers + 8*(entry-1)
			slots[slot], entry = name, v.Pointer(slot)
		}
		add(entry, name)
	}
	allocator := v.Pointer(v.l.Global.StringAllocator) // chosen at start-up
	if !v.inLibrary(allocator, stdelf.PF_X) {
		v.notA("allocator of strings", allocator)
		return functions, slots
	}
	add(allocator, "fcall System.String.FastAllocateString")
	runtime.fcalls(func(function uint64, name string) { add(v.Library.Bias+Addr(function), "fcall "+name) })
	runtime.qcalls(func(function uint64, name string) { add(v.Library.Bias+Addr(function), "qcall "+name) })
	return functions, slots
}

// Extent returns the addresses of the runtime's library, with its uninitialised data.
func (vm *VM) Extent() process.Range {
	extent := vm.Library.Range
	if f, err := modulefile.Of(vm.Library); err == nil {
		for _, s := range f.Segments {
			if s.Type == stdelf.PT_LOAD {
				extent.End = max(extent.End, vm.Library.Bias+Addr(s.Addr+s.Size))
			}
		}
	}
	return extent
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

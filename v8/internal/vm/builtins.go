package vm

import (
	"bytes"
	stdelf "debug/elf"
	"encoding/binary"
	"errors"
	"slices"
	"sort"

	"github.com/sonde-tools/sonde/process"
)

// builtins describes the embedded blob: the machine code that V8 generated for
// itself, the interpreter included. Stripping leaves it no symbols, so it is read from V8's own tables.
type builtins struct {
	start    uint64 // in the file's addresses
	spans    []span // in order
	metadata uint64 // the table with their names
	names    memo[int, string]
}

// A span is the offsets of a builtin within the blob.
type span struct{ start, end uint32 }

// A Builtin is one of V8's own routines, in the blob or in a copy of it.
type Builtin struct {
	process.Range
	// Name is as in the symbol table of a build that has one, such as "Builtins_ArrayMap".
	Name string
}

// codeAlignment divides the address of the first instruction of all code, and twice it bounds the padding between builtins.
const codeAlignment = 32

// BuiltinAt returns the builtin that holds an address.
func (h *Heap) BuiltinAt(addr process.Addr) (Builtin, bool) {
	base, found := h.blobAround(addr)
	if !found {
		return Builtin{}, false
	}
	spans, offset := h.builtins.spans, uint64(addr-base)
	i := sort.Search(len(spans), func(i int) bool { return uint64(spans[i].end) > offset })
	if i == len(spans) || uint64(spans[i].start) > offset {
		return Builtin{}, false
	}
	return Builtin{process.Range{Start: base + process.Addr(spans[i].start), End: base + process.Addr(spans[i].end)}, h.builtinName(i)}, true
}

func (h *Heap) builtinName(i int) string {
	name := h.builtins.names.get(i)
	if name == "" {
		r := process.Reader{Memory: h.memory}
		name = "Builtins_" + r.CString(r.Pointer(h.Module.Bias+process.Addr(h.builtins.metadata)+process.Addr(i*builtinMetadataSize)), 200)
		if r.Err == nil {
			h.builtins.names.put(i, name)
		}
	}
	return name
}

// BuiltinOf names the builtin that a function such as JSON.parse is, or returns "".
func (h *Heap) BuiltinOf(closure Value) string {
	shared := h.sharedOf(closure)
	// Its number is the function's data, or from V8 13 the untrusted half of that: the field before the name.
	if i, ok := h.field(shared, h.shared.nameOrScope-wordSize).Smi(); ok && i > 0 && i < len(h.builtins.spans) && h.typeOf(shared) == h.types.shared {
		return h.builtinName(i)
	}
	return ""
}

// blobAround returns where the blob would start if addr were in it. To be within reach of
// short calls, an isolate maps the blob again beside its own code, or failing that copies it there.
func (h *Heap) blobAround(addr process.Addr) (process.Addr, bool) {
	mapping := h.target.MappingAt(addr)
	if mapping == nil {
		return 0, false
	}
	if m := mapping.Module; m != nil {
		return m.Bias + process.Addr(h.builtins.start), m == h.Module || m.Original == h.Module
	}
	const telling = 256
	isCopy := mapping.MayHoldCode() && bytes.HasPrefix(h.file.From(h.builtins.start), h.Bytes(mapping.Start, telling))
	return mapping.Start, isCopy && h.Bytes(mapping.Start, telling) != nil
}

// findBuiltins looks through the module's variables for those that point to the blob's table and to its code.
func (vm *VM) findBuiltins() error {
	b := &vm.builtins
	variables := vm.variables()
	for _, part := range variables {
		for at := len(part.data)&^7 - 8; at >= 0 && b.spans == nil; at -= 8 { // they are in .bss, which is last
			table := vm.fileAddr(part.data[at:])
			if !vm.isIn(table, stdelf.PF_R) {
				continue
			}
			if spans := vm.readSpans(vm.file.From(table + builtinTableOffset)); spans != nil {
				const near = 40
				if start, found := vm.blobAmong(part.data[max(0, at-near):min(len(part.data), at+near)], spans[len(spans)-1].end); found {
					b.start, b.spans = start, spans
				}
			}
		}
	}
	if b.spans == nil {
		return ErrNotRunning
	}
	var found bool
	if b.metadata, found = vm.findBuiltinNames(variables); !found {
		return errors.New("V8's table of the names of its builtins was not found")
	}
	return nil
}

// A part is the content of a segment.
type part struct {
	addr uint64
	data []byte
}

// variables copies the module's writable segments.
func (vm *VM) variables() (parts []part) {
	const largest = 64 << 20
	for _, s := range vm.file.Segments {
		if s.Type == stdelf.PT_LOAD && s.Flags&stdelf.PF_W != 0 && s.Size <= largest {
			p := part{s.Addr &^ 7, make([]byte, s.Size)}
			_ = vm.target.Read(p.data, vm.Module.Bias+process.Addr(p.addr)) // what is unreadable stays zero
			parts = append(parts, p)
		}
	}
	return parts
}

// fileAddr reads a pointer into the module.
func (vm *VM) fileAddr(word []byte) uint64 {
	return vm.Module.FileAddr(process.Addr(binary.LittleEndian.Uint64(word)))
}

// isIn reports whether an address is in a segment that is not writable and has a flag.
func (vm *VM) isIn(addr uint64, flag stdelf.ProgFlag) bool {
	for i := range vm.file.Segments {
		if s := &vm.file.Segments[i]; addr-s.Addr < s.FileSize && s.Type == stdelf.PT_LOAD {
			return addr != 0 && s.Flags&(flag|stdelf.PF_W) == flag
		}
	}
	return false
}

// readSpans returns nil unless the data is a long table of offsets and lengths, each span just after the last.
func (vm *VM) readSpans(data []byte) (spans []span) {
	const fewest = 1000
	var end uint32
	for ; len(data) >= vm.builtinEntry; data = data[vm.builtinEntry:] {
		start, size := binary.LittleEndian.Uint32(data), binary.LittleEndian.Uint32(data[4:])
		if start-end > 2*codeAlignment || start%codeAlignment != 0 || start+size <= start {
			break
		}
		end = start + size
		spans = append(spans, span{start, end})
	}
	if len(spans) < fewest {
		return nil
	}
	return spans
}

// blobAmong finds a pointer to code, among variables of which another is the size of the blob.
func (vm *VM) blobAmong(variables []byte, end uint32) (start uint64, found bool) {
	var hasSize bool
	for at := 0; at+8 <= len(variables); at += 4 {
		size := binary.LittleEndian.Uint32(variables[at:])
		hasSize = hasSize || size-end <= 2*codeAlignment
		if addr := vm.fileAddr(variables[at:]); at%8 == 0 && addr%codeAlignment == 0 && vm.isIn(addr, stdelf.PF_X) && !vm.isTable(addr) {
			start, found = addr, true
		}
	}
	return start, found && hasSize
}

// isTable tells the blob's table from its code where, as on arm64, one segment has both.
func (vm *VM) isTable(addr uint64) bool {
	return vm.readSpans(vm.file.From(addr+builtinTableOffset)) != nil
}

// findBuiltinNames finds the array builtin_metadata: by its symbol, or else by its first name.
func (vm *VM) findBuiltinNames(variables []part) (uint64, bool) {
	size := len(vm.builtins.spans) * builtinMetadataSize
	search := func(p part) (uint64, bool) {
		for at := 0; at+size <= len(p.data); at += 8 {
			const kinds = 16
			kind, nextKind := binary.LittleEndian.Uint64(p.data[at+8:]), binary.LittleEndian.Uint64(p.data[at+8+builtinMetadataSize:])
			if kind == 0 || kind >= kinds || kind != nextKind {
				continue
			}
			if bytes.HasPrefix(vm.file.From(vm.fileAddr(p.data[at:])), []byte(firstBuiltin+"\x00")) {
				return p.addr + uint64(at), true
			}
		}
		return 0, false
	}
	for _, p := range variables {
		if addr, found := search(p); found {
			return addr, true
		}
	}
	// A program at a fixed address has it among tens of megabytes of constants.
	for _, p := range vm.constantsNamed("builtin_metadata", uint64(size), uint64(size)) {
		if addr, found := search(p); found {
			return addr, true
		}
	}
	return 0, false
}

// constantsNamed returns the constant whose symbol has a name within it and a size within bounds, or for want of that, all constants.
func (vm *VM) constantsNamed(name string, smallest, largest uint64) (parts []part) {
	table := vm.file.Symbols()
	for i := range table.Len() {
		s := table.At(i)
		if s.Size >= smallest && s.Size <= largest && s.Type() == stdelf.STT_OBJECT && bytes.Contains(table.Name(s), []byte(name)) {
			data := vm.file.From(s.Value)
			return []part{{s.Value, data[:min(s.Size, uint64(len(data)))]}}
		}
	}
	for i, s := range slices.Backward(vm.file.Segments) {
		if s.Type == stdelf.PT_LOAD && s.Flags&stdelf.PF_W == 0 {
			parts = append(parts, part{s.Addr, vm.file.SegmentData(&vm.file.Segments[i])})
		}
	}
	return parts
}

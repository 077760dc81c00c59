package jit

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
)

// settlePatchSites makes C1's deferred instructions look the same whether or not
// they have run. Such an instruction needs a class or field that was not loaded
// when it was compiled. A jump to a stub stands in its place, and the stub, which
// has a copy of it, completes that and puts it back (PatchingStub::emit_code).
func (l *linker) settlePatchSites() {
	b := &l.c.blocks[0]
	const callLen, recordLen = 5, 5
	for _, reloc := range l.relocs {
		at := uint64(reloc.Addr) - b.Address
		if at < recordLen || at+2*callLen > uint64(len(b.Bytes)) || b.Bytes[at] != 0xe8 || b.Bytes[at-recordLen] != 0xb8 {
			continue
		}
		jump := func(at uint64) uint64 {
			if b.Bytes[at] == 0xeb { // the short form
				return at + 2 + uint64(int8(b.Bytes[at+1]))
			}
			return at + callLen + uint64(int32(binary.LittleEndian.Uint32(b.Bytes[at+1:])))
		}
		stub := l.names.find(process.Addr(b.Address + jump(at)))[0].Name
		if !strings.Contains(stub, "_patching") {
			continue
		}
		skip, size, site := uint64(b.Bytes[at-2]), uint64(b.Bytes[at-1]), jump(at+callLen)
		original := at - skip - size
		if original > at || site > original || site+size > original {
			l.c.unknown = fmt.Sprintf("the patching stub at offset %#x has an unknown form", at)
			continue
		}
		copy(b.Bytes[site:site+size], b.Bytes[original:])
		kind := vm.ConstantOperand
		if strings.Contains(stub, "access_field") {
			kind = vm.FieldOperand
		} else if strings.Contains(stub, "appendix") {
			kind = vm.MethodOperand
		}
		name := l.operand(reloc.Addr+callLen, kind)
		for _, start := range [...]uint64{site, original} {
			// The instruction may be preceded by padding, and a long's is one of two.
			for in := range x86.Each(b.Bytes[start:start+size], b.Address+start) {
				if !in.IsNop() && (in.ImmLen == vm.Word || in.DispLen == 4) {
					l.patched(process.Addr(in.Addr), name)
				}
			}
		}
	}
}

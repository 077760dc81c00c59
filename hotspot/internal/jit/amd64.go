package jit

import (
	"encoding/binary"
	"fmt"
	"iter"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
)

func portAMD64() *port {
	return &port{arch: code.AMD64, sp: "rsp", link: linkAMD64, instructions: instructionsAMD64}
}

func instructionsAMD64(b *code.Block) iter.Seq2[process.Range, bool] {
	return func(yield func(process.Range, bool) bool) {
		for in := range x86.Each(b.Bytes, b.Address) {
			if !yield(process.Range{Start: process.Addr(in.Addr), End: process.Addr(in.End())}, in.Flow.IsCall()) {
				return
			}
		}
	}
}

type amd64Linker struct {
	*linker
	// given has what the VM patches, by the address of the instruction whose immediate or displacement it is.
	given map[process.Addr]string
}

func linkAMD64(shared *linker) {
	l, c := amd64Linker{shared, map[process.Addr]string{}}, shared.c
	for _, reloc := range l.relocs {
		switch reloc.Kind {
		case vm.RelocVirtualCall:
			l.given[reloc.Cache] = inlineCache
		case vm.RelocStaticStub:
			const movabs = 10 // of the Method, and then a jump to its adapter
			l.given[reloc.Addr], l.given[reloc.Addr+movabs] = interpretedCallee, itsAdapter
		case vm.RelocPostCallNop:
			l.given[reloc.Addr] = afterCall
		}
	}
	const lastC1Level = 3
	if c.blob.Kind == vm.CompiledBlob && c.blob.Level <= lastC1Level {
		l.settlePatchSites()
	}
	for i := range c.blocks {
		b := &c.blocks[i]
		for in := range x86.Each(b.Bytes, b.Address) {
			b.Refs = l.linkInstruction(b, in)
		}
	}
}

// refIn makes a reference of an instruction's immediate or, if there is none, of its displacement.
func refIn(in *x86.Placed, kind code.RefKind, target code.Target) code.Ref {
	field := in.ImmField()
	if field.Width == 0 {
		field = in.DispField()
	}
	return code.Ref{Offset: field.Offset, Width: field.Width, Kind: kind, Target: target}
}

// linkInstruction appends an instruction's references to those of its block.
func (l amd64Linker) linkInstruction(b *code.Block, in *x86.Placed) []code.Ref {
	refs, relocs := b.Refs, l.take(process.Addr(in.End()))
	if len(relocs) == 0 && in.ImmLen == 0 && in.DispLen < 4 {
		return refs // as most have nothing that could be an address
	}
	given, immediateDone := l.given[process.Addr(in.Addr)]
	if immediateDone {
		refs = append(refs, refIn(in, code.Patched, code.Name(given)))
	}
	for _, reloc := range relocs {
		if immediateDone || reloc.Addr != process.Addr(in.Addr) {
			continue
		}
		immediateDone = true
		switch reloc.Kind {
		case vm.RelocOop:
			ref := refIn(in, code.Absolute, code.Target{})
			ref.Target = l.object(reloc, process.Addr(b.Address)+process.Addr(ref.Offset), int(ref.Width))
			refs = append(refs, ref)
		case vm.RelocMetadata:
			value := process.Addr(in.Imm(in.Code))
			if in.ImmLen == 4 {
				value = l.r.Heap.DecodeKlass(uint64(uint32(value)))
			}
			refs = append(refs, refIn(in, code.Absolute, l.metadataTarget(reloc, value)))
		case vm.RelocVirtualCall, vm.RelocDirectCall, vm.RelocStaticCall:
			refs = append(refs, refIn(in, code.Relative, l.callee(reloc, process.Addr(in.End()))))
		default:
			immediateDone = false
		}
	}
	if !immediateDone && l.isBarrier(in, relocs) {
		refs, immediateDone = append(refs, refIn(in, code.Patched, code.Name(setByCollector))), true
	}
	switch {
	case in.RIPRelative && (in.ImmLen > 0 || !immediateDone), in.Relative && !immediateDone:
		if field, target, ok := in.Leaves(); ok {
			ref := code.Ref{Offset: field.Offset, Width: field.Width, Kind: code.Relative}
			ref.Target, ref.Or = l.address(process.Addr(target))
			refs = append(refs, ref)
		}
	case in.ImmLen == 4 && !immediateDone:
		// The class space may be placed at random below 4 GB.
		if ref := refIn(in, code.Absolute, code.Target{}); l.base(&ref, process.Addr(uint32(in.Imm(in.Code)))) || l.base(&ref, process.Addr(in.Imm(in.Code))) {
			refs = append(refs, ref)
		}
	case in.ImmLen == vm.Word && !immediateDone:
		if ref := refIn(in, code.Absolute, code.Target{}); l.wideImmediate(&ref, process.Addr(in.Imm(in.Code)), relocs) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// isBarrier reports whether the collector rewrites an instruction's immediate:
// the guard at a method's entry, or one of ZGC's colour masks.
func (l amd64Linker) isBarrier(in *x86.Placed, relocs []vm.Relocation) bool {
	if in.ImmLen == 0 || in.Relative {
		return false
	}
	// A mask's relocation is on the shift that uses it, or else just after its instruction.
	const beforeShift = 0
	for _, reloc := range relocs {
		if reloc.Kind == vm.RelocBarrier && reloc.Format == beforeShift {
			return true
		}
	}
	for _, reloc := range l.relocs {
		if reloc.Addr != process.Addr(in.End()) {
			break
		} else if reloc.Kind == vm.RelocBarrier && reloc.Format != beforeShift {
			return true
		}
	}
	// The guard is compared with a field of the thread, in a form that is longer
	// than any compiler would choose, so that it can be patched.
	const cmp, nearEntry = 7, 32
	operand, _ := in.Memory()
	return in.Is(x86.Map1Byte, 0x81) && in.Digit() == cmp && operand.Base == x86.R15 && in.DispLen == 1 &&
		(process.Addr(in.Addr) < l.c.blob.FrameComplete+nearEntry || l.c.blob.EntryBCI >= 0 || l.c.blob.Kind == vm.NativeWrapperBlob || l.c.blob.Level < 4)
}

// settlePatchSites makes C1's deferred instructions look the same whether or not
// they have run. Such an instruction needs a class or field that was not loaded
// when it was compiled. A jump to a stub stands in its place, and the stub, which
// has a copy of it, completes that and puts it back (PatchingStub::emit_code).
func (l amd64Linker) settlePatchSites() {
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
					l.given[process.Addr(in.Addr)] = name
				}
			}
		}
	}
}

package jit

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
)

// A linker finds the references of one method.
type linker struct {
	*copier
	c      *compiled
	relocs []vm.Relocation
	// given has the targets that are known from elsewhere in the code, by the
	// address of the instruction whose immediate or displacement they replace.
	given map[process.Addr]code.Ref
}

// refIn makes a reference of an instruction's immediate or, if there is none, of its displacement.
func refIn(in *x86.Placed, kind code.RefKind, target code.Target) code.Ref {
	field := in.ImmField()
	if field.Width == 0 {
		field = in.DispField()
	}
	return code.Ref{Offset: field.Offset, Width: field.Width, Kind: kind, Target: target}
}

func (l *linker) link() {
	c := l.c
	l.relocs, l.given = l.r.Relocations(c.blob), map[process.Addr]code.Ref{}
	l.r.CheckRelocations(c.blob, l.relocs, c.blocks[0].Bytes)
	for _, reloc := range l.relocs {
		switch reloc.Kind {
		case vm.RelocVirtualCall:
			l.patched(reloc.Cache, "inline cache")
		case vm.RelocStaticStub:
			const movabs = 10 // of the Method, and then a jump to its adapter
			l.patched(reloc.Addr, "interpreted callee")
			l.patched(reloc.Addr+movabs, "its adapter")
		case vm.RelocPostCallNop:
			l.patched(reloc.Addr, "after a call")
		}
	}
	const lastC1Level = 3
	if c.blob.Kind == vm.CompiledBlob && c.blob.Level <= lastC1Level {
		l.settlePatchSites()
	}
	l.linkConstants()
	for i := range c.blocks {
		b := &c.blocks[i]
		for in := range x86.Each(b.Bytes, b.Address) {
			b.Refs = l.linkInstruction(b, in)
		}
		b.Refs = slices.DeleteFunc(b.Refs, func(ref code.Ref) bool { return ref.Width == 0 })
		slices.SortFunc(b.Refs, func(a, b code.Ref) int { return cmp.Compare(a.Offset, b.Offset) })
		b.Refs = slices.CompactFunc(b.Refs, func(a, b code.Ref) bool { return a.Offset == b.Offset })
	}
}

func (l *linker) patched(addr process.Addr, meaning string) {
	l.given[addr] = code.Ref{Kind: code.Patched, Target: code.Name(meaning)}
}

// take removes and returns the relocations before end.
func (l *linker) take(end process.Addr) []vm.Relocation {
	n := 0
	for n < len(l.relocs) && l.relocs[n].Addr < end {
		n++
	}
	taken := l.relocs[:n]
	l.relocs = l.relocs[n:]
	return taken
}

// linkConstants names the words of the constant table: objects, classes, and the
// entries of jump tables.
func (l *linker) linkConstants() {
	table := &l.c.constants
	for _, reloc := range l.take(l.c.blob.Code.Start) {
		offset := uint64(reloc.Addr) - table.Address
		if offset+vm.Word > uint64(len(table.Bytes)) || len(table.Refs) > 0 && offset < uint64(table.Refs[len(table.Refs)-1].Offset)+vm.Word {
			continue
		}
		ref := code.Ref{Offset: uint32(offset), Width: vm.Word, Kind: code.Absolute}
		switch value := process.Addr(binary.LittleEndian.Uint64(table.Bytes[offset:])); reloc.Kind {
		case vm.RelocOop:
			ref.Target = l.object(reloc, reloc.Addr, vm.Word)
		case vm.RelocMetadata:
			ref.Target = l.metadataTarget(reloc, value)
		default:
			ref.Target, ref.Or = l.address(value)
		}
		table.Refs = append(table.Refs, ref)
	}
}

// linkInstruction appends an instruction's references to those of its block.
func (l *linker) linkInstruction(b *code.Block, in *x86.Placed) []code.Ref {
	refs, relocs := b.Refs, l.take(process.Addr(in.End()))
	if len(relocs) == 0 && in.ImmLen == 0 && in.DispLen < 4 {
		return refs // as most have nothing that could be an address
	}
	given, immediateDone := l.given[process.Addr(in.Addr)]
	if immediateDone {
		refs = append(refs, refIn(in, given.Kind, given.Target))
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
		refs, immediateDone = append(refs, refIn(in, code.Patched, code.Name("set by the collector"))), true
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
func (l *linker) isBarrier(in *x86.Placed, relocs []vm.Relocation) bool {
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

// wideImmediate tells an address from a number. Many addresses have no relocation,
// because the VM never moves what they point to.
func (l *linker) wideImmediate(ref *code.Ref, value process.Addr, relocs []vm.Relocation) bool {
	for _, m := range l.c.methods {
		if m != nil && m.counters == value && value != 0 {
			ref.Target = code.Name("counters of " + m.name)
			return true
		}
	}
	if l.base(ref, value) {
		return true
	}
	// A number as low as the Java heap is nearly always just a number.
	const lowestAddress = 1 << 40
	if len(relocs) == 0 && (value < lowestAddress || l.names.target.MappingAt(value) == nil) {
		return false
	}
	if ref.Target, ref.Or = l.address(value); ref.Target.Kind == code.Address {
		if name := l.metadataName(value); name != "" {
			ref.Target = code.Name(name)
		}
	}
	return true
}

// base names an immediate that is one of the VM's bases, or a number that happens to equal one.
func (l *linker) base(ref *code.Ref, value process.Addr) bool {
	name, ok := l.names.bases[value]
	if ok {
		ref.Target, ref.Or = code.Name(name), []code.Target{{Kind: code.Address, Offset: int64(value)}}
	}
	return ok
}

// address names a place in this method or anywhere else.
func (l *linker) address(addr process.Addr) (code.Target, []code.Target) {
	if target, ok := l.c.place(addr); ok {
		return target, nil
	}
	if table := &l.c.constants; uint64(addr)-table.Address < uint64(len(table.Bytes)) {
		return code.Target{Kind: code.Constant, Offset: int64(uint64(addr) - table.Address)}, nil
	}
	targets := l.names.find(addr)
	return targets[0], targets[1:]
}

// place returns the target for an address in the method's code, or at its end.
func (c *compiled) place(addr process.Addr) (code.Target, bool) {
	block := 0
	if stubs := &c.blocks[1]; uint64(addr) >= stubs.Address && len(stubs.Bytes) > 0 {
		block = 1
	}
	return code.At(block, int64(uint64(addr)-c.blocks[block].Address)), addr >= c.blob.Code.Start && addr < c.blob.Code.End
}

func (l *linker) metadataTarget(reloc vm.Relocation, value process.Addr) code.Target {
	if reloc.Index != 0 {
		value = l.r.Slot(l.c.blob.Metadata, reloc.Index)
	}
	if name := l.metadataName(value); name != "" {
		return code.Name(name)
	}
	return code.Target{Kind: code.Address, Offset: int64(value), Name: "points to metadata of an unknown kind"}
}

// callee names the method of a call site, whatever the site is linked to at present.
func (l *linker) callee(reloc vm.Relocation, returnAddr process.Addr) code.Target {
	prefix := ""
	if reloc.Kind == vm.RelocVirtualCall {
		prefix = "virtual "
	}
	if reloc.Index != 0 {
		return code.Name(prefix + l.method(l.r.Slot(l.c.blob.Metadata, reloc.Index)).name)
	}
	if l.c.blob.Kind == vm.NativeWrapperBlob {
		return code.Name("the callee of " + l.c.methods[0].name) // Continuation.enterSpecial has one
	}
	return code.Name(prefix + l.operand(returnAddr, vm.MethodOperand))
}

// operand names what the bytecode refers to that a call returns to.
func (l *linker) operand(returnAddr process.Addr, kind vm.OperandKind) (name string) {
	r, b := l.r, l.c.blob
	err := r.Try(func() {
		desc, _ := r.PCDescFrom(b, returnAddr)
		if scopes := r.Scopes(b, desc); desc.PC == returnAddr && len(scopes) > 0 {
			m, bci := l.c.methods[scopes[0].Method], scopes[0].BCI
			if name = m.operands[bci]; name == "" {
				if name = r.Operand(m.Method, bci, kind, stem); r.OK() {
					m.operands[bci] = name
				}
			}
		} else {
			r.Failf("it has no scope")
		}
	})
	if err != nil {
		l.c.unknown = fmt.Sprintf("cannot tell what the call at offset %#x is for: %v", uint64(returnAddr-b.Code.Start), err)
	}
	return name
}

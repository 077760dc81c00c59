package jit

import (
	"cmp"
	"encoding/binary"
	"iter"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/process"
)

func portARM64() *port {
	return &port{arch: code.ARM64, sp: "sp", link: linkARM64, instructions: instructionsARM64}
}

func instructionsARM64(b *code.Block) iter.Seq2[process.Range, bool] {
	return func(yield func(process.Range, bool) bool) {
		for at := 0; at+arm64.Len <= len(b.Bytes); at += arm64.Len {
			start := process.Addr(b.Address) + process.Addr(at)
			if !yield(process.Range{Start: start, End: start + arm64.Len}, arm64.At(b.Bytes[at:]).Flow().IsCall()) {
				return
			}
		}
	}
}

// An arm64Linker reads one block. No instruction holds a whole address, so each
// of those that build one gets a reference to it (macroAssembler_aarch64.cpp).
type arm64Linker struct {
	*linker
	b *code.Block
	// given has what the VM patches, by the address of the first of the moves that build it.
	given map[process.Addr]string
	// guards are the words among the instructions that a method's entry barrier tests.
	guards map[process.Addr]bool
}

func linkARM64(shared *linker) {
	const pointerMoves = 3 * arm64.Len
	l := arm64Linker{linker: shared, given: map[process.Addr]string{}, guards: map[process.Addr]bool{}}
	for _, reloc := range l.relocs {
		switch reloc.Kind {
		case vm.RelocVirtualCall:
			l.given[reloc.Cache] = inlineCache
		case vm.RelocStaticStub:
			moves := reloc.Addr
			if _, isMove := l.at(moves).MoveWide(); !isMove {
				moves += arm64.Len // an isb
			}
			l.given[moves], l.given[moves+pointerMoves] = interpretedCallee, itsAdapter
		case vm.RelocPostCallNop:
			l.given[reloc.Addr+arm64.Len] = afterCall
		}
	}
	for i := range l.c.blocks {
		l.b = &l.c.blocks[i]
		for pc := process.Addr(l.b.Address); len(l.from(pc)) >= arm64.Len; {
			pc = l.linkFrom(pc)
		}
	}
}

// from returns the rest of the block that is being read.
func (l *arm64Linker) from(pc process.Addr) []byte { return rest(l.b, pc) }

func rest(b *code.Block, pc process.Addr) []byte {
	return b.Bytes[min(uint64(pc)-b.Address, uint64(len(b.Bytes))):]
}

// bytesAt returns nil unless the method's code has so many.
func (l *arm64Linker) bytesAt(pc process.Addr, n int) []byte {
	for i := range l.c.blocks {
		if code := rest(&l.c.blocks[i], pc); len(code) >= n {
			return code
		}
	}
	return nil
}

// at gives an undefined instruction outside the code.
func (l *arm64Linker) at(pc process.Addr) arm64.Inst {
	if code := l.bytesAt(pc, arm64.Len); code != nil {
		return arm64.At(code)
	}
	return 0
}

// add places a reference on some bits of an instruction.
func (l *arm64Linker) add(pc process.Addr, mask uint32, ref code.Ref) {
	ref.Offset, ref.Width, ref.Mask = uint32(uint64(pc)-l.b.Address), cmp.Or(ref.Width, arm64.Len), mask
	if len(l.from(pc)) >= int(ref.Width) {
		l.b.Refs = append(l.b.Refs, ref)
	}
}

func patchedAs(meaning string) code.Ref {
	return code.Ref{Kind: code.Patched, Target: code.Name(meaning)}
}

func (l *arm64Linker) refTo(kind code.RefKind, addr process.Addr) code.Ref {
	ref := code.Ref{Kind: kind}
	ref.Target, ref.Or = l.address(addr)
	return ref
}

// linkFrom links an instruction, with those that complete its operand, and returns where the next starts.
func (l *arm64Linker) linkFrom(pc process.Addr) process.Addr {
	in, next, reloc := l.at(pc), pc+arm64.Len, l.relocationAt(pc)
	form, target := in.Relative(uint64(pc))
	_, isMove := in.MoveWide()
	logical, isLogical := in.Logical()
	switch {
	case l.guards[pc]:
		l.add(pc, 0, patchedAs(setByCollector))
	case reloc.Kind == vm.RelocBarrier && form == arm64.TestBranch:
		// One reference has to cover both the bit, which the collector sets, and the branch.
		l.add(pc, arm64.TestedBitMask|form.Mask(), l.refTo(code.Patched, process.Addr(target)))
	case reloc.Kind == vm.RelocBarrier:
		l.add(pc, arm64.MoveWideMask, patchedAs(setByCollector))
	case isMove:
		return l.linkMoves(pc, reloc)
	case in.LoadsTargetOf(l.at(next)):
		// A trampoline goes where its calls do, and they have the name.
		ref := patchedAs("a far call's target")
		ref.Width = vm.Word
		l.add(next+arm64.Len, 0, ref)
		return next + arm64.Len + vm.Word
	case form == arm64.ADRP:
		return l.linkPage(pc, process.Addr(target))
	case form != arm64.None:
		l.linkRelative(pc, reloc)
	case isLogical && (logical.Op == arm64.ORR || logical.Op == arm64.EOR):
		if ref := (code.Ref{Kind: code.Absolute}); l.base(&ref, process.Addr(logical.Value)) {
			l.add(pc, arm64.LogicalMask, ref)
		}
	case in.Flow() == arm64.Trap && len(l.from(next)) >= vm.Word:
		// In some releases the address of a message follows (MacroAssembler::stop).
		if message := process.Addr(binary.LittleEndian.Uint64(l.from(next))); l.names.target.ModuleAt(message) == l.names.library {
			ref := l.refTo(code.Absolute, message)
			ref.Width = vm.Word
			l.add(next, 0, ref)
			return next + vm.Word
		}
	}
	return next
}

// relocationAt returns the one that is about the instruction's operand. Others mark the end of the call before.
func (l *arm64Linker) relocationAt(pc process.Addr) (found vm.Relocation) {
	for _, reloc := range l.take(pc + 1) {
		if reloc.Addr == pc && reloc.Kind != vm.RelocPostCallNop && reloc.Kind != vm.RelocStaticStub {
			found = reloc
		}
	}
	return found
}

// linkMoves is for a constant that is built sixteen bits at a time.
func (l *arm64Linker) linkMoves(pc process.Addr, reloc vm.Relocation) process.Addr {
	first, _ := l.at(pc).MoveWide()
	value, end := first.Into(0), pc+arm64.Len
	for ; ; end += arm64.Len {
		move, isMove := l.at(end).MoveWide()
		if !isMove || move.Op != arm64.MOVK || l.at(end).Rd() != l.at(pc).Rd() || l.guards[end] {
			break
		}
		value = move.Into(value)
	}
	ref := code.Ref{Kind: code.Absolute}
	var relocs []vm.Relocation
	if reloc.Kind != 0 {
		relocs = append(relocs, reloc)
	}
	switch meaning, isGiven := l.given[pc]; {
	case isGiven:
		ref = patchedAs(meaning)
	case reloc.Kind == vm.RelocOop && reloc.Index != 0: // the oop table has each that the code has
		ref.Target = l.object(reloc, 0, vm.Word)
	case reloc.Kind == vm.RelocMetadata:
		ref.Target = l.metadataTarget(reloc, process.Addr(value))
	case !l.wideImmediate(&ref, process.Addr(value), relocs):
		return end
	}
	for ; pc < end; pc += arm64.Len {
		l.add(pc, arm64.MoveWideMask, ref)
	}
	return end
}

// linkPage is for an adrp. A movk follows if the target is more than 4 GB away, and then what adds its low bits, if any.
func (l *arm64Linker) linkPage(pc, addr process.Addr) process.Addr {
	register, last := l.at(pc).Rd(), pc+arm64.Len
	move, isFar := l.at(last).MoveWide()
	if isFar = isFar && move.Op == arm64.MOVK && l.at(last).Rd() == register; isFar {
		addr, last = process.Addr(move.Into(uint64(addr))), last+arm64.Len
	}
	low, hasLow := l.at(last).Offset()
	if hasLow = hasLow && low.Base == register; hasLow {
		addr += process.Addr(low.Value)
	}
	ref := l.refTo(code.Page, addr)
	l.add(pc, arm64.ADRP.Mask(), ref)
	if isFar {
		l.add(pc+arm64.Len, arm64.MoveWideMask, ref)
	}
	if !hasLow {
		return last
	}
	ref.Kind = code.PageOffset
	l.add(last, arm64.OffsetMask, ref)
	return last + arm64.Len
}

// linkRelative is for a branch, an adr, or the load of a literal.
func (l *arm64Linker) linkRelative(pc process.Addr, reloc vm.Relocation) {
	in := l.at(pc)
	form, to := in.Relative(uint64(pc))
	target, ref := process.Addr(to), code.Ref{Kind: code.Relative}
	trampoline := l.bytesAt(target, 2*arm64.Len+vm.Word)
	switch {
	case reloc.Kind == vm.RelocVirtualCall, reloc.Kind == vm.RelocDirectCall, reloc.Kind == vm.RelocStaticCall:
		ref.Target = l.callee(reloc, pc+arm64.Len)
	case reloc.Kind == vm.RelocOop && form == arm64.Literal:
		ref.Target = l.object(reloc, target, vm.Word)
	case form == arm64.Branch && trampoline != nil && l.at(target).LoadsTargetOf(l.at(target+arm64.Len)):
		ref = l.refTo(code.Relative, process.Addr(binary.LittleEndian.Uint64(trampoline[2*arm64.Len:])))
	case len(l.from(target)) > 0:
		if form == arm64.Literal && in.LiteralSize() == 4 && in.LoadsGeneral() {
			l.guards[target] = true
		}
		return
	default:
		ref = l.refTo(code.Relative, target)
	}
	l.add(pc, form.Mask(), ref)
}

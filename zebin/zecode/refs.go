package zecode

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/zebin"
)

// placeholder is what the compiler leaves in an operand that will be relocated.
const placeholder = 0x6e10ca2e

func sortRelocations(relocations []zebin.Relocation) {
	slices.SortStableFunc(relocations, func(a, b zebin.Relocation) int { return cmp.Compare(a.Offset, b.Offset) })
}

func (s *section) relocationsIn(offset, size uint64) []zebin.Relocation {
	find := func(offset uint64) int {
		i, _ := slices.BinarySearchFunc(s.relocations, offset, func(r zebin.Relocation, offset uint64) int { return cmp.Compare(r.Offset, offset) })
		return i
	}
	return s.relocations[find(offset):find(offset+size)]
}

// A resolver turns relocations into references, for one function or datum.
type resolver struct {
	*program
	function  *code.Function
	kernel    int // the function's section; zero for a datum
	constants map[*object]code.Target
}

// refs appends the references of data, which is at offset in s.
func (r *resolver) refs(s *section, offset uint64, data []byte, refs []code.Ref) []code.Ref {
	var end uint64
	for _, relocation := range s.relocationsIn(offset, uint64(len(data))) {
		at, width := relocation.Offset-offset, relocation.Type.Width()
		field := binread.At("", data, at)
		inPlace := field.Uint(width)
		if field.Err() != nil || at < end || relocation.Type > 0xff {
			r.function.Unknown = fmt.Sprintf("the relocation at offset %d of %s is damaged", relocation.Offset, s.Name)
			continue
		}
		// What is in the field may be added to, so it counts unless it is known filler.
		if s.IsKernel() && (inPlace == placeholder || inPlace == placeholder<<32|placeholder) {
			inPlace = 0
		}
		target := r.target(r.symbols[relocation.Symbol], s.IsKernel())
		target.Offset += relocation.Addend + int64(inPlace)
		refs = append(refs, code.Ref{Offset: uint32(at), Width: uint16(width), Kind: code.Relocation + code.RefKind(relocation.Type), Target: target})
		end = at + uint64(width)
	}
	return refs
}

func (r *resolver) target(symbol zebin.Symbol, fromCode bool) code.Target {
	if o := r.objectOf(symbol); o != nil {
		target := code.Target{Kind: code.Defined, Index: int32(o.datum)}
		if fromCode && o.belongsToKernels() {
			target = r.constant(o)
		}
		target.Offset = int64(symbol.Value - o.offset)
		return target
	}
	if symbol.Section == 0 || symbol.Section >= len(r.sections) {
		return code.Name(symbol.Name)
	}
	switch s := &r.sections[symbol.Section]; {
	case symbol.Section == r.kernel:
		return code.At(0, int64(symbol.Value))
	case !s.IsKernel():
		return code.Target{Kind: code.Named, Name: s.Name, Offset: int64(symbol.Value)}
	case symbol.Name == s.Name || symbol.Name == kernelName(s.Section):
		return code.Target{Kind: code.Defined, Index: int32(s.function), Offset: int64(symbol.Value)}
	default:
		// A function among others: where it lies is a fact of its own section.
		return code.Name(symbol.Name)
	}
}

// constant makes an object one of the kernel's constants.
func (r *resolver) constant(o *object) code.Target {
	target, ok := r.constants[o]
	if !ok {
		if r.constants == nil {
			r.constants = make(map[*object]code.Target)
		}
		target = r.function.AddConstant(o.name, o.offset, o.bytes())
		block := &r.function.Constants[target.Index]
		r.constants[o], block.Refs = target, r.refs(o.section, o.offset, o.bytes(), block.Refs)
	}
	return target
}

// addConstantBuffers gives a kernel that has the buffer's address all that is in it.
func (r *resolver) addConstantBuffers() {
	for _, buffer := range r.buffers {
		r.function.AddFact(code.Data, "constant buffer", "", r.constant(buffer))
	}
}

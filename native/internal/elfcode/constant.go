package elfcode

import (
	"slices"

	"github.com/sonde-tools/sonde/code"
)

// constant adds some read-only bytes to the function, once.
func (l *loader) constant(s span) code.Target {
	if t, ok := l.constants[s]; ok {
		return t
	}
	content, pointers := l.from(s.start)[:s.size()], l.pointersIn(s)
	name, isJumpTable := "constant", len(pointers) > 0 && l.leadsIntoFunction(&pointers[0])
	switch {
	case isJumpTable:
		name = "jump table"
	case len(pointers) > 0:
		name = "table"
	case len(content) > 0 && isText(content[:min(len(content), 8)]):
		name = "string"
	}
	t := l.function.AddConstant(name, s.start, content)
	l.constants[s] = t
	if len(pointers) > 0 {
		outer := l.inJumpTable
		l.inJumpTable = isJumpTable
		refs := l.appendPointers(l.function.Constants[t.Index].Refs, s, pointers)
		l.function.Constants[t.Index].Refs, l.inJumpTable = refs, outer
	}
	return t
}

// leadsIntoFunction reports whether a pointer is a label of the function that is being loaded.
func (l *loader) leadsIntoFunction(p *pointer) bool {
	_, isInside := l.locate(p.to.address())
	_, isAtEnd := l.locateEnd(p.to.address())
	return p.to.form != imported && (isInside || isAtEnd && l.jumpsIndirectly)
}

func (l *loader) appendPointers(refs []code.Ref, block span, pointers []pointer) []code.Ref {
	refs = slices.Grow(refs, len(pointers))
	for i := range pointers {
		if p := &pointers[i]; p.hints&hintCopy == 0 {
			s := siteOf(p, block.start)
			s.width = uint8(min(uint64(s.width), block.end-p.place))
			refs = append(refs, l.refOf(s, block.start))
		}
	}
	return refs
}

// describeConstant records what a site does with the constant that it refers to.
func (l *loader) describeConstant(s *site, t code.Target) {
	const usedInPlace = hintNumber | hintEnd | hintOffsets | hintDispatch
	if s.use == useAddress && s.hints&usedInPlace == 0 {
		l.function.Constants[t.Index].AddressTaken = true
	}
}

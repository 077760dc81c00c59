package elfcode

import (
	"cmp"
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
	if l.stripped && name != "string" && !isJumpTable {
		l.function.Constants[t.Index].Follows = l.constantBefore(s.start)
	}
	if len(pointers) > 0 {
		outer := l.inJumpTable
		l.inJumpTable = isJumpTable
		refs := l.appendPointers(l.function.Constants[t.Index].Refs, s, pointers)
		l.function.Constants[t.Index].Refs, l.inJumpTable = refs, outer
	}
	return t
}

// constantBefore returns the start of the nameless constant that only zeros separate from an address, or zero.
func (f *file) constantBefore(address uint64) uint64 {
	i, r := f.items.before(address-1), f.regionAt(address)
	if i < 0 || r == nil || f.items.starts[i] < r.start {
		return 0
	}
	before := &f.items.all[i]
	if before.kind != kindConstant || before.end > address || f.trimmed(r, span{before.end, address}).size() > 0 {
		return 0
	}
	return before.start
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
	c := &l.function.Constants[t.Index]
	c.AddressTaken = c.AddressTaken || s.use == useAddress && s.hints&usedInPlace == 0
	if readsAll := s.use == useAccess && t.Offset == 0 && int(s.size) == len(c.Bytes); readsAll && len(c.Refs) == 0 {
		c.Name = cmp.Or(s.element.constantName(len(c.Bytes)), c.Name)
	}
}

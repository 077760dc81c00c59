package metadata

import (
	"bytes"
	"fmt"
)

// Validate reads every cell and decodes every signature, and returns the first
// fault: an index out of range, a malformed signature, a type nested in itself,
// a TypeSpec that contains itself.
func (r *Reader) Validate() error {
	for t := range Table(tableCount) {
		for _, c := range t.Columns() {
			r.readColumn(c)
		}
	}
	if err := r.Err(); err != nil {
		return err
	}
	var buf Signature
	sound := make([]uint64, len(r.blobs)/64+1) // by offset, since members share signatures
	for t := range Table(tableCount) {
		c, ok := signatureColumn(t)
		if !ok {
			continue
		}
		for row := range r.Rows(t) {
			if offset := r.Uint(c, row+1); t != TypeSpec {
				if sound[offset/64]>>(offset%64)&1 != 0 {
					continue
				}
				sound[offset/64] |= 1 << (offset % 64)
			}
			var err error
			if buf, err = r.Signature(buf, t.Token(row+1)); err != nil {
				return err
			}
		}
	}
	return r.ValidateNesting()
}

func (r *Reader) readColumn(c Column) {
	content, lastEnd := c.Content(), int64(bytes.LastIndexByte(r.strings, 0))
	for row := uint32(1); row <= r.Rows(c.Table()); row++ {
		switch content {
		case ContentString:
			if int64(r.Uint(c, row)) > lastEnd {
				r.String(c, row)
			}
		case ContentGUID:
			r.GUID(c, row)
		case ContentBlob:
			r.Blob(c, row)
		case ContentRef:
			r.Ref(c, row)
		case ContentList:
			r.listSpan(c, row)
		case ContentUint:
			return
		}
	}
}

// ValidateNesting is the quick part of [Reader.Validate] that finds types nested
// in themselves and TypeSpecs that contain themselves.
func (r *Reader) ValidateNesting() error {
	for row := range r.Rows(NestedClass) {
		if err := r.validateChain(r.Ref(NestedClassNested, row+1)); err != nil {
			return err
		}
	}
	for _, t := range []Table{TypeRef, ExportedType} {
		for row := range r.Rows(t) {
			if err := r.validateChain(t.Token(row + 1)); err != nil {
				return err
			}
		}
	}
	v := specValidator{r: r, done: make([]bool, r.Rows(TypeSpec)+1)}
	for row := range r.Rows(TypeSpec) {
		if err := v.visit(TypeSpec.Token(row+1), 0); err != nil {
			return err
		}
	}
	return r.Err()
}

func (r *Reader) validateChain(t Token) error {
	depth := 0
	for outer := t; !outer.IsNil(); outer = r.Parent(outer) {
		if depth++; depth > MaxDepth {
			return fmt.Errorf("the type %q (%v %v) is nested in itself", r.Name(t), t.Table(), t)
		}
	}
	return nil
}

type specValidator struct {
	r    *Reader
	done []bool
	buf  Signature
}

func (v *specValidator) visit(t Token, depth int) error {
	if v.done[t.Row()] {
		return nil
	}
	if depth > MaxDepth {
		return fmt.Errorf("the signature of TypeSpec %v contains itself", t)
	}
	s, err := v.r.Signature(v.buf, t)
	if err != nil {
		return err
	}
	v.buf = nil // in use until this call returns
	for _, e := range s {
		if inner := e.Token(); inner.Table() == TypeSpec {
			if err := v.visit(inner, depth+1); err != nil {
				return err
			}
		}
	}
	v.buf, v.done[t.Row()] = s, true
	return nil
}

// ValidateBody checks that a body's instructions decode, that its tokens name
// rows, and that its clauses lie within its code.
func (r *Reader) ValidateBody(b *Body) error {
	for at := 0; at < len(b.Code); {
		in, ok := DecodeInstruction(b.Code[at:])
		if !ok {
			return fmt.Errorf("there is no instruction at IL offset %#x", at)
		}
		at += in.Len
	}
	for at, t := range b.Tokens() {
		if t.Table() == UserString {
			if _, err := r.UserStringBytes(t); err != nil {
				return err
			}
		} else if !r.Has(t) {
			return fmt.Errorf("the token %v, used at IL offset %#x, names no row", t, at)
		}
	}
	for _, c := range b.Clauses {
		if c.TryStart > c.TryEnd || c.HandlerStart > c.HandlerEnd || int64(max(c.TryEnd, c.HandlerEnd, c.FilterStart)) > int64(len(b.Code)) {
			return fmt.Errorf("a %v clause lies outside the code", c.Kind)
		}
	}
	return nil
}

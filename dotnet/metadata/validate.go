package metadata

import "fmt"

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
	for t := range Table(tableCount) {
		if _, ok := signatureColumn(t); !ok {
			continue
		}
		for row := range r.Rows(t) {
			var err error
			if buf, err = r.Signature(buf, t.Token(row+1)); err != nil {
				return err
			}
		}
	}
	return r.ValidateNesting()
}

func (r *Reader) readColumn(c Column) {
	for row := uint32(1); row <= r.Rows(c.Table()); row++ {
		switch c.Content() {
		case ContentString:
			r.String(c, row)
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

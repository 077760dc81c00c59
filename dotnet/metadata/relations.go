package metadata

import (
	"cmp"
	"iter"
	"slices"
)

// pointerColumn returns the column through which lists reach a table's rows in
// a "#-" stream, which an editor can extend without moving rows.
func pointerColumn(t Table) (Column, bool) {
	switch t {
	case Field, MethodDef, Param, Event, Property:
		return Column(t-1) << columnBits, true
	}
	return 0, false
}

// listSpan returns the positions, first and one past the last, that a list
// covers, and the pointer column if they are rows of that.
func (r *Reader) listSpan(c Column, row uint32) (first, end uint32, pointers Column, indirect bool) {
	target := c.schema().target
	pointers, indirect = pointerColumn(target)
	if indirect = indirect && r.Rows(pointers.Table()) > 0; indirect {
		target = pointers.Table()
	}
	limit := r.Rows(target) + 1
	first, end = r.Uint(c, row), limit
	// A table of exactly 65535 rows has no two-byte index for "past the end",
	// and compilers write zero there.
	if first == 0 {
		return 0, 0, 0, false
	}
	if row < r.Rows(c.Table()) {
		end = cmp.Or(r.Uint(c, row+1), limit)
	}
	if first > end || end > limit {
		r.fail(c, row, "its list is out of order or out of range")
		return 0, 0, 0, false
	}
	return first, end, pointers, indirect
}

// List yields the rows that a cell owns: a type's methods, a method's
// parameters.
func (r *Reader) List(c Column, row uint32) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		first, end, pointers, indirect := r.listSpan(c, row)
		for at := first; at < end; at++ {
			member := at
			if indirect {
				member = r.Ref(pointers, at).Row()
			}
			if !yield(member) {
				return
			}
		}
	}
}

// Owner returns the row whose list in column c holds member, or zero.
func (r *Reader) Owner(c Column, member uint32) uint32 {
	if pointers, ok := pointerColumn(c.schema().target); ok && r.Rows(pointers.Table()) > 0 {
		member = r.FindFirst(pointers, c.schema().target.Token(member))
	}
	if member == 0 {
		return 0
	}
	return uint32(r.search(c, nil, member, 1)) // a list that starts at zero is past the end
}

// search returns the first position in an order at which a cell, less bias and
// wrapping around, is at least want.
func (r *Reader) search(c Column, order rowOrder, want, bias uint32) int {
	t := &r.tables[c.Table()]
	start, end := t.offsets[c.position()], t.offsets[c.position()+1]
	low, high := 0, int(t.rows)
	for low < high {
		middle := int(uint(low+high) / 2)
		if t.cell(order.row(middle), start, end)-bias < want {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// isSortKey reports whether II.22 has c's table sorted by c.
func isSortKey(c Column) bool {
	switch c {
	case InterfaceImplClass, ConstantParent, CustomAttributeParent, FieldMarshalParent, DeclSecurityParent,
		ClassLayoutParent, FieldLayoutField, MethodSemanticsAssociation, MethodImplClass, ImplMapMember,
		FieldRVAField, NestedClassNested, GenericParamOwner, GenericParamConstraintOwner,
		LocalScopeMethod, StateMachineMethodMoveNext, CustomDebugInformationParent:
		return true
	}
	return false
}

// Find yields the rows whose cell in column c refers to target, in order: the
// attributes of a method, the types nested in a type.
func (r *Reader) Find(c Column, target Token) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		order, at, end := r.findSpan(c, target)
		for ; at < end; at++ {
			if !yield(order.row(at)) {
				return
			}
		}
	}
}

// FindFirst returns the first row that [Reader.Find] would yield, or zero.
func (r *Reader) FindFirst(c Column, target Token) uint32 {
	if order, at, end := r.findSpan(c, target); at < end {
		return order.row(at)
	}
	return 0
}

// A rowOrder lists a table's rows in the order of one column. It is nil if the
// table is stored in that order.
type rowOrder []uint32

func (o rowOrder) row(position int) uint32 {
	if o == nil {
		return uint32(position) + 1
	}
	return o[position]
}

func (r *Reader) findSpan(c Column, target Token) (order rowOrder, first, end int) {
	rows := int(r.Rows(c.Table()))
	if rows == 0 {
		return nil, 0, 0
	}
	want, ok := c.schema().encode(target)
	if !ok {
		return nil, 0, 0
	}
	if !isSortKey(c) || r.sorted>>c.Table()&1 == 0 {
		order = r.orderBy(c)
	}
	first = r.search(c, order, want, 0)
	for end = first; end < rows && r.Uint(c, order.row(end)) == want; {
		end++
	}
	return order, first, end
}

func (r *Reader) orderBy(c Column) rowOrder {
	if order, ok := r.orders.Load(c); ok {
		return order.(rowOrder)
	}
	keys := make([]uint64, r.Rows(c.Table()))
	for i := range keys {
		keys[i] = uint64(r.Uint(c, uint32(i)+1))<<32 | uint64(i+1)
	}
	slices.Sort(keys)
	order := make(rowOrder, len(keys))
	for i, key := range keys {
		order[i] = uint32(key)
	}
	r.orders.Store(c, order)
	return order
}

// encode returns what a cell stores to refer to target, if it can.
func (c *columnSchema) encode(target Token) (uint32, bool) {
	if c.encoding != coded {
		return target.Row(), target.Table() == c.target
	}
	code := &codedIndexes[c.target]
	tag := slices.Index(code.tables, target.Table())
	return target.Row()<<code.tagBits | uint32(tag), tag >= 0
}

// Parent returns what declares or holds t: the type of a method or field, the
// type that encloses a nested one, the parent of a MemberRef, the generic method
// of a MethodSpec. It is nil if there is none.
func (r *Reader) Parent(t Token) Token {
	row := t.Row()
	switch t.Table() {
	case TypeDef:
		if nesting := r.FindFirst(NestedClassNested, t); nesting != 0 {
			return r.Ref(NestedClassEnclosing, nesting)
		}
	case TypeRef:
		if scope := r.Ref(TypeRefScope, row); scope.Table() == TypeRef {
			return scope
		}
	case ExportedType:
		if scope := r.Ref(ExportedTypeImplementation, row); scope.Table() == ExportedType {
			return scope
		}
	case Field:
		return TypeDef.Token(r.Owner(TypeDefFields, row))
	case MethodDef:
		return TypeDef.Token(r.Owner(TypeDefMethods, row))
	case Param:
		return MethodDef.Token(r.Owner(MethodDefParams, row))
	case Event:
		return r.Ref(EventMapParent, r.Owner(EventMapEvents, row))
	case Property:
		return r.Ref(PropertyMapParent, r.Owner(PropertyMapProperties, row))
	case MemberRef:
		return r.Ref(MemberRefClass, row)
	case MethodSpec:
		return r.Ref(MethodSpecMethod, row)
	case GenericParam:
		return r.Ref(GenericParamOwner, row)
	}
	return 0
}

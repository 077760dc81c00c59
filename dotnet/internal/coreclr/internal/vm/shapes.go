package vm

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// A Shape is what it takes to read a variable or a field of a declared type.
type Shape struct {
	Name string
	// Element is a number's own, or an enum's underlying one; Class for any reference;
	// Ptr for any unmanaged pointer; ByRef; or ValueType for a struct.
	Element metadata.ElementType
	// Type is that of an enum or a struct. It is nil for one that is generic or not loaded.
	Type *Type
	// Target is what a ByRef refers to.
	Target *Shape
}

// A Variable is an argument, a local or an instance field.
type Variable struct {
	// Name is empty for a local, which only a PDB names.
	Name string
	Shape
	Offset Addr // of a field, from the first
}

// ShapeOf returns the shape of a variable of a loaded type.
func (v *View) ShapeOf(t *Type) Shape {
	switch {
	case t.Addr&2 != 0:
		return Shape{Name: t.Name, Element: metadata.Ptr}
	case t.flags == 0 && t.Module == nil: // it could not be read
		return Shape{Name: t.Name, Element: metadata.ValueType}
	case !t.isValueType():
		return Shape{Name: t.Name, Element: metadata.Class}
	}
	shape := Shape{Name: t.Name, Element: metadata.ValueType, Type: t}
	for element := metadata.Boolean; element <= metadata.U; element++ {
		if t.Module == v.coreLib && t.Name == element.Keyword() {
			return Shape{Name: t.Name, Element: element}
		}
	}
	if v.IsCore(v.Type(v.Pointer(t.Addr+v.l.MethodTable.ParentMethodTable)), "System.Enum") {
		if f, ok := v.FieldNamed(t, "value__"); ok {
			shape.Element = f.Element
		}
	}
	return shape
}

// A scope is what the tokens and generic parameters of a signature refer to.
type scope struct {
	module                         *Module
	typeArguments, methodArguments []*Type
}

func (v *View) shape(in scope, s metadata.Signature) Shape {
	p := metadata.Printer{Reader: in.module.Metadata, TypeArguments: names(in.typeArguments), MethodArguments: names(in.methodArguments)}
	shape := Shape{Name: string(p.AppendSignature(nil, s)), Element: s[0].Type}
	argument := func(arguments []*Type) Shape {
		if int(s[0].Value) < len(arguments) {
			return v.ShapeOf(arguments[s[0].Value])
		}
		return Shape{Name: shape.Name, Element: metadata.ValueType}
	}
	switch shape.Element {
	case metadata.ModReq, metadata.ModOpt, metadata.Pinned:
		return v.shape(in, s.First())
	case metadata.Var:
		return argument(in.typeArguments)
	case metadata.MVar:
		return argument(in.methodArguments)
	case metadata.ByRef:
		shape.Target = new(v.shape(in, s.First()))
	case metadata.String, metadata.Object, metadata.Array, metadata.SZArray:
		shape.Element = metadata.Class
	case metadata.FnPtr:
		shape.Element = metadata.Ptr
	case metadata.TypedByRef:
		shape.Element = metadata.ValueType
	case metadata.GenericInst:
		shape.Element = s.First()[0].Type
	case metadata.ValueType:
		try := v.Fork()
		if t := try.namedType(in.module, s[0].Token()); t != nil && t.isValueType() {
			if loaded := try.ShapeOf(t); try.Err == nil {
				return loaded
			}
		}
	}
	return shape
}

// namedType returns the loaded type of a TypeDef or TypeRef, or nil. A reference
// may be forwarded, so it stands for the one loaded type of its name, if there is only one.
func (v *View) namedType(m *Module, token metadata.Token) *Type {
	if token.Table() == metadata.TypeDef {
		return v.DefinedType(m, token)
	}
	name, simple := m.name(token), m.simpleName(token)
	if known, ok := m.references.Load(token); ok {
		return known.(*Type)
	}
	var found []*Type
	for _, other := range v.Modules() {
		for row := uint32(1); other.Metadata != nil && row <= other.Metadata.Rows(metadata.TypeDef); row++ {
			if def := metadata.TypeDef.Token(row); other.Metadata.Name(def) == simple && other.name(def) == name {
				if t := v.DefinedType(other, def); t != nil {
					found = append(found, t)
				}
			}
		}
	}
	if len(found) != 1 || v.Err != nil {
		return nil
	}
	if !found[0].collectible {
		m.references.Store(token, found[0])
	}
	return found[0]
}

// Variables lists a method's arguments, starting with any "this", and its locals. The JIT numbers them in that order.
func (v *View) Variables(m *Method) (arguments, locals []Variable, err error) {
	module := m.Type.Module
	if m.Token.IsNil() || m.Stub != "" || module.Metadata == nil {
		return nil, nil, errors.New("no metadata describes its variables")
	}
	r, in := module.Metadata, scope{module, m.Type.Arguments, m.Arguments}
	signature, err := r.Signature(nil, m.Token)
	if err != nil {
		return nil, nil, err
	}
	for i, part := range signature.Parts() {
		if i > 0 { // the first is the result
			arguments = append(arguments, Variable{Shape: v.shape(in, part)})
		}
	}
	for row := range r.List(metadata.MethodDefParams, m.Token.Row()) {
		if i := int(r.Uint(metadata.ParamSequence, row)) - 1; i >= 0 && i < len(arguments) {
			arguments[i].Name = strings.Clone(r.String(metadata.ParamName, row))
		}
	}
	if signature[0].Convention&(metadata.HasThis|metadata.ExplicitThis) == metadata.HasThis {
		this := v.ShapeOf(m.Type)
		if m.Type.isValueType() {
			this = Shape{Name: this.Name + "&", Element: metadata.ByRef, Target: new(this)}
		}
		arguments = slices.Insert(arguments, 0, Variable{Name: "this", Shape: this})
	}
	if signature, err = m.localsSignature(); signature != nil {
		for _, part := range signature.Parts() {
			locals = append(locals, Variable{Shape: v.shape(in, part)})
		}
	}
	if err == nil {
		err = v.Err
	}
	return arguments, locals, err
}

// localsSignature returns nil for a method that has no locals, or no IL in a file.
func (m *Method) localsSignature() (metadata.Signature, error) {
	module := m.Type.Module
	rva := module.Metadata.BodyAddress(m.Token)
	if rva == 0 || module.Image == nil {
		return nil, nil
	}
	data, err := module.Image.From(rva)
	if err != nil {
		return nil, err
	}
	body, err := metadata.ParseBody(data, rva)
	if err != nil || body.Locals.IsNil() {
		return nil, err
	}
	return module.Metadata.Signature(nil, body.Locals)
}

// InstanceFields lists the fields of a type's objects: its own, and then those that it inherits.
func (v *View) InstanceFields(t *Type) (fields []Variable) {
	if known := t.instanceFields.Load(); known != nil {
		return *known
	}
	v.Ancestor(t, func(t *Type) bool {
		for f := range v.Fields(t) {
			if f.Static {
				continue
			}
			field := Variable{Name: sourceName(t.FieldName(f)), Shape: Shape{Element: f.Element}, Offset: f.Offset}
			if s, err := t.Module.Metadata.Signature(nil, f.Token); err == nil && f.Element != metadata.Class {
				// The FieldDesc knows an enum's size even if the signature's type is not found.
				if shape := v.shape(scope{t.Module, t.Arguments, nil}, s.First()); shape.Element == f.Element {
					field.Shape = shape
				}
			}
			fields = append(fields, field)
		}
		return v.IsCore(t, "System.Object")
	})
	if v.Err == nil {
		t.instanceFields.Store(&fields)
	}
	return fields
}

// StructSize returns the size of a struct, rounded up to whole words.
func (v *View) StructSize(t *Type) Addr {
	const header, smallestBox = 16, 24
	return Addr(max(v.U32(t.Addr+v.l.MethodTable.BaseSize), smallestBox)) - header
}

// Vector returns where the elements of an array start, how many there are and the size
// of each. It reports false for any other object, and for an array with bounds of its own.
func (v *View) Vector(object Addr, t *Type) (first Addr, length int, size Addr, ok bool) {
	if t.Element == nil || t.flags&vectorArray == 0 {
		return 0, 0, 0, false
	}
	return object + 16, int(v.U32(object + 8)), Addr(uint16(t.flags)), true
}

// EnumName returns the name that an enum has for a value, or "".
func (t *Type) EnumName(value uint64) string {
	r := t.Module.Metadata
	for row := range r.List(metadata.TypeDefFields, t.Token.Row()) {
		if constant := r.FindFirst(metadata.ConstantParent, metadata.Field.Token(row)); constant != 0 {
			var word [8]byte
			if copy(word[:], r.Blob(metadata.ConstantValue, constant)); binary.LittleEndian.Uint64(word[:]) == value {
				return t.Module.simpleName(metadata.Field.Token(row))
			}
		}
	}
	return ""
}

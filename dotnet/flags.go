package dotnet

import "github.com/sonde-tools/sonde/dotnet/metadata"

// The flags of II.23.1 that decide whether the runtime accepts a reference.
const (
	typeVisibility = 0x7
	typeInterface  = 0x20
	typeAbstract   = 0x80
	typeSealed     = 0x100
	typeImported   = 0x1000 // from COM, which supplies its methods

	memberAccess = 0x7
	memberStatic = 0x10
	fieldLiteral = 0x40

	methodFinal    = 0x20
	methodVirtual  = 0x40
	methodNewSlot  = 0x100
	methodStrict   = 0x200 // only what can access it may override it
	methodAbstract = 0x400

	parameterCovariant     = 0x1
	parameterContravariant = 0x2
	parameterClass         = 0x4
	parameterStruct        = 0x8
	parameterNew           = 0x10
)

// A definition is a TypeDef, MethodDef or Field, in the module that has it.
type definition struct {
	in    *links
	token metadata.Token
}

func (l typeLink) definition() definition { return definition{l.in, l.token} }

func (d definition) flags() uint32 {
	column := metadata.TypeDefFlags
	switch d.token.Table() {
	case metadata.MethodDef:
		column = metadata.MethodDefFlags
	case metadata.Field:
		column = metadata.FieldFlags
	}
	return d.in.Metadata.Uint(column, d.token.Row())
}

func (d definition) is(flags uint32) bool { return d.flags()&flags == flags }

// parent returns the type that declares a member or encloses a type. Its token is nil if none does.
func (d definition) parent() definition { return definition{d.in, d.in.Metadata.Parent(d.token)} }

// String gives a type's name, or a member's whole signature.
func (d definition) String() string {
	text, _ := d.in.Metadata.Describe(d.token)
	return text
}

// isSystem reports whether a TypeDef or TypeRef is the type of that name in namespace System.
func (d definition) isSystem(name string) bool {
	r := d.in.Metadata
	return !d.token.IsNil() && d.token.Table() != metadata.TypeSpec && r.Name(d.token) == name && r.Namespace(d.token) == "System"
}

// base is unresolved: its token may be a TypeRef, a TypeSpec, or nil.
func (d definition) base() definition {
	return definition{d.in, d.in.Metadata.Ref(metadata.TypeDefExtends, d.token.Row())}
}

// isValueType reports a struct or an enum (II.13).
func (d definition) isValueType() bool {
	base := d.base()
	return base.isSystem("Enum") || base.isSystem("ValueType") && !d.isSystem("Enum")
}

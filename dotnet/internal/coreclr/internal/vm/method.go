package vm

import (
	"strings"
	"sync/atomic"

	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// A Method is what a MethodDesc stands for.
type Method struct {
	Addr Addr
	Type *Type
	Name string
	// Token is nil for a method that the runtime made.
	Token     metadata.Token
	Arguments []*Type
	Kind      MethodKind
	// Stub names the kind of a stub that leads to the method proper, which has the same name.
	Stub string

	tiered bool
	// signature is that of a dynamic method, in the runtime's internal form.
	signature Addr
	text      atomic.Pointer[[2]string] // what Signature returned
}

// A MethodKind says where a method comes from.
type MethodKind uint8

// The kinds of method.
const (
	Ordinary MethodKind = iota
	PInvoke
	Dynamic // a DynamicMethod, compiled expression or reflection stub
	ILStub  // the runtime's own, for marshalling and the like
)

// The classifications in MethodDesc.Flags that need more than a token.
const (
	pinvoke            = 2
	array              = 4
	instantiated       = 5
	dynamic            = 7
	classificationMask = 7
)

// Method reads a MethodDesc.
func (v *View) Method(addr Addr) *Method {
	const remainderBits, unboxingStub, eligibleTiers = 12, 0x4000, 0x8000
	if m, ok := v.methods.Load(addr); ok {
		return m.(*Method)
	}
	l, chunks := &v.l.MethodDesc, &v.l.MethodDescChunk
	chunk := addr - chunks.SizeOf - 8*Addr(v.U8(addr+l.ChunkIndex))
	flags := v.U16(addr + l.Flags3AndTokenRemainder)
	m := &Method{Addr: addr, Type: v.Type(v.Pointer(chunk + chunks.MethodTable)), tiered: flags&eligibleTiers != 0}
	classification := v.U16(addr+l.Flags) & classificationMask
	// Callers try addresses that may be anything. A pointer within one MethodDesc
	// can by chance spell the start of another, whose slot number would be absurd.
	word := v.Pointer(addr)
	isPointer := word>>40 != 0 && v.Target.MappingAt(word) != nil
	if isPointer || v.U8(addr+l.ChunkIndex) > v.U8(chunk+chunks.Size) || classification == array && m.Type.Element == nil {
		v.notA("method", addr)
	}
	if v.Err != nil {
		return m
	}
	collectible := m.Type.collectible
	switch classification {
	case dynamic:
		v.readDynamicMethod(m)
		collectible = collectible || m.Kind == Dynamic
	case array:
		// Get, Set and Address come after the virtual methods, and then the constructors.
		slot := v.U16(addr+l.Slot) - v.U16(m.Type.Addr+v.l.MethodTable.NumVirtuals)
		m.Name = [...]string{"Get", "Set", "Address", ".ctor"}[min(slot, 3)]
	default:
		const mask = 1<<remainderBits - 1
		m.Token = metadata.MethodDef.Token(uint32(v.U16(chunk+chunks.FlagsAndTokenRange)&mask)<<remainderBits | uint32(flags&mask))
		if !m.Type.Module.declares(m.Type.Token, m.Token) {
			v.notA("method", addr)
			return m
		}
		m.Name = m.Type.Module.simpleName(m.Token)
		switch classification {
		case pinvoke:
			m.Kind = PInvoke
		case instantiated:
			v.readInstantiation(m)
		}
		if flags&unboxingStub != 0 {
			m.Stub = "unboxing stub"
		}
	}
	for _, t := range m.Arguments {
		collectible = collectible || t.collectible
	}
	if v.Err == nil && !collectible {
		v.methods.Store(addr, m)
	}
	return m
}

// DynamicNames returns the names of the dynamic methods in a code heap, by where their code starts.
func (v *View) DynamicNames(s *Section) map[Addr]string {
	names := map[Addr]string{}
	for start := range v.Fork().Blocks(s) {
		one := v.Fork()
		method := one.Pointer(one.Pointer(start-8) + v.l.RealCodeHeader.MethodDesc)
		if one.U16(method+v.l.MethodDesc.Flags)&classificationMask == dynamic {
			names[start] = one.dynamicName(method)
		}
	}
	return names
}

func (v *View) dynamicName(method Addr) string {
	return v.CString(v.Pointer(method+v.l.DynamicMethodDesc.MethodName), maxNameLength)
}

func (v *View) readDynamicMethod(m *Method) {
	const isLightweight = 0x4000
	m.Kind, m.signature = ILStub, v.Pointer(m.Addr+v.l.StoredSigMethodDesc.Sig)
	if v.U32(m.Addr+v.l.StoredSigMethodDesc.ExtendedFlags)&isLightweight != 0 {
		m.Kind = Dynamic
	}
	m.Name = v.dynamicName(m.Addr)
	// Most belong to a type that the runtime made for them, but a stub may be a delegate's or an array's.
	if m.Kind == ILStub && !strings.HasPrefix(m.Name, "IL_STUB") || m.Kind == Dynamic && m.hasType() {
		v.notA("method", m.Addr)
	}
}

func (v *View) readInstantiation(m *Method) {
	const kindMask, wrapperStub = 7, 4
	l := &v.l.InstantiatedMethodDesc
	if dictionary := v.Pointer(m.Addr + l.PerInstInfo); dictionary != 0 {
		m.Arguments = v.typeList(dictionary, v.U16(m.Addr+l.NumGenericArgs), 0)
	}
	if v.U16(m.Addr+l.Flags2)&kindMask == wrapperStub {
		m.Stub = "instantiating stub"
	}
}

func (m *Method) hasType() bool { return m.Type.Element != nil || !m.Type.Token.IsNil() }

// Function returns the type's full name, a dot and the method's name. Most methods
// that the runtime made have no type.
func (m *Method) Function() string {
	switch {
	case !m.hasType():
		return m.Name
	case m.Type.Definition == "":
		return m.Type.Name + "." + m.Name
	}
	return m.Type.Definition + "." + m.Name
}

// Instantiated returns Function with the arguments of the type and of the method.
func (m *Method) Instantiated() string {
	if len(m.Type.Arguments) == 0 {
		return m.Function() + argumentList(m.Arguments)
	}
	return m.Type.Name + "." + m.Name + argumentList(m.Arguments)
}

// Signature returns the parameter list and the return type, with generic arguments filled in.
func (v *View) Signature(m *Method) (parameters, result string) {
	if text := m.text.Load(); text != nil {
		return text[0], text[1]
	}
	parameters, result = v.readSignature(m)
	m.text.Store(&[2]string{parameters, result})
	return parameters, result
}

func (v *View) readSignature(m *Method) (parameters, result string) {
	if m.signature != 0 {
		return v.storedSignature(m)
	}
	if m.Token.IsNil() || m.Type.Module.Metadata == nil {
		return "", ""
	}
	p := metadata.Printer{Reader: m.Type.Module.Metadata, TypeArguments: names(m.Type.Arguments), MethodArguments: names(m.Arguments)}
	signature, err := p.Reader.Signature(nil, m.Token)
	if err != nil {
		return "", ""
	}
	return string(p.AppendParameters(nil, signature)), string(p.AppendSignature(nil, signature.First()))
}

// Bindings returns the generic parameters of a method and its type with their
// arguments, as in "<T=string, U=int64>", or nothing if there are none.
func (m *Method) Bindings() string {
	var list []string
	for _, owner := range []struct {
		token     metadata.Token
		arguments []*Type
	}{{m.Type.Token, m.Type.Arguments}, {m.Token, m.Arguments}} {
		parameters := m.Type.Module.genericParameters(owner.token, len(owner.arguments))
		for i, t := range owner.arguments {
			list = append(list, parameters[i]+t.Name)
		}
	}
	if len(list) == 0 {
		return ""
	}
	return "<" + strings.Join(list, ", ") + ">"
}

// Canon is the type argument that stands for every reference type in shared code.
const Canon = "System.__Canon"

// Instantiate returns a method of shared code with the generic arguments of one
// call, given the context that its frame keeps.
func (v *View) Instantiate(shared *Method, kind codeinfo.ContextKind, context Addr) *Method {
	exact := &Method{Name: shared.Name, Token: shared.Token, Arguments: shared.Arguments}
	switch kind {
	case codeinfo.MethodDescContext:
		m := v.Method(context)
		if exact.Type, exact.Arguments = m.Type, m.Arguments; m.Token != shared.Token {
			v.failf("the method at %v is no instantiation of %s", context, shared.Function())
		}
	case codeinfo.MethodTableContext:
		exact.Type = v.Type(context)
	default:
		exact.Type = v.TypeOf(context)
	}
	exact.Type = v.Ancestor(exact.Type, func(t *Type) bool { return t.class == shared.Type.class })
	return exact
}

// ContextKind returns how a method of shared code is told its generic arguments.
func (m *Method) ContextKind() codeinfo.ContextKind {
	const static = 0x10
	switch r := m.Type.Module.Metadata; {
	case len(m.Arguments) > 0:
		return codeinfo.MethodDescContext
	case m.Type.isValueType() || r.Uint(metadata.MethodDefFlags, m.Token.Row())&static != 0 || m.Type.flags&categoryMask == interfaceKind:
		return codeinfo.MethodTableContext
	}
	return codeinfo.ThisContext
}

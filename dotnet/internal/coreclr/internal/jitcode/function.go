package jitcode

import (
	"cmp"
	"fmt"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/dotnet/internal/pdb"
	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// describe fills f with a compiled method.
func (s *source) describe(b *body, want code.Facets, f *code.Function) error {
	v := s.vm.View(s.memory)
	f.Reset(b.symbol.Name, code.AMD64)
	for i, part := range b.code.Parts {
		name := ""
		if i > 0 {
			name = fmt.Sprint("funclet ", i)
		}
		f.AddBlock(name, uint64(part.Start), v.Bytes(part.Start, int(part.Size())))
	}
	header := v.GCHeader(b.code)
	if v.Err != nil {
		return v.Err
	}
	(&resolver{source: s, v: v, body: b, f: f, guarded: header.HasCookie()}).resolve()

	if want.Has(code.ABI) {
		parameters, result := v.Signature(b.method)
		f.AddFact(code.ABI, "signature", result+" "+parameters)
	}
	if want.Has(code.EH) {
		for i, part := range b.code.Parts {
			if unwind := v.UnwindInfo(part); v.Err == nil {
				unwind.AddFacts(f, i)
			}
		}
		addClauses(v, b, f)
	}
	if want.Has(code.GC) {
		if info := v.GCInfo(b.code); v.Err == nil {
			info.AddFacts(f)
		}
	}
	if want.Has(code.Vars) || want.Has(code.Boundaries) {
		err := v.DebugInfo(b.code).AddFacts(f, want, sourceOf(b.method))
		return cmp.Or(v.Err, err)
	}
	return v.Err
}

func addClauses(v *vm.View, b *body, f *code.Function) {
	const kinds, sameTry, duplicate, byHandle = 7, 0x10, 8, 0x10000000
	for _, c := range v.Clauses(b.code) {
		kind := metadata.ClauseKind(c.Flags & kinds)
		targets := []code.Target{
			codeinfo.At(f, c.TryStart), codeinfo.End(f, c.TryEnd), codeinfo.At(f, c.HandlerStart), codeinfo.End(f, c.HandlerEnd),
		}
		var value string
		switch module := b.method.Type.Module; {
		case kind == metadata.Filter:
			targets = append(targets, codeinfo.At(f, uint32(c.Operand)))
		case kind != metadata.Catch:
		case c.Flags&byHandle != 0:
			value = v.Type(vm.Addr(c.Operand)).Name
		case module != nil && module.Metadata != nil:
			var err error
			if value, err = module.Metadata.FullName(metadata.Token(c.Operand)); err != nil {
				f.Unknown = "cannot name a caught type: " + err.Error()
			}
		default:
			f.Unknown = "cannot name a caught type"
		}
		if c.Flags&duplicate != 0 {
			value += " (duplicate)"
		}
		if c.Flags&sameTry != 0 {
			value += " (same try)"
		}
		f.AddFact(code.EH, kind.String(), value, targets...)
	}
}

// sourceOf returns the lines of a method and the names of its variables.
func sourceOf(m *vm.Method) (source codeinfo.Source) {
	if m.Token.IsNil() || m.Type.Module.Metadata == nil {
		return source
	}
	const static = 0x10
	r := m.Type.Module.Metadata
	signature, err := r.Signature(nil, m.Token)
	if err != nil {
		return source
	}
	variables := map[int]string{}
	first := 0
	if r.Uint(metadata.MethodDefFlags, m.Token.Row())&static == 0 {
		variables[0], first = "this", 1
	}
	for row := range r.List(metadata.MethodDefParams, m.Token.Row()) {
		if sequence := int(r.Uint(metadata.ParamSequence, row)); sequence > 0 {
			variables[first+sequence-1] = r.String(metadata.ParamName, row)
		}
	}
	source.Variable = func(number int) string { return variables[number] }
	symbols := m.Type.Module.Symbols()
	if symbols == nil {
		return source
	}
	locals := first - 1 // the signature's first part is the result
	for range signature.Parts() {
		locals++
	}
	for _, local := range symbols.Locals(m.Token) {
		variables[locals+local.Index] = local.Name
	}
	if points, err := symbols.SequencePoints(m.Token); err == nil {
		source.Line = func(offset uint32) (metadata.SequencePoint, bool) { return pdb.Line(points, offset) }
	}
	return source
}

package ilcode

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/metadata"
)

func (l *loader) listMethods(s *code.Source) {
	for row := range l.Rows(metadata.MethodDef) {
		t := metadata.MethodDef.Token(row + 1)
		l.text = l.appendMethodName(l.text[:0], &l.plain, t, nil, nil)
		symbol := l.symbol(l.texts.Add(l.text), func() string { return l.realName(t) })
		if l.pairsByContent(t) {
			symbol.Key = withoutOrdinal(symbol.PairKey())
		}
		body, _ := l.body(l.Reader, t) // a fault is reported when the method is loaded
		symbol.Address, symbol.Size = uint64(l.BodyAddress(t)), uint64(len(body.Code))
		s.Symbols = append(s.Symbols, symbol)
	}
}

// pairsByContent reports a lambda or local function that is referred to as a
// symbol rather than by name. It can then pair with any other of its method, as
// it must when a new one is written before it. A generic one cannot, since it is
// referred to together with its arguments.
func (l *loader) pairsByContent(t metadata.Token) bool {
	_, isGenerated := l.generated[t]
	return isGenerated && t.Table() == metadata.MethodDef &&
		l.FindFirst(metadata.GenericParamOwner, t) == 0 && l.FindFirst(metadata.GenericParamOwner, l.Parent(t)) == 0
}

// withoutOrdinal drops the number that tells apart the last label before the parameters.
func withoutOrdinal(key string) string {
	name, _, _ := strings.Cut(key, "(")
	if slash := strings.LastIndexByte(name, '/'); slash > strings.LastIndex(name, labelOpens) {
		return key[:slash] + strings.TrimLeft(key[slash+1:], "0123456789")
	}
	return key
}

func (l *loader) loadMethod(t metadata.Token) error {
	body, err := l.body(l.Reader, t)
	if err != nil {
		return err
	}
	if body.Size > 0 {
		if err := l.addCode(&body); err != nil {
			return err
		}
	}
	if l.want.Has(code.ABI) {
		l.describeMethod(t)
		l.describeFrame(&body)
	}
	if body.Size == 0 {
		return nil
	}
	for _, c := range body.Clauses {
		l.addClause(c.Kind, c.Class, code.At(0, int64(c.FilterStart)),
			code.At(0, int64(c.TryStart)), code.At(0, int64(c.TryEnd)), code.At(0, int64(c.HandlerStart)), code.At(0, int64(c.HandlerEnd)))
	}
	l.addSource(t)
	return nil
}

// addClause takes the start and end of what is protected, and then of the handler.
func (l *loader) addClause(kind metadata.ClauseKind, class metadata.Token, filter code.Target, ranges ...code.Target) {
	switch kind {
	case metadata.Catch:
		l.f.AddFact(code.EH, "catch", l.describe(class), ranges...)
	case metadata.Filter:
		l.f.AddFact(code.EH, "filter", "", append(ranges, filter)...)
	default:
		l.f.AddFact(code.EH, kind.String(), "", ranges...)
	}
}

func (l *loader) addCode(body *metadata.Body) error {
	l.f.AddBlock("", 0, body.Code)
	block := &l.f.Blocks[0]
	for at := metadata.SkipPlain(body.Code, 0); at < len(body.Code); at = metadata.SkipPlain(body.Code, at) {
		in, ok := metadata.DecodeInstruction(body.Code[at:])
		if !ok {
			return fmt.Errorf("there is no instruction at IL offset %#x", at)
		}
		if at += in.Len; in.Opcode.Operand() != metadata.OperandToken {
			continue
		}
		target, err := l.tokenTarget(in.Token())
		if err != nil {
			return err
		}
		addRef(block, refField{Offset: uint32(at - 4), Width: 4, Kind: code.Token}, target)
	}
	return nil
}

func (l *loader) tokenTarget(t metadata.Token) (code.Target, error) {
	switch {
	case t.Table() == metadata.UserString:
		text, err := l.UserStringBytes(t)
		return l.f.AddConstant("string", 0, appendUTF16(make([]byte, 0, len(text)/2), text)), err
	case t.Table() == metadata.Field && l.Has(t):
		if data, ok := l.literalData(t); ok {
			return l.f.AddConstant("array", 0, data), nil
		}
	case t.Table() == metadata.MethodDef && l.pairsByContent(t):
		return code.Target{Kind: code.Defined, Index: int32(t.Row() - 1)}, nil
	}
	return code.Name(l.describe(t)), nil
}

func (l *loader) describeMethod(t metadata.Token) {
	row := t.Row()
	l.addFact("signature", l.signatureText(metadata.MethodDefSignature, row))
	l.addFlags("flags", &methodFlags, l.Uint(metadata.MethodDefFlags, row))
	if flags := l.Uint(metadata.MethodDefImplFlags, row); flags != 0 {
		l.addFlags("implementation", &implementationFlags, flags)
	}
	if rva := l.Uint(metadata.MethodDefRVA, row); rva != 0 && l.BodyAddress(t) == 0 {
		l.f.AddFact(code.ABI, "native code at", "", code.Target{Kind: code.Address, Offset: int64(rva)})
	}
	l.addDetails("", t)
	l.addGenericParameters(t)
	for param := range l.List(metadata.MethodDefParams, row) {
		name := "result"
		if position := l.Uint(metadata.ParamSequence, param); position > 0 {
			l.text = strconv.AppendUint(append(l.text[:0], "parameter "...), uint64(position), 10)
			name = l.texts.Add(l.text)
		}
		l.addFact(name, l.String(metadata.ParamName, param))
		if flags := l.Uint(metadata.ParamFlags, param); flags != 0 {
			l.addFlags(name+" flags", &parameterFlags, flags)
		}
		l.addDetails(name, metadata.Param.Token(param))
	}
}

func (l *loader) describeFrame(body *metadata.Body) {
	if body.Size == 0 {
		return
	}
	l.addFact("stack depth", strconv.Itoa(int(body.MaxStack)))
	if body.InitLocals {
		l.addFact("locals start at zero", "")
	}
	if body.Locals != 0 {
		l.addFact("locals", l.describe(body.Locals))
	}
}

// addSource adds what the PDB says of a method.
func (l *loader) addSource(t metadata.Token) {
	if !l.want.Has(code.Boundaries) && !l.want.Has(code.Vars) || l.symbols() == nil {
		return
	}
	for _, local := range l.symbols().Locals(t) {
		l.f.AddFact(code.Vars, local.Name, "local "+strconv.Itoa(local.Index), code.At(0, int64(local.Start)), code.At(0, int64(local.End)))
	}
	points, err := l.symbols().SequencePoints(t)
	if err != nil {
		l.f.AddFact(code.Boundaries, "unreadable", err.Error())
	}
	for _, p := range points {
		if place := code.At(0, int64(p.Offset)); p.Hidden() {
			l.f.AddFact(code.Boundaries, "hidden", "", place)
		} else {
			l.f.AddFact(code.Boundaries, code.SourceLine, p.File[strings.LastIndexAny(p.File, `/\`)+1:]+":"+strconv.Itoa(p.Line), place)
		}
	}
}

package metadata

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func (b *builder) parse(t *testing.T) *Reader {
	t.Helper()
	r, err := Parse(b.bytes())
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// edited is what an editor leaves: methods reached through pointers, and a table
// that is not sorted.
func edited() *builder {
	b := newBuilder()
	b.stream = "#-"
	outer := b.add(TypeDef, 0, "Outer", "Acme", 0, 1, 1)
	inner := b.add(TypeDef, 0, "Inner", "", 0, 1, 3)
	innermost := b.add(TypeDef, 0, "Innermost", "", 0, 1, 4)
	for _, name := range []string{"First", "OfInner", "AddedLater"} {
		b.add(MethodDef, 0, 0, 0, name, []byte{0x20, 0, byte(Void)}, 1)
	}
	for _, row := range []int{1, 3, 2} {
		b.add(MethodPtr, row)
	}
	b.add(NestedClass, innermost, inner)
	b.add(NestedClass, inner, outer)
	return b
}

func TestPointerTablesAndUnsortedTables(t *testing.T) {
	r := edited().parse(t)
	if got := slices.Collect(r.List(TypeDefMethods, 1)); !slices.Equal(got, []uint32{1, 3}) {
		t.Errorf("Outer has the methods %v, want 1 and 3", got)
	}
	for token, want := range map[Token]string{
		MethodDef.Token(2): "Acme.Outer+Inner.OfInner", MethodDef.Token(3): "Acme.Outer.AddedLater", TypeDef.Token(3): "Acme.Outer+Inner+Innermost",
	} {
		if got, err := r.FullName(token); got != want || err != nil {
			t.Errorf("%v: got %q, %v; want %q", token, got, err, want)
		}
	}
	if err := r.Validate(); err != nil {
		t.Error(err)
	}
	if r.String(TypeDefName, 4) != "" || r.Err() == nil {
		t.Error("a read of a row that does not exist went unnoticed")
	}
}

func TestSignatures(t *testing.T) {
	const list = 1<<2 | 1 // the first TypeRef
	for want, signature := range map[string][]byte{
		"int32[] N.List.M":                          {0x06, 0x1d, 0x08},
		"string[1...5,-3...,] N.List.M":             {0x06, 0x14, 0x0e, 3, 1, 5, 2, 2, 0x7b},
		"int32[...] N.List.M":                       {0x06, 0x14, 0x08, 1, 0, 0},
		"method unmanaged void(uint8*) N.List.M":    {0x06, 0x1b, 0x09, 1, 0x01, 0x0f, 0x05},
		"instance N.List<!0, !!0> N.List.M``1(!0&)": {0x30, 1, 1, 0x15, 0x12, list, 2, 0x13, 0, 0x1e, 0, 0x10, 0x13, 0},
		"void N.List.M(int64& modreq(N.List))":      {0x00, 1, 0x01, 0x1f, list, 0x10, 0x0a},
		"vararg void N.List.M(object, ..., char)":   {0x05, 2, 0x01, 0x1c, 0x41, 0x03},
	} {
		b := newBuilder()
		member := b.add(MemberRef, b.add(TypeRef, 0, "List", "N"), "M", signature)
		if got, err := b.parse(t).Describe(member); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestEndlessNestingIsAnError(t *testing.T) {
	const firstSpec = 1<<2 | 2
	for want, build := range map[string]func(*builder) Token{
		`"A" (TypeDef 0x02000001) is nested in itself`: func(b *builder) Token {
			a, c := b.add(TypeDef, 0, "A", "", 0, 1, 1), b.add(TypeDef, 0, "C", "", 0, 1, 1)
			b.add(NestedClass, a, c)
			b.add(NestedClass, c, a)
			return a
		},
		`"R" (TypeRef 0x01000001) is nested in itself`: func(b *builder) Token { return b.add(TypeRef, TypeRef.Token(1), "R", "") },
		"contains itself": func(b *builder) Token {
			return b.add(TypeSpec, []byte{0x15, 0x12, firstSpec, 2, 0x12, firstSpec, 0x12, firstSpec})
		},
		"nests more than 256 deep": func(b *builder) Token { return b.add(TypeSpec, append(bytes.Repeat([]byte{0x1d}, 10000), 0x08)) },
	} {
		b := newBuilder()
		token := build(b)
		r := b.parse(t)
		if err := r.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if name, err := r.FullName(token); err == nil {
			t.Errorf("%s: it has the name %q", want, name)
		}
	}
}

func TestTypeThatDoublesAtEachLevelIsRefused(t *testing.T) {
	b := newBuilder()
	b.add(TypeRef, 0, "Pair", "")
	last := b.add(TypeSpec, []byte{0x08})
	for range 30 {
		inner := byte(last.Row()<<2 | 2)
		last = b.add(TypeSpec, []byte{0x15, 0x12, 1<<2 | 1, 2, 0x12, inner, 0x12, inner})
	}
	if name, err := b.parse(t).FullName(last); err == nil {
		t.Errorf("got a name of %d bytes", len(name))
	}
}

// fatBody has five bytes of code, a small section and a fat one.
const fatBody = "\x1b\x30\x02\x00\x05\x00\x00\x00\x01\x00\x00\x11" + "\x00\x00\x00\x00\x2a" + "\x00\x00\x00" +
	"\x81\x10\x00\x00" + "\x00\x00\x00\x00\x01\x01\x00\x02\x07\x00\x00\x01" +
	"\x41\x1c\x00\x00" + "\x01\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x03\x00\x00\x00\x02\x00\x00\x00\x02\x00\x00\x00"

func TestBody(t *testing.T) {
	got, err := ParseBody([]byte(fatBody), 0x2050)
	want := Body{
		Code: []byte("\x00\x00\x00\x00\x2a"), MaxStack: 2, InitLocals: true, Locals: StandAloneSig.Token(1), HeaderSize: 12, Size: len(fatBody),
		Clauses: []Clause{
			{Kind: Catch, TryEnd: 1, HandlerStart: 1, HandlerEnd: 3, Class: TypeRef.Token(7)},
			{Kind: Filter, TryEnd: 1, HandlerStart: 3, HandlerEnd: 5, FilterStart: 2},
		},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	for n := range len(fatBody) {
		if _, err := ParseBody([]byte(fatBody[:n]), 0x2050); err == nil {
			t.Errorf("%d bytes of the body passed for the whole", n)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(edited().bytes())
	f.Add([]byte(fatBody))
	f.Fuzz(func(_ *testing.T, data []byte) {
		if body, err := ParseBody(data, 0); err == nil {
			_ = new(Reader).ValidateBody(&body)
		}
		r, err := Parse(data)
		if err != nil {
			return
		}
		_ = r.Validate()
		for t := range Table(tableCount) {
			for row := range min(r.Rows(t), 100) {
				_, _ = r.Describe(t.Token(row + 1))
				_, _ = r.SequencePoints(MethodDef.Token(row + 1))
				r.Locals(MethodDef.Token(row + 1))
			}
		}
	})
}

func TestUserStringIsDecoded(t *testing.T) {
	r := &Reader{userStrings: []byte("\x00\x07h\x00\x3d\xd8\x00\xde\x01")}
	if text, err := r.UserString(UserString.Token(1)); text != "h\U0001f600" || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
}

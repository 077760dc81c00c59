package snapshot

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/testbed"
)

type failer interface{ Fatal(...any) }

func encode(t failer, source *code.Source) []byte {
	s, err := Take(source)
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	if n, err := s.WriteTo(&out); err != nil || n != int64(out.Len()) {
		t.Fatal(n, err)
	}
	return out.Bytes()
}

func open(t failer, data []byte) *code.Source {
	s, err := Open("test", data)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// describe prints every field of the model that is not zero, by reflection, so
// that a field which the format forgets shows, and one added later does not
// upset the stored files.
func describe(out *strings.Builder, v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		out.WriteByte('{')
		for field, value := range v.Fields() {
			if field.IsExported() && value.Kind() != reflect.Func && !value.IsZero() && (value.Kind() != reflect.Slice || value.Len() > 0) {
				out.WriteString(" " + field.Name + ":")
				describe(out, value)
			}
		}
		out.WriteString(" }")
	case reflect.Pointer:
		describe(out, v.Elem())
	case reflect.Slice:
		out.WriteByte('[')
		for _, item := range v.Seq2() {
			describe(out, item)
			out.WriteByte(',')
		}
		out.WriteByte(']')
	default:
		fmt.Fprintf(out, "%#v", v.Interface())
	}
}

func content(s *code.Source) string {
	var out strings.Builder
	unnamed := *s
	unnamed.Name, unnamed.Version, unnamed.FromMemory = "", 0, false
	describe(&out, reflect.ValueOf(unnamed))
	if s.Image != nil {
		image, err := s.Image()
		fmt.Fprintf(&out, "\nimage at %#x: %q, %v", image.Base, bytes.Join(image.Parts, nil), err)
	}
	var f code.Function
	for i := range s.Symbols {
		for _, want := range []code.Facets{code.AllFacets, code.Behaviour} {
			if out.WriteByte('\n'); s.Load(i, want, &f) != nil {
				out.WriteString(s.Load(i, want, &f).Error())
				continue
			}
			shown := f
			shown.Facts = nil
			for _, fact := range f.Facts {
				if want.Has(fact.Facet) {
					shown.Facts = append(shown.Facts, fact)
				}
			}
			describe(&out, reflect.ValueOf(shown))
		}
	}
	for _, m := range s.Members {
		if member, err := m.Open(); err != nil {
			fmt.Fprintf(&out, "\n%s: %v", m.Path, err)
		} else {
			fmt.Fprintf(&out, "\n%s: %s", m.Path, content(member))
		}
	}
	return out.String()
}

// everything uses each field of the model.
func everything() *code.Source {
	main := &code.Function{Name: "main", Arch: code.AMD64, Unknown: "a doubt"}
	main.AddBlock("", 0x400010, []byte{0xe8, 0, 0, 0, 0, 0xbf, 0, 0, 0, 0, 0xc3})
	main.AddBlock("cold", 0x400000, []byte{0x0f, 0x0b})
	greeting := main.AddConstant("string", 0x402000, []byte("hi\xff\x00"))
	main.Constants[0].AddressTaken, main.Constants[0].Follows = true, 0x401ff0
	main.Blocks[0].Refs = []code.Ref{
		{Offset: 1, Width: 4, Target: code.Target{Kind: code.Defined, Index: 1, Offset: -4}},
		{Offset: 6, Width: 4, Kind: code.Absolute, Mask: 0xffffff, Target: greeting, Or: []code.Target{{Offset: 0x402000}, code.Name("end")}},
	}
	main.Facts = []code.Fact{
		{Facet: code.ABI, Name: "simd", Value: "16", Headline: true, Since: code.Version2},
		{Facet: code.Boundaries, Name: code.SourceLine, Value: "main.c:3", Targets: []code.Target{code.At(1, 2)}},
	}
	table := &code.Function{Name: "table.1", Blocks: []code.Block{{Bytes: []byte{1, 2, 3}}}}
	object := code.NewSource("", code.AMD64, main, table, &code.Function{Name: "broken"}, &code.Function{Name: "bad debug", Arch: code.AMD64})
	object.Symbols[1].Key, object.Symbols[1].Scope, object.Symbols[2].Anonymous, object.Symbols[2].Alias = "table", "main.c", true, true
	object.Symbols[3].Since, object.Symbols[3].Private, object.Stripped = code.Version2, true, true
	object.Image = func() (code.Image, error) {
		return code.Image{Parts: [][]byte{[]byte("\x0f\x0b"), make([]byte, 14), main.Blocks[0].Bytes, []byte("rest")}, Base: 0x400000}, nil
	}
	object.Partial, object.Warnings = true, []string{"a warning"}
	load := object.Loader
	object.Loader = func(i int, want code.Facets, f *code.Function) error {
		if i == 2 || i == 3 && want.Has(code.Vars) {
			return errors.New("cannot read it")
		}
		return load(i, want, f)
	}
	member := func(path string, s *code.Source, err error) code.Member {
		return code.Member{Path: path, Mode: "4755", Owner: "7:7", Link: "elsewhere", Open: func() (*code.Source, error) { return s, err }}
	}
	archive := &code.Source{Members: []code.Member{member("main.o", object, nil)}}
	return &code.Source{
		Members: []code.Member{member("lib/a.a", archive, nil), member("locked", nil, errors.New("permission denied")), member("empty", &code.Source{}, nil),
			member("x.zip", code.NewFile("", []byte("PK"), &code.Unread{Reason: "a zip file", Container: true}), nil)},
		Skipped: []code.Skip{{File: "pipe", Name: "all", Reason: "not a regular file", Harmless: true}},
	}
}

func TestEveryFieldIsSaved(t *testing.T) {
	if m := open(t, encode(t, everything())).Members[0]; m.Mode != "4755" || m.Owner != "7:7" || m.Link != "elsewhere" {
		t.Errorf("a member reads back as %+v", m)
	}
	want := content(everything())
	for _, model := range []any{code.Source{}, code.Symbol{}, code.Member{}, code.Skip{}, code.Function{}, code.Block{}, code.Ref{}, code.Target{}, code.Fact{}, code.Unread{}, code.Image{}} {
		if n, known := reflect.TypeOf(model).NumField(), fieldCounts[reflect.TypeOf(model).Name()]; n != known {
			t.Errorf("%T has %d fields, and the format knows %d: save the new one, and raise the version", model, n, known)
		}
	}
	if got := content(open(t, encode(t, everything()))); got != want {
		t.Errorf("read back:\n%s\nwant:\n%s", got, want)
	}
	s, _ := Take(everything())
	if !s.Partial || s.Functions != 2 || len(s.Warnings) != 1 || len(s.Skipped) != 2 || s.Skipped[1].File != "locked" {
		t.Errorf("the summary is %+v", s)
	}
}

var fieldCounts = map[string]int{"Source": 17, "Symbol": 10, "Member": 6, "Unread": 2, "Image": 2, "Skip": 4, "Function": 6, "Block": 6, "Ref": 6, "Target": 4, "Fact": 6}

// Each version has a file, never rewritten, and beside it all that it holds.
func TestStoredVersions(t *testing.T) {
	for v := uint32(1); v <= version; v++ {
		path := filepath.Join("testdata", fmt.Sprintf("v%d", v))
		if _, err := os.Stat(path + ".snap"); err != nil && v == version {
			t.Errorf("%s.snap was missing, and has been written; commit it", path)
			if err := errors.Join(os.WriteFile(path+".snap", encode(t, everything()), 0o666), os.WriteFile(path+".txt", []byte(content(everything())), 0o666)); err != nil {
				t.Fatal(err)
			}
		}
		want := strings.ReplaceAll(string(testbed.Read(t, path+".txt")), "\r", "")
		if got := content(open(t, testbed.Read(t, path+".snap"))); got != want {
			t.Errorf("version %d holds:\n%s\nwant:\n%s", v, got, want)
		}
	}
}

func drawFunction(t *rapid.T, symbols int) *code.Function {
	f := &code.Function{Name: rapid.String().Draw(t, "name"), Arch: rapid.SampledFrom([]string{"", code.AMD64}).Draw(t, "arch")}
	target := rapid.Custom(func(t *rapid.T) code.Target {
		kind := rapid.SampledFrom([]code.TargetKind{code.Address, code.Defined, code.Named}).Draw(t, "kind")
		return code.Target{Kind: kind, Index: rapid.Int32Range(0, int32(symbols-1)).Draw(t, "index"), Offset: rapid.Int64().Draw(t, "offset"), Name: rapid.String().Draw(t, "name")}
	})
	for range rapid.IntRange(0, 3).Draw(t, "blocks") {
		size := rapid.SampledFrom([]int{0, 1, 100, 120, 130, 17000, chunkBytes}).Draw(t, "size")
		b := &f.Blocks
		if rapid.Bool().Draw(t, "constant") {
			b = &f.Constants
		}
		block := code.Block{Address: rapid.Uint64().Draw(t, "address"), Bytes: bytes.Repeat([]byte{rapid.Byte().Draw(t, "byte")}, size)}
		for at := 0; at+4 <= min(size, 100); at += rapid.IntRange(4, 90).Draw(t, "gap") {
			block.Refs = append(block.Refs, code.Ref{Offset: uint32(at), Width: 4, Mask: rapid.Uint32().Draw(t, "mask"), Target: target.Draw(t, "target"), Or: rapid.SliceOfN(target, 0, 2).Draw(t, "or")})
		}
		*b = append(*b, block)
	}
	for range rapid.IntRange(0, 3).Draw(t, "facts") {
		f.AddFact(code.Facet(rapid.IntRange(0, 6).Draw(t, "facet")), "fact", rapid.String().Draw(t, "value"), rapid.SliceOfN(target, 0, 3).Draw(t, "targets")...)
	}
	return f
}

func TestAnySourceReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		functions := make([]*code.Function, rapid.IntRange(0, 4).Draw(t, "count"))
		for i := range functions {
			functions[i] = drawFunction(t, len(functions))
		}
		data := encode(t, code.NewSource("", code.AMD64, functions...))
		saved := open(t, data)
		for i, want := range functions {
			var got code.Function
			if err := saved.Load(i, code.AllFacets, &got); err != nil || !reflect.DeepEqual(normalised(&got), normalised(want)) {
				t.Fatalf("function %d differs (%v)", i, err)
			}
		}
		if !bytes.Equal(encode(t, saved), data) {
			t.Fatal("a snapshot of the snapshot is another file")
		}
	})
}

// normalised makes empty slices nil.
func normalised(f *code.Function) *code.Function {
	for _, blocks := range [][]code.Block{f.Blocks, f.Constants} {
		for i := range blocks {
			b := &blocks[i]
			b.Bytes = append([]byte(nil), b.Bytes...)
			for j := range b.Refs {
				b.Refs[j].Or = append([]code.Target(nil), b.Refs[j].Or...)
			}
		}
	}
	return f
}

func TestManyChunks(t *testing.T) {
	functions := make([]*code.Function, 3*chunkSymbols+1)
	for i := range functions {
		functions[i] = &code.Function{Name: fmt.Sprint("f", i), Blocks: []code.Block{{Bytes: fmt.Append(nil, i)}}}
	}
	source := code.NewSource("", "", functions...)
	if content(open(t, encode(t, source))) != content(source) {
		t.Error("the functions differ")
	}
}

// An image reads back whole, whether or not its functions lie where they say.
func TestImageReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := bytes.Repeat([]byte("0123456789abcdefg"), rapid.SampledFrom([]int{9, imageFrame / 16}).Draw(t, "size"))
		place := rapid.OneOf(rapid.IntRange(0, len(data)), rapid.IntRange(len(data)-99, len(data)))
		var functions []*code.Function
		for range rapid.IntRange(0, 3).Draw(t, "functions") {
			start, end := place.Draw(t, "start"), place.Draw(t, "end")
			address := 0x1000 + min(start, end) + rapid.SampledFrom([]int{0, 0, 0, 1}).Draw(t, "astray")
			functions = append(functions, &code.Function{Arch: code.AMD64, Blocks: []code.Block{{Address: uint64(address), Bytes: data[min(start, end):max(start, end)]}}})
		}
		source := code.NewSource("", code.AMD64, functions...)
		source.Image = func() (code.Image, error) { return code.Image{Parts: [][]byte{data[:3], data[3:]}, Base: 0x1000}, nil }
		if image, err := open(t, encode(t, source)).Image(); err != nil || !bytes.Equal(image.Parts[0], data) {
			t.Fatalf("it differs (%v)", err)
		}
	})
}

func TestRefusals(t *testing.T) {
	data := encode(t, everything())
	newer := bytes.Clone(data)
	newer[len(magic)] = 9
	if _, err := Open("x.snap", newer); err == nil || !strings.Contains(err.Error(), "x.snap is a version 9 snapshot, from a newer sonde") {
		t.Errorf("a newer version: %v", err)
	}
	for i := range data {
		changed := bytes.Clone(data)
		changed[i] ^= 0x10
		if _, err := Open("x", changed); err == nil {
			t.Errorf("a change to byte %d went unnoticed", i)
		}
		if _, err := Open("x", data[:i]); err == nil {
			t.Errorf("the first %d bytes opened", i)
		}
	}
}

// FuzzOpen takes an index and a chunk before compression, and seals them, so
// that the fuzzer gets past the checksum and zstd.
func FuzzOpen(f *testing.F) {
	archive, _ := everything().Members[0].Open()
	object, _ := archive.Members[0].Open()
	var index, chunk encoder
	index.describe(object)
	for i := range object.Symbols {
		start := chunk.Begin(chunkRecord)
		chunk.record(object, i, new(code.Function))
		chunk.End(start)
	}
	f.Add(index.Data, chunk.Data, uint8(len(object.Symbols)))
	f.Fuzz(func(t *testing.T, described, records []byte, count uint8) {
		frame, _ := compress(records)
		var index encoder
		index.Data = bytes.Clone(described)
		start := index.Begin(indexChunk)
		index.Number(chunkSize, uint64(len(frame)))
		index.Number(chunkRecords, uint64(count))
		index.End(start)
		sealed, _ := compress(index.Data)
		var file bytes.Buffer
		s := Snapshot{pieces: [][]byte{frame, binary.LittleEndian.AppendUint32(sealed, uint32(len(sealed)))}}
		if _, err := s.WriteTo(&file); err != nil {
			t.Fatal(err)
		}
		source, err := Open("fuzz", file.Bytes())
		if err != nil {
			return
		}
		if source.Image != nil {
			_, _ = source.Image() // it must not panic
			return
		}
		open(t, encode(t, source))
		r, err := diff.Sources(source, object, diff.Options{Facets: code.AllFacets, Details: true})
		if err != nil {
			return
		}
		for _, c := range append(r.Functions, r.Data...) {
			_, _ = c.Detail() // it must not panic
		}
	})
}

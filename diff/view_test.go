package diff_test

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
)

func mustDiff(t *testing.T, a, b *code.Source, options diff.Options) *diff.Result {
	t.Helper()
	r, err := diff.Sources(a, b, options)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestOldSnapshotIsComparedOnWhatItRecorded(t *testing.T) {
	old := code.NewSource("old.snap", code.AMD64, x86(0, "\xc3"))
	aligned := with(x86(0, "\xc3"), func(f *code.Function) { f.AddFactSince(code.Version2, code.ABI, "placement", "64") })
	now := code.NewSource("now", code.AMD64, aligned, &code.Function{Name: "(order)"})
	now.Symbols[1].Since = code.Version2

	if r := mustDiff(t, old, now, diff.Options{}); len(r.Functions) != 1 || len(r.Data) != 1 || len(r.Warnings) != 0 {
		t.Errorf("two current sources: %+v", r)
	}
	old.Version = code.Version1
	for _, pair := range [][2]*code.Source{{old, now}, {now, old}} {
		if r := mustDiff(t, pair[0], pair[1], diff.Options{}); r.Differs() || len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "old.snap is a version 1") {
			t.Errorf("marked as new: %+v", r)
		}
	}
	if len(aligned.Facts) != 1 || aligned.Facts[0].Name != "placement" {
		t.Errorf("the source's function was changed: %+v", aligned)
	}

	recut := code.NewSource("recut", code.AMD64, x86(0, "\x90\xc3"))
	recut.Reread = func(view code.View) (*code.Source, error) {
		if view.Version != code.Version1 {
			t.Errorf("asked for %+v", view)
		}
		return now, nil
	}
	if r := mustDiff(t, old, recut, diff.Options{}); r.Differs() {
		t.Errorf("described in another way: %+v", r)
	}
}

func TestOldSnapshotAgainstOneThatCannotBeReadAgain(t *testing.T) {
	named := func(name, bytes string) *code.Function {
		return with(x86(0, bytes), func(f *code.Function) { f.Name = name })
	}
	datum := func(bytes string) *code.Function {
		return &code.Function{Name: "table", Blocks: []code.Block{{Bytes: []byte(bytes)}}}
	}
	old := code.NewSource("old", code.AMD64, named("cut", "\xc3\xc3"), named("edited", "\x50\xc3"), datum("abc"))
	now := code.NewSource("now", code.AMD64, named("cut", "\xc3"), named("edited", "\x51\xc3"), named("new", "\x52\x52\xc3"), datum("ab"))
	old.Version, now.Version = code.Version1, code.Version2
	now.Reread = func(code.View) (*code.Source, error) { return nil, errors.ErrUnsupported }

	r, got := mustDiff(t, old, now, diff.Options{}), map[string]diff.Status{}
	for _, c := range append(r.Functions, r.Data...) {
		got[c.Name] = c.Status
	}
	if want := map[string]diff.Status{"cut": diff.Unknown, "edited": diff.Changed, "new": diff.Added, "table": diff.Unknown}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSnapshotsOfTwoVersionsAreComparedInPlace(t *testing.T) {
	// f calls g, and refers to a table of eight bytes and a pointer. Version 1 cut the table in two.
	type file struct {
		table, pointer string
		to             int64 // in the table
		callee         int32
		rule           string
	}
	describe := func(version code.Version, in file) *code.Source {
		table := code.Block{Address: 0x2000, Bytes: []byte(in.table + "\x00\x00\x00\x00\x00\x00\x00\x00")}
		table.Refs = []code.Ref{{Offset: 8, Width: 8, Kind: code.Absolute, Target: code.Name(in.pointer)}}
		f := with(x86(0x1000, "\xe8....\x48\x8d\x05....\xc3"), func(f *code.Function) {
			f.Name, f.Constants = "f", []code.Block{table}
			f.Blocks[0].Refs = []code.Ref{
				{Offset: 1, Width: 4, Kind: code.Bound, Target: code.Target{Kind: code.Defined, Index: in.callee}},
				{Offset: 8, Width: 4, Target: code.Target{Kind: code.Constant, Offset: in.to}},
			}
			f.AddFact(code.EH, "unwind", in.rule)
		})
		functions := []*code.Function{f, with(x86(0x1100, "\xc3"), func(g *code.Function) { g.Name = "g" })}
		if version == code.Version1 {
			f.Blocks[0].Refs[0].Kind, f.Constants[0] = code.Relative, code.Block{Address: 0x2000, Bytes: table.Bytes[:4]}
			table.Address, table.Bytes, table.Refs[0].Offset = 0x2004, table.Bytes[4:], 4
			functions = append(functions, &code.Function{Name: "data_2004", Blocks: []code.Block{table}})
		}
		s := code.NewSource("snapshot", code.AMD64, functions...)
		s.Version, s.Stripped, s.Symbols[len(functions)-1].Anonymous = version, version == code.Version2, version == code.Version1
		s.Reread = func(code.View) (*code.Source, error) { return nil, errors.ErrUnsupported }
		return s
	}
	original := file{"abcdefgh", "puts", 0, 1, "rsp+8"}
	for _, other := range []file{
		original,
		{"Abcdefgh", "puts", 0, 1, "rsp+8"},
		{"abcdefgH", "puts", 0, 1, "rsp+8"},
		{"abcdefg\x00", "puts", 0, 1, "rsp+8"},
		{"abcdefgh", "putc", 0, 1, "rsp+8"},
		{"abcdefgh", "puts", 1, 1, "rsp+8"},
		{"abcdefgh", "puts", 0, 0, "rsp+8"},
		{"abcdefgh", "puts", 0, 1, "rsp+16"},
	} {
		old, now := describe(code.Version1, original), describe(code.Version2, other)
		for _, pair := range [][2]*code.Source{{old, now}, {now, old}} {
			if r := mustDiff(t, pair[0], pair[1], diff.Options{}); r.Differs() != (other != original) {
				t.Errorf("%+v: %+v %+v", other, r.Functions, r.Data)
			}
		}
	}
}

func TestOldSnapshotOfAFileThatIsReadNow(t *testing.T) {
	folder := func(member *code.Source) *code.Source {
		return &code.Source{Version: member.Version, Members: []code.Member{{Path: "x", Open: func() (*code.Source, error) { return member, nil }}}}
	}
	old := code.NewFile("old", []byte("bytes"), nil)
	old.Version = code.Version1
	for _, now := range []*code.Source{source("f=P"), folder(source("f=P"))} {
		for content, differs := range map[string]bool{"bytes": false, "other": true} {
			now.Bytes = []byte(content)
			if r := mustDiff(t, folder(old), folder(now), diff.Options{Facets: code.Code.Set()}); r.Differs() != differs {
				t.Errorf("against %s: %+v", content, r)
			}
		}
	}
}

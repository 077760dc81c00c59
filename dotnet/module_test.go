package dotnet

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestLoadedFileMayBeOverwritten(t *testing.T) {
	f := newFixture(t)
	path := filepath.Join(f.works, "App.dll")
	m := must(Load("file://"+filepath.ToSlash(path), Options{Symbols: true}))
	testbed.Write(t, f.works, "App.dll", "")
	succeed(t, os.Remove(filepath.Join(f.works, "App.pdb")))
	if point := must(m.Line(tokenOf(t, m, metadata.MethodDef, "MethodRemoved"), 0)); point.Line != lineOf(t, "MethodRemoved") {
		t.Errorf("got %+v", point)
	}
}

type oneLine struct{}

func (oneLine) SequencePoints(metadata.Token) ([]metadata.SequencePoint, error) {
	return []metadata.SequencePoint{{File: "own.cs", Line: 7}, {Offset: 1, Line: metadata.HiddenLine}}, nil
}

func TestSymbols(t *testing.T) {
	f := newFixture(t)
	read := func(dir, name string) []byte { return testbed.Read(t, filepath.Join(dir, name)) }
	own := read(f.works, "Lib.pdb")
	for name, c := range map[string]struct {
		assembly string
		sibling  []byte
		options  Options
		want     string // the file, or else the warning
	}{
		"not asked for":  {"Lib", own, Options{}, ""},
		"beside it":      {"Lib", own, Options{Symbols: true}, "Lib.cs"},
		"embedded":       {"Gone", nil, Options{Symbols: true}, "Gone.cs"},
		"from a reader":  {"Lib", nil, Options{PDB: bytes.NewReader(own)}, "Lib.cs"},
		"from a caller":  {"Lib", own, Options{Symbols: true, SymbolProvider: func(*Module) (Symbols, error) { return oneLine{}, nil }}, "own.cs"},
		"missing":        {"Lib", nil, Options{Symbols: true}, "there is no Lib.pdb beside it"},
		"another build":  {"Lib", read(f.broken, "Lib.pdb"), Options{Symbols: true}, "belongs to another build"},
		"truncated":      {"Lib", own[:len(own)/2], Options{Symbols: true}, "runs past the end"},
		"something else": {"Lib", []byte("text"), Options{Symbols: true}, "neither a portable nor a Windows PDB"},
	} {
		dir := t.TempDir()
		if c.sibling != nil {
			testbed.Write(t, dir, "lib.PDB", string(c.sibling))
		}
		var got []string
		c.options.Warn = func(err error) { got = append(got, err.Error()) }
		m := must(Load(testbed.Write(t, dir, c.assembly+".dll", string(read(f.works, c.assembly+".dll"))), c.options))
		if m.Symbols() != nil {
			got = append(got, must(m.Line(tokenOf(t, m, metadata.MethodDef, "int32 Acme."), 1)).File)
		}
		if len(got) != min(len(c.want), 1) || !strings.Contains(strings.Join(got, ""), c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestFaultInSymbolsCostsOneMethod(t *testing.T) {
	f := newFixture(t)
	data, pdb := testbed.Read(t, filepath.Join(f.works, "App.dll")), testbed.Read(t, filepath.Join(f.works, "App.pdb"))
	m := must(LoadReader(bytes.NewReader(data), int64(len(data)), Options{PDB: bytes.NewReader(pdb)}))
	damaged, sound := tokenOf(t, m, metadata.MethodDef, "MethodRemoved"), tokenOf(t, m, metadata.MethodDef, "FieldRemoved")
	must(metadata.Parse(pdb)).Blob(metadata.MethodDebugInformationSequencePoints, damaged.Row())[1] = 0xff

	m = must(LoadReader(bytes.NewReader(data), int64(len(data)), Options{PDB: bytes.NewReader(pdb), Immediate: true}))
	_, err := m.Line(damaged, 0)
	wantError(t, err, damaged.String(), "starts no compressed integer")
	if point := must(m.Line(sound, 0)); point.Line != lineOf(t, "FieldRemoved") {
		t.Errorf("got %+v", point)
	}
}

func TestImmediateFindsWhatDeferredLeaves(t *testing.T) {
	f := newFixture(t)
	data := testbed.Read(t, filepath.Join(f.works, "App.dll"))
	m := must(newLibrary(Options{}).parse("App.dll", data, Options{}))
	must(m.Body(tokenOf(t, m, metadata.MethodDef, "MethodRemoved"))).Code[0] = 0x24 // which is no opcode
	path := testbed.Write(t, f.works, "App.dll", string(data))
	must(Load(path, Options{}))
	_, err := Load(path, Options{Immediate: true})
	wantError(t, err, path, "there is no instruction at IL offset 0x0")

	if _, err := Load(filepath.Join(f.works, "App.pdb"), Options{}); !errors.Is(err, ErrNotAssembly) {
		t.Errorf("for a PDB: got %v", err)
	}
}

// exercise reads all of a module that may be corrupt.
func exercise(r *Resolver, data, pdb []byte) {
	for _, immediate := range []bool{true, false} {
		m, err := LoadReader(bytes.NewReader(data), int64(len(data)), Options{PDB: bytes.NewReader(pdb), Immediate: immediate})
		if err != nil {
			continue
		}
		for _, table := range []metadata.Table{metadata.TypeDef, metadata.TypeRef, metadata.TypeSpec, metadata.MemberRef, metadata.MethodSpec, metadata.MethodDef} {
			for row := range m.Metadata.Rows(table) {
				_, _ = r.ResolveToken(m, table.Token(row+1))
				_, _ = m.Metadata.Describe(table.Token(row + 1))
				_, _ = m.Line(table.Token(row+1), 0)
			}
		}
	}
}

func damage(random *rand.Rand, data []byte) []byte {
	data = bytes.Clone(data)
	for range 1 + random.IntN(4) {
		data[random.IntN(len(data))] = [...]byte{0, 1, 2, 0xff, byte(random.Uint32())}[random.IntN(5)]
	}
	if random.IntN(20) == 0 {
		return data[:random.IntN(len(data))]
	}
	return data
}

// Each round damages the file that refers, or the one that is referred to.
func TestCorruptFilesGiveErrorsAndNoPanic(t *testing.T) {
	f := newFixture(t)
	r := must(NewResolver([]string{f.broken, f.Framework}, Options{}))
	random, refused := rand.New(rand.NewPCG(1, 5)), 0
	for round := range testbed.Rounds(300, 5000) {
		name := [...]string{"App.dll", "Lib.dll", "App.pdb"}[round%3]
		sound := testbed.Read(t, filepath.Join(f.broken, name))
		testbed.Write(t, f.broken, name, string(damage(random, sound)))
		exercise(r, testbed.Read(t, filepath.Join(f.broken, "App.dll")), testbed.Read(t, filepath.Join(f.broken, "App.pdb")))
		refused += len(f.check(t, f.broken).Errors)
		testbed.Write(t, f.broken, name, string(sound))
	}
	if refused == 0 {
		t.Error("no damage was ever noticed")
	}
}

func FuzzModule(f *testing.F) {
	f.Add([]byte("MZ"), []byte(metadata.Magic))
	if _, err := exec.LookPath("mcs"); err == nil {
		out := filepath.Join(f.TempDir(), "Seed.dll")
		source := "class A<T> : System.Collections.Generic.List<T[,]> { class B { } void M() { try { Add(null); } finally { Clear(); } } }"
		testbed.Run(f, "mcs", "-target:library", "-out:"+out, testbed.Write(f, f.TempDir(), "seed.cs", source))
		f.Add(testbed.Read(f, out), []byte(metadata.Magic))
	}
	f.Fuzz(func(_ *testing.T, data, pdb []byte) { exercise(must(NewResolver(nil, Options{})), data, pdb) })
}

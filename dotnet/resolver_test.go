package dotnet

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestResolverSearchesOnlyWhereItIsTold(t *testing.T) {
	f := newFixture(t)
	t.Chdir(f.works)
	copyFile(t, "Old.dll", f.works, "bin/Old.dll")
	junk := t.TempDir()
	copyFile(t, "Lib.dll", junk, "old.exe")
	testbed.Write(t, junk, "OLD.dll", "text")
	want := must(ParseAssemblyName("old, Version=2.0, Culture=neutral, PublicKeyToken=0123456789abcdef"))

	r := must(NewResolver([]string{junk + "/", "../broken", "file://" + filepath.ToSlash(junk), f.broken + "/."}, Options{}))
	_, err := r.Resolve(want)
	failure, ok := errors.AsType[*ResolveError](err)
	if !ok || !slices.Equal(failure.Searched, []string{junk, f.broken}) || len(failure.Rejected) != 3 {
		t.Fatalf("got %v", err)
	}
	wantError(t, err, "OLD.dll: it is not a .NET assembly", "old.exe: it holds the assembly Lib", "its version, 1.0.0.0, is lower than 2.0.0.0")
	if m, found := r.TryResolve(want); found || m != nil {
		t.Errorf("found %v", m)
	}
	if m, found := r.TryResolve(AssemblyName{Name: "Old"}); !found || m.Path != filepath.Join(f.broken, "Old.dll") {
		t.Errorf("with no version: got %v", m)
	}
	if m := must(must(NewResolver([]string{f.broken, "."}, Options{})).Resolve(want)); m.Path != filepath.Join(f.works, "Old.dll") {
		t.Errorf("got %s, want the later file whose version is high enough", m.Path)
	}
}

func TestBadPathsAndNamesAreNamed(t *testing.T) {
	file := testbed.Write(t, t.TempDir(), "file", "")
	for _, path := range []string{"", "https://example.invalid/app", "file://elsewhere/app", file, file + "-missing"} {
		_, err := NewResolver([]string{path}, Options{})
		wantError(t, err, path)
	}
	for _, name := range []string{"", "../Lib", "Lib, Version=1.x", "Lib, Version=1.2.3.4.5", "Lib, 1.0"} {
		_, err := ParseAssemblyName(name)
		wantError(t, err, name)
	}
}

func TestResolveToken(t *testing.T) {
	f := newFixture(t)
	r := must(NewResolver([]string{f.broken, f.Framework}, Options{}))
	app := must(Load(filepath.Join(f.broken, "App.dll"), Options{}))
	cases := []struct {
		table           metadata.Table
		reference, want string
	}{
		{metadata.MemberRef, "Overloaded(string)", "Lib: int32 Acme.Store.Overloaded(string)"},
		{metadata.MethodSpec, "Overloaded<int32>", "Lib: int32 Acme.Store.Overloaded``1(!!0[,])"},
		{metadata.MemberRef, "Raised(", "Lib: instance int32 Acme.Base`1.Raised(!0) inherited"},
		{metadata.MemberRef, "RaisedField", "Lib: int32 Acme.Base`1.RaisedField inherited"},
		{metadata.MemberRef, "Pack", "Moved: int32 Acme.Traveller+Bag.Pack(Acme.Traveller)"},
		{metadata.TypeRef, "System.Object$", "System.Private.CoreLib: System.Object"},
		{metadata.TypeSpec, "Cell`1<int32>", "Lib: Acme.Cell`1"},
		{metadata.MemberRef, "Measure", "Lib: instance int32 Acme.Store.Measure(int32&) without modifiers"},
		{metadata.MethodSpec, "Compare<string>", "Lib: instance int32 Acme.Cell`1.Compare``1(!0&, !!0) without modifiers"},
		{metadata.MemberRef, "Acme.Store[,].Get(", "provided by the runtime"},
		{metadata.TypeRef, "Ring", "the type Acme.Ring is forwarded in a cycle: Lib -> Moved -> Lib"},
		{metadata.MemberRef, "Retyped", filepath.Join(f.broken, "Lib.dll") + " has no method int32 Acme.Store.Retyped(int32)"},
	}
	tokens := make([]metadata.Token, len(cases))
	for i, c := range cases {
		tokens[i] = tokenOf(t, app, c.table, c.reference)
	}
	succeed(t, parallel.For(4*len(cases), func(i int) error {
		i %= len(cases)
		if got := describeOutcome(r.ResolveToken(app, tokens[i])); got != cases[i].want {
			t.Errorf("%s: got %q, want %q", cases[i].reference, got, cases[i].want)
		}
		return nil
	}))
}

func describeOutcome(d Definition, err error) string {
	switch {
	case err != nil:
		return err.Error()
	case d.RuntimeProvided:
		return "provided by the runtime"
	}
	text := filepath.Base(strings.TrimSuffix(d.Module.Path, ".dll")) + ": " + must(d.Module.Metadata.Describe(d.Token))
	if d.Inherited {
		text += " inherited"
	}
	if d.ModifiersIgnored {
		text += " without modifiers"
	}
	return text
}

// Mono's compiler makes what Roslyn's runtime no longer runs.
func TestModulesAndVariableArguments(t *testing.T) {
	dir := t.TempDir()
	compile := func(target, out, source string, flags ...string) string {
		out = filepath.Join(dir, out)
		testbed.Run(t, "mcs", append(flags, "-target:"+target, "-out:"+out, testbed.Write(t, t.TempDir(), "source.cs", source))...)
		return out
	}
	part := compile("module", "Part.netmodule", "public class Part { public static void Log(string format, __arglist) { } }")
	whole := compile("library", "Whole.dll", `public class Whole { public Part Piece; }`, "-addmodule:"+part)
	user := must(Load(compile("library", "User.dll", `class User { void Go() { Part.Log("", __arglist(1, 2.0)); } }`, "-r:"+whole), Options{}))

	r := must(NewResolver([]string{dir}, Options{Immediate: true}))
	got := describeOutcome(r.ResolveToken(user, tokenOf(t, user, metadata.MemberRef, "Log(string, ..., int32, float64)")))
	if want := "Part.netmodule: vararg void Part.Log(string)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if modules := must(must(Load(whole, Options{})).Modules()); len(modules) != 2 || modules[1].Path != part {
		t.Errorf("got the modules %v", modules)
	}
	succeed(t, os.Remove(part))
	want := "missing-assembly .NETFramework 4.0; missing-assembly Part.netmodule; missing-assembly Part.netmodule"
	if got := summary(must(Check([]string{dir}, Environment{}))); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

package dotnet

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestRuntimeThrowsAsPredicted(t *testing.T) {
	f := newFixture(t)
	throws := map[ProblemKind]string{
		MissingAssembly: "FileNotFoundException", VersionTooLow: "FileNotFoundException", MissingType: "TypeLoadException",
		MissingMethod: "MissingMethodException", MissingField: "MissingFieldException", ModifierMismatch: "MissingMethodException",
	}
	predicted, kinds := map[string]string{}, map[ProblemKind]bool{}
	for _, p := range f.check(t, f.broken).Problems {
		kinds[p.Kind] = true
		if want := []string{f.broken, f.Framework}; !slices.Equal(p.Searched, want) {
			t.Errorf("%s: searched %q, want %q", p.Reference, p.Searched, want)
		}
		for _, use := range p.UsedBy {
			name := strings.TrimPrefix(use.Method, "Cases.")
			predicted[name] = throws[p.Kind]
			if filepath.Base(use.File) != "App.cs" || use.Line != lineOf(t, name) {
				t.Errorf("%s is used at %s:%d, want line %d", p.Reference, use.File, use.Line, lineOf(t, name))
			}
		}
	}
	if len(kinds) != len(throws) {
		t.Errorf("found only the kinds %v", kinds)
	}
	for name, outcome := range f.run(t, f.broken) {
		if want := cmp.Or(predicted[name], "ok"); outcome != want {
			t.Errorf("%s: the runtime gives %s, and sonde predicts %s", name, outcome, want)
		}
	}
}

func TestFolderThatWorks(t *testing.T) {
	f := newFixture(t)
	testbed.Write(t, f.works, "readme.dll", "not an assembly")
	succeed(t, os.Rename(filepath.Join(f.works, "Lib.dll"), filepath.Join(f.works, "LIB.DLL")))
	r := f.check(t, f.works)
	if summary(r) != "" || r.Assemblies != 4 || r.Skipped != 5 {
		t.Errorf("got %q in %d assemblies and %d other files, want nothing in 4 and 5", summary(r), r.Assemblies, r.Skipped)
	}
	if got := r.Applications[0].Frameworks[0].Dir; got != f.Framework {
		t.Errorf("chose the framework %s, want %s", got, f.Framework)
	}
	if r := f.check(t, filepath.Join(f.works, "App.dll")); r.Assemblies != 4 {
		t.Errorf("the main assembly led to %d assemblies, want 4", r.Assemblies)
	}
}

// Their facades forward to assemblies that ship separately, which nothing uses.
func TestFrameworksAndCompilerHaveNoProblem(t *testing.T) {
	sdk, _ := testbed.DotnetSDK(t)
	dirs := []string{filepath.Join(sdk, "Roslyn", "bincore")}
	for _, major := range testbed.DotnetVersions {
		dirs = append(dirs, testbed.NeedDotnet(t, major).Framework)
	}
	for _, dir := range dirs {
		if r := must(Check([]string{dir}, Environment{})); summary(r) != "" || r.Assemblies < 40 {
			t.Errorf("%s: got %q in %d assemblies", dir, summary(r), r.Assemblies)
		}
	}
}

func TestMissingFrameworkIsOneProblem(t *testing.T) {
	f := newFixture(t)
	older := Environment{DotnetRoot: testbed.NeedDotnet(t, 8).Root}
	for _, name := range []string{"an application", "its libraries alone"} {
		if got := summary(must(Check([]string{f.works}, older))); got != "missing-assembly Microsoft.NETCore.App 10.0.0" {
			t.Errorf("%s: got %q", name, got)
		}
		os.Remove(filepath.Join(f.works, "App.runtimeconfig.json"))
	}
	if r := f.check(t, f.works); summary(r) != "" || len(r.Frameworks) != 1 {
		t.Errorf("with the framework installed: got %q and the frameworks %v", summary(r), r.Frameworks)
	}
}

func TestOwnFrameworkWins(t *testing.T) {
	f := newFixture(t)
	older := testbed.NeedDotnet(t, 8).Framework
	copyFile(t, filepath.Join(older, "System.Runtime.dll"), f.works, "System.Runtime.dll")
	if outcome := f.run(t, f.works)["Overloads"]; outcome != "ok" {
		t.Fatalf("the runtime gives %s", outcome)
	}
	for root, search := range map[string][]string{"": {older, f.Framework}, f.Root: {older}} {
		t.Setenv("DOTNET_ROOT", root)
		r := must(Check([]string{f.works}, Environment{Search: search}))
		if summary(r) != "" || r.Applications[0].Frameworks[0].Dir != f.Framework || r.Unused != 1 {
			t.Errorf("searching %q: got %q with %+v", search, summary(r), r.Survey)
		}
	}
}

func TestSelfContained(t *testing.T) {
	f := newFixture(t)
	for _, path := range must(filepath.Glob(filepath.Join(f.Framework, "*.dll"))) {
		succeed(t, os.Symlink(path, filepath.Join(f.works, filepath.Base(path))))
	}
	testbed.Write(t, f.works, "App.runtimeconfig.json", `{"runtimeOptions": {"includedFrameworks": [{"name": "Microsoft.NETCore.App", "version": "10.0.0"}]}}`)
	if r := f.check(t, f.works); summary(r) != "" || len(r.Applications[0].Frameworks) != 0 {
		t.Errorf("got %q with %+v", summary(r), r.Survey)
	}
	// The installed framework must not stand in for a file that was left out.
	succeed(t, os.Remove(filepath.Join(f.works, "System.Console.dll")))
	if got := summary(f.check(t, f.works)); !strings.HasPrefix(got, "missing-assembly System.Console") {
		t.Errorf("got %q", got)
	}
}

func TestApplicationsInOneFolderBindForThemselves(t *testing.T) {
	f := newFixture(t)
	// Both lead to Lib.dll, which the second runs on too old a framework.
	copyFile(t, filepath.Join(f.works, "App.dll"), f.works, "Second.dll")
	testbed.Write(t, f.works, "Second.runtimeconfig.json", `{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"}}}`)
	failing := map[string]bool{}
	for _, p := range must(Check([]string{f.works}, Environment{Search: []string{testbed.NeedDotnet(t, 8).Framework}, DotnetRoot: f.Root})).Problems {
		failing[filepath.Base(p.From)] = p.Kind == VersionTooLow
	}
	if _, blamed := failing["App.dll"]; blamed || !failing["Lib.dll"] {
		t.Errorf("got problems from %v, want Lib.dll and not App.dll", failing)
	}
}

func TestCopyOfASoundAssemblyMayFail(t *testing.T) {
	sdk, d := testbed.DotnetSDK(t)
	root := t.TempDir()
	for _, dir := range []string{"a", "b", "c"} {
		for _, name := range []string{"Microsoft.CodeAnalysis.CSharp.dll", "Microsoft.CodeAnalysis.dll"} {
			data := string(testbed.Read(t, filepath.Join(sdk, "Roslyn", "bincore", name)))
			if dir == "c" && name == "Microsoft.CodeAnalysis.dll" { // with the same size and MVID
				data = strings.ReplaceAll(data, "get_RawKind\x00", "get_RawMind\x00")
			}
			testbed.Write(t, filepath.Join(root, dir), name, data)
		}
	}
	problems := must(Check([]string{root}, Environment{DotnetRoot: d.Root})).Problems
	if len(problems) == 0 || slices.ContainsFunc(problems, func(p Problem) bool { return filepath.Base(filepath.Dir(p.From)) != "c" }) {
		t.Errorf("got %d problems, want some and all in c", len(problems))
	}
}

const depsJSON = `{
  // Written by hand.
  "runtimeTarget": {"name": ".NETCoreApp,Version=v10.0"},
  "targets": {".NETCoreApp,Version=v10.0": {
    "App/1.0.0": {"runtime": {"App.dll": {}}},
    "Old/2.0.0": {
      "runtime": {"lib/net10.0/Old.dll": {}},
      "runtimeTargets": {
        "runtimes/win/lib/net10.0/Old.dll": {"rid": "win", "assetType": "runtime"},
        "runtimes/unix/lib/net10.0/Old.dll": {"rid": "unix", "assetType": "runtime"}}},
    "Lib/1.0.0": {"runtime": {"lib/net10.0/Lib.dll": {}}}}}, /* Gone.dll is left out. */
  "libraries": {
    "App/1.0.0": {"type": "project", "serviceable": false, "sha512": ""},
    "Old/2.0.0": {"type": "package", "serviceable": true, "sha512": ""},
    "Lib/1.0.0": {"type": "package", "serviceable": true, "sha512": ""}}
}`

func TestDepsFileSelectsAsTheHostDoes(t *testing.T) {
	f := newFixture(t)
	testbed.Write(t, f.works, "App.deps.json", "\ufeff"+strings.ReplaceAll(depsJSON, "\n", "\r\n"))
	// Only the copy for Unix has the version that the application needs.
	forUnix := copyFile(t, filepath.Join(f.works, "Old.dll"), f.works, "runtimes/unix/lib/net10.0/Old.dll")
	copyFile(t, filepath.Join(f.broken, "Old.dll"), f.works, "runtimes/win/lib/net10.0/Old.dll")
	copyFile(t, filepath.Join(f.broken, "Old.dll"), f.works, "Old.dll")

	if outcomes := f.run(t, f.works); outcomes["AssemblyTooOld"] != "ok" || outcomes["AssemblyGone"] != "FileNotFoundException" {
		t.Fatalf("the runtime gives %v", outcomes)
	}
	r := must(Check([]string{f.works}, Environment{DotnetRoot: f.Root, RID: "linux-musl-arm64"}))
	if summary(r) != "missing-assembly Gone" || !slices.Equal(r.Applications[0].RIDFiles, []string{forUnix}) || r.Unused != 2 {
		t.Fatalf("got %q with %+v", summary(r), r.Survey)
	}
	if note := r.Problems[0].Notes[0]; !strings.Contains(note, "App.deps.json does not list it") {
		t.Errorf("the note is %q", note)
	}
	for _, rid := range []string{"win-x64", "win10-x64"} {
		if got := summary(must(Check([]string{f.works}, Environment{DotnetRoot: f.Root, RID: rid}))); got != "missing-assembly Gone; version-too-low Old" {
			t.Errorf("for %s: got %q", rid, got)
		}
	}
	_, err := Check([]string{f.works}, Environment{RID: "nonsense"})
	wantError(t, err, "not a runtime identifier")
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	f := newFixture(t)
	lib := testbed.Read(t, filepath.Join(f.works, "Lib.dll"))
	testbed.Write(t, f.works, "Lib.dll", string(lib[:len(lib)/2]))
	r := f.check(t, f.works)
	if got := summary(r); !strings.HasPrefix(got, "missing-assembly Lib; ") || !strings.Contains(got, "Lib.dll: the file is truncated") {
		t.Errorf("got %q", got)
	}
	testbed.Write(t, f.works, "App.runtimeconfig.json", "{\n  oops\n}")
	if p := f.check(t, f.works).Problems[0]; p.Kind != InvalidConfig || p.Reference != "App.runtimeconfig.json" || !strings.Contains(p.Notes[0], "line 2") {
		t.Errorf("got %+v", p)
	}
	if g := must(Dependencies([]string{f.works}, Environment{})); !strings.Contains(fmt.Sprint(g.Errors), "App.runtimeconfig.json is not valid: line 2") {
		t.Errorf("got %q", g.Errors)
	}
	_, err := Check([]string{t.TempDir()}, Environment{})
	wantError(t, err, "there is no .NET assembly in")
}

func TestBundle(t *testing.T) {
	f := newFixture(t)
	plain := f.check(t, f.broken)
	app := testbed.Bundle(t, filepath.Join(f.broken, "App.dll"), false, true)
	for _, path := range []string{app, filepath.Dir(app)} {
		r := f.check(t, path)
		if summary(r) != summary(plain) || fmt.Sprint(r.Problems[0].UsedBy) != fmt.Sprint(plain.Problems[0].UsedBy) {
			t.Errorf("%s: got %q used by %v, want %q", path, summary(r), r.Problems[0].UsedBy, summary(plain))
		}
	}
	var names []string
	for _, m := range must(LoadBundle(app, Options{Immediate: true})) {
		names = append(names, m.Assembly.Name)
	}
	if want := []string{"App", "Lib", "Moved", "Old"}; !slices.Equal(names, want) {
		t.Errorf("the bundle has %q, want %q", names, want)
	}
}

func TestDependencies(t *testing.T) {
	f := newFixture(t)
	g := must(Dependencies([]string{f.broken}, Environment{DotnetRoot: f.Root}))
	if len(g.Roots) != 2 || g.Roots[0].Name.Name != "App" || g.Roots[1].Name.Name != "Old" {
		t.Fatalf("the roots are %v, want App, and Old, which it cannot use", g.Roots)
	}
	var got []string
	for _, e := range g.Roots[0].References {
		if e.Found == nil {
			got = append(got, fmt.Sprint(e.Wanted.Name, " rejects ", len(e.Failure.Rejected)))
		} else if !e.Found.Framework {
			got = append(got, e.Found.Name.Name)
		}
	}
	if want := []string{"Gone rejects 0", "Lib", "Old rejects 1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDemands(t *testing.T) {
	asker := func(name string, major uint16) *Node {
		return &Node{Name: AssemblyName{Name: name}, References: []Edge{
			{Wanted: AssemblyName{Name: "Json", Version: Version{major}}},
			{Wanted: AssemblyName{Name: "Log", Version: Version{1}}},
			{Wanted: AssemblyName{Name: "System.Runtime", Version: Version{major}}, Found: &Node{Framework: true}},
		}}
	}
	a, b, c := asker("A", 13), asker("B", 9), asker("C", 13)
	got := (&Graph{Assemblies: []*Node{a, b, c}}).Demands()
	if want := []Demand{{"Json", []VersionDemand{{Version{9}, []*Node{b}}, {Version{13}, []*Node{a, c}}}}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

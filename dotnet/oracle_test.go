package dotnet

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestAgainstCecil(t *testing.T) {
	oracle := testbed.CecilOracle(t)
	sdk, d := testbed.DotnetSDK(t)
	t.Run("lines", func(t *testing.T) {
		f := newFixture(t)
		for _, path := range []string{filepath.Join(f.works, "App.dll"), filepath.Join(f.works, "Gone.dll"), oracle} {
			if got, want := listLines(t, path), testbed.Output(t, d.Command(oracle, "lines", path)); got != want || got == "" {
				t.Errorf("%s: got\n%s\nwant\n%s", path, got, want)
			}
		}
	})
	compare := func(name, root, framework string, soak bool) {
		t.Run(name, func(t *testing.T) {
			if soak {
				testbed.Soak(t)
			}
			compareReferences(t, testbed.Output(t, d.Command(oracle, "list", root, "--search", framework)), root, framework)
		})
	}
	for _, major := range testbed.DotnetVersions {
		framework := testbed.NeedDotnet(t, major).Framework
		compare(fmt.Sprint("framework ", major), framework, framework, major != d.Major)
	}
	compare("SDK", sdk, d.Framework, true)
}

// listLines writes sequence points as the oracle does.
func listLines(t *testing.T, path string) string {
	m := must(Load(path, Options{Symbols: true, Warn: func(err error) { t.Fatal(err) }}))
	var text strings.Builder
	for row := range m.Metadata.Rows(metadata.MethodDef) {
		method := metadata.MethodDef.Token(row + 1)
		for _, p := range must(m.Symbols().SequencePoints(method)) {
			line := strconv.Itoa(p.Line)
			if p.Hidden() {
				line = "hidden"
			}
			fmt.Fprintf(&text, "%v\t%d\t%s\t%s\n", method, p.Offset, p.File, line)
		}
	}
	return text.String()
}

// compareReferences resolves each reference in the oracle's listing, with the
// oracle's folders, and allows only the differences that explainDifference knows.
func compareReferences(t *testing.T, listing, root, framework string) {
	files := newLibrary(Options{})
	resolvers := map[string]*Resolver{}
	var m *Module
	outcomes := map[string]int{}
	for line := range strings.Lines(listing) {
		token, want, isReference := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if !isReference {
			if filepath.IsAbs(token) {
				m = must(files.load(token))
			}
			continue
		}
		dir := filepath.Dir(m.Path)
		if resolvers[dir] == nil {
			resolvers[dir] = &Resolver{library: files}
			for above := dir; strings.HasPrefix(above, root); above = filepath.Dir(above) {
				resolvers[dir].add(above)
			}
			resolvers[dir].add(framework)
		}
		reference := metadata.Token(must(strconv.ParseUint(token, 0, 32)))
		outcome := explainDifference(resolvers[dir], m, reference, want)
		if outcomes[outcome]++; outcome == "" && outcomes[outcome] < 20 {
			got := describeOutcome(resolvers[dir].ResolveToken(m, reference))
			t.Errorf("%s: %s: got %s, and Cecil %s", m.Path, must(m.Metadata.Describe(reference)), got, want)
		}
	}
	if t.Log(outcomes); outcomes["the same"] < 50000 {
		t.Error("too few references were compared")
	}
}

// explainDifference returns "" for a difference from Cecil that is not understood.
func explainDifference(r *Resolver, m *Module, reference metadata.Token, want string) string {
	resolve := func(r *Resolver) (string, error) {
		d, err := r.ResolveToken(m, reference)
		if d.Module == nil {
			return "-", err
		}
		return fmt.Sprint(d.Module.Path, " ", d.Token), nil
	}
	got, err := resolve(r)
	if got == want {
		return "the same"
	}
	// TestRuntimeThrowsAsPredicted shows that the runtime refuses these two.
	if e, ok := errors.AsType[*MissingError](err); ok && slices.Contains(e.Similar, e.Reference) {
		return "Cecil takes two assemblies' types of one name for the same"
	}
	if e, ok := errors.AsType[*ResolveError](err); ok && len(e.Rejected) > 0 && e.Rejected[0].TooLow {
		return "Cecil accepts too low a version"
	}
	// The runtime binds a name to one file. Cecil starts again from the folder of
	// each assembly that it passes through, and so may end in another copy.
	path := want[:max(strings.LastIndexByte(want, ' '), 0)]
	preferring := &Resolver{library: r.library}
	preferring.add(filepath.Dir(path))
	preferring.add(r.Directories()...)
	if got, _ := resolve(preferring); got == want && path != "" {
		return "Cecil ends in another copy"
	}
	return ""
}

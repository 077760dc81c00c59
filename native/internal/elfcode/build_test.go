package elfcode_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/native/internal/elfcode"
)

func needHost(t testing.TB) {
	t.Helper()
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		testbed.Inapplicable(t, "the compilers are named as on x86-64 Linux")
	}
}

// build compiles with a command such as "gcc -O2 -shared", and returns the output's path.
func build(t testing.TB, command string, inputs ...string) string {
	t.Helper()
	needHost(t)
	words := strings.Fields(command)
	for _, word := range words {
		if linker, ok := strings.CutPrefix(word, "-fuse-ld="); ok {
			testbed.Need(t, strings.Replace("ld."+linker, "lld", "lld-19", 1))
		}
		if word == "--target=aarch64-linux-gnu" {
			testbed.Need(t, "aarch64-linux-gnu-gcc")
		}
	}
	return testbed.Compile(t, words[0], "out", slices.Concat(inputs, words[1:])...)
}

// buildText compiles one source file, whose name says its language.
func buildText(t testing.TB, command, name, text string) string {
	t.Helper()
	return build(t, command, testbed.Write(t, t.TempDir(), name, text))
}

func open(t testing.TB, path string) *code.Source {
	t.Helper()
	s, err := elfcode.Open(path, testbed.Read(t, path), elfcode.Options{Path: path})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func compare(t testing.TB, a, b *code.Source, facets code.Facets) *diff.Result {
	t.Helper()
	r, err := diff.Sources(a, b, diff.Options{Facets: facets, Details: true})
	if err != nil {
		t.Fatal(err)
	}
	// What the summary calls changed, the listing must show.
	for _, c := range slices.Concat(r.Functions, r.Data) {
		if c.Status != diff.Changed {
			continue
		}
		detail, err := c.Detail()
		if err != nil {
			t.Fatal(err)
		}
		var shown code.Facets
		for _, section := range detail.Sections {
			if slices.ContainsFunc(section.Rows, func(r diff.Row) bool { return r.Op != diff.Equal }) {
				shown |= section.Facet.Set()
			}
		}
		if shown != c.Facets {
			t.Errorf("%s changed in %q, but its listing shows %q", c.Name, c.Facets, shown)
		}
	}
	return r
}

// summary gives a result as sorted entries: "changed f code", "data added x".
func summary(r *diff.Result) string {
	var lines []string
	for prefix, changes := range map[string][]diff.Change{"": r.Functions, "data ": r.Data} {
		for _, c := range changes {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s%s %s %s", prefix, c.Status, c.Name, c.Facets)))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

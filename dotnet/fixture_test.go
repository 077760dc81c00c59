package dotnet

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// The compiler is slow to start, so all tests share one build.
var built struct {
	sync.Once
	dir, works, broken string
}

func TestMain(m *testing.M) {
	// What is installed on this machine must not decide a test.
	os.Unsetenv("DOTNET_ROLL_FORWARD")
	m.Run()
	if built.dir != "" {
		os.RemoveAll(built.dir)
	}
}

// A fixture is a test's own copy of the two folders of testbed.BrokenApp.
type fixture struct {
	works, broken string
	testbed.Dotnet
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	_, d := testbed.DotnetSDK(t)
	built.Do(func() {
		built.dir = must(os.MkdirTemp("", "sonde-dotnet"))
		built.works, built.broken = testbed.BrokenApp(t, built.dir)
	})
	if built.works == "" {
		t.Fatal("the fixture could not be built")
	}
	dir := t.TempDir()
	succeed(t, os.CopyFS(dir, os.DirFS(built.dir)))
	return fixture{filepath.Join(dir, "works"), filepath.Join(dir, "broken"), d}
}

func (f fixture) check(t *testing.T, paths ...string) *Report {
	t.Helper()
	report, err := Check(paths, Environment{DotnetRoot: f.Root})
	succeed(t, err)
	return report
}

// run returns what the real runtime throws for each of the application's cases.
func (f fixture) run(t *testing.T, dir string) map[string]string {
	t.Helper()
	outcomes := map[string]string{}
	for line := range strings.Lines(testbed.Output(t, f.Command(filepath.Join(dir, "App.dll")))) {
		name, outcome, _ := strings.Cut(strings.TrimSpace(line), " ")
		outcomes[name] = outcome
	}
	return outcomes
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

// summary gives each problem as its kind and the first word of its reference.
func summary(r *Report) string {
	var lines []string
	for _, p := range r.Problems {
		name, _, _ := strings.Cut(p.Reference, ",")
		lines = append(lines, string(p.Kind)+" "+name)
	}
	return strings.Join(slices.Concat(lines, r.Errors), "; ")
}

func copyFile(t *testing.T, from, dir, name string) string {
	t.Helper()
	return testbed.Write(t, dir, name, string(testbed.Read(t, from)))
}

// tokenOf returns the row of a table whose description contains text.
func tokenOf(t *testing.T, m *Module, table metadata.Table, text string) metadata.Token {
	t.Helper()
	for row := range m.Metadata.Rows(table) {
		if description, _ := m.Metadata.Describe(table.Token(row + 1)); strings.Contains(description+"$", text) {
			return table.Token(row + 1)
		}
	}
	t.Fatalf("%s has no %v like %q", m.Path, table, text)
	return 0
}

// lineOf returns the line of App.cs that has a case.
func lineOf(t *testing.T, name string) int {
	t.Helper()
	before, _, _ := strings.Cut(string(testbed.Read(t, testbed.Workload(t, "dotnet", "broken", "App.cs"))), " "+name+"()")
	return strings.Count(before, "\n") + 1
}

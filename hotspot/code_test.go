//go:build linux

package hotspot_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// repeatable has the settings that the manual gives.
var repeatable = []string{"-Xbatch", "-Xmx256m", "-XX:-UseCodeCacheFlushing"}

// fixedClassSpace is what the manual adds for arm64. Releases before 14 have no need of it.
var fixedClassSpace = map[string][]string{"arm64": {"-XX:+IgnoreUnrecognizedVMOptions", "-XX:+UnlockDiagnosticVMOptions", "-XX:ArchiveRelocationMode=0"}}[runtime.GOARCH]

func compiledCode(t *testing.T, source string) *code.Source {
	t.Helper()
	s, err := openJVM(t, open(t, source).Target).Code()
	check(t, err)
	expect(t, len(s.Skipped) == 0 && len(s.Warnings) == 0, "skipped %v, warnings %q", s.Skipped, s.Warnings)
	return s
}

func compare(t *testing.T, a, b *code.Source) *diff.Result {
	t.Helper()
	r, err := diff.Sources(a, b, diff.Options{Facets: code.AllFacets})
	check(t, err)
	return r
}

// salted reports whether a method may truly differ between runs: the JDK gives its
// immutable collections a random order, which the compilers fold in.
func salted(c diff.Change) bool { return strings.HasPrefix(c.Name, "java.util.ImmutableCollections") }

// TestOneChangedConstant compares two runs, each at its own addresses, of programs
// that differ in one number.
func TestOneChangedConstant(t *testing.T) {
	source := string(testbed.Read(t, testbed.Workload(t, "hotspot", "Repeat.java")))
	// Both runs have one class path, since the JDK hashes it, and its maps would get another profile.
	root, classPath := t.TempDir(), t.TempDir()
	build := func(number string) string {
		file := testbed.Write(t, root, number+"/Repeat.java", strings.Replace(source, "1234567", number, 1))
		testbed.AnyJava(t, 8).Run("javac", "-g", file)
		return filepath.Dir(file)
	}
	original, changed := build("1234567"), build("1234569")
	for i, c := range []struct {
		release int
		options string
	}{
		{8, "-XX:+UseParallelGC"}, {17, "-XX:+UseG1GC"}, {25, "-XX:+UseZGC -XX:+UseCompactObjectHeaders"},
		{11, "-XX:+UseSerialGC"}, {21, "-XX:+UseShenandoahGC"}, {21, "-XX:+UseG1GC -XX:-UseCompressedOops"}, {25, "-XX:+UseG1GC"}, {17, "-XX:+UseZGC"},
	}[:testbed.Rounds(3, 8)] {
		t.Run(fmt.Sprint(c.release, c.options), func(t *testing.T) {
			jdk, args := testbed.Java(t, c.release), slices.Concat(repeatable, fixedClassSpace, testbed.LogCompilations, strings.Fields(c.options), []string{"Repeat"})
			run := func(build string) (*testbed.Program, *code.Source) {
				testbed.Write(t, classPath, "Repeat.class", string(testbed.Read(t, filepath.Join(build, "Repeat.class"))))
				program := jdk.Start(classPath, args...)
				// On its way from saying "ready" to waiting, it may have more compiled.
				target := open(t, program.Arg()).Target
				testbed.Eventually(t, "main reads its input", func() bool {
					call := threadNamed(t, dump(t, target), "main").Syscall
					return call != nil && call.Name == "read" && call.Args[0] == 0
				})
				s := compiledCode(t, program.Arg())
				logged := testbed.CompiledMethods(program)
				expect(t, len(s.Symbols) == logged, "%d methods, where the JVM has logged %d", len(s.Symbols), logged)
				return program, s
			}
			first, before := run(original)
			_, after := run(changed)
			r := compare(t, before, after)
			t.Logf("%d and %d methods, %d the same", len(before.Symbols), len(after.Symbols), r.Same)
			expect(t, 2*(r.Same+len(r.Functions))+len(r.Skipped) == len(before.Symbols)+len(after.Symbols), "some methods are not accounted for: %+v", r)
			var own, others []string
			for _, f := range slices.DeleteFunc(r.Functions, salted) {
				if strings.HasPrefix(f.Name, "Repeat") && f.Status == diff.Changed && f.Facets.Has(code.Code) {
					own = append(own, f.Name[:strings.Index(f.Name, "(")])
				} else {
					others = append(others, fmt.Sprint(f.Name, f.Status, f.Facets, f.Reason))
				}
			}
			slices.Sort(own)
			own = slices.DeleteFunc(slices.Compact(own), func(name string) bool { return name == "Repeat.main" }) // if it was compiled
			expect(t, slices.Equal(own, []string{"Repeat.inlinesScale", "Repeat.scale"}), "changed: %q", own)
			// From 9 on, the salt also decides the order in which the JDK starts, and so some profiles.
			exact := len(others) == 0 && len(r.Skipped) == 0
			expect(t, r.Same > 300 && (exact || c.release > 8 && len(others) <= r.Same/100), "%d the same, but not %q and %v", r.Same, others, r.Skipped)
			checkFacets(t, before)

			// A core lacks the tables of a ZGC that has yet to move an object.
			if i == 0 || strings.Contains(c.options, "ZGC") {
				r = compare(t, before, compiledCode(t, first.Crash(syscall.SIGABRT)))
				expect(t, !r.Differs() && r.Same == len(before.Symbols), "its core differs: %+v", r.Functions)
			}
		})
	}
}

// checkFacets requires each facet of Repeat.everything to say what its source does.
func checkFacets(t *testing.T, s *code.Source) {
	i := slices.IndexFunc(s.Symbols, func(s code.Symbol) bool { return s.Name == "Repeat.everything(java.lang.String, int):c2" })
	if i < 0 {
		t.Fatal("Repeat.everything is not compiled by C2")
	}
	var f code.Function
	check(t, s.Load(i, code.AllFacets, &f))
	var text strings.Builder
	for _, ref := range f.Blocks[0].Refs {
		fmt.Fprintln(&text, "ref", ref.Target.Name)
		expect(t, ref.Target.Kind != code.Address, "not named: %+v", ref)
	}
	for _, fact := range f.Facts {
		fmt.Fprintln(&text, fact.Facet, fact.Name, fact.Value)
	}
	for _, want := range []string{
		"ref Repeat.lock\n", "ref UncommonTrapBlob", "abi deopt ", "lock($", "eh catch bci ", "gc oops ",
		"vars local double total in slot 2 of Repeat.everything(Ljava/lang/String;I)D", "boundaries line Integer.java:", "< Repeat.everything(Ljava/lang/String;I)D@13",
	} {
		expect(t, strings.Contains(text.String(), want), "no %q in\n%s", want, &text)
	}
	const constant = "\xc3\xf5\x28\x5c\x8f\xc2\xf9\x3f" // 1.61
	expect(t, len(f.Constants) == 1 && strings.Contains(string(f.Constants[0].Bytes), constant), "constants: %+v", f.Constants)
}

package report_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/snapshot"
)

// snapshotPairs build two sources that differ, in each world.
var snapshotPairs = map[string]func(t *testing.T) (a, b string){
	"executable": func(t *testing.T) (a, b string) { return compiledTwice(t, "gcc") },
	"arm64 library": func(t *testing.T) (a, b string) {
		return compiledTwice(t, "aarch64-linux-gnu-gcc", "-shared", "-fPIC", "-s")
	},
	"directory of an archive and text": func(t *testing.T) (a, b string) {
		a, b = compiledTwice(t, "gcc", "-c")
		for _, object := range []string{a, b} {
			testbed.Run(t, "ar", "rc", object+".a", object)
			testbed.Write(t, filepath.Dir(object), "sub/notes.txt", object)
		}
		testbed.Write(t, filepath.Dir(a), "damaged", "\x7fELF\x02\x01\x01")
		return filepath.Dir(a), filepath.Dir(b)
	},
	"zebin": func(t *testing.T) (a, b string) {
		write := func(name string) string {
			return testbed.Write(t, t.TempDir(), name, string(testbed.StoredZebin(t, name)))
		}
		return write("call.tgllp.debug"), write("saxpy.tgllp")
	},
	"assembly": func(t *testing.T) (a, b string) {
		build := func(n int) string {
			dir := t.TempDir()
			source := testbed.Write(t, dir, "A.cs", fmt.Sprintf(`public class A { public int f%d;
				public static string F(int x) { try { return "a%[1]d" + 7 / x; } catch { return null; } }
				public static int G(int x) => x * %[1]d; public static int H() => G(1); }`, n))
			return testbed.NeedDotnet(t, 10).Library(t, filepath.Join(dir, "A.dll"), source)
		}
		return build(3), build(5)
	},
	"HotSpot": func(t *testing.T) (a, b string) {
		jdk := testbed.AnyJava(t, 21)
		classes := jdk.Compile("Target")
		start := func(inline string) string {
			return jdk.Start(classes, "-XX:TieredStopAtLevel=1", "-Xbatch", inline, "Target", "1", "1").Arg()
		}
		return start("-XX:+Inline"), start("-XX:-Inline")
	},
	"CoreCLR": func(t *testing.T) (a, b string) {
		dotnet := testbed.NeedDotnet(t, 10)
		assembly := dotnet.Program(t, filepath.Join(t.TempDir(), "Target.dll"), testbed.Workload(t, "coreclr", "Target.cs"))
		start := func(minimal string) string {
			cmd := dotnet.Command(assembly, "1", "1")
			cmd.Env = append(cmd.Environ(), "DOTNET_TieredCompilation=0", "DOTNET_JitNoInline="+minimal, "DOTNET_JITMinOpts="+minimal)
			p := testbed.Launch(t, cmd)
			p.Await("ready")
			return p.Arg()
		}
		return start("0"), start("1")
	},
}

func compiledTwice(t *testing.T, compiler string, flags ...string) (a, b string) {
	source := testbed.Write(t, t.TempDir(), "p.c", `#include <stdio.h>
		int limits[] = {1, N};
		static __attribute__((noinline)) int pick(int x) {
			switch (x) { case 0: return puts("a"); case 1: return x * N; case 2: return limits[x - 1]; case 3: return getchar(); case 4: return 9; }
			return printf("%f", x * 0.5 * N);
		}
		int same(int x) { return pick(x) + 1; }
		int main(int argc, char **argv) { return same(argc); }`)
	build := func(n string) string {
		return testbed.Compile(t, compiler, "p", append([]string{"-O2", "-g", "-DN=" + n, source}, flags...)...)
	}
	return build("3"), build("700")
}

func shownDiff(t *testing.T, a, b *code.Source, options diff.Options) string {
	r, err := diff.Sources(a, b, options)
	if err != nil {
		return err.Error()
	}
	defer r.Close()
	var out strings.Builder
	if report.DiffJSON(&out, r) != nil || report.DiffText(&out, r, false, true) != nil {
		t.Fatal("cannot show the result")
	}
	return out.String()
}

func TestSnapshotComparesAsItsSource(t *testing.T) {
	for world, build := range snapshotPairs {
		t.Run(world, func(t *testing.T) {
			nameA, nameB := build(t)
			var sources, saved [2]*code.Source
			for i, name := range []string{nameA, nameB} {
				source, err := sonde.OpenSource(name, sonde.Options{})
				if err != nil {
					t.Fatal(err)
				}
				defer source.Close()
				var file bytes.Buffer
				taken, err := snapshot.Take(source)
				if err == nil {
					_, err = taken.WriteTo(&file)
				}
				if sources[i] = source; err == nil {
					saved[i], err = snapshot.Open(source.Name, file.Bytes())
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			if r, err := diff.Sources(saved[0], sources[1], diff.Options{}); err != nil || len(r.Functions) == 0 {
				t.Fatalf("the two sides do not differ (%v)", err)
			}

			random := rand.New(rand.NewPCG(1, 2))
			for round := range testbed.Rounds(4, 40) {
				options := diff.Options{Details: true, Facets: 1 + code.Facets(random.IntN(int(code.AllFacets)))}
				if round < 2 {
					options.Facets = []code.Facets{code.Behaviour, code.AllFacets}[round]
				}
				other := min(1, (round+1)%3) // now and then, against itself
				want := shownDiff(t, sources[0], sources[other], options)
				if got := shownDiff(t, saved[0], [2]*code.Source{sources[other], saved[other]}[round%2], options); got != want {
					t.Fatalf("with the facets %s, the snapshot gives\n%.3000s\nand its source\n%.3000s", options.Facets, got, want)
				}
			}
		})
	}
}

func TestSnapshotOfProcessIsPrivate(t *testing.T) {
	if runtime.GOOS != "linux" {
		testbed.Inapplicable(t, "needs Linux")
	}
	source := testbed.Write(t, t.TempDir(), "p.c", "#include <stdio.h>\nint main(void) { puts(\"ready\"); fflush(stdout); return getchar(); }")
	file := testbed.Write(t, t.TempDir(), "x.snap", "readable by all")
	if _, err := sonde.SaveSnapshot(testbed.Start(t, testbed.Compile(t, "gcc", "p", source)).Arg(), file, sonde.Options{}); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 {
		t.Errorf("the snapshot is %v (%v)", info.Mode(), err)
	}
}

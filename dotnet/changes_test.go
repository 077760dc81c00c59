package dotnet

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// A change is two versions of a library, and code that uses it.
type change struct{ before, after, declarations, statements string }

var choice = regexp.MustCompile(`«(\d:)?([^»]*)»`)

// variant takes the given option of some choices, which are known by their
// number or their text's position, and the first of the others.
func variant(library string, options map[string]int) string {
	position := 0
	return choice.ReplaceAllStringFunc(library, func(text string) string {
		position++
		m := choice.FindStringSubmatch(text)
		if m[1] == "" {
			m[1] = fmt.Sprint(position)
		}
		return strings.Split(m[2], "|")[options[m[1]]]
	})
}

// allChanges pairs each use in testdata/changes.txt with each single change to its
// library, and with some random sets of them.
func allChanges(t *testing.T, random *rand.Rand) (changes []change) {
	paragraphs := strings.Split(string(testbed.Read(t, "testdata/changes.txt")), "\n\n")
	for _, paragraph := range paragraphs[2:] {
		parts := strings.Split(strings.TrimSpace(paragraph), "\n> ")
		var variants []map[string]int
		counts, names := map[string]int{}, []string{}
		for i, m := range choice.FindAllStringSubmatch(parts[0], -1) {
			if m[1] == "" {
				m[1] = fmt.Sprint(i + 1)
			}
			if counts[m[1]] == 0 {
				counts[m[1]], names = strings.Count(m[2], "|")+1, append(names, m[1])
				for option := 1; option < counts[m[1]]; option++ {
					variants = append(variants, map[string]int{m[1]: option})
				}
			}
		}
		for range len(variants) / 2 {
			several := map[string]int{}
			for range 3 {
				name := names[random.IntN(len(names))]
				several[name] = random.IntN(counts[name])
			}
			variants = append(variants, several)
		}
		for _, options := range variants {
			for _, use := range parts[1:] {
				declarations, statements, ok := strings.Cut(use, " ==> ")
				if !ok {
					declarations, statements = "", use
				}
				changes = append(changes, change{variant(parts[0], nil), variant(parts[0], options), declarations, statements})
			}
		}
	}
	return changes
}

const changesMain = `
namespace System.Runtime.CompilerServices { class IgnoresAccessChecksToAttribute(string name) : Attribute {} }
static class Driver {
	public static void Keep(object o) {}
	public static object Any() => "";
	public static object None() => null;
	static void Main() {
		for (int i = 0; typeof(Driver).Assembly.GetType($"Case{i}.Use") is Type use; i++) {
			try { use.GetMethod("Run").Invoke(null, null); Console.WriteLine("ok"); }
			catch (Exception e) { Console.WriteLine(e.GetBaseException().GetType().Name); }
		}
	}
}`

// queueChanges puts each change in a namespace of one library and one application,
// and returns the file that will say what each throws.
func queueChanges(t *testing.T, batch *testbed.Batch, dir, libraryAttribute, appAttribute string, changes []change) string {
	const usings = "using System; using System.Collections.Generic; using System.Runtime.CompilerServices;\n"
	var before, after, app strings.Builder
	for i, c := range changes {
		fmt.Fprintf(&before, "namespace Case%d { %s }\n", i, c.before)
		fmt.Fprintf(&after, "namespace Case%d { %s }\n", i, c.after)
		fmt.Fprintf(&app, "namespace Case%d { %s static class Use { public static void Run() { %s } } }\n", i, c.declarations, c.statements)
	}
	first := batch.Compile(t, t.TempDir(), "Lib", usings+before.String())
	batch.Compile(t, dir, "Lib", usings+libraryAttribute+after.String())
	return batch.Run(batch.Compile(t, dir, "App", "using static Driver; "+usings+appAttribute+app.String()+changesMain, first))
}

func TestGeneratedChangesFailAsPredicted(t *testing.T) {
	_, d := testbed.DotnetSDK(t)
	random := rand.New(rand.NewPCG(7, 7))
	all := allChanges(t, random)
	var batch testbed.Batch
	type round struct {
		library, app, dir, output string
		changes                   []change
	}
	rounds := []round{
		{},
		{library: `[assembly: InternalsVisibleTo("APP")]`},
		{library: `[assembly: InternalsVisibleTo("Other")]`, app: `[assembly: IgnoresAccessChecksTo("Other")]`},
		{app: `[assembly: IgnoresAccessChecksTo("Lib")]`},
	}
	for i := range rounds {
		r := &rounds[i]
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		count := [...]int{testbed.Rounds(400, len(all)), testbed.Rounds(100, len(all)), testbed.Rounds(40, 400), testbed.Rounds(100, len(all))}[i]
		r.changes, r.dir = slices.Clone(all[:count]), t.TempDir()
		r.output = queueChanges(t, &batch, r.dir, r.library, r.app, r.changes)
	}
	batch.Do(t)
	for _, r := range rounds {
		predicted := map[string]string{}
		for _, p := range must(Check([]string{filepath.Join(r.dir, "App.dll")}, Environment{DotnetRoot: d.Root})).Problems {
			for _, use := range p.UsedBy {
				name, _, _ := strings.Cut(use.Method+use.Declaration, ".")
				predicted[name] = fmt.Sprint(p.Kind, " ", p.Reference, p.Notes)
			}
		}
		outcomes, failures := strings.Fields(string(testbed.Read(t, r.output))), 0
		if len(outcomes) != len(r.changes) {
			t.Fatalf("%d of %d cases ran: %q", len(outcomes), len(r.changes), outcomes[max(len(outcomes)-1, 0):])
		}
		for i, c := range r.changes {
			problem := predicted[fmt.Sprint("Case", i)]
			if outcomes[i] != "ok" {
				failures++
			}
			if (outcomes[i] == "ok") != (problem == "") {
				t.Errorf("%s%s the runtime gives %s, and sonde %q, for %s %s with %q", r.library, r.app, outcomes[i], problem, c.declarations, c.statements, c.newLines())
			}
		}
		if t.Logf("%s%s: %d changes, of which %d fail", r.library, r.app, len(outcomes), failures); failures == 0 {
			t.Error("no change fails")
		}
	}
	t.Run("damaged", func(t *testing.T) { checkDamaged(t, random, rounds[2].dir, Environment{DotnetRoot: d.Root}) })
}

// checkDamaged changes bytes at random, which may give any error or problem, but no panic.
func checkDamaged(t *testing.T, random *rand.Rand, dir string, env Environment) {
	want, noticed := summary(must(Check([]string{dir}, env))), 0
	for round := range testbed.Rounds(60, 1500) {
		name := [...]string{"App.dll", "Lib.dll"}[round%2]
		sound := testbed.Read(t, filepath.Join(dir, name))
		data := slices.Clone(sound)
		for range 20 {
			data[random.IntN(len(data))] = byte(random.IntN(64))
		}
		testbed.Write(t, dir, name, string(data))
		if r, err := Check([]string{dir}, env); err != nil || summary(r) != want {
			noticed++
		}
		testbed.Write(t, dir, name, string(sound))
	}
	if noticed == 0 {
		t.Error("no damage changed the report")
	}
}

func (c change) newLines() []string {
	return slices.DeleteFunc(strings.Split(c.after, "\n"), func(line string) bool { return slices.Contains(strings.Split(c.before, "\n"), line) })
}

func TestEachRuleHasItsKind(t *testing.T) {
	_, d := testbed.DotnetSDK(t)
	dir, library := t.TempDir(), string(testbed.Read(t, "testdata/Lib.cs"))
	var batch testbed.Batch
	first := batch.Compile(t, t.TempDir(), "Lib", "#define V1\n"+library)
	batch.Compile(t, dir, "Lib", library)
	app := batch.Compile(t, dir, "App", string(testbed.Read(t, "testdata/App.cs")), first)
	output := batch.Run(app)
	batch.Do(t)
	var got []string
	for _, p := range must(Check([]string{app}, Environment{DotnetRoot: d.Root})).Problems {
		got = append(got, fmt.Sprint(p.Kind, " ", p.Reference))
	}
	slices.Sort(got)
	want := []string{
		"abstract L.ToAbs", "constraint L.G`1<int32>", "constraint int32 L.C.Gen<int32>()",
		"inaccessible L.Hidden", "inaccessible instance int32 L.C.Priv()", "inaccessible instance void L.C.set_Prop(int32)", "inaccessible int32 L.C.PF",
		"kind-mismatch L.ToStruct", "sealed L.Sealable", "static-mismatch int32 L.SF.F",
		"unimplemented instance int32 L.Ab.B()", "unimplemented instance int32 L.I.B()",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %#v", got)
	}
	if outcomes := string(testbed.Read(t, output)); strings.Count(outcomes, "Exception\n") != len(want) {
		t.Errorf("the runtime gives\n%s", outcomes)
	}
}

package ilcode

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compare(a, b string, facets code.Facets) *diff.Result {
	return must(diff.Sources(must(Open(must(os.ReadFile(a)), a)), must(Open(must(os.ReadFile(b)), b)), diff.Options{Facets: facets}))
}

// changes gives each change as its name without parameters, its status and its facets.
func changes(r *diff.Result) []string {
	var lines []string
	for _, c := range slices.Concat(r.Functions, r.Data) {
		name, _, _ := strings.Cut(c.Name[1:], "(")
		lines = append(lines, strings.TrimSpace(fmt.Sprint(c.Name[:1], name, " ", c.Status, " ", c.Facets, c.Reason)))
	}
	slices.Sort(lines)
	return lines
}

func TestRebuilds(t *testing.T) {
	_, d := testbed.DotnetSDK(t)
	build := func(flags ...string) string {
		resource := "-resource:" + testbed.Write(t, t.TempDir(), "motto.txt", "open all hours")
		return d.Library(t, filepath.Join(t.TempDir(), "Shop.dll"), append(flags, resource, testbed.Workload(t, "dotnet", "rebuilt", "Shop.cs"))...)
	}
	base, moved := build(), build("-d:MOVED")

	t.Run("moved", func(t *testing.T) {
		if r := compare(base, moved, code.Behaviour); !slices.Equal(changes(r), []string{orderName + " changed data"}) || r.Same < 60 {
			t.Errorf("got %q and %d the same", changes(r), r.Same)
		}
		if bytes.Contains(testbed.Read(t, moved), []byte("<Later>d__5")) || !bytes.Contains(testbed.Read(t, base), []byte("<Later>d__5")) {
			t.Error("the fixture no longer renumbers")
		}
		if got := changes(compare(base, moved, code.AllFacets)); !slices.Contains(got, "Acme.Plain.Hello changed boundaries") {
			t.Errorf("with debug information: got %q", got)
		}
	})
	t.Run("changed", func(t *testing.T) {
		got := changes(compare(base, build("-d:MOVED,CHANGED"), code.Behaviour))
		want := []string{
			orderName + " changed data",
			"<PrivateImplementationDetails> changed data",
			"Acme.ChangedConstant changed data",
			"Acme.ChangedFieldOrder changed data",
			"Acme.ChangedOffset changed data",
			"Acme.Shop+<>c changed data",
			"Acme.Shop+<>c.<ChangedLambda>b__23_0 changed code",
			"Acme.Shop+<>c.<ChangedLambdaCount>b__28_0 added",
			"Acme.Shop.ChangedArray changed data",
			"Acme.Shop.ChangedAttribute changed abi",
			"Acme.Shop.ChangedCallee changed code",
			"Acme.Shop.ChangedDefault changed abi",
			"Acme.Shop.ChangedHandler changed eh",
			"Acme.Shop.ChangedLambdaCount changed code,abi",
			"Acme.Shop.ChangedLambdaOrder changed code",
			"Acme.Shop.ChangedLiteral changed data",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
	t.Run("every byte counts", func(t *testing.T) { changeEachByte(t, testbed.Read(t, base), testbed.Rounds(1500, 1<<30)) })
}

func TestCounters(t *testing.T) {
	for name, want := range map[string]string{
		"<Main>b__3_0": "<Main>b__#", "<>c__DisplayClass12_1`2": "<>c__DisplayClass#`2", "<Get2>d__7": "<Get2>d__#",
		"<Go>g__Step2|4_1": "<Go>g__Step2|#", "<<Go>b__4_0>d": "<<Go>b__#>d", "<12>__Parse": "<#>__Parse", "<>c__3`1": "<>c__#`1",
		"<Go>m__1A": "<Go>m__#", "_Lambda$__3-0": "_Lambda$__#", "VB$StateMachine_4_Go": "VB$StateMachine_#_Go", "go@12-3": "go@#",
		"<App>F" + strings.Repeat("A1", 32) + "__Hidden": "<App>F#__Hidden",
		"Base64": "", "<Size2>k__BackingField": "", "<>c": "", "<i>5__2": "", "<>m__Finally1": "", "IList<T>.Item2": "",
	} {
		got := ""
		if before, after, ok := splitCounter(name); ok {
			got = before + "#" + after
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestLiteralsKeepLoneSurrogates(t *testing.T) {
	for utf16, want := range map[string]string{"a\x00\xe9\x00": "aé", "\x3d\xd8\x00\xde": "😀", "\x3d\xd8a\x00": "\xed\xa0\xbda", "\xfd\xff": "\ufffd"} {
		if got := string(appendUTF16(nil, []byte(utf16))); got != want {
			t.Errorf("%q: got %q, want %q", utf16, got, want)
		}
	}
}

func TestInstructionText(t *testing.T) {
	for encoded, want := range map[string]string{
		"\x1f\xfe": "ldc.i4.s   -2", "\x11\xc8": "ldloc.s    200", "\xfe\x0c\x00\x80": "ldloc      32768", "\xfe\x01": "ceq",
		"\x22\x00\x00\xc0\x3f": "ldc.r4     1.5", "\x2b\xfe": "br.s       IL_0010", "\x24": ".byte 0x24",
		"\x45\x02\x00\x00\x00\x00\x00\x00\x00\xf3\xff\xff\xff": "switch     (IL_001d, IL_0010)",
	} {
		set := code.Lookup(CIL)
		if got := string(set.AppendText(nil, []byte(encoded), 0x10, nil)); got != want || set.Scan([]byte(encoded), 0x10).Len != len(encoded) {
			t.Errorf("% x: got %q, want %q", encoded, got, want)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add([]byte("MZ"))
	if os.Getenv("SONDE_SOAK") != "" {
		f.Add(testbed.Read(f, filepath.Join(testbed.NeedDotnet(f, 10).Framework, smallCompiled)))
	}
	f.Fuzz(func(_ *testing.T, data []byte) {
		if s, err := Open(data, ""); err == nil {
			for i := range s.Symbols {
				_ = s.Load(i, code.AllFacets, new(code.Function))
			}
		}
	})
}

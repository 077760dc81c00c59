package elfcode_test

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/native/internal/elfcode"
	"github.com/sonde-tools/sonde/snapshot"
)

const (
	gccARM64   = "aarch64-linux-gnu-gcc -fno-section-anchors"
	clangARM64 = "clang-19 --target=aarch64-linux-gnu -fuse-ld=lld"
)

// The first few run always, and all of them in a soak.
var modes = []string{
	"gcc",
	"gcc -fno-pie -no-pie -fuse-ld=gold",
	"gcc -c",
	"gcc -s",
	"clang-19 -fPIC -shared -fuse-ld=lld",
	gccARM64 + " -fPIC -shared",
	clangARM64,
	"gcc -mcmodel=large",

	"gcc -fPIC -shared",
	"gcc -fno-pie -no-pie",
	"gcc -fno-pie -no-pie -s",
	"gcc -static",
	"gcc -c -fPIC -ffunction-sections -fdata-sections",
	"gcc -fno-plt -fcf-protection -Wl,-z,now,-z,pack-relative-relocs",
	"gcc -fPIC -shared -mtls-dialect=gnu2",
	"gcc -fPIC -shared -ftls-model=initial-exec",
	"gcc -fPIC", // whose thread-local sequences the linker relaxes
	"gcc -fno-asynchronous-unwind-tables",
	"clang-19 -fuse-ld=lld",
	"clang-19 -fuse-ld=lld -s",
	"clang-19 -fno-pie -no-pie",
	"clang-19 -c",
	gccARM64,
	gccARM64 + " -fno-pie -no-pie",
	gccARM64 + " -c",
	gccARM64 + " -static",
	gccARM64 + " -fPIC",
	gccARM64 + " -s",
	clangARM64 + " -fPIC -shared",
	"clang-19 --target=aarch64-linux-gnu -c",
	"gcc -mcmodel=large -fPIC -shared -fuse-ld=gold",
	"gcc -mcmodel=large -fno-pie -no-pie",
	"gcc -mcmodel=medium -mlarge-data-threshold=0",
	"clang-19 -mcmodel=large -Wl,-z,now",
	"clang-19 -mcmodel=large -fPIC -shared -fuse-ld=lld",
	gccARM64 + " -mcmodel=large -fno-pie -no-pie",
	clangARM64 + " -mcmodel=large -fno-pie -no-pie",
}

func TestGeneratedPair(t *testing.T) {
	pair := testbed.GeneratePair(t, testbed.Rounds(44, 200), 1)
	want := map[string]diff.Status{pair.Expected.Added[0]: diff.Added, pair.Expected.Removed[0]: diff.Removed}
	for name := range pair.Expected.Changed {
		want[name] = diff.Changed
	}
	for _, mode := range modes[:testbed.Rounds(8, len(modes))] {
		t.Run(mode, func(t *testing.T) {
			path := build(t, mode+" -O2", pair.A)
			checkListing(t, path)
			a, moved, changed := open(t, path), open(t, build(t, mode+" -O2", pair.Moved)), open(t, build(t, mode+" -O2", pair.Changed))
			if r := compare(t, a, moved, 0); r.Differs() || r.Same < 44 {
				t.Errorf("moved: %d the same, and %s", r.Same, summary(r))
			}
			r := compare(t, a, changed, 0)
			checkSnapshot(t, a, changed, r)
			if strings.HasSuffix(mode, " -s") || strings.HasPrefix(mode, gccARM64+" -mcmodel=large") {
				// Each change is one row. With no names, turning to another variable can read
				// as a change of data, and so does a number in a pool outside its function.
				const toVariables = 2
				if n := len(r.Functions); n < len(want)-toVariables || n > len(want) || n+len(r.Data) < len(want) {
					t.Errorf("changed: %s", summary(r))
				}
				return
			}
			got := map[string]diff.Status{}
			for _, c := range r.Functions {
				got[c.Name] = c.Status
				switch kind := pair.Expected.Changed[c.Name]; kind {
				case "string", "string-tail":
					if c.Facets != code.Data.Set() {
						t.Errorf("%s: a changed %s is under %q", c.Name, kind, c.Facets)
					}
				case "immediate", "call-target", "tail-call-target", "global", "function-pointer", "tls", "cold":
					if c.Facets != code.Code.Set() {
						t.Errorf("%s: a changed %s is under %q", c.Name, kind, c.Facets)
					}
				}
			}
			if !maps.Equal(got, want) || len(r.Data) > 0 {
				t.Errorf("changed: got %s\nwant %v", summary(r), want)
			}
		})
	}
}

// checkListing checks that ListOnly gives the same functions.
func checkListing(t *testing.T, path string) {
	t.Helper()
	listed, err := elfcode.Open(path, testbed.Read(t, path), elfcode.Options{Path: path, ListOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	defer listed.Close()
	functions := func(s *code.Source) []code.Symbol {
		return slices.DeleteFunc(slices.Clone(s.Symbols), func(s code.Symbol) bool { return s.Datum })
	}
	if got, want := functions(listed), functions(open(t, path)); !slices.Equal(got, want) {
		t.Errorf("%d functions are listed, not these %d", len(got), len(want))
	}
}

// checkSnapshot checks that a snapshot of a compares as a does.
func checkSnapshot(t *testing.T, a, b *code.Source, want *diff.Result) {
	t.Helper()
	taken, err := snapshot.Take(a)
	if err != nil {
		t.Fatal(err)
	}
	var saved bytes.Buffer
	if _, err := taken.WriteTo(&saved); err != nil {
		t.Fatal(err)
	}
	again, err := snapshot.Open("snapshot", saved.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	defer again.Close()
	got := compare(t, again, b, 0)
	if summary(got) != summary(want) || got.Same != want.Same {
		t.Errorf("the snapshot gives %s\nits source gives %s", summary(got), summary(want))
	}
	for i, c := range slices.Clip(want.Functions) {
		x, _ := c.Detail()
		if y, _ := got.Functions[i].Detail(); !reflect.DeepEqual(x, y) {
			t.Errorf("the snapshot lists %s differently", c.Name)
		}
	}
	if r := compare(t, again, a, code.AllFacets); r.Differs() {
		t.Errorf("the snapshot differs from its source: %s", summary(r))
	}
}

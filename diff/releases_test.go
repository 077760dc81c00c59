package diff_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// A tally judges the pairing of stripped files by the symbols that they had.
type tally struct {
	pairs, wrong   int // of nameless functions
	renamed        int // pairs of which neither name is on the other side, so that symbols cannot judge
	missed         int // functions that both sides have, left without a partner
	same, reported int // nameless functions that are the same by name, and those of them that are reported
}

func (t *tally) add(other tally) {
	*t = tally{t.pairs + other.pairs, t.wrong + other.wrong, t.renamed + other.renamed, t.missed + other.missed, t.same + other.same, t.reported + other.reported}
}

// A release is a file as it is, and as if stripped.
type release struct {
	named, stripped *code.Source
	keys            map[uint64][]string // of the functions at an address
	has             map[string]bool
}

func openRelease(t *testing.T, path string) release {
	named, err := sonde.OpenSource(path, sonde.Options{})
	if err != nil {
		t.Fatal(err)
	}
	stripped, err := named.Reread(code.View{Stripped: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { stripped.Close(); named.Close() })
	r := release{named, stripped, map[uint64][]string{}, map[string]bool{}}
	for _, s := range named.Symbols {
		if !s.Datum && !s.Anonymous {
			r.keys[s.Address], r.has[s.PairKey()] = append(r.keys[s.Address], s.PairKey()), true
		}
	}
	return r
}

func judge(t *testing.T, pathA, pathB string) (n tally) {
	a, b := openRelease(t, pathA), openRelease(t, pathB)
	partners, err := diff.Partners(a.stripped, b.stripped)
	if err != nil {
		t.Fatal(err)
	}
	reported := func(a, b *code.Source) map[string]bool {
		names := map[string]bool{}
		for _, c := range mustDiff(t, a, b, diff.Options{}).Functions {
			if c.Status != diff.Added {
				names[c.Name], names[c.Symbol] = true, true
			}
		}
		return names
	}
	byName, nameless := reported(a.named, b.named), reported(a.stripped, b.stripped)
	changed := map[uint64]bool{}
	for _, s := range a.named.Symbols {
		changed[s.Address] = changed[s.Address] || byName[s.Name]
	}
	for i, s := range a.stripped.Symbols {
		keys := a.keys[s.Address]
		if s.Datum || !s.Anonymous || keys == nil {
			continue
		}
		if !changed[s.Address] {
			n.same++
			if nameless[s.Name] {
				n.reported++
			}
		}
		survives := slices.ContainsFunc(keys, func(key string) bool { return b.has[key] })
		if partners[i] < 0 {
			if survives {
				n.missed++
			}
			continue
		}
		other := &b.stripped.Symbols[partners[i]]
		otherKeys := b.keys[other.Address]
		n.pairs++
		switch {
		case slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(otherKeys, key) }):
		case !survives && otherKeys != nil && !a.has[otherKeys[0]]:
			n.renamed++
		default:
			n.wrong++
			t.Logf("  wrong: %s (%d bytes) with %s (%d)", keys[0], s.Size, strings.Join(otherKeys, " "), other.Size)
		}
	}
	return n
}

// The JDK's libraries are always at hand. SONDE_RELEASES names others instead: a
// folder of folders, each with two releases as a.full and b.full, with their symbols.
func TestPairsOfRealReleases(t *testing.T) {
	var pairs [][2]string
	if dir := os.Getenv("SONDE_RELEASES"); dir != "" {
		olds, _ := filepath.Glob(filepath.Join(dir, "*", "a.full"))
		for _, old := range olds {
			pairs = append(pairs, [2]string{old, filepath.Join(filepath.Dir(old), "b.full")})
		}
	} else {
		for _, name := range []string{"libawt.so", "libjdwp.so", "libmlib_image.so", "libinstrument.so", "libjava.so"} {
			library := func(release int) string { return filepath.Join(testbed.Java(t, release).Library(), "..", "..", name) }
			pairs = append(pairs, [2]string{library(17), library(21)})
		}
	}
	var all tally
	for _, pair := range pairs {
		n := judge(t, pair[0], pair[1])
		t.Logf("%s: %+v", pair[0], n)
		all.add(n)
	}
	t.Logf("in all: %+v", all)
	if all.pairs == 0 || all.wrong*200 > all.pairs || all.missed*20 > all.pairs {
		t.Errorf("of %d pairs %d are wrong and %d were missed; the limits are 0.5%% and 5%%", all.pairs, all.wrong, all.missed)
	}
}

// Nameless functions that changed pair by what they are made of, though their
// caller now takes them in another order and they have traded places.
func TestChangedNamelessFunctionsDoNotCross(t *testing.T) {
	body := func(seed byte, instructions int) *code.Function {
		var text []byte
		for i := range instructions {
			text = append(text, 0x48, 0x8b, 0x87, byte(i), seed, 0, 0) // mov disp(%rdi),%rax
		}
		return x86(0, string(text)+"\xc3")
	}
	build := func(prologue string, functions ...*code.Function) *code.Source {
		caller := x86(0, prologue+"\xe8\x00\x00\x00\x00\xe8\x00\x00\x00\x00\xe8\x00\x00\x00\x00")
		for i := range functions {
			caller.Blocks[0].Refs = append(caller.Blocks[0].Refs, ref(uint32(len(prologue)+5*i+1), 4, code.Target{Kind: code.Defined, Index: int32(i + 1)}))
		}
		s := code.NewSource("", code.AMD64, append([]*code.Function{caller}, functions...)...)
		for i := range functions {
			s.Symbols[i+1].Anonymous = true
		}
		return s
	}
	partners, err := diff.Partners(build("", body(1, 20), body(2, 90), body(3, 30)), build("\x50", body(2, 95), body(1, 22), body(4, 30)))
	if want := []int32{0, 2, 1, -1}; err != nil || !slices.Equal(partners, want) {
		t.Errorf("the partners are %v (%v), want %v", partners, err, want)
	}
}

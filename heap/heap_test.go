package heap

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sonde-tools/sonde/process"
)

func addressOf(i int) process.Addr { return process.Addr(0x7f00_0000_0000 + 4104*i) }

// graphOf builds objects 0 to n-1, of which the roots are alive. Object i takes 8*(i%7+2) bytes.
func graphOf(t rapid.TB, n int, roots []int, refs func(i int) []int) *Graph {
	var b Builder
	classes := []ClassID{b.Class(Class{Name: "Even", Fields: []string{"a", "b"}}), b.Class(Class{Name: "Odd[]"})}
	segments := []*Segment{b.Segment(), b.Segment()}
	for i := n - 1; i >= 0; i-- {
		s := segments[i/3%2]
		s.Object(addressOf(i), classes[i%2], sizeOf(i))
		for slot, target := range refs(i) {
			s.Ref(slot, addressOf(target))
		}
	}
	for _, root := range roots {
		b.Root(Root{Object: addressOf(root), Label: fmt.Sprint("root ", root)})
	}
	g, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func sizeOf(i int) uint64 { return uint64(8 * (i%7 + 2)) }

// An object retains what is no longer reachable without it.
func TestRetainedSizesAreTheDefinition(t *testing.T) {
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 40).Draw(t, "objects")
		some := rapid.SliceOfN(rapid.IntRange(0, n-1), 0, 3)
		roots, refs := some.Draw(t, "roots"), rapid.SliceOfN(some, n, n).Draw(t, "references")
		reachable := func(without int) (bytes uint64) {
			seen := map[int]bool{without: true}
			for pending := slices.Clone(roots); len(pending) > 0; pending = pending[1:] {
				if i := pending[0]; !seen[i] {
					seen[i], bytes, pending = true, bytes+sizeOf(i), append(pending, refs[i]...)
				}
			}
			return bytes
		}
		g := graphOf(t, n, roots, func(i int) []int { return refs[i] })
		for i := range n {
			r, err := Analyze(ctx, g, Options{Object: addressOf(i), Tree: true, Classes: []string{"*"}})
			if err != nil {
				t.Fatal(err)
			}
			want := reachable(-1) - reachable(i)
			if r.Bytes != reachable(-1) || r.Object.Retained != want || r.Object.Address != addressOf(i) || (len(r.Object.Paths) > 0) != (want > 0) {
				t.Fatalf("object %d is %+v of %d, want %d of %d", i, r.Object, r.Bytes, want, reachable(-1))
			}
			var owned, held uint64
			for _, o := range r.Owners {
				owned += o.Retained
			}
			for _, h := range r.Holdings {
				held += h.Bytes
			}
			if owned > r.Bytes || held != r.Bytes {
				t.Fatalf("of %d bytes, owners have %d and holdings %d", r.Bytes, owned, held)
			}
		}
	})
}

func TestDamagedListsAreRefused(t *testing.T) {
	for want, addresses := range map[string][]process.Addr{
		"two objects are at 0x10":             {16, 16},
		"no object can be at 0x12":            {18},
		"no object can be at 0x1000000000000": {1 << 48},
	} {
		var b Builder
		s, class := b.Segment(), b.Class(Class{})
		for _, addr := range addresses {
			s.Object(addr, class, 8)
		}
		if _, err := b.Build(); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// BenchmarkShapes shows that the time for each object does not grow with the heap.
func BenchmarkShapes(b *testing.B) {
	shapes := map[string]func(i, n int) []int{
		"list":   func(i, n int) []int { return []int{min(i+1, n-1)} },
		"random": func(_, n int) []int { return []int{rand.N(n), rand.N(n), rand.N(n), rand.N(n), rand.N(n), rand.N(n)} },
		// The end of a long list shares many objects with its start, which makes plain SEMI-NCA quadratic.
		"broom": func(i, n int) (refs []int) {
			if i < n/2 {
				refs = append(refs, i+1)
			}
			for leaf := n/2 + 1; leaf < n && (i == 0 || i == n/2); leaf++ {
				refs = append(refs, leaf)
			}
			return refs
		},
	}
	for name, refs := range shapes {
		for _, n := range []int{1e6, 1e7, 1e8} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for b.Loop() {
					var builder Builder
					s, class := builder.Segment(), builder.Class(Class{Name: "Node", Fields: []string{"next"}})
					builder.Root(Root{Object: 24, Label: "root"})
					for i := range n {
						s.Object(process.Addr(24*(i+1)), class, 24)
						for _, target := range refs(i, n) {
							s.Ref(0, process.Addr(24*(target+1)))
						}
					}
					g, _ := builder.Build()
					if _, err := Analyze(b.Context(), g, Options{}); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/object")
			})
		}
	}
}

package python_test

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/profile"
	"github.com/sonde-tools/sonde/stack"
)

// isPossible reports whether busy.py can be in these functions, innermost first.
func isPossible(functions []string, whole bool) bool {
	own := regexp.MustCompile(`^(seventy|twenty|ten)(_\w+)?$|^work$|^(zlib_crc32|builtin_max)$`)
	calls := strings.Join(slices.DeleteFunc(slices.Clone(functions), func(f string) bool { return !own.MatchString(f) }), " ")
	for _, family := range []string{"seventy", "twenty", "ten"} {
		short := strings.ReplaceAll(calls, family, "f")
		for _, deepest := range []string{"zlib_crc32 f_leaf f work", "zlib_crc32 f_leaf f_key builtin_max f work", "zlib_crc32 f_leaf f_items f work"} {
			// The compiler may have made a jump of a native call.
			if short != "" && (strings.HasSuffix(deepest, short) || strings.HasSuffix(strings.Replace(deepest, "builtin_max ", "", 1), short)) {
				return true
			}
		}
	}
	return !whole
}

func TestABusyThreadHasNoImpossibleStack(t *testing.T) {
	onEachBuild(t, func(t *testing.T, build string) {
		program := testbed.StartPython(t, build, "busy.py", "1", "2")
		p, err := sonde.OpenPID(program.PID, sonde.Options{NamesOnly: true})
		if err != nil {
			t.Fatal(err)
		}
		defer p.Close()
		dumps, marked, seen := testbed.Rounds(40, 1000), 0, map[string]bool{}
		for working := 0; working < dumps; {
			dump, err := p.Stack(time.Minute)
			if err != nil {
				t.Fatal(err)
			}
			if working == 0 && slices.ContainsFunc(dump.Threads, func(thread *stack.Thread) bool { return !strings.Contains(shortNames(thread), "work") }) {
				continue
			}
			working++
			for _, thread := range dump.Threads {
				hasPython := len(pythonStack(thread)) > 0
				if thread.Truncated != "" {
					marked++
				}
				if seen[shortNames(thread)] = true; !isPossible(strings.Fields(functions(thread)), hasPython || thread.Truncated == "") {
					t.Fatalf("impossible: %s (%s)", functions(thread), thread.Truncated)
				}
			}
			if hasFinding(stack.Deadlock)(dump) {
				t.Fatalf("a deadlock: %v", dump.Findings)
			}
		}
		t.Logf("%d of %d stacks are marked", marked, 2*dumps)
		if marked > dumps/2 || len(seen) < 4 {
			t.Errorf("%d of %d stacks are marked, and %d distinct", marked, 2*dumps, len(seen))
		}
	})
}

func TestAProfileFindsAKnownSplit(t *testing.T) {
	onEachBuild(t, func(t *testing.T, build string) {
		if build != "debian" {
			testbed.Soak(t)
		}
		program := testbed.StartPython(t, build, "busy.py", "20")
		counts, all, whole := map[string]int{}, 0, 0
		// With this many, chance moves no share by 3 points.
		for all < 4000 {
			p, err := sonde.Profile(t.Context(), program.Arg(), sonde.Options{NamesOnly: true}, profile.Options{Duration: time.Second, Rate: 999})
			if err != nil {
				t.Fatal(err)
			}
			whole += p.Samples - p.Truncated
			for _, s := range p.Stacks {
				for _, f := range s.Frames {
					counts[f.Function] += s.Count
				}
			}
			all = counts["seventy"] + counts["twenty"] + counts["ten"]
		}
		if whole < all/2 { // how near this comes to all depends on the machine's load
			t.Errorf("%d of %d samples are whole", whole, all)
		}
		for name, want := range map[string]float64{"seventy": 70, "twenty": 20, "ten": 10} {
			if share := 100 * float64(counts[name]) / float64(all); math.Abs(share-want) > 3 {
				t.Errorf("%s has %.1f%%", name, share)
			}
		}
	})
}

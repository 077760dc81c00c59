package coreclr_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

// repeatable are the settings that the manual gives.
var repeatable = []string{"DOTNET_TieredCompilation=0", "DOTNET_ReadyToRun=0"}

func openCode(t *testing.T, name string) *code.Source {
	t.Helper()
	source := must(sonde.OpenSource(name, sonde.Options{}))(t)
	t.Cleanup(func() { source.Close() })
	if len(source.Skipped)+len(source.Warnings) > 0 {
		t.Errorf("%s: skipped %v, warnings %q", name, source.Skipped, source.Warnings)
	}
	return source
}

func compare(t *testing.T, a, b *code.Source, facets code.Facets) *diff.Result {
	t.Helper()
	return must(diff.Sources(a, b, diff.Options{Facets: facets, Details: true}))(t)
}

// seeded matches the methods into which the JIT has folded the process's random hash seeds.
var seeded = regexp.MustCompile(`Hash|Dictionary`)

func TestOneChangeAmongThousands(t *testing.T) { eachVersion(t, checkOneChange) }

func checkOneChange(t *testing.T, dotnet testbed.Dotnet) {
	before := filepath.Join(t.TempDir(), "before")
	first := start(t, command(dotnet, workload(t, "Jit"), repeatable...))
	must(sonde.SaveSnapshot(first.Arg(), before, sonde.Options{}))(t)
	if r := compare(t, openCode(t, before), openCode(t, first.Gcore()), code.AllFacets); len(r.Functions) > 0 {
		t.Errorf("a process differs from its core: %+v", r.Functions)
	}
	first.Kill()

	second := start(t, command(dotnet, workload(t, "Jit", "-define:CHANGED"), repeatable...))
	r := compare(t, openCode(t, before), openCode(t, second.Arg()), code.Behaviour)
	own, others := map[string]string{}, 0
	for _, c := range r.Functions {
		if name, ok := strings.CutPrefix(c.Name, "Workload.Jit."); ok {
			own[name[:strings.IndexByte(name, '(')]] = fmt.Sprint(c.Status, " ", c.Facets)
		} else if others++; c.Status != diff.Changed || !seeded.MatchString(c.Name) {
			t.Errorf("%s is %s %s: %+v", c.Name, c.Status, c.Reason, must(c.Detail())(t))
		}
	}
	// Calls, which calls Inlines, is not changed by it.
	want := map[string]string{
		"Scale": "changed code", "Inlines": "changed code",
		"Greet": "changed data", "Inside": "changed data", "Throws": "changed data", "Lookup": "changed data", "Catches": "changed eh",
	}
	if !maps.Equal(own, want) {
		t.Errorf("got %v, want %v", own, want)
	}
	if t.Logf("%d same, %d differ by a random seed", r.Same, others); r.Same < 1500 || others*100 > r.Same {
		t.Fail()
	}
}

// A listing is what the JIT itself prints of a method.
type listing struct {
	name    string
	size    int
	callees []string
}

func readListings(t *testing.T, path string) (listings []listing) {
	header := regexp.MustCompile(`^; Assembly listing for method ([\w.]+):([^(\[]+)`)
	call := regexp.MustCompile(`call +\[?([\w.]+):(\w+)\(`)
	for line := range strings.Lines(string(testbed.Read(t, path))) {
		if m := header.FindStringSubmatch(line); m != nil {
			listings = append(listings, listing{name: m[1] + "." + m[2]})
		} else if size, ok := strings.CutPrefix(line, "; Total bytes of code "); ok {
			listings[len(listings)-1].size, _ = strconv.Atoi(strings.TrimSpace(size))
		} else if callee := call.FindStringSubmatch(line); callee != nil {
			last := &listings[len(listings)-1]
			last.callees = append(last.callees, callee[1]+"."+callee[2]+"(")
		} else if strings.Contains(line, "call ") && strings.Contains(line, "CORINFO_HELP_ASSIGN_REF") {
			last := &listings[len(listings)-1]
			last.callees = append(last.callees, "CORINFO_HELP_ASSIGN_REF")
		}
	}
	return listings
}

func targetNames(f *code.Function) (names []string) {
	for _, b := range f.Blocks {
		for _, r := range b.Refs {
			names = append(names, r.Target.Name)
		}
	}
	return names
}

func hasUnnamed(f *code.Function) bool {
	return slices.ContainsFunc(targetNames(f), func(name string) bool { return strings.HasSuffix(name, "has no name") })
}

func TestEveryTierAgreesWithTheRuntime(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		dir := t.TempDir()
		p := start(t, command(dotnet, workload(t, "Jit"), append(perfMapSettings(dir), "10",
			"DOTNET_TC_BackgroundWorkerTimeoutMs=0", "DOTNET_TC_CallCountThreshold=2", "DOTNET_TC_CallCountingDelayMs=0")...))
		var source *code.Source
		testbed.Eventually(t, "tiered compilation is done", func() bool {
			if slices.ContainsFunc(dump(t, p.Arg(), sonde.Options{}).Threads, isCompiler) {
				return false
			}
			source = openCode(t, p.Arg())
			return true
		})
		entries := map[uint64]perfEntry{}
		for _, e := range readPerfMap(t, dir, p.PID) {
			entries[uint64(e.Start)] = e
		}
		tiers, unnamed := map[string]int{}, 0
		for i, symbol := range source.Symbols {
			f := new(code.Function)
			if err := source.Load(i, code.AllFacets, f); err != nil || f.Unknown != "" {
				t.Fatalf("%s: %v %s", symbol.Name, err, f.Unknown)
			}
			tier := strings.Fields(strings.Trim(symbol.Name[strings.LastIndex(symbol.Name, " [")+1:], "[]"))[0]
			tiers[tier]++
			if e, ok := entries[symbol.Address]; ok && (e.Size() != symbol.Size || !e.matches(withoutArguments(symbol.Name), tier)) {
				t.Errorf("%s has %d bytes, but the runtime says %+v", symbol.Name, symbol.Size, e)
			}
			delete(entries, symbol.Address)
			checkTables(t, f)
			if hasUnnamed(f) {
				unnamed++
			}
		}
		if len(entries) > 0 || unnamed*100 > len(source.Symbols) {
			t.Errorf("%d of %d methods have an unnamed address; not listed: %v", unnamed, len(source.Symbols), entries)
		}
		for _, tier := range perfTiers {
			if tiers[tier] == 0 {
				t.Errorf("no method is %s: %v", tier, tiers)
			}
		}
	})
}

// Two threads that compile at once interleave their listings, so each run here compiles on one thread alone.
func TestCodeAgreesWithTheJITsListing(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		for _, setting := range []string{"DOTNET_TC_CallCounting=0", "DOTNET_TieredCompilation=0"} {
			text := filepath.Join(t.TempDir(), "listing")
			p := start(t, command(dotnet, workload(t, "Jit"), setting, "DOTNET_JitDisasm=Workload.Jit:*", "DOTNET_JitStdOutFile="+text))
			listings, source := readListings(t, text), openCode(t, p.Arg())
			functions := map[string]*code.Function{} // by name and size
			for i, symbol := range source.Symbols {
				if strings.HasPrefix(symbol.Name, "Workload.Jit.") {
					f := new(code.Function)
					if err := source.Load(i, code.AllFacets, f); err != nil {
						t.Fatalf("%s: %v", symbol.Name, err)
					}
					functions[fmt.Sprint(withoutArguments(symbol.Name), symbol.Size)] = f
				}
			}
			if len(listings) < 5 {
				t.Fatalf("with %s the JIT listed only %d methods", setting, len(listings))
			}
			for _, l := range listings[:len(listings)-1] { // the last may be cut short
				f := functions[fmt.Sprint(l.name, l.size)]
				if f == nil {
					t.Errorf("with %s the JIT made %d bytes for %s", setting, l.size, l.name)
					continue
				}
				for _, callee := range l.callees {
					if !slices.ContainsFunc(targetNames(f), func(name string) bool { return strings.Contains(name+"(", callee) }) {
						t.Errorf("the JIT says that %s calls %s, but it refers to %q", f.Name, callee, targetNames(f))
					}
				}
			}
			p.Kill()
		}
	})
}

func isCompiler(thread *stack.Thread) bool { return strings.HasPrefix(thread.Name, ".NET Tiered") }

// withoutArguments turns "A`1<x>.B<y>(z) [tier0]" into "A`1.B".
func withoutArguments(name string) string {
	var bare []rune
	depth, previous := 0, '.'
	for _, r := range name {
		switch {
		case r == '<' && (depth > 0 || !strings.ContainsRune(".+<", previous)):
			depth++
		case r == '>' && depth > 0:
			depth--
		case depth == 0 && (r == '(' || r == ' '):
			return string(bare)
		case depth == 0:
			bare = append(bare, r)
		}
		previous = r
	}
	return string(bare)
}

// checkTables checks the decoders against the code: every place that a table names
// starts an instruction, and every safe point follows a call or a tail call.
func checkTables(t *testing.T, f *code.Function) {
	t.Helper()
	starts, afterCall := map[code.Target]bool{}, map[code.Target]bool{}
	var in x86.Inst
	for i, b := range f.Blocks {
		starts[code.At(i, 0)] = true
		for at := 0; at < len(b.Bytes); {
			in.Scan(b.Bytes[at:])
			at += int(in.Len)
			starts[code.At(i, int64(at))], afterCall[code.At(i, int64(at))] = true, in.Flow >= x86.Call && in.Flow <= x86.IndirectJump && in.Flow != x86.CondJump
		}
	}
	for _, fact := range f.Facts {
		for _, place := range fact.Targets {
			// Ranges of variables and of interruptible code may be widened by a byte.
			loose := fact.Facet == code.Vars || fact.Name == "interruptible" || fact.Name == "live" || fact.Name == "dead"
			near := starts[place] || loose && starts[code.At(int(place.Index), place.Offset-1)]
			if !near || fact.Name == "safe point" && !afterCall[place] {
				t.Fatalf("%s: %+v is at no fitting instruction, after %x", f.Name, fact, f.Blocks[place.Index].Bytes[max(place.Offset-16, 0):place.Offset])
			}
		}
	}
}

// Whichever byte of a method is changed in a core, the two cores do not compare the same.
func TestChangedByteIsNeverSame(t *testing.T) {
	_, dotnet := testbed.DotnetSDK(t)
	p := start(t, command(dotnet, workload(t, "Jit"), "DOTNET_TieredCompilation=0"))
	core, saved := createdump(t, dotnet, p, "--withheap"), filepath.Join(t.TempDir(), "saved")
	must(sonde.SaveSnapshot(core, saved, sonde.Options{}))(t)
	original := openCode(t, saved)
	edit := editor(t, core)
	random := rand.New(rand.NewPCG(1, 2))
	for range testbed.Rounds(25, 1000) {
		symbol := original.Symbols[random.IntN(len(original.Symbols))]
		at := symbol.Address + random.Uint64N(symbol.Size)
		undo := edit(at, 1<<random.IntN(8))
		changed := must(sonde.OpenSource(core, sonde.Options{}))(t)
		if !slices.ContainsFunc(compare(t, original, changed, code.Behaviour).Functions, func(c diff.Change) bool { return c.Name == symbol.Name }) {
			t.Errorf("%s is the same with +%#x changed", symbol.Name, at-symbol.Address)
		}
		changed.Close()
		undo()
	}
}

// editor returns a function that flips bits of the byte at an address in a core.
func editor(t *testing.T, core string) func(address uint64, bits byte) (undo func()) {
	parsed := must(elf.Open(core))(t)
	segments := slices.Clone(parsed.Segments)
	parsed.Close()
	file := must(os.OpenFile(core, os.O_RDWR, 0))(t)
	t.Cleanup(func() { file.Close() })
	return func(address uint64, bits byte) func() {
		flip := func() {
			for _, s := range segments {
				if into := address - s.Addr; into < s.FileSize && s.Addr != 0 {
					var b [1]byte
					must(file.ReadAt(b[:], int64(s.Offset+into)))(t)
					must(file.WriteAt([]byte{b[0] ^ bits}, int64(s.Offset+into)))(t)
				}
			}
		}
		flip()
		return flip
	}
}

package elfcode_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
	ownelf "github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/format/pclntab"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/native/internal/elfcode"
)

const goProgram = `package main

import (
	"fmt"
	"os"
)

type point struct{ x, y int }

func (p point) String() string { return fmt.Sprint("point ", p.x) }

//go:noinline
func keep(p *point, n int) int { fmt.Println(n); return p.y }

«|//go:noinline
func added(n int) int { fmt.Println("a string that is new"); return 3 * n }»

var steps = []func(int) int{nil, «nil|added»}

func main() { fmt.Println(point{1, 2}, keep(&point{}, len(os.Args)), steps[len(os.Args)]) }
`

func buildGo(t *testing.T, which, arch string, flags ...string) string {
	dir := t.TempDir()
	testbed.Write(t, dir, "go.mod", "module sample\n\ngo 1.22\n")
	testbed.Write(t, dir, "main.go", choice.ReplaceAllString(goProgram, which))
	cmd := exec.Command(testbed.Need(t, "go"), slices.Concat([]string{"build", "-o", "out"}, flags)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOOS=linux", "GOARCH="+arch, "CGO_ENABLED=0")
	testbed.Output(t, cmd)
	return filepath.Join(dir, "out")
}

func TestGoFunctionAdded(t *testing.T) {
	modes := [][]string{{"amd64"}, {"amd64", "-ldflags=-s"}, {"arm64"}, {"amd64", "-buildmode=pie"}, {"arm64", "-ldflags=-s"}}
	for _, mode := range modes[:testbed.Rounds(2, len(modes))] {
		t.Run(strings.Join(mode, " "), func(t *testing.T) {
			a, b := open(t, buildGo(t, "$1", mode[0], mode[1:]...)), open(t, buildGo(t, "$2", mode[0], mode[1:]...))
			// The list that holds the new function has no name of its own.
			want := regexp.MustCompile(`^added main\.added(; data (added|changed|removed) data_\w+( data)?){1,2}(; data changed main\.steps data)?$`)
			if r := compare(t, a, b, 0); !want.MatchString(summary(r)) || r.Same < 1000 {
				t.Errorf("%d the same, and %s", r.Same, summary(r))
			}
		})
	}
}

func TestGoBuildRecordIsIgnored(t *testing.T) {
	a, b := open(t, buildGo(t, "$1", "amd64")), open(t, buildGo(t, "$1", "amd64", "-ldflags=-X=main.absent=1"))
	if r := compare(t, a, b, 0); r.Differs() {
		t.Error(summary(r))
	}
}

func TestGoStackMap(t *testing.T) {
	path := buildGo(t, "$1", "amd64")
	data := testbed.Read(t, path)
	file, err := ownelf.Parse(path, data)
	if err != nil {
		t.Fatal(err)
	}
	table, err := pclntab.Open(file)
	if err != nil {
		t.Fatal(err)
	}
	for f := range table.Funcs() {
		if maps, ok := f.StackMaps(pclntab.FuncDataArgumentMaps); ok && f.Name() == "main.keep" {
			maps.Data[0] ^= 1 // in data, which the table points into
		}
	}
	changed, err := elfcode.Open("changed", data, elfcode.Options{})
	if err != nil {
		t.Fatal(err)
	}
	// The linker keeps one copy of equal maps, so other functions change with it.
	r := compare(t, open(t, path), changed, 0)
	if !strings.Contains(summary(r), "changed main.keep gc") || len(r.Data) > 0 {
		t.Errorf("got %s", summary(r))
	}
	for _, c := range r.Functions {
		if c.Facets != code.GC.Set() {
			t.Errorf("%s changed in %s", c.Name, c.Facets)
		}
	}
}

// Rust's strings have no terminator, and an object's table of offsets to them has relocations that point past them.
func TestRustTableOfStrings(t *testing.T) {
	const program = `#![no_std]
#[no_mangle] pub fn name(n: u8) -> &'static str { match n & 3 { 0 => FIRST, 1 => "un", 2 => THIRD, _ => "trois" } }
#[no_mangle] pub fn other() -> &'static str { "west" }`
	for _, edit := range [][2]string{{`"«left|LEFT»"`, `"deux"`}, {`"left"`, `"a word whose end «is|IS» changed"`}} {
		side := func(which string) *code.Source {
			text := choice.ReplaceAllString(strings.NewReplacer("FIRST", edit[0], "THIRD", edit[1]).Replace(program), which)
			return open(t, buildText(t, "rustc -Copt-level=1 --crate-type=lib --emit=obj", "x.rs", text))
		}
		if got := summary(compare(t, side("$1"), side("$2"), 0)); got != "changed name data" {
			t.Errorf("%s: got %q", edit, got)
		}
	}
}

func TestRustHashes(t *testing.T) {
	const program = `
#[inline(never)] fn sum<T: Into<u64> + Copy>(v: &[T]) -> u64 { v.iter().map(|&x| x.into()).sum() }
#[inline(never)] fn greet(n: usize) { println!("«hello|howdy» {}", n) }
fn main() { let n = std::env::args().count(); greet(sum(&vec![1u8; n]) as usize + sum(&vec![2u32; n]) as usize) }`
	for _, mangling := range []string{"", " -C symbol-mangling-version=v0"} {
		side := func(which, metadata string) *code.Source {
			return open(t, buildText(t, "rustc -O -C metadata="+metadata+mangling, "x.rs", choice.ReplaceAllString(program, which)))
		}
		// The two are built in different folders, whose names are in no panic message of theirs.
		if got := summary(compare(t, side("$1", "one"), side("$2", "two"), 0)); got != "changed x::greet data" {
			t.Errorf("%s: got %s", mangling, got)
		}
	}
}

package elfcode_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/internal/testbed/generator"
	"github.com/sonde-tools/sonde/native/internal/elfcode"
)

// A form is one file that a program was built into, and what the program printed.
type form struct {
	kind, output string
	source       *code.Source
}

// A builder builds a program in every form that its toolchain has.
type builder func(t *testing.T, p generator.Program) []form

// TestExecution runs generated programs that are one or two edits apart. Two that
// print different things must not be the same in any form. $SONDE_SEED picks other programs.
func TestExecution(t *testing.T) {
	needHost(t)
	seed, _ := strconv.ParseUint(os.Getenv("SONDE_SEED"), 10, 32)
	hosts := &hosts{t, map[string]string{}}
	for _, l := range []struct {
		extension string
		families  int // for each fragment, in a soak
		every     int // a quick run takes one in so many fragments
		toolchain func(*rand.Rand) (string, builder)
	}{
		{"c", 8, 1, func(r *rand.Rand) (string, builder) { return hosts.cToolchain(r, "c", "gcc", "clang-19") }},
		{"cc", 6, 2, func(r *rand.Rand) (string, builder) { return hosts.cToolchain(r, "cc", "g++", "clang++-19") }},
		{"rs", 4, 3, hosts.rustToolchain},
		{"go", 2, 8, goToolchain},
	} {
		t.Run(l.extension, func(t *testing.T) {
			language, err := generator.Load(l.extension)
			if err != nil {
				t.Fatal(err)
			}
			var total tally
			for i := 0; i < len(language.Names); i += testbed.Rounds(l.every, 1) {
				for round := range testbed.Rounds(1, l.families) {
					random := rand.New(rand.NewPCG(seed<<32|uint64(round), uint64(i)))
					command, build := l.toolchain(random)
					t.Run(fmt.Sprint(language.Names[i], "/", round), func(t *testing.T) {
						total.check(t, command, build, language.Family(random, i, testbed.Rounds(3, 6)))
					})
				}
			}
			t.Logf("%d programs; %d pairs of files, of which %d print different things", total.programs, total.pairs, total.differing)
			if total.differing < total.pairs/4 {
				t.Error("too few of the edits change what is printed")
			}
		})
	}
}

type tally struct{ programs, pairs, differing int }

func (total *tally) check(t *testing.T, command string, build builder, family []generator.Program) {
	built := make([][]form, len(family))
	for i, p := range family {
		built[i] = build(t, p)
		total.programs++
		for j := range i {
			for k, b := range built[i] {
				a := built[j][k]
				if a.kind == "object" && !slices.Equal(family[j].Link, p.Link) {
					continue // the edit comes after it
				}
				if total.pairs++; a.output == b.output {
					continue
				}
				total.differing++
				if r, err := diff.Sources(a.source, b.source, diff.Options{}); err != nil {
					t.Error(err)
				} else if !r.Differs() {
					t.Errorf("%s: the %s is the same, but prints\n%s\n%s\nafter this edit:\n%s", command, a.kind, a.output, b.output, editBetween(family[j].Source, p.Source))
				}
			}
		}
	}
}

func editBetween(a, b string) (edit string) {
	linesB := strings.Split(b, "\n")
	for i, line := range strings.Split(a, "\n") {
		if line != linesB[i] {
			edit += "- " + line + "\n+ " + linesB[i] + "\n"
		}
	}
	return edit
}

func pick(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

// linkedForms runs a command, and gives its output to a linked file, with symbols and without.
func linkedForms(t *testing.T, kind, path string, command ...string) []form {
	output, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	stripped, err := elfcode.Open(path, withoutSymbols(t, testbed.Read(t, path)), elfcode.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { stripped.Close() })
	return []form{{kind, string(output), open(t, path)}, {"stripped " + kind, string(output), stripped}}
}

// hosts builds host.c once for each command.
type hosts struct {
	owner *testing.T // of the files
	paths map[string]string
}

func (h *hosts) get(t *testing.T, command string) string {
	if h.paths[command] == "" {
		built := build(t, command, testbed.Workload(t, "diff", "host.c"))
		path := filepath.Join(h.owner.TempDir(), "host")
		if err := os.Rename(built, path); err != nil {
			t.Fatal(err)
		}
		h.paths[command] = path
	}
	return h.paths[command]
}

// formsOf links an object into an executable and, if it can be, into a library.
func (h *hosts) formsOf(t *testing.T, object, linker string, p generator.Program) []form {
	gcc, runner := "gcc", []string(nil)
	if strings.Contains(linker, "aarch64") {
		gcc, runner = "aarch64-linux-gnu-gcc", []string{testbed.Need(t, "qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu"}
	}
	linker += " " + strings.Join(p.Link, " ")
	path := build(t, linker, object, h.get(t, gcc+" -c -fPIC"))
	forms := linkedForms(t, "executable", path, append(runner, path)...)
	forms = append(forms, form{"object", forms[0].output, open(t, object)})
	if strings.Contains(linker, "-fPIC") {
		path = build(t, linker+" -shared", object)
		forms = append(forms, linkedForms(t, "library", path, append(runner, h.get(t, gcc+" -DLOADER -rdynamic"), path)...)...)
	}
	return forms
}

func (h *hosts) cToolchain(random *rand.Rand, extension, gcc, clang string) (string, builder) {
	compiler := pick(random, gcc, gcc, gcc+" -fuse-ld=gold", clang, clang+" -fuse-ld=lld", clang+" -fuse-ld=lld",
		"aarch64-linux-gnu-"+gcc, clang+" --target=aarch64-linux-gnu -fuse-ld=lld")
	command := strings.Join([]string{
		compiler, "-w", pick(random, "-O0", "-O1", "-O2", "-O2", "-O3", "-Os"), pick(random, "-fPIC", "-fPIC", "-fPIE", "-fno-pie -no-pie"),
		pick(random, "", "", "-g"), pick(random, "", "", "-ffunction-sections -fdata-sections"),
	}, " ")
	// In the large model, arm64 has no position-independent code, and gold cannot link all of it.
	hasLarge := !strings.Contains(compiler, "aarch64") && !strings.Contains(compiler, "gold") || strings.Contains(command, "-no-pie")
	if hasLarge && random.IntN(6) == 0 {
		command += " -mcmodel=large"
	}
	if extension == "cc" {
		command += " -std=c++17"
	}
	return command, func(t *testing.T, p generator.Program) []form {
		object := buildText(t, command+" -c "+strings.Join(p.Compile, " "), "x."+extension, p.Source)
		return h.formsOf(t, object, command, p)
	}
}

// rustToolchain mostly builds without the standard library, which takes long to link.
func (h *hosts) rustToolchain(random *rand.Rand) (string, builder) {
	command := "rustc --edition=2021 -Cpanic=abort -Copt-level=" + pick(random, "1", "2", "3", "s") + pick(random, "", "", " -g")
	isWhole := random.IntN(5) == 0
	if isWhole {
		command += " --cfg whole"
	} else {
		command += " --crate-type=lib --emit=obj -Ccodegen-units=1"
	}
	return command, func(t *testing.T, p generator.Program) []form {
		source := testbed.Write(t, t.TempDir(), "x.rs", p.Source)
		path := build(t, command+" --remap-path-prefix="+filepath.Dir(source)+"=.", source)
		if isWhole {
			return linkedForms(t, "executable", path, path)
		}
		return h.formsOf(t, path, "gcc -fPIC", p)
	}
}

func goToolchain(random *rand.Rand) (string, builder) {
	command := "go build -trimpath -ldflags=-w -buildmode=" + pick(random, "exe", "exe", "pie")
	return command, func(t *testing.T, p generator.Program) []form {
		dir := t.TempDir()
		testbed.Write(t, dir, "main.go", p.Source)
		cmd := exec.Command(testbed.Need(t, "go"), append(strings.Fields(command)[1:], "-o", "out", "main.go")...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
		testbed.Output(t, cmd)
		path := filepath.Join(dir, "out")
		return linkedForms(t, "executable", path, path)
	}
}

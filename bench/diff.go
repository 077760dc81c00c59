package main

import (
	"path/filepath"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func init() { register("diff", benchDiff) }

func benchDiff(b *bench) {
	b.part(benchGeneratedPair)
	b.part(benchLibJVM)
	b.part(benchLibLLVM)
}

// objdumpAndDiff disassembles two files one after the other, and compares the texts.
func objdumpAndDiff(b *bench, first, second string, goal float64) runner {
	testbed.Need(b, "objdump")
	testbed.Need(b, "diff")
	const script = `objdump -d "$1" >"$3/a" && objdump -d "$2" >"$3/b" && diff "$3/a" "$3/b"`
	return runner{name: "objdump -d twice, and diff", argv: []string{"sh", "-c", script, "sh", first, second, b.TempDir()}, exit: 1, goal: goal}
}

func differing(r runner) runner {
	r.exit = 1
	return r
}

func benchGeneratedPair(b *bench) {
	pair := testbed.GeneratePair(b, 4000, 1)
	build := func(source string) string { return testbed.Compile(b, "gcc", "x", "-O2", source) }
	a, moved, changed := build(pair.A), build(pair.Moved), build(pair.Changed)
	b.compare("diff: 4,000 functions, all moved", b.self("diff", a, moved),
		objdumpAndDiff(b, a, moved, 3),
		runner{name: "diffoscope", argv: []string{"diffoscope", a, moved}, exit: 1, goal: 50})
	b.compare("diff: 4,000 functions, 13 changes", differing(b.self("diff", a, changed)), objdumpAndDiff(b, a, changed, 3))
}

func benchLibJVM(b *bench) {
	library := func(jdk string) string {
		return filepath.Join(testbed.Toolchain(b, jdk), "lib", "jvm", "lib", "server", "libjvm.so")
	}
	older, newer := library("jdk17"), library("jdk21")
	b.compare("diff --stat: libjvm of JDK 17 and 21 (48 MB)", differing(b.self("diff", "--stat", older, newer)), objdumpAndDiff(b, older, newer, 20))
	b.compare("disasm: libjvm of JDK 21", b.self("disasm", newer), runner{name: "objdump -d", argv: []string{"objdump", "-d", newer}, goal: 4})
}

// benchLibLLVM shows how time and memory grow, on a stripped library five times as large.
func benchLibLLVM(b *bench) {
	library := testbed.NeedFile(b, "/usr/lib/x86_64-linux-gnu/libLLVM.so.19.1", "libllvm19")
	b.compare("diff --stat: libLLVM 19 and itself (259 MB)", b.self("diff", "--stat", library, library))
	older := testbed.NeedFile(b, "/usr/lib/x86_64-linux-gnu/libLLVM-15.so.1", "libllvm15")
	b.compare("diff --stat: libLLVM 15 and 19 (247 MB)", differing(b.self("diff", "--stat", older, library)))
}

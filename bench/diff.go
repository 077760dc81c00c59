package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func init() {
	register("diff", func(b *bench) {
		for _, part := range []func(*bench){benchGeneratedPair, benchJIT, benchLibJVM, benchLibLLVM, benchDebugInfo, benchFunctions} {
			b.part(part)
		}
	})
}

func (b *bench) diff(first, second string, flags ...string) runner {
	return b.self(append([]string{"diff", first, second}, flags...)...).and(func() error {
		return closed(sonde.Diff(first, second, sonde.Options{}, diff.Options{}))
	})
}

func (b *bench) funcs(source string) runner {
	return b.self("funcs", source).and(func() error { return closed(sonde.ListSource(source, sonde.Options{})) })
}

func (b *bench) snapshot(source, file string) runner {
	return b.self("snapshot", source, "-o", file).and(func() error { return failure(sonde.SaveSnapshot(source, file, sonde.Options{})) })
}

// objdumpAndDiff disassembles two files one after the other, and compares the texts.
func objdumpAndDiff(b *bench, first, second string, goal float64) runner {
	testbed.Need(b, "objdump")
	const script = `objdump -d "$1" >"$3/a" && objdump -d "$2" >"$3/b" && diff "$3/a" "$3/b"`
	return shell("objdump -d twice, and diff", goal, script, first, second, b.TempDir()).answersNo()
}

// oneFile times the commands that take one source. Without sonde, a baseline for a later diff is objdump's text.
func (b *bench) oneFile(name, file string, disasmGoal float64) {
	info, err := os.Stat(file)
	if err != nil {
		b.Fatalf("%v", err)
	}
	name = fmt.Sprintf("%s (%.1f MB)", name, float64(info.Size())/1e6)
	lister := peer(2, "nm -SC", file)
	if !strings.Contains(testbed.Run(b, "readelf", "-S", file), ".symtab") {
		lister = runner{name: "readelf -wf (unwind entries only)", argv: []string{"readelf", "-wf", "-wN", file}, goal: 1}
	}
	b.compare("funcs, "+name, b.funcs(file), lister)
	b.compare("disasm, "+name, b.self("disasm", file), peer(disasmGoal, "objdump -d", file))
	b.compare("snapshot, "+name, b.snapshot(file, filepath.Join(b.TempDir(), "snapshot")), peer(2, "objdump -d", file))
}

// jitCode times the commands on what a process has compiled. No peer reads that.
func (b *bench) jitCode(runtime, pid string, dump runner) {
	source, err := sonde.OpenSource(pid, sonde.Options{})
	if err != nil {
		b.Fatalf("%v", err)
	}
	defer source.Close()
	job, snapshot := fmt.Sprintf(", %d compiled %s methods", len(source.Symbols), runtime), filepath.Join(b.TempDir(), "snapshot")
	b.compare("snapshot"+job, b.snapshot(pid, snapshot), dump)
	b.compare("diff with their snapshot"+job, b.diff(snapshot, pid))
	b.compare("funcs"+job, b.funcs(pid))
	b.compare("disasm"+job, b.self("disasm", pid))
}

func benchGeneratedPair(b *bench) {
	pair := testbed.GeneratePair(b, 4000, 1)
	build := func(source string) string { return testbed.Compile(b, "gcc", "x", "-O2", source) }
	a, moved, changed := build(pair.A), build(pair.Moved), build(pair.Changed)
	b.compare("diff, 4,000 functions, all moved", b.diff(a, moved), objdumpAndDiff(b, a, moved, 3), peer(50, "diffoscope", a, moved).answersNo())
	b.compare("diff, 4,000 functions, 13 changes", b.diff(a, changed).answersNo(), objdumpAndDiff(b, a, changed, 3))
	b.oneFile("4,000 functions", a, 2)
}

// benchJIT takes a stripped library, ten times as large.
func benchJIT(b *bench) {
	older, newer := filepath.Join(testbed.NeedDotnet(b, 9).Framework, "libclrjit.so"), filepath.Join(testbed.NeedDotnet(b, 10).Framework, "libclrjit.so")
	b.compare("diff --stat, libclrjit of .NET 9 and 10", b.diff(older, newer, "--stat").answersNo(), objdumpAndDiff(b, older, newer, 2))
	b.compare("diff --html, libclrjit of .NET 9 and 10", b.self("diff", older, newer, "--html", filepath.Join(b.TempDir(), "page")).answersNo(), objdumpAndDiff(b, older, newer, 2))
	b.oneFile("libclrjit", newer, 2)
}

func benchLibJVM(b *bench) {
	older, newer := testbed.Java(b, 17).Library(), testbed.Java(b, 21).Library()
	b.compare("diff --stat, libjvm of JDK 17 and 21", b.diff(older, newer, "--stat").answersNo(), objdumpAndDiff(b, older, newer, 20))
	b.oneFile("libjvm", newer, 4)
}

// benchLibLLVM shows how time and memory grow.
func benchLibLLVM(b *bench) {
	older := testbed.NeedFile(b, "/usr/lib/x86_64-linux-gnu/libLLVM-15.so.1", "libllvm15")
	newer := testbed.NeedFile(b, "/usr/lib/x86_64-linux-gnu/libLLVM.so.19.1", "libllvm19")
	b.compare("diff --stat, libLLVM 15 and 19", b.diff(older, newer, "--stat").answersNo(), peer(2, "objdump -d", older, newer))
}

// benchDebugInfo takes files whose DWARF is read for the alignments that it states, and one whose types are found.
func benchDebugInfo(b *bench) {
	libc := testbed.NeedFile(b, "/usr/lib/x86_64-linux-gnu/libc.so.6", "libc6")
	b.compare("diff, libc with its debug file", b.diff(libc, libc), peer(2, "objdump -d", libc, libc))
	b.compare("funcs, sonde", b.funcs(b.sonde), peer(2, "nm -SC", b.sonde))
}

func benchFunctions(b *bench) {
	const callAndAdd = "\xe8\x00\x00\x00\x00\x48\x83\xc0\x01\x90"
	for _, size := range []int{100, 10_000, 100_000} {
		at := func(address uint64) *code.Function {
			block := code.Block{Address: address, Bytes: bytes.Repeat([]byte(callAndAdd), size/len(callAndAdd))}
			return &code.Function{Arch: code.AMD64, Blocks: []code.Block{block}}
		}
		first, second := at(0x1000), at(0x9000)
		b.compare(fmt.Sprintf("`diff.Functions`, %d bytes", size), runner{call: func() error { return failure(diff.Functions(first, second, 0)) }})
	}
}

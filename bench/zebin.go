package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func init() { register("zebin", benchZebin) }

func benchZebin(b *bench) {
	testbed.Need(b, "ocloc")
	testbed.Need(b, "iga64")
	b.part(benchZebinFolder)
	b.part(func(b *bench) { benchZebinEdit(b, "50 small kernels", testbed.ManyKernels(50)) })
	b.part(func(b *bench) {
		var source string
		for i := range 50 {
			source += strings.Replace(string(testbed.Read(b, testbed.Workload(b, "zebin", "spill.cl"))), "spill(", fmt.Sprintf("k%d(", i), 1)
		}
		benchZebinEdit(b, "50 unrolled kernels", "#define LIVE 64\n"+source)
	})
	b.part(benchSmallZebin)
}

// zebinFolder returns $SONDE_ZEBINS, or else copies of the files that ocloc
// builds here.
func zebinFolder(b *bench) (dir, label string) {
	if files := testbed.OutsideZebins(); len(files) > 0 {
		return filepath.Dir(files[0]), fmt.Sprintf("%d zebins", len(files))
	}
	const count = 600
	dir, builds := b.TempDir(), testbed.ZebinBuilds()
	for i := range count {
		build := builds[i%len(builds)]
		testbed.Write(b, dir, fmt.Sprint(i), string(testbed.Zebin(b, build[0], build[1], build[2:]...)))
	}
	return dir, fmt.Sprintf("%d copies of %d zebins", count, len(builds))
}

func benchZebinFolder(b *bench) {
	folder, label := zebinFolder(b)
	// The folders that ocloc needs are made beforehand, outside its time.
	out := filepath.Join(b.TempDir(), "out")
	entries, _ := os.ReadDir(folder)
	prepare := func(sides ...string) func() {
		return func() {
			_ = os.RemoveAll(out)
			for _, side := range sides {
				for _, entry := range entries {
					_ = os.MkdirAll(filepath.Join(out, side, entry.Name()), 0o777)
				}
			}
		}
	}
	loop := func(side, flags string) string {
		return fmt.Sprintf(`for f in "$1"/*; do ocloc disasm -q -file "$f" -dump "$2/%s/${f##*/}" %s; done; `, side, flags)
	}
	shell := func(script string) []string { return []string{"sh", "-c", script, "sh", folder, out} }

	unpack := b.self("zebin", "unpack", "--raw", folder, "-o", out)
	unpack.before = prepare()
	b.compare("zebin unpack --raw, "+label, unpack,
		runner{name: "a loop over ocloc disasm", argv: shell(loop("a", "-skip-asm-translation")), before: prepare("a"), goal: 3})
	b.compare("diff of two folders, "+label, b.self("diff", folder, folder),
		runner{name: "ocloc disasm, then diff -r", argv: shell(loop("a", "") + loop("b", "") + `diff -r "$2/a" "$2/b"`), before: prepare("a", "b"), goal: 20})
	b.compare("zebin info, "+label, b.self("zebin", "info", folder))
}

func benchZebinEdit(b *bench, label, source string) {
	dir := b.TempDir()
	file := testbed.Write(b, dir, "in", string(testbed.CompileOpenCL(b, source, "tgllp")))
	dump := filepath.Join(dir, "dump")
	testbed.Run(b, b.sonde, "zebin", "unpack", file, "-o", dump)
	const kernel = ".text.k25.asm"
	testbed.Write(b, dump, kernel, strings.Replace(string(testbed.Read(b, filepath.Join(dump, kernel))), "L0:\n", "L0:\nnop\n", 1))
	b.compare("zebin pack, one edited of "+label, b.self("zebin", "pack", dump, "-o", filepath.Join(dir, "out")),
		runner{name: "ocloc asm", argv: []string{"ocloc", "asm", "-file", "out", "-dump", dump + "/"}, goal: 3})
}

// One small file is all start-up: the aim is to stay within 5 ms of ocloc.
func benchSmallZebin(b *bench) {
	dir := b.TempDir()
	file, dump := testbed.Write(b, dir, "in", string(testbed.Zebin(b, "globals", "tgllp"))), filepath.Join(dir, "dump")
	empty := func() {
		_ = os.RemoveAll(dump)
		_ = os.Mkdir(dump, 0o777)
	}
	both := func(job string, before func(), args ...string) {
		ours := b.self(append([]string{"ocloc"}, args...)...)
		ours.before = before
		b.compare("one small zebin, "+job, ours, runner{name: "ocloc " + args[0], argv: append([]string{"ocloc"}, args...), before: before})
	}
	both("unpack --raw", empty, "disasm", "-file", file, "-dump", dump, "-skip-asm-translation")
	both("unpack", empty, "disasm", "-file", file, "-dump", dump)
	empty()
	testbed.Run(b, b.sonde, "zebin", "unpack", file, "-o", dump)
	both("pack", nil, "asm", "-file", "out", "-dump", dump+"/")
}

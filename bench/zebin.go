package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/dump"
)

func init() { register("zebin", benchZebin) }

func benchZebin(b *bench) {
	testbed.Need(b, "ocloc")
	testbed.Need(b, "iga64")
	for _, count := range []int{60, 600} {
		b.part(func(b *bench) { benchZebinFolder(b, zebinCopies(b, count), fmt.Sprintf("%d zebins", count)) })
	}
	if files := testbed.OutsideZebins(); len(files) > 0 {
		b.part(func(b *bench) {
			benchZebinFolder(b, filepath.Dir(files[0]), fmt.Sprintf("%d zebins of the driver", len(files)))
		})
	}
	b.part(func(b *bench) { benchZebinEdit(b, "500 small kernels", testbed.ManyKernels(500)) })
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

// zebinCopies returns a folder of copies of the eight files that ocloc builds here.
func zebinCopies(b *bench, count int) string {
	dir, builds := b.TempDir(), testbed.ZebinBuilds()
	for i := range count {
		build := builds[i%len(builds)]
		testbed.Write(b, dir, fmt.Sprint(i), string(testbed.Zebin(b, build[0], build[1], build[2:]...)))
	}
	return dir
}

func benchZebinFolder(b *bench, folder, label string) {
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
	ocloc := func(name string, goal float64, script string, sides ...string) runner {
		r := shell(name, goal, script, folder, out)
		r.before = prepare(sides...)
		return r
	}

	unpack := b.self("zebin", "unpack", "--raw", folder, "-o", out).and(func() error {
		return failure(zebin.Each([]string{folder}, func(in zebin.Input, data []byte) ([]string, error) {
			return dump.Unpack(context.Background(), data, filepath.Join(out, in.Name), dump.Options{Raw: true})
		}))
	})
	unpack.before = prepare()
	b.compare("zebin unpack --raw, "+label, unpack,
		ocloc("a loop over ocloc disasm", 3, loop("a", "-skip-asm-translation"), "a"))
	b.compare("diff, two folders of "+label, b.diff(folder, folder),
		ocloc("ocloc disasm, then diff -r", 20, loop("a", "")+loop("b", "")+`diff -r "$2/a" "$2/b"`, "a", "b"))
	info := b.self("zebin", "info", folder).and(func() error {
		return failure(zebin.Each([]string{folder}, func(_ zebin.Input, data []byte) ([]zebin.Kernel, error) {
			f, err := zebin.Parse(data)
			if err != nil {
				return nil, err
			}
			return f.Kernels()
		}))
	})
	b.compare("zebin info, "+label, info, ocloc("a loop over ocloc validate", 2, `for f in "$1"/*; do ocloc validate -file "$f" || :; done`))
}

func benchZebinEdit(b *bench, label, source string) {
	dir := b.TempDir()
	file := testbed.Write(b, dir, "in", string(testbed.CompileOpenCL(b, source, "tgllp")))
	dumped := filepath.Join(dir, "dump")
	testbed.Run(b, b.sonde, "zebin", "unpack", file, "-o", dumped)
	const kernel = ".text.k25.asm"
	testbed.Write(b, dumped, kernel, strings.Replace(string(testbed.Read(b, filepath.Join(dumped, kernel))), "L0:\n", "L0:\nnop\n", 1))
	pack := b.self("zebin", "pack", dumped, "-o", filepath.Join(dir, "out")).and(func() error {
		_, _, err := dump.Pack(context.Background(), dumped, dump.Options{})
		return err
	})
	b.compare("zebin pack, one edited of "+label, pack, peer(3, "ocloc asm", "-file", "out", "-dump", dumped+"/"))
}

// One small file is all start-up: the aim is to stay within 5 ms of ocloc.
func benchSmallZebin(b *bench) {
	dir := b.TempDir()
	file, dumped := testbed.Write(b, dir, "in", string(testbed.Zebin(b, "globals", "tgllp"))), filepath.Join(dir, "dump")
	empty := func() {
		_ = os.RemoveAll(dumped)
		_ = os.Mkdir(dumped, 0o777)
	}
	both := func(job string, before func(), args ...string) {
		ours := b.self(append([]string{"ocloc"}, args...)...)
		ours.before = before
		b.compare("ocloc "+job+", one small zebin", ours, runner{name: "ocloc", argv: append([]string{"ocloc"}, args...), before: before, goal: 2})
	}
	both("disasm -skip-asm-translation", empty, "disasm", "-file", file, "-dump", dumped, "-skip-asm-translation")
	both("disasm", empty, "disasm", "-file", file, "-dump", dumped)
	empty()
	testbed.Run(b, b.sonde, "zebin", "unpack", file, "-o", dumped)
	both("asm", nil, "asm", "-file", "out", "-dump", dumped+"/")
}

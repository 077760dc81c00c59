package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/profile"
)

func init() {
	register("base", func(b *bench) {
		for _, stacks := range []int{1000, 100_000} {
			older, newer := savedProfile(b, stacks, 1), savedProfile(b, stacks, 2)
			ours := b.self("profile", newer, "--base", older).and(func() error {
				base, err := sonde.ReadProfile(older, sonde.Options{}, 0)
				if err != nil {
					return err
				}
				p, err := sonde.ReadProfile(newer, sonde.Options{}, 0)
				if err == nil {
					profile.Compare(base, p)
				}
				return err
			})
			pprof := strings.TrimSpace(testbed.Run(b, "go", "tool", "-n", "pprof")) // which builds it
			b.compare(fmt.Sprintf("profile --base, %d stacks", stacks), ours, runner{name: "pprof -diff_base -top", goal: 2, argv: []string{pprof, "-top", "-diff_base", older, newer}})
		}
	})
}

// savedProfile has stacks of 30 calls among 20,000 functions, each of which has a few callees.
func savedProfile(b *bench, stacks int, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 0))
	var folded []byte
	for range stacks {
		folded = append(folded, "main"...)
		for depth, at := 1, 0; depth < 30; depth++ {
			at = (at*31 + 1 + int(random.ExpFloat64()/2)) % 20000
			folded = fmt.Appendf(folded, ";handler_%d", at)
		}
		folded = fmt.Appendf(folded, " %d\n", 1+random.IntN(9))
	}
	file := filepath.Join(b.TempDir(), "saved.pprof")
	testbed.Run(b, b.sonde, "profile", testbed.Write(b, b.TempDir(), "saved.folded", string(folded)), "-o", file)
	return file
}

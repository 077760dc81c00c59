package main

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/size"
)

func init() {
	register("packages", func(b *bench) {
		b.part(benchDebs)
		b.part(benchSize)
	})
}

// benchDebs takes each two neighbours among the packages in $SONDE_DEBS.
func benchDebs(b *bench) {
	debs, _ := filepath.Glob(filepath.Join(os.Getenv("SONDE_DEBS"), "*.deb"))
	if len(debs) < 2 {
		testbed.Missing(b, "SONDE_DEBS, a folder with two versions of each of some packages")
	}
	for ; len(debs) >= 2; debs = debs[2:] {
		const unpackAndDiff = `d=$(mktemp -d); dpkg-deb -x "$2" $d/a; dpkg-deb -x "$3" $d/b; "$1" diff --stat $d/a $d/b; code=$?; rm -r $d; exit $code`
		peers := []runner{shell("dpkg-deb -x twice, and sonde diff", 1, unpackAndDiff, b.sonde, debs[0], debs[1]).answersNo()}
		if len(testbed.Read(b, debs[0])) < 100<<10 { // it takes minutes over more
			peers = append(peers, peer(30, "diffoscope", debs[0], debs[1]).answersNo())
		}
		name, _, _ := strings.Cut(filepath.Base(debs[0]), "_")
		b.compare("diff --stat, two versions of "+name+".deb", b.diff(debs[0], debs[1], "--stat").answersNo(), peers...)
	}
}

func benchSize(b *bench) {
	for _, file := range []string{b.sonde, testbed.NeedFile(b, "/usr/bin/python3.11d", "python3-dbg")} {
		ours := b.self("size", "--by", "unit", file).and(func() error {
			_, _, err := sonde.Size(file, sonde.Options{}, size.Unit)
			return err
		})
		b.compare("size --by unit, "+filepath.Base(file), ours, peer(2, "llvm-dwarfdump-19 --statistics", file))
	}
}

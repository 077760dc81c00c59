// Command bench times sonde beside each installed peer, in the same run, and
// prints a Markdown table of wall time, peak memory and pause, with ratios.
//
//	go run ./bench [-time 500ms] [SUITE...]
//
// Each file registers a suite. A suite or peer that lacks a toolchain is left out, by name.
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
)

var suites = map[string]func(*bench){}

// register adds a suite. Call it from init.
func register(name string, suite func(*bench)) { suites[name] = suite }

// A bench is a suite's run. It is a testbed.T.
type bench struct {
	*session
	cleanups []func()
}

// A session is what all suites share.
type session struct {
	sonde     string // the binary under test
	budget    time.Duration
	standings []standing
	failed    bool
}

type abandon struct{}

func (b *bench) Helper() {}

func (b *bench) Cleanup(f func()) { b.cleanups = append(b.cleanups, f) }

func (b *bench) Fatalf(format string, args ...any) {
	b.failed = true
	fmt.Fprintf(os.Stderr, "bench: FAILED: "+format+"\n", args...)
	panic(abandon{})
}

func (b *bench) Skipf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "bench: left out: "+format+"\n", args...)
	panic(abandon{})
}

func (b *bench) TempDir() string {
	dir, err := os.MkdirTemp("", "sonde-bench")
	if err != nil {
		b.Fatalf("%v", err)
	}
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// part runs a piece of a suite that may skip or fail alone, and then cleans up after it.
func (b *bench) part(run func(*bench)) {
	sub := &bench{session: b.session}
	defer func() {
		for _, cleanup := range slices.Backward(sub.cleanups) {
			cleanup()
		}
		if r := recover(); r != nil && r != (abandon{}) {
			panic(r)
		}
	}()
	run(sub)
}

func main() {
	top := &bench{session: new(session)}
	flag.DurationVar(&top.budget, "time", 500*time.Millisecond, "how long to repeat each command")
	flag.Parse()
	_ = os.Setenv("SONDE_CACHE", "off") // every look is a first one, but in the rows that say otherwise
	names := flag.Args()
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(suites))
	}
	top.part(func(b *bench) {
		for _, name := range names {
			if suites[name] == nil {
				b.Fatalf("no suite %q; there are %v", name, slices.Sorted(maps.Keys(suites)))
			}
		}
		b.sonde = testbed.Sonde(b)
		printHeader()
		defer b.printWorst()
		for _, name := range names {
			b.part(suites[name])
		}
	})
	if top.failed {
		os.Exit(1)
	}
}

package testbed

import (
	"encoding/json"
	"path/filepath"
	"strconv"
)

// A Pair is three C programs with known differences, from gen-diff-pair.py.
type Pair struct {
	// A is the reference. Moved has the same code in another order, and Changed
	// a third order and the planted changes. Each is a path that ends in x.c.
	A, Moved, Changed string

	Expected struct {
		Changed        map[string]string // the kind of change, by function
		Added, Removed []string
	}
}

// GeneratePair writes a pair of about so many functions, at least 44.
func GeneratePair(t T, functions, seed int) Pair {
	t.Helper()
	dir := t.TempDir()
	Run(t, "python3", Workload(t, "diff", "gen-diff-pair.py"), dir, "--functions", strconv.Itoa(functions), "--seed", strconv.Itoa(seed))
	source := func(name string) string {
		return Write(t, dir, filepath.Join(name, "x.c"), string(Read(t, filepath.Join(dir, name+".c"))))
	}
	p := Pair{A: source("a"), Moved: source("moved"), Changed: source("changed")}
	if err := json.Unmarshal(Read(t, filepath.Join(dir, "expected.json")), &p.Expected); err != nil {
		t.Fatalf("%v", err)
	}
	return p
}

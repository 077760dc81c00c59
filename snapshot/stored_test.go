package snapshot_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
)

// testdata/build has a library, stripped and not, an archive, an assembly and a
// zebin. Beside it is the snapshot that the release of each version took of it.
// A world that breaks this test must mark what it added: see [code.Version].
// Until the latest version has been released, delete its file to take it again.
func TestStoredSnapshotsEqualTheirSource(t *testing.T) {
	for v := code.Version1; v <= code.Latest; v++ {
		path := fmt.Sprintf("testdata/build-v%d.snap", v)
		if _, err := os.Stat(path); err != nil && v == code.Latest {
			_, err = sonde.SaveSnapshot("testdata/build", path, sonde.Options{})
			t.Errorf("%s was missing, and has been written (%v); commit it", path, err)
		}
		// A checkout decides the modes, and the ends of lines.
		c, err := sonde.Diff(path, "testdata/build", sonde.Options{}, diff.Options{Facets: code.AllFacets, Ignore: []string{"(mode)", "src/*"}})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		if c.Differs() || c.Same < 20 {
			t.Errorf("version %d: %d the same, and %+v %+v %+v", v, c.Same, c.Functions, c.Data, c.Skipped)
		}
		if warned := len(c.Warnings) == 1 && strings.Contains(c.Warnings[0], "are not checked"); warned != (v < code.Latest) {
			t.Errorf("version %d: the warnings are %q", v, c.Warnings)
		}
	}
}

// Version 1 does not say which files were stripped.
func TestOldSnapshotOfAStrippedFileEqualsItsOriginal(t *testing.T) {
	c, err := sonde.Diff("testdata/build-v1.snap:stripped.so", "testdata/build/lib.so", sonde.Options{}, diff.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if c.Differs() {
		t.Errorf("%+v %+v", c.Functions, c.Data)
	}
}

// Neither side of these pairs can be read again in the other's way.
func TestOldSnapshotShowsNoChangeThatIsNotThere(t *testing.T) {
	for _, pair := range [][2]string{{"build-v1.snap", "build-v2.snap"}, {"build-v1.snap:lib.so", "build/stripped.so"}} {
		c, err := sonde.Diff("testdata/"+pair[0], "testdata/"+pair[1], sonde.Options{}, diff.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		for _, change := range append(c.Functions, c.Data...) {
			if change.Status != diff.Unknown || change.Reason == "" {
				t.Errorf("%v: %+v", pair, change)
			}
		}
	}
}

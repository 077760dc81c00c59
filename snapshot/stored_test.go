package snapshot_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/snapshot"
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

// Version 1 kept a compressed file as it was, and version 2 keeps what it holds.
func TestOldSnapshotOfACompressedFileIsUnpacked(t *testing.T) {
	compress := func(text string) []byte {
		var b bytes.Buffer
		w := gzip.NewWriter(&b)
		if _, err := w.Write([]byte(text)); err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		return b.Bytes()
	}
	file := code.NewFile("notes.gz", compress("one\n"), nil)
	file.Version = code.Version1
	taken, err := snapshot.Take(&code.Source{Version: code.Version1, Members: []code.Member{{Path: "notes.gz", Open: func() (*code.Source, error) { return file, nil }}}})
	if err != nil {
		t.Fatal(err)
	}
	var saved strings.Builder
	if _, err := taken.WriteTo(&saved); err != nil {
		t.Fatal(err)
	}
	old := testbed.Write(t, t.TempDir(), "old.snap", saved.String())
	for text, changes := range map[string]int{"one\n": 0, "two\n": 1} {
		dir, now := t.TempDir(), filepath.Join(t.TempDir(), "now.snap")
		testbed.Write(t, dir, "notes.gz", string(compress(text)))
		if _, err := sonde.SaveSnapshot(dir, now, sonde.Options{}); err != nil {
			t.Fatal(err)
		}
		c, err := sonde.Diff(old, now, sonde.Options{}, diff.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		if len(c.Data) != changes || c.Differs() != (changes > 0) || changes > 0 && c.Data[0].Status != diff.Changed {
			t.Errorf("against %q: %+v %+v", text, c.Data, c.Skipped)
		}
	}
}

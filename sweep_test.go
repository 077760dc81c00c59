package sonde_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/report"
)

// TestEveryFileEqualsItself compares each ELF file, archive and assembly under
// the directories of $SONDE_SWEEP with itself, in all facets. A file may be refused, with a reason.
func TestEveryFileEqualsItself(t *testing.T) {
	dirs := filepath.SplitList(os.Getenv("SONDE_SWEEP"))
	if len(dirs) == 0 {
		t.Skip("a long run; set SONDE_SWEEP to directories, such as /usr")
	}
	var same, refused int
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() || !looksLikeCode(path) {
				return nil
			}
			c, err := sonde.Diff(path, path, sonde.Options{}, diff.Options{Facets: code.AllFacets})
			if err != nil {
				refused++
				t.Logf("refused: %v", err)
				return nil
			}
			defer c.Close()
			if same++; c.Differs() {
				var summary bytes.Buffer
				err := report.DiffText(&summary, c.Result, false, false)
				t.Errorf("%s differs from itself:\n%.500s%v", path, &summary, err)
			}
			return nil
		})
	}
	t.Logf("%d files were compared and %d refused", same, refused)
}

func looksLikeCode(path string) bool {
	f, err := mapfile.OpenRegular(path)
	if err != nil {
		return false
	}
	magic := make([]byte, 4)
	_, err = io.ReadFull(f, magic)
	return errors.Join(err, f.Close()) == nil && (string(magic) == "\x7fELF" || string(magic) == "!<ar" || string(magic[:2]) == "MZ")
}

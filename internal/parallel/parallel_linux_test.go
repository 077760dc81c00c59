package parallel

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/sonde-tools/sonde/internal/mapfile"
)

func TestFileTruncatedUnderWorkers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, make([]byte, 1<<20), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := mapfile.Open(path)
	if err = errors.Join(err, os.Truncate(path, 10)); err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	read := make([]byte, 100)
	err = For(len(read), func(i int) error {
		read[i] = f.Data[i<<13]
		return nil
	})
	if !errors.Is(err, mapfile.ErrChanged) {
		t.Errorf("got %v", err)
	}
}

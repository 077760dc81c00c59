package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestWholeOrNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out")
	write := func(text string, then func() error) error {
		return Write(path, Private, func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return errors.Join(err, then())
		})
	}
	if err := write("first", func() error { return nil }); err != nil {
		t.Fatal(err)
	}
	for name, fault := range map[string]func() error{
		"a failure":    func() error { return io.ErrShortWrite },
		"an interrupt": func() error { Abandon(func() {}); return nil },
	} {
		err := write("second", fault)
		content, _ := os.ReadFile(path)
		if entries, _ := os.ReadDir(dir); err == nil || string(content) != "first" || len(entries) != 1 {
			t.Errorf("after %s: error %v, content %q, files %v", name, err, content, entries)
		}
	}
}

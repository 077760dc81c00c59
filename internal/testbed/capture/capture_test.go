package capture

import (
	"bytes"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestScrub(t *testing.T) {
	data := []byte("/home/me/a /\x00h\x00o\x00m\x00e\x00/\x00m\x00e\x00/\x00 KEY=secret /home/me")
	scrub(data, []string{"KEY=secret", "/home/me"})
	if want := "/xxxxxxx/a /\x00" + strings.Repeat("x\x00", 7) + "/\x00 xxxxxxxxxx /xxxxxxx"; string(data) != want {
		t.Errorf("got %q, want %q", data, want)
	}
}

func TestStoredCapturesAreSmallAndNameNoPrivateFolder(t *testing.T) {
	dirs, count := privateDirs(t), 0
	check(t, filepath.WalkDir(testbed.Root(t), func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) != ".capture" {
			return err
		}
		count++
		packed := testbed.Read(t, path)
		if len(packed) >= maxSize {
			t.Errorf("%s has %d bytes", path, len(packed))
		}
		for _, f := range decode(t, packed) {
			all := []byte(f.Name)
			for _, r := range f.Runs {
				all = append(all, r.Data...)
			}
			scrubbed := bytes.Clone(all)
			if scrub(scrubbed, dirs); !bytes.Equal(all, scrubbed) {
				t.Errorf("%s: %s holds one of %q", path, f.Name, dirs)
			}
		}
		return nil
	}))
	if count == 0 {
		t.Error("there is no capture")
	}
}

package dump

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/internal/zeinfo"
)

// manifestVersion is that of sonde.json, and of the marks in kernel text. Every
// earlier version must still pack: testdata has a directory of each.
const manifestVersion = 1

// maxSize bounds each file of a directory. A zebin may have half of that.
const maxSize = 1 << 30

// A manifest is the content of sonde.json, which docs/zebin.md describes.
type manifest struct {
	Version int     `json:"version"`
	Device  string  `json:"device,omitempty"`
	Files   []entry `json:"files"`
	Starts  []start `json:"starts,omitempty"`

	// Omitted lists the ranges of the zebin, as offset and size in ascending
	// order, that a file of the directory holds as they are. Rest is all the
	// other bytes.
	Omitted [][2]uint64 `json:"omitted,omitempty"`
	Rest    []byte      `json:"rest"`
}

// An entry records a file as it was written.
type entry struct {
	Name    string `json:"name"`
	Section int    `json:"section,omitempty"`
	Text    bool   `json:"text,omitempty"` // the hash is of the canonical text
	SHA256  string `json:"sha256"`
}

// A start is a place in a kernel at which .ze_info let a thread start.
type start struct {
	Section int    `json:"section"`
	Key     string `json:"key"`
	Offset  int    `json:"offset"`
}

// startsOf returns none for a damaged .ze_info, which pack reports when it matters.
func startsOf(f *zebin.File) []start {
	info := f.SectionOfType(zebin.SectionZeInfo)
	if info == nil {
		return nil
	}
	sections := make(map[string]int)
	for i, s := range f.Sections {
		sections[s.Name] = i
	}
	root, _ := zeinfo.Parse(binread.View(info.Data))
	var starts []start
	for kernel, n := range zeinfo.CodeOffsets(root) {
		if offset, err := n.Int(); err == nil {
			starts = append(starts, start{sections[zebin.TextPrefix+kernel], n.Key, offset})
		}
	}
	return starts
}

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// matches reports whether data is the file as it was written.
func (e *entry) matches(data []byte) bool {
	if e.Text {
		data = canonical(decode(data))
	}
	return hash(data) == e.SHA256
}

// readManifest returns nil for a directory that has none, as ocloc's do not.
func readManifest(dir string) (*manifest, error) {
	data, err := readFile(filepath.Join(dir, manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// A value of the wrong type does not stop the others being read, so a newer
	// version is recognised whatever else it has changed.
	m := new(manifest)
	err = json.Unmarshal(decode(data), m)
	switch {
	case m.Version > manifestVersion:
		return nil, fmt.Errorf("it is version %d, from a newer sonde; this one reads up to version %d", m.Version, manifestVersion)
	case err != nil:
		return nil, damaged(err)
	case m.Version < 1:
		return nil, damaged(errors.New("no version"))
	}
	for _, e := range m.Files {
		if !isFileName(e.Name) {
			return nil, damaged(fmt.Errorf("%q is not a file's name", e.Name))
		}
	}
	return m, nil
}

func damaged(cause error) error {
	return fmt.Errorf("it is damaged (%w); unpack again, or delete it to pack as ocloc would", cause)
}

// original returns the zebin that was unpacked, with zeros in the omitted ranges.
func (m *manifest) original() (*zebin.File, error) {
	var image []byte
	rest := m.Rest
	for _, r := range m.Omitted {
		offset, size := r[0], r[1]
		kept := offset - uint64(len(image))
		if offset < uint64(len(image)) || kept > uint64(len(rest)) || size > maxSize || offset+size > maxSize/2 {
			return nil, damaged(fmt.Errorf("the range at offset %d does not fit", offset))
		}
		image = append(append(image, rest[:kept]...), make([]byte, size)...)
		rest = rest[kept:]
	}
	f, err := zebin.Parse(append(image, rest...))
	if err != nil {
		return nil, damaged(err)
	}
	seen := make(map[int]bool)
	for _, e := range m.Files {
		if e.Section < 0 || e.Section >= len(f.Sections) || seen[e.Section] || e.Section > 0 && !isListed(f, e.Section) {
			return nil, damaged(fmt.Errorf("%q cannot be section %d", e.Name, e.Section))
		}
		seen[e.Section] = true
	}
	return f, nil
}

// readFile reads a regular file, and so does not wait on a pipe.
func readFile(path string) ([]byte, error) {
	f, err := mapfile.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > maxSize {
		return nil, errors.New("it is over the limit of 1 GiB")
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(f, data)
	return data, err
}

package dump

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/internal/zeinfo"
)

// manifestVersion is that of sonde.json, and of the marks in kernel text. Every
// earlier version must still pack: testdata has a directory of each.
const manifestVersion = 1

// maxSize bounds each file of a directory. A zebin may have half of that.
const maxSize = 1 << 30

var errTooLarge = errors.New("it is over the limit of 1 GiB")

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

func hash(data []byte, isText bool) string {
	if !isText {
		sum := sha256.Sum256(data)
		return hex.EncodeToString(sum[:])
	}
	buffer := textBuffers.Get().(*[]byte)
	defer textBuffers.Put(buffer)
	*buffer = appendCanonical((*buffer)[:0], decode(data))
	return hash(*buffer, false)
}

var textBuffers = sync.Pool{New: func() any { return new([]byte) }}

// matches reports whether data is the file as it was written.
func (e *entry) matches(data []byte) bool { return hash(data, e.Text) == e.SHA256 }

// readManifest returns nil for a directory that has none, as ocloc's do not.
func readManifest(dir string) (*manifest, error) {
	data, err := readInput(filepath.Join(dir, manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// A value of the wrong type does not stop the others being read, so a newer
	// version is recognised whatever else it has changed.
	m := new(manifest)
	data, rest := cutRest(decode(data))
	if err = json.Unmarshal(data, m); err == nil && rest != nil {
		m.Rest, err = base64.StdEncoding.AppendDecode(nil, rest)
	}
	switch {
	case m.Version > manifestVersion:
		return nil, advice.Errorf("it is version %d, from a newer sonde; this one reads up to version %d", m.Version, manifestVersion)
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

// cutRest takes the value of "rest" out of a manifest that is as Unpack wrote it.
// That is most of the file, and encoding/json would pass over it three times.
func cutRest(data []byte) (others, rest []byte) {
	const key = `,"rest":"`
	others, rest, found := bytes.Cut(data, []byte(key))
	rest, isLast := bytes.CutSuffix(rest, []byte("\"}\n"))
	if !found || !isLast || bytes.IndexByte(rest, '"') >= 0 || bytes.IndexByte(rest, '\\') >= 0 {
		return data, nil
	}
	return append(others, '}'), rest
}

func damaged(cause error) error {
	return advice.Errorf("it is damaged (%w); unpack again, or delete it to pack as ocloc would", cause)
}

// original returns the zebin that was unpacked, with zeros in the omitted ranges.
func (m *manifest) original() (*zebin.File, error) {
	var end, omitted uint64
	for _, r := range m.Omitted {
		offset, size := r[0], r[1]
		if offset < end || offset-omitted > uint64(len(m.Rest)) || size > maxSize || offset+size > maxSize/2 {
			return nil, damaged(fmt.Errorf("the range at offset %d does not fit", offset))
		}
		end, omitted = offset+size, omitted+size
	}
	image, rest := make([]byte, 0, uint64(len(m.Rest))+omitted), m.Rest
	for _, r := range m.Omitted {
		kept := r[0] - uint64(len(image))
		image, rest = append(image, rest[:kept]...)[:r[0]+r[1]], rest[kept:]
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

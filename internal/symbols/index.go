package symbols

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/dwarf"
	"github.com/sonde-tools/sonde/internal/format/elf"
)

// An index keeps what a large file's DWARF said of each address that was asked about, for later runs. Nearly
// all that a look costs there is to inflate sections up to a few units, and the next look has much the same addresses.
//
// It is named after the very debug file, and the very program that read it: a build ID is only what a target claims.
// It is a sequence of addresses, each with its frames, and then a checksum. Any trouble with it means only that it is not used.
type index struct {
	path string

	mu sync.Mutex
	// stored and used have encoded frames. Those that this run used are the last to be dropped.
	stored, used map[uint64][]byte
	changed      bool
}

// What is worth an index, and the bounds on one and on their number.
const (
	leastIndexedInfo = 2 << 20
	mostIndexBytes   = 512 << 10
	mostIndexes      = 128
)

const indexSuffix = ".frames"

// openIndex returns nil if a file is to have none.
func openIndex(dir string, file *elf.File) *index {
	if dir == "" || file == nil || dwarf.ELFSections(file)(".debug_info").Size() < leastIndexedInfo {
		return nil
	}
	dir, err := filepath.Abs(dir)
	self, _ := os.Stat("/proc/self/exe")
	program, debug := identity(self), identity(file.Info())
	if err != nil || program == "" || debug == "" {
		return nil
	}
	name := fmt.Sprintf("%x%s", xxh3.HashString128(program+debug).Bytes(), indexSuffix)
	x := &index{path: filepath.Join(dir, name), used: map[uint64][]byte{}}
	if isOwn(dir) {
		data, _ := os.ReadFile(x.path)
		x.stored = parseIndex(data)
	}
	return x
}

// parseIndex returns nil for one that is damaged.
func parseIndex(data []byte) map[uint64][]byte {
	end := len(data) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return nil
	}
	entries, r := map[uint64][]byte{}, binread.New("", data[:end])
	for r.Len() > 0 && r.Err() == nil {
		address := r.ULEB()
		entries[address] = r.Bytes(r.ULEB())
	}
	if r.Err() != nil {
		return nil
	}
	return entries
}

func (x *index) isEmpty() bool { return x == nil || len(x.stored) == 0 }

func (x *index) find(address uint64) (frames []dwarf.Frame, found bool) {
	if x == nil {
		return nil, false
	}
	encoded, found := x.stored[address]
	r := binread.New("", encoded)
	text := func() string { return string(r.Bytes(r.ULEB())) }
	for r.Len() > 0 && r.Err() == nil {
		frames = append(frames, dwarf.Frame{Names: dwarf.Names{Name: text(), LinkageName: text()}, File: text(), Line: int(r.ULEB())})
	}
	if !found || r.Err() != nil {
		return nil, false
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.used[address] = encoded
	return frames, true
}

func appendSized[T string | []byte](dst []byte, data T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

func (x *index) add(address uint64, frames []dwarf.Frame) {
	if x == nil {
		return
	}
	var encoded []byte
	for _, f := range frames {
		encoded = appendSized(appendSized(appendSized(encoded, f.Name), f.LinkageName), f.File)
		encoded = binary.AppendUvarint(encoded, uint64(f.Line))
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.used[address], x.changed = encoded, true
}

func (x *index) encode() (data []byte) {
	maps.DeleteFunc(x.stored, func(address uint64, _ []byte) bool { _, used := x.used[address]; return used })
	for _, entries := range []map[uint64][]byte{x.used, x.stored} {
		for address, encoded := range entries {
			if len(data)+len(encoded) < mostIndexBytes {
				data = appendSized(binary.AppendUvarint(data, address), encoded)
			}
		}
	}
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// save must be its last use.
func (x *index) save() {
	if x == nil || !x.changed {
		return
	}
	dir := filepath.Dir(x.path)
	if !makeOwn(dir) {
		return
	}
	if len(x.stored) == 0 {
		pruneIndexes(dir)
	}
	_ = atomicfile.Write(x.path, atomicfile.Private, func(w io.Writer) error {
		_, err := w.Write(x.encode())
		return err
	})
	x.changed = false
}

// makeOwn makes a directory, but neither within another user's, since sudo may leave $HOME as it was, nor a $HOME that does not exist.
func makeOwn(dir string) bool {
	for parent := dir; parent != filepath.Dir(parent); parent = filepath.Dir(parent) {
		info, err := os.Stat(parent)
		if err == nil && (isOwn(parent) || info.Mode()&fs.ModeSticky != 0) {
			return os.MkdirAll(dir, 0o700) == nil && isOwn(dir)
		} else if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return false
}

// pruneIndexes makes room for one more, by removing those that have not changed for longest.
func pruneIndexes(dir string) {
	entries, _ := os.ReadDir(dir)
	if len(entries) < mostIndexes {
		return
	}
	var indexes []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && filepath.Ext(entry.Name()) == indexSuffix {
			indexes = append(indexes, info)
		}
	}
	slices.SortFunc(indexes, func(a, b fs.FileInfo) int { return cmp.Compare(b.ModTime().UnixNano(), a.ModTime().UnixNano()) })
	for _, old := range indexes[min(len(indexes), mostIndexes-1):] {
		_ = os.Remove(filepath.Join(dir, old.Name()))
	}
}

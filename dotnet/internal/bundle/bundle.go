// Package bundle reads single-file applications: a native host with the
// application's files, and then their manifest, appended to it.
package bundle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/compressed"
	"github.com/sonde-tools/sonde/internal/binread"
)

// ErrNotBundle means that a file is no single-file application.
var ErrNotBundle = errors.New("not a single-file .NET application")

// signature follows the manifest's offset in the host's data.
const signature = "\x8b\x12\x02\xb9\x6a\x61\x20\x38\x72\x7b\x93\x02\x14\xd7\xa0\x32" +
	"\x13\xf5\xb9\xe6\xef\xae\x33\x18\xee\x3b\x2d\xce\x24\xb3\x6a\xae"

// newestVersion is the format of .NET 6 and later, which added compression.
const newestVersion = 6

// A File is one file of a bundle.
type File struct {
	Path       string // relative, with slashes
	Offset     uint64 // in the bundle
	Size       uint64 // once inflated
	Compressed bool
	stored     []byte
}

// Parse returns the files of a bundle, which refer to data.
func Parse(data []byte) ([]File, error) {
	at := manifestOffset(data)
	if at == 0 {
		return nil, ErrNotBundle
	}
	in := binread.At("bundle manifest", data, at)
	version := in.U32()
	if version > newestVersion {
		return nil, fmt.Errorf("the bundle has format %d, and the newest that sonde reads is %d", version, newestVersion)
	}
	in.Skip(4)
	count := uint64(in.U32())
	in.Skip(in.ULEB()) // the bundle's ID
	if version >= 2 {
		in.Skip(40) // flags, and where the two JSON files are; they have entries too
	}
	files := make([]File, in.Count(count, 18))
	for i := range files {
		f := File{Offset: in.U64(), Size: in.U64()}
		storedSize := f.Size
		if version >= 6 {
			if size := in.U64(); size != 0 {
				storedSize, f.Compressed = size, true
			}
		}
		in.Skip(1) // its kind, which is told by content instead
		const longestPath = 4096
		path := in.Bytes(in.ULEB())
		if len(path) > longestPath {
			in.Failf("a path is over the limit of %d bytes", longestPath)
			break
		}
		f.Path = strings.ReplaceAll(string(path), `\`, "/")
		var ok bool
		if f.stored, ok = binread.Slice(data, f.Offset, storedSize); !ok || !fs.ValidPath(f.Path) || f.Path == "." {
			in.Failf("the entry %q has a bad path or lies outside the file", f.Path)
		}
		files[i] = f
	}
	if in.Err() != nil {
		return nil, in.Err()
	}
	return files, nil
}

// manifestOffset returns zero for a host that has no bundle, as for any other file.
func manifestOffset(data []byte) uint64 {
	if !couldBeBundle(data) {
		return 0
	}
	at := bytes.Index(data, []byte(signature))
	if at < 8 {
		return 0
	}
	// A program that reads bundles holds the signature too, after whatever string came before.
	const beyondAnyFile = 1 << 40
	if offset := binary.LittleEndian.Uint64(data[at-8:]); offset > uint64(at) && offset < beyondAnyFile {
		return offset
	}
	return 0
}

// couldBeBundle spares most files the search for the signature.
func couldBeBundle(data []byte) bool {
	in := binread.New("header", data)
	switch magic := string(in.Bytes(4)); {
	case magic == "\x7fELF":
		return in.U8() != 2 || !endsWithSections(data)
	case strings.HasPrefix(magic, "MZ"):
		const isDLL = 0x2000
		in.Seek(0x3c)
		in.Seek(uint64(in.U32()) + 22)
		return in.U16()&isDLL == 0
	default:
		return magic == "\xcf\xfa\xed\xfe" // Mach-O
	}
}

// endsWithSections reports whether a 64-bit ELF file has nothing appended. Linkers put
// the section table last, and patchelf puts sections after it.
func endsWithSections(data []byte) bool {
	const tableAt, entrySizeAt, sectionOffsetAt, mostPadding = 0x28, 0x3a, 24, 8
	in := binread.At("header", data, tableAt)
	table := in.U64()
	in.Seek(entrySizeAt)
	size, count := uint64(in.U16()), uint64(in.U16())
	end := table + size*count
	for i := uint64(0); i < count && end != uint64(len(data)) && in.Err() == nil; i++ {
		in.Seek(table + i*size + sectionOffsetAt)
		if sectionEnd := in.U64() + in.U64(); sectionEnd <= uint64(len(data)) && uint64(len(data))-sectionEnd < mostPadding {
			return true
		}
	}
	return end == uint64(len(data))
}

// Is reports whether data has a bundle's mark.
func Is(data []byte) bool { return manifestOffset(data) != 0 }

// Host returns a copy of the native host, as it was before the files were added.
func Host(data []byte, files []File) []byte {
	size := manifestOffset(data)
	for _, f := range files {
		size = min(size, f.Offset)
	}
	host := bytes.Clone(data[:size])
	if at := bytes.Index(host, []byte(signature)); at >= 8 {
		clear(host[at-8 : at])
	}
	return host
}

// Data returns the file's content: part of the bundle's, unless it is compressed.
func (f *File) Data() ([]byte, error) {
	if !f.Compressed {
		return f.stored, nil
	}
	data, err := compressed.Inflate(f.stored, f.Size)
	if err != nil {
		return nil, fmt.Errorf("inflating %s: %w", f.Path, err)
	}
	return data, nil
}

package container

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
)

func isTar(data []byte) bool { return len(data) >= 512 && string(data[257:262]) == "ustar" }

var errCutShort = errors.New("the package ends within it")

// store sets a file's bytes to those that a reader of data stands at.
func (f *File) store(data []byte, r *bytes.Reader, size int64) {
	if size < 0 || size > int64(r.Len()) {
		f.damage = errCutShort
		return
	}
	f.Stored, f.Size = data[len(data)-r.Len():][:size], uint64(size)
}

// addTar adds the files of a tar file, under a folder that is empty or ends in a slash.
func (p *Package) addTar(folder string, data []byte) {
	r := bytes.NewReader(data)
	for entries := tar.NewReader(r); len(p.Files) <= MostFiles; {
		before := r.Len()
		h, err := entries.Next()
		if errors.Is(err, io.EOF) && before >= 1024 { // a whole one ends in two empty blocks
			return
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			p.addRest(folder, err)
			return
		}
		f := File{Path: folder + h.Name, Mode: fmt.Sprintf("%04o", h.Mode&0o7777), Owner: cmp.Or(h.Uname, strconv.Itoa(h.Uid)) + ":" + cmp.Or(h.Gname, strconv.Itoa(h.Gid))}
		isSparse := h.Typeflag == tar.TypeGNUSparse
		for _, key := range slices.Sorted(maps.Keys(h.PAXRecords)) {
			if attribute, ok := strings.CutPrefix(key, "SCHILY.xattr."); ok {
				f.Mode += fmt.Sprintf(" %s=%q", attribute, h.PAXRecords[key])
			}
			isSparse = isSparse || strings.HasPrefix(key, "GNU.sparse.")
		}
		switch {
		case h.Typeflag == tar.TypeXGlobalHeader:
			continue
		case h.Typeflag == tar.TypeDir:
			f.IsDir = true
		case h.Typeflag == tar.TypeSymlink:
			f.Link, f.Mode = h.Linkname, ""
		case h.Typeflag == tar.TypeLink:
			f.damage = fmt.Errorf("it is a hard link to %q, which the package lacks", h.Linkname)
			if target := p.find(folder + h.Linkname); target != nil {
				f.Stored, f.Size, f.Link, f.damage = target.Stored, target.Size, target.Link, target.damage
			}
		case isSparse:
			blob, err := readBlob(entries, p.allowance)
			if f.damage = err; blob != nil {
				p.blobs, f.Stored, f.Size = append(p.blobs, blob), blob.Data, uint64(len(blob.Data))
			}
		case h.Typeflag == tar.TypeChar || h.Typeflag == tar.TypeBlock || h.Typeflag == tar.TypeFifo:
			f.Stored = fmt.Appendf(nil, "special file of type %c, device %d:%d\n", h.Typeflag, h.Devmajor, h.Devminor)
		default:
			f.store(data, r, h.Size)
		}
		p.add(f)
	}
}

package container

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/klauspost/compress/flate"

	"github.com/sonde-tools/sonde/internal/advice"
)

// isZip takes in a JDK's jmod, which has four bytes before its zip file.
func isZip(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimPrefix(data, []byte("JM\x01\x00")), []byte("PK\x03\x04"))
}

func (p *Package) addZip(data []byte) error {
	r, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return advice.Damagedf("it starts as a zip file, but has no list of files at its end: %w", err)
	}
	if len(r.File) > MostFiles {
		return errTooManyFiles
	}
	r.RegisterDecompressor(zip.Deflate, func(r io.Reader) io.ReadCloser { return flate.NewReader(r) })
	seen := map[string]int{}
	for _, entry := range r.File {
		f := p.zipFile(data, entry)
		// Programs differ in which of two entries of one name they take, so both are kept.
		if seen[f.Path]++; seen[f.Path] > 1 {
			f.Path = fmt.Sprintf("%s#%d", f.Path, seen[f.Path])
		}
		p.add(f)
	}
	return nil
}

func (p *Package) zipFile(data []byte, entry *zip.File) File {
	const encrypted, madeOnUnix = 1, 3
	f := File{Path: cleanPath(entry.Name), IsDir: entry.Mode().IsDir(), Size: entry.UncompressedSize64}
	if bits := entry.ExternalAttrs >> 16 & 0o7777; entry.CreatorVersion>>8 == madeOnUnix && bits != 0 {
		f.Mode = fmt.Sprintf("%04o", bits)
	}
	f.inflate = func() (*Blob, error) {
		content, err := entry.Open()
		if err != nil {
			return nil, err
		}
		defer content.Close()
		blob, err := readBlob(content, p.allowance)
		if err != nil && blob != nil {
			return nil, errors.Join(err, blob.Close())
		}
		return blob, err
	}
	offset, err := entry.DataOffset()
	switch {
	case err != nil || offset < 0 || offset > int64(len(data)) || entry.CompressedSize64 > uint64(int64(len(data))-offset):
		f.damage = errCutShort
	case entry.Flags&encrypted != 0:
		f.damage = errors.New("it is encrypted")
	case entry.Mode()&fs.ModeSymlink != 0:
		var text *Blob
		if text, f.damage = f.inflate(); f.damage == nil {
			f.Link, f.Mode = string(text.Data[:min(len(text.Data), 4096)]), ""
			f.damage = text.Close()
		}
	case entry.Method == zip.Deflate:
		f.Stored = data[offset:][:entry.CompressedSize64]
	}
	return f
}

// Package compressed unpacks a stream of gzip, zstd or xz, told apart by content.
package compressed

import (
	"bufio"
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/sonde-tools/sonde/internal/advice"
)

// NewReader returns a reader of r's content, or nil if r is not compressed.
func NewReader(r *bufio.Reader) (io.ReadCloser, error) {
	magic, _ := r.Peek(6)
	switch {
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(r, zstd.WithDecoderLowmem(false))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		decoder, err := xz.NewReader(r)
		return io.NopCloser(decoder), err
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case bytes.HasPrefix(magic, []byte("\x04\x22\x4d\x18")):
		return nil, advice.Errorf("it is compressed with lz4; unpack it with lz4 -d")
	}
	return nil, nil
}

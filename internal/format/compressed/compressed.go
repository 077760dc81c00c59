// Package compressed unpacks a stream of gzip, zstd, xz or bzip2, told apart by content.
package compressed

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"

	"github.com/sonde-tools/sonde/internal/advice"
)

// The starts of the streams.
const (
	zstdMagic, xzMagic, gzipMagic, lz4Magic = "\x28\xb5\x2f\xfd", "\xfd7zXZ\x00", "\x1f\x8b", "\x04\x22\x4d\x18"
	longestMagic                            = 10
)

func starts(data []byte, magic string) bool { return bytes.HasPrefix(data, []byte(magic)) }

// isBzip2 looks at the first block's mark too, since text may start with the rest.
func isBzip2(data []byte) bool {
	return starts(data, "BZh") && len(data) >= longestMagic && starts(data[4:], "1AY&SY")
}

// Is reports whether data starts as a stream that NewReader unpacks.
func Is(data []byte) bool {
	return starts(data, zstdMagic) || starts(data, xzMagic) || starts(data, gzipMagic) || isBzip2(data)
}

// NewReader returns a reader of r's content, or nil if r is not compressed.
func NewReader(r *bufio.Reader) (io.ReadCloser, error) {
	const largestXZWindow = 128 << 20
	magic, _ := r.Peek(longestMagic)
	switch {
	case starts(magic, zstdMagic):
		decoder, err := zstd.NewReader(r, zstd.WithDecoderLowmem(false))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case starts(magic, xzMagic):
		decoder, err := xz.NewReader(r, largestXZWindow)
		return io.NopCloser(decoder), err
	case starts(magic, gzipMagic):
		return gzip.NewReader(r)
	case isBzip2(magic):
		return io.NopCloser(bzip2.NewReader(r)), nil
	case starts(magic, lz4Magic):
		return nil, advice.Errorf("it is compressed with lz4; unpack it with lz4 -d")
	}
	return nil, nil
}

package compressed

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/flate"
)

const maxInflated = 1 << 30

// Inflate returns the size bytes that data holds, deflated.
func Inflate(data []byte, size uint64) ([]byte, error) {
	const bestRatio = 1032 // of deflate
	if size > maxInflated || size > bestRatio*uint64(len(data)) {
		return nil, fmt.Errorf("%d bytes claim to inflate to %d, which is impossible or over the limit of 1 GiB", len(data), size)
	}
	inflated := make([]byte, size)
	_, err := io.ReadFull(flate.NewReader(bytes.NewReader(data)), inflated)
	return inflated, err
}

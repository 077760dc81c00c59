package container

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/sonde-tools/sonde/internal/format/compressed"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// An Allowance is how much one file, with all that nests in it, may unpack to.
type Allowance struct{ left atomic.Int64 }

// Real packages unpack to less than 20 times their size.
const (
	leastAllowance = 256 << 20
	mostRatio      = 100
)

// NewAllowance returns the allowance of a file of some size.
func NewAllowance(size int) *Allowance {
	a := new(Allowance)
	a.left.Store(leastAllowance + mostRatio*int64(size))
	return a
}

// ErrTooLarge is the result of unpacking past an Allowance.
var ErrTooLarge = fmt.Errorf("it unpacks to more than the limit, which is %d MiB and %d times the outermost file's size", leastAllowance>>20, mostRatio)

type meteredReader struct {
	io.Reader
	*Allowance
}

func (m meteredReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if m.left.Add(-int64(n)) < 0 {
		return 0, ErrTooLarge
	}
	return n, err
}

// A Blob is bytes that have been unpacked.
type Blob struct {
	Data   []byte
	mapped *mapfile.File
}

// Close releases the bytes.
func (b *Blob) Close() error {
	if b == nil || b.mapped == nil {
		return nil
	}
	return b.mapped.Close()
}

func (b *Blob) release() {
	if b.mapped != nil {
		b.mapped.Release()
	}
}

// Unpack returns the content of a compressed file, or nil if it is not compressed. With an error, it may return what came before.
func Unpack(data []byte, allowance *Allowance) (*Blob, error) {
	content, err := compressed.NewReader(bufio.NewReader(bytes.NewReader(data)))
	if err != nil || content == nil {
		return nil, err
	}
	defer content.Close()
	return readBlob(content, allowance)
}

// readBlob keeps a little in memory, and more in a file.
func readBlob(r io.Reader, allowance *Allowance) (*Blob, error) {
	const mostInMemory = 8 << 20
	r = meteredReader{r, allowance}
	var start bytes.Buffer
	switch _, err := io.CopyN(&start, r, mostInMemory); {
	case errors.Is(err, io.EOF):
		return &Blob{Data: start.Bytes()}, nil
	case errors.Is(err, ErrTooLarge):
		return nil, err
	case err != nil:
		return &Blob{Data: start.Bytes()}, err
	}
	file, readErr := compressed.Spool(io.MultiReader(&start, r))
	if file == nil {
		return nil, readErr
	}
	defer file.Close()
	if errors.Is(readErr, ErrTooLarge) {
		return nil, readErr
	}
	mapped, err := mapfile.Map(file.File)
	if err != nil {
		return nil, err
	}
	return &Blob{mapped.Data, mapped}, readErr
}

package compressed

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// headSize is enough to tell a format by.
const headSize = 64

// Head returns the first bytes of a file's content, or none if it cannot be read.
func Head(path string) []byte {
	f, err := mapfile.OpenRegular(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	r := bufio.NewReader(f)
	content, err := NewReader(r)
	if err != nil {
		return nil
	}
	if content != nil {
		defer content.Close()
		r = bufio.NewReader(content)
	}
	head, _ := r.Peek(headSize)
	return head
}

// ErrOtherContent is the result of opening a compressed file that holds something else than was wanted.
var ErrOtherContent = errors.New("it holds something else")

// A File is a file's content, with random access.
type File struct {
	*os.File
	temporary bool
}

// Close closes the file, and removes it if it stands in for another and still has a name.
func (f *File) Close() error {
	err := f.File.Close()
	if f.temporary {
		_ = os.Remove(f.Name())
	}
	return err
}

// Open opens a file. A compressed one whose head is wanted is unpacked into a temporary
// file that only its owner can read, and that has no name where the system allows.
func Open(path string, wanted func(head []byte) bool) (*File, error) {
	f, err := mapfile.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	content, err := NewReader(bufio.NewReaderSize(f, 1<<16))
	if content == nil && err == nil {
		return &File{File: f}, nil
	}
	defer f.Close()
	r, head := bufio.NewReader(content), []byte(nil)
	if err == nil {
		defer content.Close()
		head, err = r.Peek(headSize)
	}
	if err != nil && !errors.Is(err, io.EOF) && !wanted(head) {
		return nil, advice.Errorf("cannot unpack %s: %w; unpack it with the tool that packed it", path, err)
	} else if !wanted(head) {
		return nil, ErrOtherContent
	}
	temp, err := os.CreateTemp("", "sonde-unpacked")
	if err == nil {
		_ = os.Remove(temp.Name())
		unpacked := &File{temp, true}
		if err = copySparse(temp, r); err == nil {
			return unpacked, nil
		}
		_ = unpacked.Close()
	}
	return nil, fmt.Errorf("cannot unpack %s into $TMPDIR: %w", path, err)
}

// copySparse leaves holes for blocks of zeros, which are most of a typical
// core. A stream that is cut short gives a truncated file.
func copySparse(dst *os.File, src io.Reader) error {
	block, zero := make([]byte, 64<<10), make([]byte, 64<<10)
	for offset := int64(0); ; {
		n, readErr := io.ReadFull(src, block)
		if !bytes.Equal(block[:n], zero[:n]) {
			if _, err := dst.WriteAt(block[:n], offset); err != nil {
				return err
			}
		}
		offset += int64(n)
		switch {
		case errors.Is(readErr, io.EOF) || errors.Is(readErr, io.ErrUnexpectedEOF):
			return dst.Truncate(offset)
		case readErr != nil:
			return readErr
		}
	}
}

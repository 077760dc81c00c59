package compressed

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/mikelolasagasti/xz"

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
	unpacked, err := Spool(r)
	if unpacked != nil && (err == nil || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, xz.ErrBuf)) {
		return unpacked, nil // a stream that is cut short gives a truncated file
	} else if unpacked != nil {
		_ = unpacked.Close()
	}
	return nil, fmt.Errorf("cannot unpack %s: %w", path, err)
}

// Spool copies a stream into a temporary file, with holes for blocks of zeros, which are most of a
// typical core. If the stream fails, it returns what came before together with the error.
func Spool(r io.Reader) (*File, error) {
	temp, err := os.CreateTemp("", "sonde-unpacked")
	if err != nil {
		return nil, fmt.Errorf("no room in $TMPDIR: %w", err)
	}
	_ = os.Remove(temp.Name())
	f, w := &File{temp, true}, &sparseWriter{file: temp}
	_, readErr := io.CopyBuffer(w, struct{ io.Reader }{r}, make([]byte, len(zeros)))
	if err := cmp.Or(w.err, temp.Truncate(w.size)); err != nil {
		return nil, errors.Join(fmt.Errorf("no room in $TMPDIR: %w", err), f.Close())
	}
	return f, readErr
}

var zeros [64 << 10]byte

type sparseWriter struct {
	file *os.File
	size int64
	err  error
}

func (w *sparseWriter) Write(block []byte) (int, error) {
	if !bytes.Equal(block, zeros[:len(block)]) {
		_, w.err = w.file.WriteAt(block, w.size)
	}
	w.size += int64(len(block))
	return len(block), w.err
}

package process

import (
	"bufio"
	"bytes"
	stdelf "debug/elf"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/compressed"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// startsCore returns an error for a stream that cannot be unpacked.
func startsCore(r *bufio.Reader) (bool, error) {
	const typeOffset = 16
	head, err := r.Peek(typeOffset + 2)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	header := binread.At("", head, typeOffset)
	kind := stdelf.Type(header.U16())
	return elf.Is(head) && (kind == stdelf.ET_CORE || kind == stdelf.ET_CORE<<8), err
}

// IsCore reports whether the file at path is a core, compressed or not.
func IsCore(path string) bool {
	f, err := mapfile.OpenRegular(path)
	if err != nil {
		return false
	}
	defer f.Close()
	r := bufio.NewReader(f)
	content, err := compressed.NewReader(r)
	if err != nil {
		return false
	}
	if content != nil {
		defer content.Close()
		r = bufio.NewReader(content)
	}
	isCore, _ := startsCore(r)
	return isCore
}

// openUncompressed opens a core. A compressed one is unpacked into a temporary
// file that only its owner can read, and that has no name where the system allows.
func openUncompressed(path string) (*os.File, error) {
	f, err := mapfile.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	content, err := compressed.NewReader(bufio.NewReaderSize(f, 1<<16))
	if content == nil && err == nil {
		return f, nil
	}
	defer f.Close()
	r, isCore := bufio.NewReader(content), false
	if err == nil {
		defer content.Close()
		isCore, err = startsCore(r)
	}
	if err != nil {
		return nil, advice.Errorf("cannot unpack %s: %w; unpack it with the tool that packed it", path, err)
	} else if !isCore {
		return nil, fmt.Errorf("%s is compressed, but what it holds is not a core file", path)
	}
	temp, err := os.CreateTemp("", "sonde-core")
	if err == nil {
		_ = os.Remove(temp.Name())
		if err = copySparse(temp, r); err == nil {
			return temp, nil
		}
		_ = closeTemporary(temp, path)
	}
	return nil, fmt.Errorf("cannot unpack %s into $TMPDIR: %w", path, err)
}

// closeTemporary closes a file, and removes it if it stands in for another and still has a name.
func closeTemporary(f *os.File, original string) error {
	err := f.Close()
	if f.Name() != original {
		_ = os.Remove(f.Name())
	}
	return err
}

// copySparse leaves holes for blocks of zeros, which are most of a typical
// core. A stream that is cut short gives a truncated core.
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

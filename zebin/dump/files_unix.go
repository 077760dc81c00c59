//go:build unix

package dump

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"syscall"

	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// A dump is many small files, and package os makes twice the system calls that
// each needs, in offering it to the poller.

func retried(call func() (int, error)) (n int, err error) {
	for n, err = call(); errors.Is(err, syscall.EINTR); {
		n, err = call()
	}
	return n, err
}

func withFile(op, path string, flags int, use func(fd int) error) error {
	fd, err := retried(func() (int, error) { return syscall.Open(path, flags|syscall.O_CLOEXEC, uint32(atomicfile.Public)) })
	if err == nil {
		err = cmp.Or(use(fd), syscall.Close(fd))
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return nil
}

// readFile reads a regular file, and so does not wait on a pipe.
func readFile(path string) (data []byte, err error) {
	err = withFile("read", path, mapfile.OpenFlags, func(fd int) error {
		var info syscall.Stat_t
		switch err := syscall.Fstat(fd, &info); {
		case err != nil:
			return err
		case info.Mode&syscall.S_IFMT != syscall.S_IFREG:
			return errors.New("it is not a regular file")
		case info.Size > maxSize:
			return errTooLarge
		}
		data = make([]byte, info.Size)
		return transfer(fd, data, syscall.Read)
	})
	return data, err
}

func createFile(path string, data []byte) error {
	return withFile("write", path, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL, func(fd int) error { return transfer(fd, data, syscall.Write) })
}

func transfer(fd int, data []byte, call func(int, []byte) (int, error)) error {
	for len(data) > 0 {
		n, err := retried(func() (int, error) { return call(fd, data) })
		if n <= 0 {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		data = data[n:]
	}
	return nil
}

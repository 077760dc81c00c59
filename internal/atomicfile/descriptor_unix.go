//go:build unix

package atomicfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// openDescriptor opens a path that stands for a file descriptor, as /proc/self/fd/1 and /dev/fd/1 do.
// It returns nil for any other. No directory in the path may be a link.
func openDescriptor(path string) (*os.File, error) {
	dir := filepath.Dir(path)
	fd, err := strconv.Atoi(filepath.Base(path))
	if inProc, _ := filepath.Match("/proc/*/fd", dir); err != nil || !inProc && dir != "/dev/fd" {
		return nil, nil
	}
	if own, _ := filepath.EvalSymlinks("/proc/self/fd"); dir != own && dir != "/dev/fd" {
		return os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	}
	// A duplicate shares its position with the shell's, and may be a socket, which cannot be opened again.
	if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

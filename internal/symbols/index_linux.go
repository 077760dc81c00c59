package symbols

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// identity differs between any two files, and whenever one is written. It is empty if that cannot be told.
func identity(info fs.FileInfo) string {
	if info == nil {
		return ""
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintln(stat.Dev, stat.Ino, stat.Size, stat.Mtim, stat.Ctim)
}

// isOwn reports whether a directory is the user's, and not open to all to write in.
func isOwn(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() && info.Mode()&0o002 == 0
}

// Package atomicfile writes a file or a directory so that it appears whole or not at all.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// Modes for results. The umask applies to both.
const (
	Public  fs.FileMode = 0o666
	Private fs.FileMode = 0o600 // for what was made from a process's memory
)

var unfinished sync.Map // temporary paths

// Stage returns an unused path beside target. Build the result there, rename
// it, and call done, which removes whatever is left at that path. Abandon removes it too.
func Stage(target string) (temp string, done func()) {
	temp = filepath.Join(filepath.Dir(filepath.Clean(target)), ".sonde-"+rand.Text()[:12])
	unfinished.Store(temp, nil)
	return temp, func() {
		_ = os.RemoveAll(temp)
		unfinished.Delete(temp)
	}
}

// Abandon removes all unfinished output. Call it before exiting on a signal.
func Abandon() {
	unfinished.Range(func(temp, _ any) bool {
		_ = os.RemoveAll(temp.(string))
		return true
	})
}

// Write replaces path with what write produces, through a buffer. A symbolic
// link is followed; a device or pipe, such as /dev/stdout, is written in place.
func Write(path string, mode fs.FileMode, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fill(path, path, os.O_WRONLY, mode, write)
	}
	target := path
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		target = resolved
	}
	temp, done := Stage(target)
	defer done()
	if err := fill(path, temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode, write); err != nil {
		return err
	}
	return os.Rename(temp, target)
}

func fill(shown, path string, flags int, mode fs.FileMode, write func(io.Writer) error) error {
	f, err := os.OpenFile(path, flags, mode)
	if err == nil {
		buffer := bufio.NewWriterSize(f, 1<<16)
		if err = write(buffer); err == nil {
			err = buffer.Flush()
		}
		if closeErr := f.Close(); err == nil {
			err = closeErr
		}
	}
	if own, ok := errors.AsType[*fs.PathError](err); ok && own.Path == path {
		return fmt.Errorf("cannot write %s: %w", shown, own.Err)
	}
	return err
}

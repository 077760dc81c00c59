// Package atomicfile writes a file or a directory so that it appears whole or not at all.
package atomicfile

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/sonde-tools/sonde/internal/inputs"
)

// Modes for results. The umask applies to both.
const (
	Public  fs.FileMode = 0o666
	Private fs.FileMode = 0o600 // for what was made from a process's memory
)

var (
	unfinished sync.Map // temporary paths
	steps      sync.RWMutex
)

// Stage returns an unused path beside target. Build the result there, rename
// it, and call done, which removes whatever is left at that path. Abandon removes
// it too, so create and rename only within a Step.
func Stage(target string) (temp string, done func()) {
	temp = filepath.Join(filepath.Dir(filepath.Clean(target)), ".sonde-"+rand.Text()[:12])
	unfinished.Store(temp, nil)
	return temp, func() {
		_ = os.RemoveAll(temp)
		unfinished.Delete(temp)
	}
}

// Step runs fn, which must be brief and must not call Step, either wholly before Abandon or not at all.
func Step(fn func() error) error {
	steps.RLock()
	defer steps.RUnlock()
	return fn()
}

// Hold makes every Step wait until release is called.
func Hold() (release func()) {
	steps.Lock()
	return steps.Unlock
}

// Abandon removes all unfinished output, and calls exit before more can be begun.
func Abandon(exit func()) {
	steps.Lock()
	defer steps.Unlock()
	unfinished.Range(func(temp, _ any) bool {
		_ = os.RemoveAll(temp.(string))
		return true
	})
	exit()
}

// Write replaces path with what write produces, through a buffer, unless it is
// one of the command's inputs. A symbolic link is followed. A device, a pipe or a
// descriptor, such as /dev/stdout, is written in place, and nothing is replaced.
func Write(path string, mode fs.FileMode, write func(io.Writer) error) error {
	if err := inputs.Check(path); err != nil {
		return err
	}
	target, f, err := follow(path)
	if f != nil || err != nil {
		return fill(path, target, f, err, write)
	}
	temp, done := Stage(target)
	defer done()
	err = Step(func() (err error) {
		f, err = os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		return err
	})
	if err := fill(path, temp, f, err, write); err != nil {
		return err
	}
	if err := inputs.Check(path); err != nil { // write may have read more files
		return err
	}
	return Step(func() error { return os.Rename(temp, target) })
}

// follow returns where the links at path lead, and opens that if it is to be written in place.
// It takes one link at a time, since /dev/stdout leads by way of a descriptor to whatever file that has open.
func follow(path string) (target string, inPlace *os.File, err error) {
	const mostLinks = 40
	for range mostLinks {
		dir, name := filepath.Split(path)
		if resolved, err := filepath.EvalSymlinks(cmp.Or(dir, ".")); err == nil {
			dir = resolved + string(filepath.Separator)
			path = filepath.Join(dir, name)
		}
		if f, err := openDescriptor(path); f != nil || err != nil {
			return path, f, err
		}
		link, err := os.Readlink(path)
		if err != nil {
			break
		}
		path = link
		if !filepath.IsAbs(link) {
			path = dir + link
		}
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		inPlace, err = os.OpenFile(path, os.O_WRONLY, 0)
		return path, inPlace, err
	}
	return path, nil, nil
}

// fill takes the result of opening path, and names the file as shown in its errors.
func fill(shown, path string, f *os.File, err error, write func(io.Writer) error) error {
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

// Package mapfile maps a file read-only, so that time and memory follow the
// pages that are touched and not the file's size.
package mapfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/edsrzf/mmap-go"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/inputs"
)

// ErrChanged is the result of touching a mapped page that its file no longer has.
var ErrChanged = advice.Errorf("a file was truncated while it was being read; try again once it is complete")

// A File is a mapped file. Touch Data only under Guard.
type File struct {
	Data []byte
	Info fs.FileInfo
	m    mmap.MMap
}

// OpenRegular opens a regular file for reading. Anything else is an error,
// and a FIFO does not block.
func OpenRegular(path string) (*os.File, error) {
	return Regular(os.OpenFile(path, OpenFlags, 0))
}

// OpenFlags opens for reading without waiting for a FIFO's writer or adopting a terminal.
const OpenFlags = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

// Regular passes on the result of an open, unless it is not a regular file.
func Regular(f *os.File, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = &fs.PathError{Op: "open", Path: f.Name(), Err: errors.New("not a regular file")}
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	inputs.Add(info)
	return f, nil
}

// Open maps the regular file at path.
func Open(path string) (*File, error) {
	f, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Map(f)
}

// Map maps an open file, which may be closed afterwards.
func Map(f *os.File) (*File, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 {
		return &File{}, nil
	}
	m, err := mmap.Map(f, mmap.RDONLY, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "map", Path: f.Name(), Err: err}
	}
	return &File{Data: m, Info: info, m: m}, nil
}

// Close unmaps the file. Nothing may refer to Data afterwards.
func (f *File) Close() error {
	if f == nil || f.m == nil {
		return nil
	}
	f.Data = nil
	return f.m.Unmap()
}

// Guard runs fn, and returns ErrChanged if it touches a page that is gone.
// It covers the calling goroutine only; package parallel covers those it starts.
func Guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = fmt.Errorf("%w (fault at %#x)", ErrChanged, fault.Addr())
		default:
			panic(fault)
		}
	}()
	return fn()
}

// A Once is a sync.Once for work that reads a mapped file. If that faults, so
// does every later caller, who would otherwise go on with half a result.
type Once struct {
	once  sync.Once
	fault any
}

// Do calls fn, unless Do was called before.
func (o *Once) Do(fn func()) {
	o.once.Do(func() {
		defer func() { o.fault = recover() }()
		fn()
	})
	if o.fault != nil {
		panic(o.fault)
	}
}

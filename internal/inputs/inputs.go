// Package inputs remembers the files that a command reads, so that it writes over none of them.
//
// Package mapfile adds each file that it opens, and package atomicfile checks each that
// it writes, so a command need do nothing. Nothing is remembered until Track is
// called, since a program that uses the library may well replace what it once read.
package inputs

import (
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/sonde-tools/sonde/internal/advice"
)

var (
	mu       sync.Mutex
	tracking bool
	files    []fs.FileInfo
	paths    []string // not looked up until there is a file to replace
)

// Track starts to remember inputs.
func Track() {
	mu.Lock()
	defer mu.Unlock()
	tracking = true
}

// Add remembers a file that is open.
func Add(file fs.FileInfo) {
	mu.Lock()
	defer mu.Unlock()
	if tracking {
		files = append(files, file)
	}
}

// AddPath remembers the file at a path, if there is one.
func AddPath(path string) {
	mu.Lock()
	defer mu.Unlock()
	if tracking {
		paths = append(paths, path)
	}
}

// Check returns an error if path leads to an input, by any name or link.
func Check(path string) error {
	output, err := os.Stat(path)
	if err != nil || !output.Mode().IsRegular() {
		return nil
	}
	mu.Lock()
	defer mu.Unlock()
	for _, path := range paths {
		if file, err := os.Stat(path); err == nil {
			files = append(files, file)
		}
	}
	paths = nil
	if slices.ContainsFunc(files, func(input fs.FileInfo) bool { return os.SameFile(input, output) }) {
		return advice.Errorf("cannot write %s: it is one of the inputs; give the result another name", path)
	}
	return nil
}

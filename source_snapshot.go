package sonde

import (
	"fmt"
	"io"
	"os"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/snapshot"
)

// SaveSnapshot opens a source as [OpenSource] does, and saves it in a file that
// appears whole or not at all. If it was made from a process or a core, only its
// owner can read it.
func SaveSnapshot(name, file string, options Options) (*snapshot.Snapshot, error) {
	o, err := resolve(name)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && os.SameFile(o.info, info) {
		return nil, advice.Errorf("%s is the source itself; give the snapshot another name", file)
	}
	source, err := o.open(options)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	s, err := snapshot.Take(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	mode := atomicfile.Public
	if source.FromMemory || s.Partial {
		mode = atomicfile.Private
	}
	return s, atomicfile.Write(file, mode, func(w io.Writer) error {
		_, err := s.WriteTo(w)
		return err
	})
}

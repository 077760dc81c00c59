package sonde

import (
	"fmt"
	"io"
	"os"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/snapshot"
)

// SaveSnapshot opens a source as [OpenSource] does, and saves it in a file that
// appears whole or not at all. If it was made from a process or a core, only its
// owner can read it.
func SaveSnapshot(name, file string, options Options) (*snapshot.Snapshot, error) {
	if sameFile(name, file) {
		return nil, advice.Errorf("%s is the source itself; give the snapshot another name", file)
	}
	source, err := OpenSource(name, options)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	s, err := snapshot.Take(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	mode := atomicfile.Public
	if FromMemory(source) {
		mode = atomicfile.Private
	}
	return s, atomicfile.Write(file, mode, func(w io.Writer) error {
		_, err := s.WriteTo(w)
		return err
	})
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && infoA.Mode().IsRegular() && os.SameFile(infoA, infoB)
}

// FromMemory reports whether a source is a process, a core, or a snapshot of JIT
// code. What is written of it may hold secrets.
func FromMemory(s *code.Source) bool {
	_, isProcess, _ := ParsePID(s.Name)
	return isProcess || s.Partial || process.IsCore(s.Name)
}

// FromMemory reports whether either side came from memory, as the function [FromMemory] does for one.
func (c *Comparison) FromMemory() bool { return FromMemory(c.a) || FromMemory(c.b) }

package sonde

import (
	"errors"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/elf"
	"github.com/sonde-tools/sonde/native/elfcode"
)

func init() { registerFormat(format{is: elf.Is, open: openELF, fallback: true}) }

func openELF(in input) (*code.Source, error) {
	s, err := elfcode.Open(in.name, in.data, elfcode.Options{Path: in.path, DebugDirs: in.options.DebugDirs, Debuginfod: in.options.Debuginfod})
	if in.isMember && errors.Is(err, elfcode.ErrDebugFile) {
		return &code.Source{Skipped: []code.Skip{{Reason: elfcode.ErrDebugFile.Error(), Harmless: true}}}, nil
	}
	return s, err
}

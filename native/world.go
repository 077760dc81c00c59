package native

import (
	"errors"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/wiring/pinned"
	"github.com/sonde-tools/sonde/native/internal/elfcode"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/world"
)

// World is machine code in ELF files, which every process has.
var World = world.World{
	Name:   "native",
	Detect: func(*process.Target) bool { return true },
	Runtime: func(target *process.Target, o *world.Options) stack.Runtime {
		return New(target, Options{DebugDirs: o.DebugDirs, Debuginfod: o.Debuginfod, CacheDir: o.CacheDir, NamesOnly: o.NamesOnly, NamesOnlyIn: o.NamesOnlyIn})
	},
	Plumbing: isPlumbing,
	Formats:  []world.Format{{Is: elf.Is, Open: openELF}},

	KnowsByAddress: pinned.Libc,
}

func openELF(f world.File) (*code.Source, error) {
	s, err := elfcode.Open(f.Name, f.Data, elfcode.Options{
		Path: f.Path, DebugDirs: f.Options.DebugDirs, Debuginfod: f.Options.Debuginfod, ListOnly: f.Options.ListOnly,
		Stripped: f.View.Stripped, Version: f.View.Version,
	})
	if f.IsMember && errors.Is(err, elfcode.ErrDebugFile) {
		return &code.Source{Skipped: []code.Skip{{Reason: elfcode.ErrDebugFile.Error(), Harmless: true}}}, nil
	}
	return s, err
}

// Package modulefile gives sonde's own packages the parsed file behind a process.Module.
// It is no method of the module, because its type is not public.
package modulefile

import (
	"errors"

	"github.com/sonde-tools/sonde/internal/format/elf"
)

// A Loader is embedded in process.Module, under a name that is not exported.
type Loader func() (*elf.File, error)

func (l Loader) loader() Loader { return l }

// A Module is a *process.Module, or what embeds one.
type Module interface{ loader() Loader }

// Of returns a module's file, checked to be the one that is loaded. If a
// live process's file cannot be had, it is rebuilt from memory, with no sections.
// The first failure is also a warning of the target. Read it under mapfile.Guard.
func Of(m Module) (*elf.File, error) {
	if load := m.loader(); load != nil {
		return load()
	}
	return nil, errors.New("the module belongs to no process")
}

// Package modulefile gives sonde's own packages the parsed file behind a process.Module.
// It is no method of the module, because its type is not public.
package modulefile

import "github.com/sonde-tools/sonde/internal/format/elf"

// A Module is a *process.Module, which this package lies below.
type Module interface{ HasNote(owner string) bool }

// Of returns a module's file, checked to be the one that is loaded. If a
// live process's file cannot be had, it is rebuilt from memory, with no sections.
// The first failure is also a warning of the target. Read it under mapfile.Guard.
//
// Package process sets it.
var Of func(Module) (*elf.File, error)

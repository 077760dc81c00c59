// Package hotspot reads a HotSpot JVM from outside, live or in a core, with no
// JDK and no help from the JVM.
//
// [World] gives package stack the Java frames. [Open] gives the other
// views: flags, properties, heap use, a class histogram and the compiled code.
// All layouts come from the VM's own tables, through package typedb.
package hotspot

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/hotspot/typedb"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
)

// ErrNoJVM is the result of opening a process that has loaded no JVM.
var ErrNoJVM = errors.New("it has loaded no JVM (libjvm.so)")

// ErrStarting is the result of opening a JVM too early. A later try may work.
var ErrStarting = vm.ErrStarting

// A JVM is a HotSpot VM in a process or a core. It is safe for concurrent use,
// until its target is closed.
type JVM struct {
	target  *process.Target
	library *process.Module
	vm      *vm.VM
}

// Open finds the JVM in a target, by its library and not by the command's name.
func Open(target *process.Target) (*JVM, error) {
	db, library, err := readTypes(target)
	if err != nil {
		return nil, err
	}
	v, err := vm.Open(db, target, library)
	if err != nil {
		return nil, err
	}
	return &JVM{target, library, v}, nil
}

// loaded reports whether a target has a JVM of any kind, readable or not.
func loaded(target *process.Target) bool {
	return !errors.Is(mapfile.Guard(func() error {
		_, err := findLibrary(target)
		return err
	}), ErrNoJVM)
}

// Types reads the type database of the JVM in a target. It needs less than Open,
// and so works on a JVM that is too new, or has only begun to start.
func Types(target *process.Target) (*typedb.DB, error) {
	db, _, err := readTypes(target)
	return db, err
}

// Version returns the VM's version, such as "21.0.10+7" or "25.472-b08".
func (j *JVM) Version() string { return j.vm.Version }

func readTypes(target *process.Target) (db *typedb.DB, library *process.Module, err error) {
	err = mapfile.Guard(func() error {
		if library, err = findLibrary(target); err != nil {
			return err
		}
		db, err = typedb.Read(memory{target, library}, library.Path)
		return err
	})
	if errors.Is(err, typedb.ErrNotInitialized) {
		err = fmt.Errorf("%w: %w", ErrStarting, err)
	}
	return db, library, err
}

// findLibrary returns the module that exports HotSpot's tables: a libjvm, or
// the executable if the VM was linked into it.
func findLibrary(target *process.Target) (*process.Module, error) {
	problem := ErrNoJVM
	for _, m := range target.Modules() {
		named := strings.HasPrefix(path.Base(m.Path), "libjvm.") || strings.HasPrefix(path.Base(m.Path), "libjvm_")
		if !named && m.Path != target.Exe {
			continue
		}
		file, err := modulefile.Of(m)
		if err == nil {
			exports := file.DynamicSymbols()
			if _, ok := exports.Find("gHotSpotVMTypes"); ok {
				return m, nil
			}
			err = fmt.Errorf("%w: %s does not export gHotSpotVMTypes", typedb.ErrNotHotSpot, m.Path)
		}
		if named {
			problem = err
		}
	}
	if slices.ContainsFunc(target.Modules(), func(m *process.Module) bool { return strings.HasPrefix(path.Base(m.Path), "libj9vm") }) {
		problem = fmt.Errorf("%w: this is OpenJ9, which has no gHotSpotVMTypes", typedb.ErrNotHotSpot)
	}
	return nil, problem
}

// memory presents a target as package typedb wants it.
type memory struct {
	target  *process.Target
	library *process.Module
}

func (m memory) Read(addr uint64, buf []byte) error {
	return m.target.Read(buf, process.Addr(addr))
}

func (m memory) Symbol(_, name string) (uint64, bool) {
	addr, ok := m.library.Lookup(name)
	return uint64(addr), ok
}

// reader returns a fresh view of the VM, if it has the given parts.
func (j *JVM) reader(parts ...vm.Part) (*vm.Reader, error) {
	r := j.vm.NewReader()
	r.Still = j.target.Core != ""
	return r, j.vm.Require(parts...)
}

// Package cpython reads the structures of a CPython runtime in another process or a core:
// threads, frames, objects, locks and tasks. It knows nothing of native stacks;
// package python, the next layer, puts the two together.
package cpython

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/python/internal/layout"
)

// A Python is the runtime of one target. It is safe for concurrent use.
type Python struct {
	*layout.Layout
	Target *process.Target
	// Module is the executable or library that has the interpreter.
	Module       *process.Module
	Version      Version
	FreeThreaded bool

	state process.Addr // of _PyRuntime
}

// A Version is in the form of sys.hexversion. Before 3.11 it has only the major and minor number.
type Version uint32

// Minor returns the 13 of 3.13.
func (v Version) Minor() int { return int(v >> 16 & 0xff) }

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v>>24, v.Minor(), v>>8&0xff) }

// Modules lists the modules that have an interpreter in them.
func Modules(target *process.Target) (found []*process.Module) {
	const smallest = 2 << 20 // which spares opening most libraries
	for _, m := range target.Modules() {
		if m.Size() < smallest {
			continue
		}
		if file, err := modulefile.Of(m); err == nil {
			exports := file.DynamicSymbols()
			if _, exported := exports.Find("PyEval_EvalCode"); exported || file.Section(".PyRuntime") != nil {
				found = append(found, m)
			}
		}
	}
	return found
}

// Find returns the runtime that is in use, which may not have started yet. ctypes can load a second, which never does.
func Find(target *process.Target) (*Python, error) {
	var found *Python
	err := errors.New("its library has been unloaded")
	for _, m := range Modules(target) {
		p, problem := open(target, m)
		if problem != nil {
			err = problem
		} else if found == nil || found.Check() != nil {
			found = p
		}
	}
	if found == nil {
		return nil, err
	}
	return found, nil
}

const debugCookie = "xdebugpy"

// The start of _Py_DebugOffsets, which is the same in all versions.
const debugVersionAt, debugFreeThreadedAt = 8, 16

func open(target *process.Target, m *process.Module) (*Python, error) {
	p := &Python{Target: target, Module: m}
	if p.state = sectionAddr(m, ".PyRuntime"); p.state == 0 {
		p.state, _ = m.Lookup("_PyRuntime")
	}
	r := process.Reader{Memory: target.NewCache()}
	if p.state != 0 && string(r.Bytes(p.state, len(debugCookie))) == debugCookie {
		p.Version, p.FreeThreaded = Version(r.U32(p.state+debugVersionAt)), r.U64(p.state+debugFreeThreadedAt) != 0
	} else {
		p.Version = versionBySymbols(m, &r)
	}
	name := p.name()
	p.Layout = layout.Of(name, func(at layout.Offset) layout.Offset { return r.Pointer(p.state + at) })
	const releaseCandidate = 0xc0
	switch {
	case r.Err != nil:
		return nil, fmt.Errorf("the runtime is unreadable: %w", r.Err)
	case p.Version == 0 || p.state == 0:
		return nil, fmt.Errorf("the Python in %s is older than 3.8, or does not tell its version", m.Path)
	case p.Layout == nil:
		return nil, fmt.Errorf("this release of sonde does not know Python %s", name)
	case p.Version.Minor() >= 11 && p.Version&0xff < releaseCandidate:
		return nil, fmt.Errorf("sonde does not know the alpha and beta releases of Python %s", name)
	}
	return p, nil
}

// name returns the name of the layout, such as "3.13t".
func (p *Python) name() string {
	name := fmt.Sprintf("%d.%d", p.Version>>24, p.Version.Minor())
	if p.FreeThreaded {
		name += "t"
	}
	return name
}

func sectionAddr(m *process.Module, name string) process.Addr {
	if file, err := modulefile.Of(m); err == nil {
		if s := file.Section(name); s != nil {
			return process.Addr(s.Addr) + m.Bias
		}
	}
	return 0
}

// versionBySymbols tells the versions without Py_Version by a function that each added.
func versionBySymbols(m *process.Module, r *process.Reader) Version {
	if at, ok := m.Lookup("Py_Version"); ok {
		return Version(r.U32(at))
	}
	for i, added := range slices.Backward([]string{"PyConfig_Read", "PyCMethod_New", "PyIter_Send"}) {
		if _, ok := m.Lookup(added); ok {
			return Version(3<<24 | (8+i)<<16)
		}
	}
	return 0
}

// Check follows the layout to things that are known, which a build with other structures does not pass.
// Use the runtime only once it has.
func (p *Python) Check() error {
	r := p.NewView(p.Target.NewCache()).Reader()
	var modules Object
	for _, interpreter := range r.Interpreters() {
		modules = r.Pointer(interpreter + p.Interpreter.Modules)
	}
	switch {
	case r.Err == nil && modules == 0:
		return errors.New("the runtime has not started yet, or has shut down")
	case r.TypeOf(r.Item(modules, "sys")).Name != "module":
		return fmt.Errorf("the structures of Python %s are not as sonde knows them: it is starting or ending, is damaged, or is a special build", p.name())
	}
	return nil
}

// FullVersion returns a version such as "3.13.1", with "t" after that of a free-threaded build.
func (p *Python) FullVersion() string {
	version := p.Version
	if version.Minor() < 11 {
		r := p.NewView(p.Target.NewCache()).Reader()
		for _, interpreter := range r.Interpreters() {
			version = max(version, Version(r.Uint(r.Attr(r.Item(r.Pointer(interpreter+p.Interpreter.Modules), "sys"), "hexversion"))))
		}
	}
	switch {
	case version.Minor() < 11 && version == p.Version:
		return p.name()
	case p.FreeThreaded:
		return version.String() + "t"
	}
	return version.String()
}

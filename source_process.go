package sonde

import (
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/process"
)

// A running is a live process or a core, to be opened as code. It stays open
// until the source that is made from it is closed.
type running struct {
	*process.Target
	live    *process.Live // nil for a core
	options *SourceOptions
}

// A jit opens the code that a runtime has compiled. It returns nil, and no
// error, for a process that does not have its runtime. It need not set the
// source's Name, nor pass on the target's warnings.
type jit func(running) (*code.Source, error)

var jits []jit

// registerJIT adds a runtime. Call it from init, in the world's own file.
func registerJIT(open jit) { jits = append(jits, open) }

func openLiveCode(pid int, options *SourceOptions) (*code.Source, error) {
	live, err := process.OpenLive(pid)
	if err != nil {
		return nil, err
	}
	return openRunning(fmt.Sprintf("pid:%d", pid), running{live.Target, live, options})
}

func openCoreCode(path string, options *SourceOptions) (*code.Source, error) {
	core, err := process.OpenCore(path, process.CoreOptions{Exe: options.Exe, Sysroot: options.Sysroot})
	if err != nil {
		return nil, err
	}
	return openRunning(path, running{core, nil, options})
}

// openRunning opens what a process's JIT has compiled, or else its executable.
func openRunning(name string, r running) (s *code.Source, err error) {
	for i := 0; i < len(jits) && s == nil && err == nil; i++ {
		s, err = jits[i](r)
	}
	if s == nil && err == nil {
		s, err = openExecutable(name, r)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	s.Name, s.Warnings = name, append(s.Warnings, r.Warnings()...)
	closeAfter(s, r.Close)
	return s, nil
}

func openExecutable(name string, r running) (*code.Source, error) {
	for _, m := range r.Modules() {
		if m.Path != r.Exe {
			continue
		}
		file, err := m.File()
		if err != nil {
			return nil, err
		}
		return openCode(input{name: m.Path, path: m.Path, data: file.Data, options: r.options})
	}
	return nil, fmt.Errorf("%s has no JIT that sonde knows, and its executable %q is not mapped; name the file instead", name, r.Exe)
}

package sonde

import (
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/code"
)

// A jit opens the code that a runtime has compiled. It returns nil, and no
// error, for a process that does not have its runtime. The process stays
// open until the source is closed. It need not set the source's Name, nor pass
// on the target's warnings.
type jit func(*Process) (*code.Source, error)

var jits []jit

// registerJIT adds a runtime. Call it from init, in the world's own file.
func registerJIT(open jit) { jits = append(jits, open) }

// openRunning opens what the JIT of a process or core has compiled, or else its executable.
func openRunning(name string, options Options) (s *code.Source, err error) {
	r, err := Open(name, options)
	if err != nil {
		return nil, err
	}
	if r.Live != nil {
		name = fmt.Sprintf("pid:%d", r.PID)
	}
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

func openExecutable(name string, r *Process) (*code.Source, error) {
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

package sonde

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/world"
)

// openRunning opens what the JIT of a process or core has compiled, or else its executable.
func openRunning(o origin, options Options) (s *code.Source, err error) {
	var r *Process
	name := o.path
	if o.kind == fromProcess {
		name = fmt.Sprintf("pid:%d", o.pid)
		r, err = OpenPID(o.pid, options)
	} else {
		r, err = openCore(o.path, options)
	}
	if err != nil {
		return nil, err
	}
	worlds := options.worlds()
	if i := slices.IndexFunc(worlds, func(w *world.World) bool { return w.JIT != nil && w.Detect(r.Target) }); i >= 0 {
		s, err = worlds[i].JIT(r.Target)
	} else {
		s, err = openExecutable(name, r)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	s.Name, s.FromMemory, s.Warnings = name, true, append(s.Warnings, r.Warnings()...)
	closeAfter(s, r.Close)
	return s, nil
}

func openExecutable(name string, r *Process) (*code.Source, error) {
	for _, m := range r.Modules() {
		if m.Path != r.Exe {
			continue
		}
		file, err := modulefile.Of(m)
		if err != nil {
			return nil, err
		}
		return openCode(input{name: m.Path, path: m.Path, data: file.Data, options: r.options})
	}
	return nil, advice.Errorf("%s has no JIT that sonde knows, and its executable %q is not mapped; name the file instead", name, r.Exe)
}

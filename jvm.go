package sonde

import (
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/hotspot"
	"github.com/sonde-tools/sonde/hotspot/typedb"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/process"
)

// JVM returns the process's HotSpot VM, which may be read until the process is closed.
func (p *Process) JVM() (*hotspot.JVM, error) {
	jvm, err := hotspot.Open(p.Target)
	return jvm, p.aboutJVM(err)
}

func (p *Process) aboutJVM(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, hotspot.ErrStarting) && p.Live != nil:
		return advice.Errorf("process %d: %w; try again in a moment", p.PID, err)
	case p.Live != nil:
		return fmt.Errorf("process %d: %w", p.PID, err)
	}
	return fmt.Errorf("%s: %w", p.Core, err)
}

// JVMTypes reads HotSpot's type database from a live process, a core or a libjvm.so.
func JVMTypes(name string, options Options) (*typedb.DB, error) {
	if _, isProcess, err := ParsePID(name); err == nil && !isProcess && !process.IsCore(name) {
		return typedb.ReadFile(name)
	}
	p, err := Open(name, options)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	db, err := hotspot.Types(p.Target)
	return db, p.aboutJVM(err)
}

package hotspot

import (
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/hotspot/internal/jit"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// Code copies the methods that the JVM has compiled and still calls, without
// stopping it. The source does not need the target afterwards.
func (j *JVM) Code() (source *code.Source, err error) {
	if err := j.vm.Require(vm.Classes, vm.Methods, vm.Objects, vm.Code, vm.Pools); err != nil {
		return nil, err
	}
	err = mapfile.Guard(func() error {
		source, err = jit.Open(j.target, j.library, func() *vm.Reader {
			r, _ := j.reader()
			return r.Dense()
		})
		return err
	})
	return source, err
}

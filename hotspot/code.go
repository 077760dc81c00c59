package hotspot

import (
	"fmt"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/hotspot/internal/jit"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/process/arch"
)

// Code copies the methods that the JVM has compiled and still calls, without
// stopping it. The source does not need the target afterwards.
func (j *JVM) Code() (source *code.Source, err error) {
	if j.target.Arch != arch.AMD64 {
		return nil, fmt.Errorf("HotSpot's compiled code can be read only on x86-64, not on %s", j.target.Arch.Name)
	}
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

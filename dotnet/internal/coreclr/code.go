package coreclr

import (
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/jitcode"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/process"
)

// Code returns the methods that the JIT has compiled in a target, which is not
// paused. It returns nil, and no error, for a target without CoreCLR. Close the
// source before the target.
func Code(target *process.Target) (source *code.Source, err error) {
	var runtime *vm.VM
	err = mapfile.Guard(func() (err error) {
		library := vm.Find(target)
		if library == nil {
			return nil
		}
		if runtime, err = vm.Open(target, library); err == nil {
			source, err = jitcode.Open(runtime)
		}
		return err
	})
	if source != nil {
		source.Closer = func() error { runtime.Close(); return nil }
	} else if runtime != nil {
		runtime.Close()
	}
	return source, err
}

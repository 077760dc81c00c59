package sonde

import (
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/coreclr"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

func init() {
	registerRuntime(runtimeKind{
		order: orderManaged, name: "dotnet", detect: coreclr.Version,
		open: func(target *process.Target, _ *Options) stack.Runtime { return coreclr.NewRuntime(target) },
	})
	registerJIT(func(p *Process) (*code.Source, error) { return coreclr.Code(p.Target) })
}

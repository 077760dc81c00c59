package sonde

import (
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/coreclr"
)

func init() {
	registerJIT(func(r running) (*code.Source, error) { return coreclr.Code(r.Target) })
}

package sonde

import (
	"slices"

	"github.com/sonde-tools/sonde/dotnet"
	"github.com/sonde-tools/sonde/hotspot"
	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/world"
	"github.com/sonde-tools/sonde/zebin/zecode"
)

// builtIn is the table of worlds, in the order in which they are asked whose a
// frame, a process or a file is. Native code is last: every process has some, and a zebin is an ELF file too.
var builtIn = []*world.World{
	&hotspot.World,
	&dotnet.World,
	&zecode.World,
	&native.World,
}

func (o *Options) worlds() []*world.World { return slices.Concat(o.Worlds, builtIn) }

func (o *Options) forWorlds() *world.Options {
	return &world.Options{DebugDirs: o.DebugDirs, Debuginfod: o.Debuginfod, NamesOnly: o.NamesOnly, ListOnly: o.listOnly}
}

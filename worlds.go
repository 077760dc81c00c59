package sonde

import (
	"slices"

	"github.com/sonde-tools/sonde/dotnet"
	"github.com/sonde-tools/sonde/golang"
	"github.com/sonde-tools/sonde/hotspot"
	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/python"
	"github.com/sonde-tools/sonde/stack"
	v8 "github.com/sonde-tools/sonde/v8"
	"github.com/sonde-tools/sonde/world"
	"github.com/sonde-tools/sonde/zebin/zecode"
)

// builtIn is the table of worlds, in the order in which they are asked whose a
// frame, a process or a file is. Native code is last: every process has some, and a zebin is an ELF file too.
var builtIn = []*world.World{
	&hotspot.World,
	&dotnet.World,
	&python.World,
	&golang.World,
	&v8.World,
	&zecode.World,
	&native.World,
}

func (o *Options) worlds() []*world.World { return slices.Concat(o.Worlds, builtIn) }

func (o *Options) forWorlds() *world.Options {
	options := &world.Options{DebugDirs: o.DebugDirs, Debuginfod: o.Debuginfod, CacheDir: o.CacheDir, NamesOnly: o.NamesOnly, ListOnly: o.listOnly}
	if o.PlumbingNamesOnly {
		options.NamesOnlyIn = func(m *process.Module) bool {
			return slices.ContainsFunc(o.worlds(), func(w *world.World) bool {
				return w.Plumbing != nil && w.Plumbing(&stack.Frame{Runtime: "native", Module: m})
			})
		}
	}
	return options
}

// A marker is a world's Plumbing, in the form that a walker takes.
type marker func(*stack.Frame) bool

func (marker) Prepare() error { return nil }

func (marker) Stepper(*process.Snapshot, *stack.Thread) stack.Stepper { return nil }

func (m marker) IsPlumbing(f *stack.Frame) bool { return m(f) }

package dotnet

import (
	"bytes"
	"errors"
	"fmt"
	"path"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr"
	"github.com/sonde-tools/sonde/dotnet/internal/ilcode"
	"github.com/sonde-tools/sonde/internal/wiring/pinned"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/world"
)

// World is .NET: assemblies and single-file applications on disk, and CoreCLR's frames and compiled code.
var World = world.World{
	Name:     "dotnet",
	Detect:   coreclr.Loaded,
	Version:  coreclr.Version,
	Runtime:  func(target *process.Target, _ *world.Options) stack.Runtime { return coreclr.NewRuntime(target) },
	Plumbing: isPlumbing,
	JIT:      coreclr.Code,
	Heap:     coreclr.Heap,
	Formats: []world.Format{
		{Is: ilcode.IsBundle, Open: openBundleCode},
		{Is: func(data []byte) bool { return bytes.HasPrefix(data, []byte("MZ")) }, Open: openAssemblyCode},
	},

	KnowsByAddress: pinned.CoreCLR,
}

// machinery is the runtime, its host and its class library.
var machinery = world.Machinery{
	Runtime:   "dotnet",
	Libraries: []string{"libcoreclr.so", "libclrjit.so", "libclrgc", "libhostfxr.so", "libhostpolicy.so", "libSystem."},
	Functions: []string{"System.", "Interop", "Internal."},
}

func isPlumbing(f *stack.Frame) bool {
	return machinery.Has(f) || f.Module != nil && path.Base(f.Module.Path) == "dotnet"
}

func openBundleCode(f world.File) (*code.Source, error) {
	s, err := ilcode.OpenBundle(f.Data, func(name string, data []byte) (*code.Source, error) {
		if ilcode.IsBundle(data) { // so that nesting has an end
			return code.NewFile(f.Name+"("+name+")", data, &code.Unread{Reason: "it is a bundle inside another", Container: true}), nil
		}
		return f.OpenMember(name, data)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Name, err)
	}
	return s, nil
}

func openAssemblyCode(f world.File) (*code.Source, error) {
	s, err := ilcode.Open(f.Data, f.Path)
	switch {
	case errors.Is(err, ilcode.ErrNotAssembly):
		return nil, fmt.Errorf("%s is %w; %w", f.Name, err, world.ErrNotCode)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", f.Name, err)
	}
	return s, nil
}

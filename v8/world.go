// Package v8 is the world of Node.js: the JavaScript frames of a live process or a core, in
// every tier that V8 compiles to. Package sonde has it in its table, so there is nothing to call.
package v8

import (
	"path"
	"strings"

	"github.com/sonde-tools/sonde/internal/wiring/pinned"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/v8/internal/vm"
	"github.com/sonde-tools/sonde/v8/internal/walk"
	"github.com/sonde-tools/sonde/world"
)

// World is Node.js.
var World = world.World{
	Name:     "node",
	Detect:   func(target *process.Target) bool { return vm.Find(target) != nil },
	Version:  vm.NodeVersion,
	Runtime:  func(target *process.Target, _ *world.Options) stack.Runtime { return walk.New(target) },
	Plumbing: isPlumbing,

	KnowsByAddress: pinned.V8,
}

// machinery is V8, libuv and Node's own C++. The functions are for programs that link them under another name.
var machinery = world.Machinery{
	Runtime:   "native",
	Libraries: []string{"libnode.so"},
	Functions: []string{"v8::", "node::", "uv_"},
}

func isPlumbing(f *stack.Frame) bool {
	if f.Runtime == "js" {
		return strings.HasPrefix(f.File, "node:")
	}
	return machinery.Has(f) || f.Module != nil && (path.Base(f.Module.Path) == "node" || path.Base(f.Module.Path) == "nodejs")
}

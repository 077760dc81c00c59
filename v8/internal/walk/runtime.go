// Package walk steps through the frames of V8's builtins and of the code that it
// compiles, and says which JavaScript calls they stand for. They lie on the thread's
// own stack, chained by frame pointers. V8's C++ is left to the native world.
package walk

import (
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/v8/internal/vm"
	"github.com/sonde-tools/sonde/world"
)

// A Runtime is the V8 of one target.
type Runtime struct {
	target *process.Target
	vm     *vm.VM
}

// New returns the runtime of a target in which vm.Find finds V8.
func New(target *process.Target) *Runtime { return &Runtime{target: target} }

// Prepare implements stack.Runtime.
func (r *Runtime) Prepare() (err error) {
	if r.vm != nil && slices.Contains(r.target.Modules(), r.vm.Module) {
		return nil
	}
	if r.vm, err = vm.Open(r.target, vm.Find(r.target)); err != nil {
		return fmt.Errorf("JavaScript frames are not named: %w", err)
	}
	return nil
}

// Stepper implements stack.Runtime.
func (r *Runtime) Stepper(snapshot *process.Snapshot, _ *stack.Thread) stack.Stepper {
	return &stepper{target: r.target, heap: r.vm.Heap(snapshot.Memory)}
}

// dependencies are linked into Node.js by its own builds, and loaded beside it by those of distributions.
var dependencies = world.Machinery{Libraries: []string{
	"libuv.so", "libabsl_", "libicu", "libcrypto.so", "libssl.so", "libz.so", "libbrotli", "libzstd.so", "libcares.so", "libnghttp2.so", "libsqlite3.so",
}}

// IsPlumbing implements stack.Marker, for the libraries that are plumbing only in this company.
func (r *Runtime) IsPlumbing(f *stack.Frame) bool { return dependencies.Has(f) }

// Finish implements stack.Finisher. Workers are left out, since blocking is what they are for.
func (r *Runtime) Finish(_ *process.Snapshot, dump *stack.Dump) {
	for _, t := range dump.Threads {
		if t.TID == r.target.PID {
			t.HoldsEventLoop = slices.ContainsFunc(t.Frames, func(f stack.Frame) bool { return f.Runtime == javaScript })
		}
	}
}

// Package walk steps through the frames of V8's builtins and of the code that it
// compiles, and says which JavaScript calls they stand for. They lie on the thread's
// own stack, chained by frame pointers. V8's C++ is left to the native world.
package walk

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/v8/internal/vm"
	"github.com/sonde-tools/sonde/world"
)

// A Runtime is the V8 of one target.
type Runtime struct {
	target *process.Target

	mu sync.Mutex
	vm *vm.VM // nil until V8 runs
	// tried is the last snapshot for which V8 was found not to run.
	tried *process.Snapshot
}

// New returns the runtime of a target in which vm.Find finds V8.
func New(target *process.Target) *Runtime { return &Runtime{target: target} }

const unnamed = "JavaScript frames are not named"

// Prepare implements stack.Runtime. That V8 has not started is no error, since a profile of a command begins so.
func (r *Runtime) Prepare() (err error) {
	if r.vm != nil && slices.Contains(r.target.Modules(), r.vm.Module) {
		return nil
	}
	if r.vm, err = vm.Open(r.target, vm.Find(r.target)); err != nil && !errors.Is(err, vm.ErrNotRunning) {
		return fmt.Errorf("%s: %w", unnamed, err)
	}
	return nil
}

// Stepper implements stack.Runtime.
func (r *Runtime) Stepper(snapshot *process.Snapshot, _ *stack.Thread) stack.Stepper {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.vm == nil && r.tried != snapshot {
		r.tried = snapshot
		if err := r.Prepare(); err != nil {
			r.target.Warnf("%v", err)
		}
	}
	if r.vm == nil {
		return nil
	}
	return &stepper{target: r.target, heap: r.vm.Heap(snapshot.Memory), sites: map[stack.PC]*site{}}
}

// dependencies are linked into Node.js by its own builds, and loaded beside it by those of distributions.
var dependencies = world.Machinery{Libraries: []string{
	"libuv.so", "libabsl_", "libicu", "libcrypto.so", "libssl.so", "libz.so", "libbrotli", "libzstd.so", "libcares.so", "libnghttp2.so", "libsqlite3.so",
}}

// IsPlumbing implements stack.Marker, for the libraries that are plumbing only in this company.
func (r *Runtime) IsPlumbing(f *stack.Frame) bool { return dependencies.Has(f) }

// MayShare implements stack.Sharer.
func (r *Runtime) MayShare(*stack.Thread) bool { return true }

// Finish implements stack.Finisher. Workers are left out, since blocking is what they are for.
func (r *Runtime) Finish(_ *process.Snapshot, dump *stack.Dump) {
	if r.vm == nil {
		r.target.Warnf("%s: %v", unnamed, vm.ErrNotRunning)
	}
	for _, t := range dump.Threads {
		if t.TID == r.target.PID {
			t.HoldsEventLoop = slices.ContainsFunc(t.Frames, func(f stack.Frame) bool { return f.Runtime == javaScript })
		}
	}
}

// Package coreclr reads a running .NET process, or its core: managed stacks for
// package stack, and the JIT's machine code for package code.
//
// It knows .NET 8, 9 and 10 on x86-64. It needs no DAC library, no diagnostics
// port and no setting in the target: it reads the runtime's own structures, and
// the metadata and PDBs of the loaded assemblies.
package coreclr

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Loaded reports whether a target has CoreCLR loaded.
func Loaded(target *process.Target) bool { return vm.Find(target) != nil }

// Version returns the version of a target's CoreCLR, such as "10.0.12", or "" if its file cannot be read.
func Version(target *process.Target) (version string) {
	if library := vm.Find(target); library != nil {
		version, _ = vm.Version(library)
	}
	return version
}

var _ interface {
	stack.Copier
	stack.Finisher
	stack.Marker
	stack.Searcher
	stack.Sharer
} = (*Runtime)(nil)

// A Runtime is the [stack.Runtime] for managed code. Give it to a walker before the native one.
type Runtime struct {
	target *process.Target
	vm     *vm.VM // nil until the target has a runtime that has started
	// refusal is why the target's runtime cannot be read, and never will be.
	refusal error

	sites   sync.Map // *site by stack.PC
	native  sync.Map // *nativeSite by address
	threads threadList
	history codeHistory

	walking  atomic.Pointer[process.Snapshot] // that of the latest walk
	examined sync.Map                         // *evidence by *stack.Thread, until Finish
}

// NewRuntime returns the runtime for a target. The target may load .NET later, or never.
func NewRuntime(target *process.Target) *Runtime { return &Runtime{target: target} }

// Close releases the assemblies that were opened. Frames stay valid.
func (r *Runtime) Close() error {
	if r.vm != nil {
		r.vm.Close()
	}
	return nil
}

// Prepare implements [stack.Runtime].
func (r *Runtime) Prepare() error {
	if r.vm == nil && r.refusal == nil {
		library := vm.Find(r.target)
		if library == nil {
			return nil
		}
		var err error
		if r.vm, err = vm.Open(r.target, library); errors.Is(err, vm.ErrStarting) {
			return nil // so no stack has a managed frame
		} else if err != nil {
			r.refusal = advice.Errorf("%w; only native frames are shown", err)
		}
	}
	if r.refusal != nil {
		return r.refusal
	}
	r.examined.Clear()
	r.threads = listThreads(r.vm)
	r.history.renew(r.vm)
	return nil
}

// Ranges implements [stack.Copier].
func (r *Runtime) Ranges(thread *process.Thread) []process.Range {
	if managed := r.threads.find(thread); managed != nil {
		return []process.Range{r.vm.MovingParts(&managed.Thread)}
	}
	return nil
}

// Capture implements [stack.Copier]. Nothing needs the pause: what a collection
// can move or free is checked when it is read.
func (r *Runtime) Capture(*process.Snapshot) {}

// IsPlumbing implements [stack.Marker], for the runtime in a single-file application, which no name gives away.
func (r *Runtime) IsPlumbing(f *stack.Frame) bool { return r.vm != nil && f.Module == r.vm.Library }

// Stepper implements [stack.Runtime].
func (r *Runtime) Stepper(snapshot *process.Snapshot, thread *stack.Thread) stack.Stepper {
	if r.vm == nil {
		return nil
	}
	r.walking.Store(snapshot)
	s := &stepper{Runtime: r, snapshot: snapshot}
	if managed := r.threads.find(&thread.Thread); managed != nil {
		managed.describe(thread)
		s.thread = &managed.Thread
	}
	return s
}

package golang

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/golang/internal/rt"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// MayShare implements stack.Sharer. A crash is explained from the frames of the thread that began it.
func (r *runtime) MayShare(t *stack.Thread) bool {
	m, ok := r.machineOf(&t.Thread)
	return !ok || !m.Dying
}

// Finish implements stack.Finisher: it adds a panic or a fatal error to a crash, and the fault that led to it.
func (r *runtime) Finish(snapshot *process.Snapshot, dump *stack.Dump) {
	crash := dump.Crash
	if crash == nil || r.vm == nil {
		return
	}
	r.findOrigin(dump)
	t := crash.Thread
	frameOf := func(function string) int {
		return slices.IndexFunc(t.Frames, func(f stack.Frame) bool { return f.Function == function && f.Runtime == "go" })
	}
	for _, function := range []string{"runtime.throw", "runtime.fatal"} {
		if at := frameOf(function); at >= 0 && at+1 < len(t.Frames) {
			crash.Messages = append(crash.Messages, "fatal error: "+r.fatalMessage(snapshot.Memory, t.Frames[at:]))
		}
	}
	g := r.mountedOn(&t.Thread)
	if g == nil {
		return
	}
	if frameOf("runtime.fatalpanic") >= 0 {
		for _, value := range r.vm.Panics(snapshot.Memory, g.Addr) {
			crash.Messages = append(crash.Messages, "panic: "+value)
		}
	}
	if at := frameOf("runtime.sigpanic"); at >= 0 && at+1 < len(t.Frames) {
		m, _ := r.machineOf(&t.Thread) // some releases charge a fault in C to its g0
		pc := t.Frames[at+1].PC.Addr()
		if signal := cmp.Or(r.vm.Fault(snapshot.Memory, g.Addr, pc), r.vm.Fault(snapshot.Memory, m.G0, pc)); signal != nil {
			const nilReach = 4096 // the runtime's minLegalPointer
			crash.Signal, crash.Frame = signal, at+1
			if signal.Name == "SIGSEGV" && signal.Fault && signal.Addr < nilReach {
				crash.Cause = "a nil pointer"
			}
		}
	}
}

// findOrigin gives the crash to the thread that began it. The runtime has each
// thread print its stack in turn, and before Go 1.22 the last one ends the process.
func (r *runtime) findOrigin(dump *stack.Dump) {
	origin := slices.IndexFunc(dump.Threads, func(t *stack.Thread) bool {
		m, ok := r.machineOf(&t.Thread)
		return ok && m.Dying
	})
	if origin > 0 {
		t := dump.Threads[origin]
		t.Signal, dump.Crash.Thread.Signal, dump.Crash.Thread = dump.Crash.Thread.Signal, nil, t
		copy(dump.Threads[1:], dump.Threads[:origin])
		dump.Threads[0] = t
	}
}

// fatalMessage finds the text in the first frame, where a closure that prints it has captured it.
func (r *runtime) fatalMessage(memory process.Memory, frames []stack.Frame) string {
	const largestFrame, captured = 256, 2
	thrower := frames[0]
	for at := thrower.SP; at < min(frames[1].SP, thrower.SP+largestFrame); at += 8 {
		in := process.Reader{Memory: memory}
		code := in.Pointer(at)
		if m, f, ok := r.function(code); !ok || m.FileAddr(code) != f.Entry || !strings.HasPrefix(f.Name(), thrower.Function+".func") {
			continue
		}
		for i := range process.Addr(captured) { // from Go 1.25 on, fatal's also captures a pointer
			in, header := process.Reader{Memory: memory}, at+8+8*i
			if length := in.U64(header + 8); length > 0 && length < 1<<16 {
				if text := rt.ReadText(&in, header); in.Err == nil {
					return text
				}
			}
		}
	}
	return "its message could not be read"
}

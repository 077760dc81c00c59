package cpython

import (
	"path"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// A Thread is a PyThreadState. A kernel thread has one for each interpreter that it runs.
type Thread struct {
	Addr, Interpreter process.Addr
	// Ident is threading.get_ident(): the address of the C library's descriptor of the thread.
	Ident uint64
	// TID is in the target's namespace.
	TID int
	// GIL is its interpreter's.
	GIL process.Range
	// Hot is where its state and most of its frames were when it was listed.
	Hot [2]process.Range
	// MayBeLent marks the first state of a subinterpreter, which before 3.13 any thread may run.
	MayBeLent bool
}

// list follows a linked list.
func (r *Reader) list(first, next process.Addr) (nodes []process.Addr) {
	seen := map[process.Addr]bool{}
	for at := first; at != 0 && r.Err == nil; at = r.Pointer(at + next) {
		if seen[at] || len(nodes) == mostItems {
			r.failf("the list at %v has no end", first)
			break
		}
		nodes, seen[at] = append(nodes, at), true
	}
	return nodes
}

// Interpreters lists them, the main one last.
func (r *Reader) Interpreters() []process.Addr {
	return r.list(r.Pointer(r.state+r.Runtime.Interpreters), r.Interpreter.Next)
}

// Threads lists the threads of all interpreters, those of the main one last.
func (r *Reader) Threads() (threads []Thread) {
	const renewsTIDAtFork = 0x030b02f0
	tidAt := process.Addr(0)
	if r.Version < renewsTIDAtFork {
		tidAt = r.tidInDescriptor()
	}
	interpreters := r.Interpreters()
	for i, interpreter := range interpreters {
		states := r.list(r.Pointer(interpreter+r.Interpreter.Threads), r.Thread.Next)
		for j, addr := range states {
			if r.Pointer(addr+r.Thread.Interpreter) != interpreter {
				r.failf("the thread's state at %v has been freed", addr)
				break
			}
			t := Thread{Addr: addr, Interpreter: interpreter, Ident: r.U64(addr + r.Thread.Ident), GIL: r.GILOf(interpreter)}
			t.Hot = r.hot(addr)
			t.MayBeLent = r.Version.Minor() < 13 && i < len(interpreters)-1 && j == len(states)-1
			if tidAt == 0 {
				t.TID = int(r.U64(addr + r.Thread.TID))
			} else { // the descriptor is gone if the thread has ended
				t.TID = int((&process.Reader{Memory: r.Memory}).U32(process.Addr(t.Ident) + tidAt))
			}
			threads = append(threads, t)
		}
	}
	return threads
}

func (r *Reader) hot(state process.Addr) [2]process.Range {
	const largestChunk = 64 << 10
	hot := [2]process.Range{{Start: state, End: state + r.Thread.Ident + 8}}
	if r.Thread.Chunk != 0 {
		if used := (process.Range{Start: r.Pointer(state + r.Thread.Chunk), End: r.Pointer(state + r.Thread.Top)}); used.Size() <= largestChunk {
			hot[1] = used
		}
	}
	return hot
}

// tidInDescriptor returns the offset of tid in the C library's struct pthread.
func (p *Python) tidInDescriptor() process.Addr {
	musl := slices.ContainsFunc(p.Target.Modules(), func(m *process.Module) bool { return strings.Contains(path.Base(m.Path), "-musl-") })
	switch arm := p.Target.Arch == arch.ARM64; {
	case musl && arm:
		return 32
	case musl:
		return 48
	case arm:
		return 208
	}
	return 720
}

// Imported returns an interpreter's sys.modules.
func (r *Reader) Imported(interpreter process.Addr) map[string]Object {
	var names, modules []Object
	for name, module := range r.Items(r.Pointer(interpreter + r.Interpreter.Modules)) {
		names, modules = append(names, name), append(modules, module)
	}
	r.prefetch(names, r.Str.CompactData)
	byName := make(map[string]Object, len(names))
	for i, name := range names {
		byName[r.Text(name)] = modules[i]
	}
	return byName
}

// A Named is what the module threading knows of a thread.
type Named struct {
	Name   string
	Daemon bool
}

// AddNames adds the threads that a module threading knows to a map by Ident.
func (r *Reader) AddNames(names map[uint64]Named, threading Object) {
	for ident, thread := range r.Items(r.Attr(threading, "_active")) {
		if r.TypeOf(thread).Name == "_DummyThread" {
			continue // the kernel's name says more than "Dummy-1"
		}
		if named := (Named{r.Text(r.Attr(thread, "_name")), r.Uint(r.Attr(thread, "_daemonic")) != 0}); r.Err == nil {
			names[r.Uint(ident)] = named
		}
	}
}

// GILOf returns where the lock of an interpreter is. Several may share one.
func (r *Reader) GILOf(interpreter process.Addr) process.Range {
	const largerMutexes = 16 // on arm64
	at := r.state + r.Runtime.GIL
	if r.Runtime.GIL == 0 {
		at = r.Pointer(interpreter + r.Interpreter.GIL)
	}
	return process.Range{Start: at, End: at + r.GIL.Size + largerMutexes}
}

// Holder returns the address of the Thread that holds a GIL, or 0.
func (r *Reader) Holder(gil process.Range) process.Addr {
	if gil.Start == 0 || r.U32(gil.Start+r.GIL.Locked) != 1 {
		return 0
	}
	return r.Pointer(gil.Start + r.GIL.Holder)
}

package rt

import "github.com/sonde-tools/sonde/process"

// An M is the runtime's record of a kernel thread.
type M struct {
	Addr process.Addr
	// TID is as the process itself numbers it. It is 0 in a record that waits for a thread of C's.
	TID int
	// G0 and SignalG are the goroutines that stand for the thread's own stack, and that of its signal handler.
	G0, SignalG process.Addr
	// Current is the field that holds the goroutine that it runs.
	Current process.Range
	// Dying says that it has begun to end the process.
	Dying bool
}

// Machines returns as many as can be read.
func (r *Runtime) Machines(memory process.Memory) (machines []M) {
	in, l := process.Reader{Memory: memory}, &r.m
	seen := map[process.Addr]bool{0: true}
	for addr := in.Pointer(r.allm); !seen[addr]; addr = in.Pointer(addr + l.next) {
		m := M{
			Addr: addr, TID: int(in.U64(addr + l.tid)), G0: in.Pointer(addr + l.g0), SignalG: in.Pointer(addr + l.signalG),
			Current: process.Range{Start: addr + l.current, End: addr + l.current + 8}, Dying: in.U32(addr+l.dying) != 0,
		}
		if seen[addr] = true; in.Err == nil {
			machines = append(machines, m)
		}
	}
	return machines
}

// HasStackAt reports whether one of a machine's three stacks holds an address.
func (r *Runtime) HasStackAt(memory process.Memory, m *M, sp process.Addr) bool {
	in := process.Reader{Memory: memory}
	for _, g := range []process.Addr{m.G0, m.SignalG, in.Pointer(m.Current.Start)} {
		if g != 0 && in.Pointer(g+r.g.low) <= sp && sp < in.Pointer(g+r.g.high) {
			return true
		}
	}
	return false
}

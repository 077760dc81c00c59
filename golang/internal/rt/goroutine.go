package rt

import (
	"encoding/binary"
	"fmt"

	"github.com/sonde-tools/sonde/process"
)

// mostGoroutines bounds the length of allgs. That many would take 64 GB of stacks.
const mostGoroutines = 1 << 25

// A Status is a goroutine's atomicstatus, without the collector's bit.
type Status uint32

// The statuses of runtime2.go. Their numbers never change, since gdb's script knows them.
const (
	Idle      Status = 0
	Runnable  Status = 1
	Running   Status = 2
	Syscall   Status = 3
	Waiting   Status = 4
	Dead      Status = 6
	CopyStack Status = 8
	Preempted Status = 9
	Leaked    Status = 10
	DeadExtra Status = 11

	scanning = 0x1000
)

// A Place is where a goroutine will go on.
type Place struct{ PC, SP, FP, LR process.Addr }

// A G is the fields of a goroutine that stay the same for as long as it does not run.
// The collector writes to others.
type G struct {
	Addr       process.Addr
	ID, Parent uint64
	Status     Status
	Stack      process.Range
	// Saved is g.sched: where it parked, or where it left for its thread's own stack.
	Saved Place
	// InSyscall is where it entered a system call or C, if it is in one.
	InSyscall Place
	M         process.Addr
	// CreatedAt is the return address of the go statement's call.
	CreatedAt process.Addr
	Labels    process.Addr
	// Enqueued says that it is in the queue of a channel or, from Go 1.26 on, of a semaphore.
	Enqueued bool

	waitReason uint8
	runs       uint8 // counts the times that it stopped running
}

// Exists reports whether it has been started, and has not ended.
func (g *G) Exists() bool { return g.Status != Idle && g.Status != Dead && g.Status != DeadExtra }

// Parked returns where a goroutine that does not run was left.
func (g *G) Parked() Place {
	if g.InSyscall.SP != 0 {
		return g.InSyscall
	}
	return g.Saved
}

// Goroutines returns the address of every g, ended ones too. A g is never freed.
func (r *Runtime) Goroutines() ([]process.Addr, error) {
	const tries = 8
	var before, after [16]byte
	var err error
	for range tries { // the slice may be replaced by a longer one meanwhile
		if err = r.target.Read(before[:], r.allgs); err != nil {
			break
		}
		array, length := word(before[:], 0), word(before[:], 8)
		if length > mostGoroutines {
			return nil, fmt.Errorf("%d is not a believable number of them", length)
		}
		in := process.Reader{Memory: r.target.NewCache()}
		if in.U8(array + 8*length - 1); in.Err != nil { // before room is made for it
			err = in.Err
			continue
		}
		words := make([]byte, 8*length)
		if err = r.target.Read(words, array); err != nil {
			continue
		}
		if err = r.target.Read(after[:], r.allgs); err == nil && word(after[:], 0) == array {
			all := make([]process.Addr, length)
			for i := range all {
				all[i] = word(words, process.Addr(8*i))
			}
			return all, nil
		}
		err = fmt.Errorf("their list at %v keeps changing", r.allgs)
	}
	return nil, err
}

func word(data []byte, offset process.Addr) process.Addr {
	return process.Addr(binary.LittleEndian.Uint64(data[offset:]))
}

// RangeOf returns the memory that ParseG needs.
func (r *Runtime) RangeOf(g process.Addr) process.Range {
	return process.Range{Start: g, End: g + r.g.size}
}

// ParseG reports whether a copy of RangeOf(addr) holds a goroutine, which may have ended.
func (r *Runtime) ParseG(g *G, addr process.Addr, data []byte) bool {
	l := &r.g
	if len(data) < int(l.size) {
		return false
	}
	*g = G{
		Addr: addr, ID: uint64(word(data, l.id)), Status: Status(word(data, l.status)) &^ scanning,
		Stack:     process.Range{Start: word(data, l.low), End: word(data, l.high)},
		Saved:     Place{word(data, l.pc), word(data, l.sp), word(data, l.fp), word(data, l.lr)},
		InSyscall: Place{PC: word(data, l.syscallPC), SP: word(data, l.syscallSP)},
		M:         word(data, l.m), CreatedAt: word(data, l.createdAt), Labels: word(data, l.labels), Enqueued: word(data, l.waiting) != 0,
		waitReason: data[l.waitReason], runs: data[l.runs],
	}
	if l.parent != 0 {
		g.Parent = uint64(word(data, l.parent))
	}
	return g.Status <= DeadExtra && (!g.Exists() || word(data, l.self) == addr)
}

// ReadG reads one goroutine.
func (r *Runtime) ReadG(memory process.Memory, addr process.Addr) (g G, ok bool) {
	in := process.Reader{Memory: memory}
	ok = r.ParseG(&g, addr, in.Bytes(addr, int(r.g.size)))
	return g, ok
}

// ReadRunningG reads what does not change as a goroutine runs: who it is, and where its stack is.
// The memory may have only the bytes that stayed the same for a while.
func (r *Runtime) ReadRunningG(memory process.Memory, addr process.Addr) (G, bool) {
	in, l := process.Reader{Memory: memory}, &r.g
	g := G{Addr: addr, Status: Running, ID: in.U64(addr + l.id), CreatedAt: in.Pointer(addr + l.createdAt)}
	g.Stack = process.Range{Start: in.Pointer(addr + l.low), End: in.Pointer(addr + l.high)}
	if l.parent != 0 {
		g.Parent = in.U64(addr + l.parent)
	}
	ok := in.Err == nil
	g.Labels = in.Pointer(addr + l.labels)
	if Status(in.U32(addr+l.status))&^scanning == Syscall {
		g.Status = Syscall
	}
	return g, ok
}

// State words a goroutine's status as the runtime's tracebacks do.
func (r *Runtime) State(g *G) string {
	reason := "waiting"
	if g.waitReason != 0 && int(g.waitReason) < len(r.waitReasons) {
		reason = r.waitReasons[g.waitReason]
	}
	switch g.Status {
	case Runnable:
		return "runnable"
	case Running:
		return "running"
	case Syscall:
		return "syscall"
	case CopyStack:
		return "copystack"
	case Preempted:
		return "preempted"
	case Leaked:
		return reason + " (leaked)"
	}
	return reason
}

// A Channel is what an hchan says of itself.
type Channel struct {
	Element                  process.Addr // a type
	Capacity                 uint64
	HasSenders, HasReceivers bool
}

// RangeOfChannel returns the memory that ParseChannel needs.
func (r *Runtime) RangeOfChannel(c process.Addr) process.Range {
	return process.Range{Start: c, End: c + r.hchan.size}
}

// ParseChannel reads a copy of RangeOfChannel.
func (r *Runtime) ParseChannel(data []byte) Channel {
	l := &r.hchan
	if len(data) < int(l.size) {
		return Channel{}
	}
	return Channel{word(data, l.element), uint64(word(data, l.capacity)), word(data, l.senders) != 0, word(data, l.receivers) != 0}
}

// DescriptorOf returns the memory in which a pollDesc has its descriptor. No code refers to its type, but it has always been the second field.
func DescriptorOf(pollDesc process.Addr) process.Range {
	return process.Range{Start: pollDesc + 8, End: pollDesc + 16}
}

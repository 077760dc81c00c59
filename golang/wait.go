package golang

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/golang/internal/rt"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/internal/symbols"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// A waitKind is what a goroutine is parked on. None of these records an owner.
type waitKind uint8

const (
	noWait waitKind = iota
	receiving
	sending
	selectSending
	onMutex
	onOnce
	onReadLock
	onWriteLock
	onWaitGroup
	onCond
	reading
	writing
)

// A wait says how to find what the goroutines of one shape wait for.
//
// The function that parks takes that thing as its first argument, and needs it afterwards.
// So the compiler has spilled it to the space for arguments, at the start of the caller's frame.
type wait struct {
	kind waitKind
	// arguments is that space, as an offset in the copy of the stack.
	arguments process.Addr
	// inner is how far into the thing the argument points.
	inner process.Addr
}

// A lockKey is one way to wait for one thing. The address is 0 for a nil channel.
type lockKey struct {
	kind waitKind
	addr process.Addr
}

// waitIn recognizes a wait in frames that still have their stack pointers.
func waitIn(a *arch.Arch, frames []stack.Frame, copyStart process.Addr) (w wait) {
	if len(frames) == 0 || frames[0].Function != "runtime.gopark" {
		return w
	}
	parks := 1 + slices.IndexFunc(frames[1:], func(f stack.Frame) bool { return !f.Inlined && f.Function != "runtime.goparkunlock" })
	if parks > 0 && frames[parks].Function == "runtime.netpollblock" {
		parks++ // its caller keeps the arguments
	}
	if parks == 0 || parks >= len(frames)-1 {
		return w
	}
	if w.arguments = frames[parks+1].SP - copyStart; a == arch.ARM64 {
		w.arguments += 8 // past the saved link register
	}
	switch frames[parks].Function {
	case "runtime.chanrecv":
		w.kind = receiving
	case "runtime.chansend":
		w.kind = sending
	case "runtime.selectgo":
		w.kind = selectSending
	case "sync.runtime_notifyListWait":
		w.kind, w.inner = onCond, 16
	case "internal/poll.runtime_pollWait":
		w.kind = reading
	case "runtime.semacquire1":
		w.kind, w.inner = semaphoreOf(frames[parks+1:])
	}
	return w
}

// semaphoreOf tells which of package sync's types the callers of semacquire are methods of, and where it has that semaphore.
func semaphoreOf(callers []stack.Frame) (kind waitKind, inner process.Addr) {
	for _, f := range callers {
		method, inSync := strings.CutPrefix(strings.TrimPrefix(f.Function, "internal/"), "sync.")
		switch {
		case !inSync:
			return kind, inner
		case method == "(*Mutex).lockSlow":
			kind, inner = onMutex, 4
		case method == "(*Once).doSlow" && kind == onMutex:
			return onOnce, 8
		case method == "(*RWMutex).Lock": // behind other writers, or else behind readers
			return onWriteLock, cmp.Or(inner, 8)
		case method == "(*RWMutex).RLock":
			return onReadLock, 12
		case method == "(*WaitGroup).Wait":
			return onWaitGroup, 8
		}
	}
	return kind, inner
}

// key finds the thing in the copy of one goroutine's stack.
func (w wait) key(g *rt.G, data []byte) lockKey {
	word := func(offset process.Addr) process.Addr {
		if w.kind == noWait || len(data) < 8 || offset > process.Addr(len(data)-8) {
			return 0
		}
		return process.Addr(binary.LittleEndian.Uint64(data[offset:]))
	}
	first := word(w.arguments)
	switch {
	case w.kind == noWait || g.Status != rt.Waiting && g.Status != rt.Leaked: // it has been woken
	case (w.kind == receiving || w.kind == sending) && !g.Enqueued:
		return lockKey{kind: w.kind}
	case w.kind == selectSending:
		// The cases are on the stack, those that send first. Only a select with one such is a wait for one thing.
		const sendsAt = 3 * 8
		if channel := word(first - usedStack(g).Start); word(w.arguments+sendsAt) == 1 && channel != 0 {
			return lockKey{w.kind, channel}
		}
	case w.kind == reading && word(w.arguments+8) == 'w':
		return lockKey{writing, first}
	case first > w.inner:
		return lockKey{w.kind, first - w.inner}
	}
	return lockKey{}
}

func (k lockKey) isChannel() bool {
	return k.kind == receiving || k.kind == sending || k.kind == selectSending
}

func (k lockKey) isDescriptor() bool { return k.kind == reading || k.kind == writing }

// findLocks makes a Lock for each thing that the goroutines just found are the first to wait for.
func (r *reader) findLocks() {
	var keys []lockKey
	r.ranges = r.ranges[:0]
	r.mu.RLock()
	for i := range r.found {
		key := &r.found[i].lock
		if r.threads == nil {
			*key = lockKey{} // a profile has no use for them
		}
		if key.kind == noWait || r.locks[*key] != nil {
			continue
		}
		var thing process.Range
		if key.isChannel() && key.addr != 0 {
			thing = r.vm.RangeOfChannel(key.addr)
		} else if key.isDescriptor() {
			thing = rt.DescriptorOf(key.addr)
		}
		keys, r.ranges = append(keys, *key), append(r.ranges, thing)
	}
	r.mu.RUnlock()
	things := r.things.Read(r.target, r.ranges)
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, key := range keys {
		switch {
		case r.locks[key] != nil:
		case key.isChannel():
			r.locks[key] = r.channelLock(key, r.vm.ParseChannel(things[i]))
		case key.isDescriptor():
			r.locks[key] = descriptorLock(key, things[i])
		default:
			r.locks[key] = syncLock(key)
		}
	}
}

// channelLock takes receivers for idle workers, and senders for goroutines that are held up.
func (l *listing) channelLock(key lockKey, c rt.Channel) *stack.Lock {
	if _, known := l.classes[c.Element]; !known {
		l.classes[c.Element] = strings.TrimSpace("chan " + l.vm.TypeName(l.snapshot.Memory, c.Element))
	}
	lock := &stack.Lock{Addr: key.addr, Class: l.classes[c.Element], Action: "to send on", Counted: true, Leaky: key.kind == sending}
	switch key.kind {
	case receiving:
		lock.Action, lock.Counted = "to receive from", false
	case selectSending:
		lock.Action = "in a select to send on"
	}
	switch {
	case key.addr == 0:
		lock.Thing, lock.State, lock.Counted, lock.Leaky = "a nil channel", "that never ends", true, false
	case key.kind == receiving || c.HasReceivers || !c.HasSenders:
	case c.Capacity == 0:
		lock.State = "none is receiving"
	default:
		lock.State = fmt.Sprintf("its buffer of %d is full", c.Capacity)
	}
	return lock
}

// descriptorLock is never a finding: an idle connection waits to read, just as a stuck one does.
func descriptorLock(key lockKey, fd []byte) *stack.Lock {
	lock := &stack.Lock{Class: "descriptor", Action: "to read from", Thing: "a descriptor"}
	if key.kind == writing {
		lock.Action = "to write to"
	}
	if fd != nil {
		lock.FD, lock.HasFD = int(int32(binary.LittleEndian.Uint32(fd))), true
	}
	return lock
}

func syncLock(key lockKey) *stack.Lock {
	lock := &stack.Lock{Addr: key.addr, Class: "sync.Mutex", Exclusive: true}
	switch key.kind {
	case onOnce:
		lock.Class = "sync.Once"
	case onReadLock:
		lock.Class, lock.Action = "sync.RWMutex", "to read-lock"
	case onWriteLock:
		lock.Class, lock.Action = "sync.RWMutex", "to lock"
	case onWaitGroup:
		lock.Class, lock.Exclusive, lock.Counted = "sync.WaitGroup", false, true
	case onCond:
		lock.Class, lock.Exclusive = "sync.Cond", false
	}
	return lock
}

// nameLocks gives the locks that are in global variables their names, if the program has symbols.
func (l *listing) nameLocks() {
	budget := 64 // each takes a pass over the symbols
	for _, m := range l.modules {
		if m == nil {
			continue
		}
		file, _ := modulefile.Of(m)
		if file.Section(".symtab") == nil {
			continue
		}
		table := symbols.New(file, m.Path, &symbols.Search{Open: l.target.Open, NoDWARF: true})
		for key, lock := range l.locks {
			if lock.Addr == 0 || !m.Contains(key.addr) || budget == 0 {
				continue
			}
			budget--
			if v, ok := table.Variable(m.FileAddr(key.addr)); ok && v.Start == m.FileAddr(key.addr) {
				lock.Name = strings.Clone(v.Name)
			} else if ok {
				lock.Name = fmt.Sprintf("%s+%d", v.Name, m.FileAddr(key.addr)-v.Start)
			}
		}
		table.Close()
	}
}

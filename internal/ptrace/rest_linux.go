package ptrace

import (
	"encoding/binary"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// This file works out what is left of each call that a stop can end early. The
// rest is always asked for by the same call, which a seccomp filter must allow.

// A call is a system call of a thread's.
type call struct {
	thread *tracee
	number int
	args   [6]uint64
	// result is what the program is to see if nothing more is done.
	result int64
	// scratch is the address of scratchWords words that a step may use, below the stack's red zone.
	scratch uint64
	// over says that no step is left, whatever the count.
	over bool
	// repeat says that the call has done nothing, and is to be made again as it was.
	repeat bool
	// peeked is how many bytes are known to wait without any descriptor.
	peeked uint64

	// Its present wait, if that began before the step: as the scheduler records it, and then as a time.
	slept      sleep
	waitsSince time.Time
	patience   timeout

	files map[uint64]*file
}

// A step is one more system call towards the result.
type step struct {
	args    [6]uint64
	scratch []uint64
	// count is the result of a step that was done in full.
	count uint64
	// took, if set, accounts for the result in place of adding it, and reports whether it was in full.
	took func(result int64) bool
}

// The sizes and words of struct iovec, msghdr, mmsghdr and io_event, which are the same on both architectures.
const (
	iovecSize, mmsghdrSize, ioEventSize = 16, 64, 32

	msgVector, msgVectorLen, msgControl, msgControlLen, msgFlags, msgLen = 2, 3, 4, 5, 6, 7

	scratchWords = (mmsghdrSize + iovecSize) / 8
	mostBytes    = 0x7ffff000 // MAX_RW_COUNT
	mostVectors  = 1024       // UIO_MAXIOV
	everything   = math.MaxUint64
)

func (c *call) name() string { return Host().SyscallName(c.number) }

// done is the count so far.
func (c *call) done() uint64 { return uint64(max(c.result, 0)) }

// next returns the next step, or nil if the program may see the result.
func (c *call) next() *step {
	switch rest := ruleFor(c.name()).rest; {
	case c.over:
	case c.repeat:
		return c.again(c.args, func(result int64) { c.result = result })
	case rest != nil:
		return rest(c)
	}
	return nil
}

// waitsAgain reports whether a call goes on after its first byte or message.
func (c *call) waitsAgain() bool {
	begun := *c
	begun.result = 1
	more := begun.next() != nil
	c.files = begun.files
	return more
}

func (c *call) mayWake() bool {
	mayWake := ruleFor(c.name()).mayWake
	return mayWake != nil && mayWake(c)
}

// file describes the descriptor in an argument.
func (c *call) file(arg int) *file {
	fd := uint64(uint32(c.args[arg]))
	if c.files == nil {
		c.files = map[uint64]*file{}
	}
	if c.files[fd] == nil {
		c.files[fd] = c.thread.describe(int(fd))
	}
	return c.files[fd]
}

// A layout is the way in which a call names its data. It gives the step that follows what is done, up to a limit.
type layout func(c *call, limit uint64) *step

func buffer(c *call, limit uint64) *step { return c.restOfBuffer(1, min(c.args[2], limit)) }

// restOfBuffer is for an address in one argument, and a length in the next.
func (c *call) restOfBuffer(arg int, size uint64) *step {
	if size = min(size, mostBytes); c.result <= 0 || c.done() >= size {
		return nil
	}
	s := &step{args: c.args, count: size - c.done()}
	s.args[arg], s.args[arg+1] = c.args[arg]+c.done(), s.count
	return s
}

func vector(c *call, limit uint64) *step {
	s := c.restOfVector(c.args[1], c.args[2], c.done(), limit)
	if s != nil {
		s.args[1], s.args[2] = c.scratch+mmsghdrSize, 1
	}
	return s
}

func message(c *call, limit uint64) *step {
	return c.restOfMessage(c.args[1], c.done(), limit)
}

// restOfMessage leaves out the address and the control data, which went with the first byte.
func (c *call) restOfMessage(header, done, limit uint64) *step {
	words := c.thread.words(header, msgLen)
	s := c.restOfVector(words[msgVector], words[msgVectorLen], done, limit)
	if s != nil {
		s.args[1] = c.scratch
	}
	return s
}

// restOfVector takes what is left of one element. Its scratch is a mmsghdr, and then the iovec that this leads to.
func (c *call) restOfVector(addr, elements, done, limit uint64) *step {
	if limit = min(limit, mostBytes); done == 0 || done >= limit {
		return nil
	}
	words, skip := c.thread.words(addr, 2*int(min(elements, mostVectors))), done
	for ; len(words) > 0; words = words[2:] {
		base, size := words[0], words[1]
		if skip < size {
			count := min(size-skip, limit-done)
			scratch := [scratchWords]uint64{msgVector: c.scratch + mmsghdrSize, msgVectorLen: 1, mmsghdrSize / 8: base + skip, count}
			return &step{args: c.args, scratch: scratch[:], count: count}
		}
		skip -= size
	}
	return nil
}

// writes and reads are the two families of calls that take a descriptor and data.
type (
	writes struct {
		data  layout
		flags flagSource
	}
	reads writes
)

func (w writes) rule() rule { return rule{rest: w.rest, timeout: writeTimeout} }

func (w writes) rest(c *call) *step {
	s := w.data(c, everything)
	if s == nil || w.flags.of(c)&unix.MSG_DONTWAIT != 0 {
		return nil
	}
	if f := c.file(0); f.kind == endless || f.blocks && (f.kind == pipe || f.kind == stream || f.kind == terminal) {
		return s
	}
	return nil
}

func (r reads) rule() rule {
	return rule{mayWake: r.takesFirstByte, rest: r.rest, timeout: readTimeout}
}

// takesFirstByte reports whether a call waits, with no timeout, for no more than the first thing to arrive.
func (r reads) takesFirstByte(c *call) bool {
	f := c.file(0)
	return f.untimed && f.least == 1 && r.flags.of(c)&unix.MSG_WAITALL == 0
}

func (r reads) rest(c *call) *step {
	flags := r.flags.of(c)
	if r.data(c, everything) == nil || flags&(unix.MSG_DONTWAIT|unix.MSG_OOB|unix.MSG_ERRQUEUE) != 0 {
		return nil
	}
	f := c.file(0)
	least := f.least
	if f.kind == stream && flags&unix.MSG_WAITALL != 0 {
		least = everything
	}
	s := r.data(c, least)
	switch {
	case s == nil, !f.blocks && f.kind != endless:
		return nil
	case flags&unix.MSG_PEEK != 0: // it has consumed nothing, so it starts over
		return c.again(c.args, func(result int64) { c.result = max(c.result, result) })
	case f.kind == terminal && f.readTimeout != 0:
		// The terminal starts its timer only at a read's first byte, so the tracer times each.
		if c.waitsSince.IsZero() {
			c.waitsSince = time.Now()
		}
		return r.data(c, c.done()+1)
	case c.name() == "recvmsg" && f.local:
		return restOfLocalMessage(c, s)
	}
	return s
}

// restOfLocalMessage must not read past a descriptor, which would be lost: the kernel has
// overwritten the room for control data with what it used. So it looks at what comes first.
func restOfLocalMessage(c *call, s *step) *step {
	switch header := c.thread.words(c.args[1], msgLen); {
	case header[msgControl] == 0:
	case header[msgControlLen] != 0: // the kernel itself goes no further than descriptors, or another sender's data
		return nil
	case c.peeked != 0:
		return message(c, c.done()+min(c.peeked, s.count))
	default:
		s.args[2] |= unix.MSG_PEEK
		s.took = func(result int64) bool {
			c.over = result <= 0 || c.thread.words(c.scratch, msgLen)[msgFlags]&unix.MSG_CTRUNC != 0
			c.peeked = uint64(max(result, 0))
			return true
		}
	}
	return s
}

// again is a last step, which counts nothing.
func (c *call) again(args [6]uint64, took func(result int64)) *step {
	return &step{args: args, took: func(result int64) bool {
		took(result)
		c.over = true
		return true
	}}
}

func restOfConnect(c *call) *step {
	if c.result != -int64(unix.EINTR) {
		return nil
	}
	return c.again(c.args, func(result int64) {
		if c.result = result; result == -int64(unix.EALREADY) {
			c.result = -int64(unix.EINPROGRESS)
		}
	})
}

func restOfSendmmsg(c *call) *step {
	if c.result <= 0 || c.args[3]&unix.MSG_DONTWAIT != 0 || !c.file(0).blocks {
		return nil
	}
	last := c.args[1] + (c.done()-1)*mmsghdrSize
	sentOf := func(header uint64) uint32 { return uint32(c.thread.words(header+8*msgLen, 1)[0]) }
	sent := sentOf(last)
	s := c.restOfMessage(last, uint64(sent), everything)
	if s == nil {
		return c.restOfMessages(min(uint64(uint32(c.args[2])), mostVectors))
	}
	s.args[2] = 1
	s.took = func(result int64) bool {
		more := sentOf(c.scratch)
		c.over = result <= 0 || c.thread.write(last+8*msgLen, binary.LittleEndian.AppendUint32(nil, sent+more)) != nil
		return uint64(more) == s.count
	}
	return s
}

func restOfRecvmmsg(c *call) *step {
	if c.args[3]&(unix.MSG_DONTWAIT|unix.MSG_WAITFORONE|unix.MSG_ERRQUEUE) != 0 || !c.file(0).blocks {
		return nil
	}
	if timeout := c.args[4]; timeout != 0 && [2]uint64(c.thread.words(timeout, 2)) == [2]uint64{} {
		return nil // what is left of it has been written back
	}
	return c.restOfMessages(uint64(uint32(c.args[2])))
}

func (c *call) restOfMessages(messages uint64) *step {
	if c.result <= 0 || c.done() >= messages {
		return nil
	}
	s := &step{args: c.args, count: messages - c.done()}
	s.args[1], s.args[2] = c.args[1]+c.done()*mmsghdrSize, s.count
	return s
}

// restOfCopy is for a call between two descriptors, whose offsets the kernel has moved on.
func (c *call) restOfCopy(to, length int) *step {
	size := min(c.args[length], mostBytes)
	if c.result <= 0 || c.done() >= size {
		return nil
	}
	if f := c.file(to); f.kind != regular && (f.kind == pipe || !f.blocks) {
		return nil
	}
	s := &step{args: c.args, count: size - c.done()}
	s.args[length] = s.count
	return s
}

// restOfSplice does not wait for the pipe, as the call itself would not once it had moved a byte.
func restOfSplice(c *call) *step {
	s := c.restOfCopy(2, 4)
	if s != nil {
		s.args[5] |= unix.SPLICE_F_NONBLOCK
	}
	return s
}

func restOfGetevents(c *call) *step {
	const least, most, events = 1, 2, 3
	if c.result <= 0 || c.done() >= c.args[least] {
		return nil
	}
	s := &step{args: c.args, count: c.args[least] - c.done()}
	s.args[least], s.args[most], s.args[events] = s.count, c.args[most]-c.done(), c.args[events]+c.done()*ioEventSize
	return s
}

// restOfUringEnter waits once more, since the result is the number submitted
// however the wait ended. If it was not cut, the completions are there already.
func restOfUringEnter(c *call) *step {
	const submit, least, flags, getEvents = 1, 2, 3, 1
	if c.args[flags]&getEvents == 0 || uint32(c.args[least]) == 0 || c.result != int64(uint32(c.args[submit])) {
		return nil
	}
	args := c.args
	args[submit] = 0
	return c.again(args, func(int64) {})
}

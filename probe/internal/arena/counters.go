package arena

import (
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// Counters is the layout of the memory that trampolines write and sonde reads:
//
//	header   one page: what the two say to each other about stacks
//	gate     one page, private to the process: the address of the counters. The
//	         kernel zeroes it in a forked child, whose probes then do nothing.
//	owners   a hash table of thread pointers, which gives each thread a slot
//	tickets  the stack pointer of each call that waits for its stack to be taken
//	slots    for each thread: a record and a histogram for each function, and
//	         the calls in progress that found their record in use
//
// Only its thread writes to a slot, so no write takes a lock or shares a cache
// line. The last slot is for threads that found no other: they count with a lock
// and are not timed. Pages that nothing touches take no memory.
type Counters struct {
	Functions int
	// Threads is a power of two.
	Threads int
	Timed   bool
	// Stacks is how many calls wait for their stack to be taken.
	Stacks int
	// PageSize is the kernel's. It is the gate's offset, and its size.
	PageSize uint64
}

const (
	// spareOwners follow the table, so that a search need not wrap around.
	spareOwners = 32

	// The header.
	stacksWanted = 0
	stacksUntil  = 8 // in ticks; nothing waits for a sonde that has stopped moving it on

	// A function's record.
	recordCalls = 0
	recordTotal = 8
	recordCall  = 16
	recordShift = 6
	recordSize  = 1 << recordShift

	// A call in progress. Its key is the stack pointer at entry, which is the
	// same at a return or a tail jump, and which no other live call shares. So
	// calls that never return (longjmp, an exception) need no cleaning up.
	callKey   = 0
	callStart = 8
	callTotal = 16 // the record's total at entry
	callShift = 5
	callSize  = 1 << callShift
	// nestedCalls is the size of the table of calls, one entry for each 16 bytes of stack.
	nestedCalls    = 1 << nestedCallBits
	nestedCallBits = 15

	// Buckets is the length of a histogram. Bucket i counts the calls that took from 2^i up to 2^(i+1) ns.
	Buckets = recordSize
)

// Pages rounds a size up to whole pages.
func (c Counters) Pages(size int) int { return (size + int(c.PageSize) - 1) &^ (int(c.PageSize) - 1) }

func (c Counters) ownersOffset() int  { return 2 * int(c.PageSize) }
func (c Counters) owners() int        { return c.Threads + spareOwners }
func (c Counters) hashBits() int      { return bits.Len(uint(c.Threads)) - 1 }
func (c Counters) ticketsOffset() int { return c.ownersOffset() + c.Pages(8*c.owners()) }
func (c Counters) slotsOffset() int   { return c.ticketsOffset() + c.Pages(8*(c.Stacks+1)) }
func (c Counters) histograms() int    { return c.Functions * recordSize }
func (c Counters) calls() int         { return c.histograms() + c.Functions*Buckets*8 }

func (c Counters) slotSize() int {
	if !c.Timed {
		return c.histograms() + 2*recordSize // processors fetch lines in pairs
	}
	return c.Pages(c.calls() + nestedCalls*callSize)
}

// Size is the length of the whole.
func (c Counters) Size() int { return c.Pages(c.slotsOffset() + (c.owners()+1)*c.slotSize()) }

// Shared is sonde's own mapping of the counters.
type Shared struct {
	Counters
	Memory []byte
}

func (s Shared) word(offset int) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&s.Memory[offset]))
}

// Totals is what all threads have recorded for one function.
type Totals struct {
	Calls, Nanoseconds uint64
	// Histogram is nil for a function that no thread has timed.
	Histogram []uint64
}

// Read adds up the slots. It touches only pages that a thread has written.
func (s Shared) Read() []Totals {
	totals := make([]Totals, s.Functions)
	for i := range s.owners() + 1 {
		if i < s.owners() && s.word(s.ownersOffset()+8*i).Load() <= notAThread {
			continue
		}
		slot := s.slotsOffset() + i*s.slotSize()
		for f := range totals {
			record, t := slot+f*recordSize, &totals[f]
			calls := s.word(record + recordCalls).Load()
			if t.Calls += calls; calls == 0 || !s.Timed || i == s.owners() {
				continue
			}
			t.Nanoseconds += s.word(record + recordTotal).Load()
			if t.Histogram == nil {
				t.Histogram = make([]uint64, Buckets)
			}
			for b := range t.Histogram {
				t.Histogram[b] += s.word(slot + s.histograms() + (f*Buckets+b)*8).Load()
			}
		}
	}
	return totals
}

// notAThread owns a slot so that no thread can. A thread's key is its pointer plus two.
const notAThread = 1

// ShareOneSlot makes every thread count with a lock, for a process whose
// threads cannot be told apart by their thread pointers.
func (s Shared) ShareOneSlot() {
	for i := range s.owners() {
		s.word(s.ownersOffset() + 8*i).Store(notAThread)
	}
}

// WantStacks makes the next calls wait, each with a ticket. They are numbered from Stacks down to 1.
func (s Shared) WantStacks() { s.word(stacksWanted).Store(uint64(s.Stacks)) }

// WantNoStacks hands out no more tickets, and lets the calls that have one go.
func (s Shared) WantNoStacks() {
	s.word(stacksWanted).Store(0)
	for n := s.Stacks; n > 0 && s.Ticket(n).Load() != TicketUnused; n-- {
		s.Ticket(n).Store(TicketServed)
	}
}

// WaitUntilOffset is where the counters keep what WaitUntil sets. Zero lets every call go.
const WaitUntilOffset = stacksUntil

// WaitUntil sets the tick of the trampolines' clock at which waiting calls give up.
func (s Shared) WaitUntil(tick uint64) { s.word(stacksUntil).Store(tick) }

// What a ticket holds, when it is not the stack pointer of a waiting call.
const (
	TicketUnused = 0
	TicketServed = 1
	TicketLapsed = 2
)

// Ticket returns a ticket.
func (s Shared) Ticket(n int) *atomic.Uint64 { return s.word(s.ticketsOffset() + 8*n) }

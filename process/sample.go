package process

import (
	"bytes"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/perf"
)

// A Sample is what is particular to a thread that the kernel copied as it ran.
type Sample struct {
	// Stack is the part of the stack that it holds: at most 64 KB, from SP up.
	Stack Range
	// InKernel says that the thread was in a system call or a fault. Its registers are still the program's.
	InKernel bool
	// Chain is the PC, and the return addresses that the kernel found by frame
	// pointers. It is right only for as long as the code keeps them.
	Chain []uint64
	// Missed is the first address further up that stack that was asked for in vain, or 0.
	Missed Addr
}

// LoadSample gives a thread the registers and the stack of a perf sample, as the kernel wrote them.
func (t *Target) LoadSample(thread *Thread, sample Sample, regs, stack []byte) {
	thread.State, thread.Syscall, thread.activity = Running, nil, ""
	if regs == nil {
		thread.Problem = "the thread had no 64-bit user registers"
		return
	}
	layout, _ := perf.Registers(t.Arch)
	thread.Regs = new(Regs)
	thread.PC = thread.Regs.Load(layout, regs)
	sp, _ := thread.Regs.Get(t.Arch.SP)
	sample.Stack = Range{Addr(sp), Addr(sp) + Addr(len(stack))}
	thread.Sample, thread.Stack = &sample, &sampleMemory{target: t, sample: &sample, exact: []chunk{{Addr(sp), stack}}, stack: t.StackOf(thread)}
}

// sampleMemory is a sampled thread's memory. The thread has run on, so
// nothing outside the sample is served without evidence that it was so then.
type sampleMemory struct {
	target *Target
	sample *Sample
	// exact is the sample, and then the frame records elsewhere that its chain confirms.
	exact []chunk
	// copies are readings of the plan's extra ranges, from before and after
	// the sample. A byte is served if it is the same in all of them.
	extra  []Range
	copies []chunks
	missed []Range
	// steady is the latest stretch that was found to be the same in all, and stack the mapping that has only this stack.
	steady chunk
	stack  Range
}

// chunks is Memory that holds only what was copied.
type chunks []chunk

func (cs chunks) from(addr Addr) []byte {
	for _, c := range cs {
		if view := c.from(addr); view != nil {
			return view
		}
	}
	return nil
}

func (cs chunks) equal(other chunks) bool {
	return slices.EqualFunc(cs, other, func(a, b chunk) bool { return a.addr == b.addr && bytes.Equal(a.data, b.data) })
}

func (cs chunks) View(addr Addr) ([]byte, error) {
	if view := cs.from(addr); view != nil {
		return view, nil
	}
	return nil, &UnreadableError{addr, "it was not copied"}
}

func (s *sampleMemory) View(addr Addr) ([]byte, error) {
	if view := chunks(s.exact).from(addr); view != nil {
		return view, nil
	}
	if view := s.unchanged(addr); len(view) > 0 {
		return view, nil
	}
	m, sp := s.target.MappingAt(addr), s.exact[0].addr
	if m == nil || !m.Writable || addr < sp && sp-addr <= Addr(s.target.Arch.RedZone) {
		return nil, &UnreadableError{addr, "it is not in the sample"}
	}
	s.miss(addr, m.Range)
	return nil, &UnreadableError{addr, "it is outside the 64 KB of stack that a sample holds, and did not stay the same for long enough to be read apart"}
}

// unchanged returns some of the bytes from addr on that are the same in all copies.
func (s *sampleMemory) unchanged(addr Addr) []byte {
	const block = 1024
	if view := s.steady.from(addr); view != nil || len(s.copies) == 0 {
		return view
	}
	same := s.copies[0].from(addr)
	same = same[:min(len(same), block)]
	for _, other := range s.copies[1:] {
		same = binread.CommonPrefix(same, other.from(addr))
	}
	s.steady = chunk{addr, same}
	return same
}

// miss notes what to copy with the next sample. Unless the stack's end is known, the range grows with
// what was copied with this one, so that a deep stack takes few, and reaches back in case the next is deeper.
func (s *sampleMemory) miss(addr Addr, mapping Range) {
	const least, usualStack, most, mostRanges = 256 << 10, 8 << 20, 64 << 20, 4
	size := uint64(least)
	if s.sample.Missed == 0 && addr >= s.sample.Stack.End && mapping.Contains(s.sample.Stack.Start) {
		s.sample.Missed = addr
	}
	for _, r := range slices.Concat(s.extra, s.missed) {
		if r.Contains(addr) {
			return
		}
	}
	if s.stack.Contains(addr) && s.stack.End-addr <= usualStack {
		size = usualStack // all the rest
	}
	for _, r := range s.extra {
		size = min(max(size, 8*r.Size()), most)
	}
	if page := addr &^ (pageSize - 1); len(s.missed) < mostRanges {
		s.missed = append(s.missed, Range{page - min(page-mapping.Start, least/4), page + min(mapping.End-page, Addr(size))})
	}
}

// followChain follows the frame pointers as the kernel did when it took the sample, through the
// sample and on through other memory. It returns the frame records there that hold the
// return address which the kernel found, and whether it then met one that holds another.
func (s *sampleMemory) followChain(thread *Thread, other Memory) (confirmed []chunk, differs bool) {
	const recordSize = 16
	fp, _ := thread.Regs.Get(s.target.Arch.FP)
	chain := s.sample.Chain
	for _, want := range chain[min(1, len(chain)):] {
		if !s.target.MappingAt(Addr(want)).MayHoldCode() {
			break // the register held no frame pointer
		}
		record := s.exact[0].from(Addr(fp))
		inSample := len(record) >= recordSize
		if !inSample {
			r := Reader{Memory: other}
			if record = r.Bytes(Addr(fp), recordSize); record == nil {
				break
			}
		}
		if Addr(wordAt(record, 1))&^s.target.PointerMask != Addr(want) {
			return confirmed, !inSample
		}
		if !inSample {
			confirmed = append(confirmed, chunk{Addr(fp), record})
		}
		fp = wordAt(record, 0)
	}
	return confirmed, false
}

// readLinks adds the frame records outside the sample that its chain confirms. They
// are all that a walk needs of the goroutine under a Go thread that is on its second stack.
func (s *sampleMemory) readLinks(thread *Thread) {
	const tries = 4
	for range tries {
		confirmed, differs := s.followChain(thread, s.target.NewCache())
		if len(confirmed) >= len(s.exact) {
			s.exact = append(s.exact[:1], confirmed...)
		}
		if !differs {
			return
		}
	}
}

// readExtra copies ranges just after the sample. Before is their copy from just before it.
func (s *sampleMemory) readExtra(thread *Thread, extra []Range, before chunks) {
	const tries, enough, least, interval = 12, 3, 2, 20 * time.Microsecond
	hasStack := slices.ContainsFunc(extra, func(r Range) bool { return r.Size() > pageSize })
	var size uint64
	for _, r := range extra {
		if r.Start < r.End && r.Size() <= maxRead {
			size += r.Size()
		}
	}
	var copies []chunks
	for try := 0; try < tries && len(copies) < enough && len(extra) > 0; try++ {
		copied, buffer := before, []byte(nil)
		if try > 1 && hasStack {
			time.Sleep(interval) // the thread may be waiting for this very processor
		}
		if try > 0 {
			if buffer = s.target.spare.take(size); buffer == nil {
				buffer = make([]byte, size)
			}
			copied = s.target.copyRanges(extra, new(buffer))
		}
		// A copy that the chain contradicts is of a moment when the thread was elsewhere.
		if _, differs := s.followChain(thread, copied); differs {
			continue
		}
		if last := len(copies) - 1; last >= 0 && hasStack && copied.equal(copies[last]) {
			copied = slices.Clone(copies[last])
			s.target.spare.put(buffer)
		}
		copies = append(copies, copied)
	}
	if len(copies) >= least {
		s.extra, s.copies = extra, copies
	}
}

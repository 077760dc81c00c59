package plan

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/sonde-tools/sonde/internal/format/cfi"
	"github.com/sonde-tools/sonde/internal/isa"
)

// A body is a function's instructions, part after part, with the ways into each.
type body struct {
	*Module
	parts []Part
	insts []inst
	// firsts has the index of each part's first instruction, and then len(insts).
	firsts []int
	// opaque says why not all the ways into its instructions are known.
	opaque string
}

type inst struct {
	Inst
	// jumpers are the function's own direct branches to here.
	jumpers []int
	// landing marks a way in that cannot be redirected.
	landing bool
	// reached marks what can run. The rest is padding, or data, or a mystery.
	reached bool
	// pinned marks what must run where it is.
	pinned bool
	// root marks where the function is known to go on: its entry, a case, a landing pad.
	root bool
	// data marks what the function loads, and invalid what is no instruction. Both are pinned.
	data, invalid bool
	// padding marks what linkers put between functions, and nop those of them that do nothing.
	padding, nop bool
}

func (in *inst) movable() bool { return !in.pinned && (in.reached || in.padding) }

func (b *body) start() uint64 { return b.parts[0].Addr }

// canDisplace reports whether the instructions from first to last can be a window.
func (b *body) canDisplace(first, last int) bool {
	for i := first; i <= last; i++ {
		if in := &b.insts[i]; !in.movable() || i > first && in.landing {
			return false
		}
	}
	return true
}

// around returns the instructions of the same part within some distance of one.
func (b *body) around(i int, distance uint64) (low, high int) {
	part, addr := sort.SearchInts(b.firsts, i+1)-1, b.insts[i].Addr
	for low = i; low > b.firsts[part] && addr-b.insts[low-1].Addr <= distance; low-- {
	}
	for high = i; high+1 < b.firsts[part+1] && b.insts[high+1].Addr-addr <= distance; high++ {
	}
	return low, high
}

// holding returns the index of the instruction that holds an address, or -1.
func (b *body) holding(addr uint64) int {
	for p := range b.parts {
		first, end := b.firsts[p], b.firsts[p+1]
		if b.insts[first].Addr <= addr && addr < b.insts[end-1].End() {
			return first + sort.Search(end-first, func(i int) bool { return b.insts[first+i].End() > addr })
		}
	}
	return -1
}

// at returns the instruction that starts at an address, or nil.
func (b *body) at(addr uint64) *inst {
	if i := b.holding(addr); i >= 0 && b.insts[i].Addr == addr {
		return &b.insts[i]
	}
	return nil
}

// land records a way in that cannot be redirected. One into the middle of an
// instruction, such as past a lock prefix, pins that instruction.
func (b *body) land(addr uint64) {
	if i := b.holding(addr); i >= 0 {
		in := &b.insts[i]
		in.landing, in.pinned = true, in.pinned || in.Addr != addr
	}
}

// read fills in an empty body.
func (b *body) read(start, size uint64) error {
	m := b.Module
	fde, hasFDE, _ := m.unwind.Find(start)
	if size == 0 && hasFDE && fde.Start == start {
		size = fde.End - start
	}
	b.firsts = []int{0}
	switch code := m.file.From(start); {
	case size == 0:
		return errors.New("neither its symbol nor an unwind rule gives its size")
	case size < m.jumpLen:
		return fmt.Errorf("it is too short: a jump takes %d bytes, and it has %d", m.jumpLen, size)
	case !m.isCode(start) || size > uint64(len(code)):
		return errors.New("its symbol lies outside the module's code")
	case hasFDE && fde.CIE.Signal, bytes.HasPrefix(code, []byte(m.sigreturn)):
		return errors.New("it returns from signal handlers, and unwinders know it by its bytes")
	}
	if m.hasFrame(start) {
		b.opaque = "it is not entered by a call"
	}
	b.addPart(start, start+size)
	for i := 0; i < len(b.insts); i++ { // which grows with each cold part
		b.followToColdPart(i)
	}
	b.markWaysIn()
	if err := b.markReached(); err != nil {
		return err
	}
	b.markBranches()
	return nil
}

// addPart scans some code, and the padding after it if nothing runs into that.
func (b *body) addPart(start, end uint64) {
	const alignment = 16
	code := b.file.From(start)
	limit := min((end+alignment-1)&^(alignment-1), next(b.starts, end-1), start+uint64(len(code)))
	b.insts = slices.Grow(b.insts, int(end-start)/4)
	pc, padded := start, false
	for pc < max(limit, end) {
		b.insts = append(b.insts, inst{Inst: Inst{Addr: pc}, landing: pc == start})
		in := &b.insts[len(b.insts)-1]
		b.machine.scan(in, code[pc-start:max(limit, end)-start])
		if pc >= end && (!padded || !in.padding) {
			b.insts = b.insts[:len(b.insts)-1]
			break
		}
		in.pinned, pc = in.invalid, in.End()
		padded = in.Addr >= end || !in.Flow.FallsThrough()
	}
	b.parts = append(b.parts, Part{start, code[:pc-start]})
	b.firsts = append(b.firsts, len(b.insts))
}

// followToColdPart adds the part that a branch leads to. Where there is no name
// to tell it from a tail call, it is one if the frame is still there, or if it jumps back.
func (b *body) followToColdPart(i int) {
	const mostParts = 8
	target := b.insts[i].Target
	if !b.insts[i].Flow.IsBranch() || b.holding(target) >= 0 || len(b.parts) == mostParts {
		return
	}
	fde, found, _ := b.unwind.Find(target)
	if !found || fde.End-fde.Start > uint64(len(b.file.From(fde.Start))) ||
		slices.ContainsFunc(b.parts, func(p Part) bool { return p.Addr < fde.End && fde.Start < p.Addr+uint64(len(p.Code)) }) {
		return
	}
	isPart, named := b.cold[fde.Start]
	if !named {
		isPart = b.machine.inFrame(b, i) || slices.ContainsFunc(b.refsInto(b.start(), b.start()+uint64(len(b.parts[0].Code))),
			func(r ref) bool { return fde.Start <= r.from && r.from < fde.End })
	}
	if isPart {
		b.addPart(fde.Start, fde.End)
	}
}

// markWaysIn marks what is reached other than by a direct branch of the function's own.
func (b *body) markWaysIn() {
	b.insts[0].root = true
	var pointers []uint64
	for _, p := range b.parts {
		end := p.Addr + uint64(len(p.Code))
		for addr := next(b.starts, p.Addr); addr < end; addr = next(b.starts, addr) {
			b.land(addr)
		}
		for _, r := range b.refsInto(p.Addr, end) {
			if b.holding(r.from) < 0 {
				b.land(r.to)
			}
			if r.from == 0 {
				pointers = append(pointers, r.to)
			}
		}
		b.markLandingPads(p.Addr)
	}
	for i := range b.insts {
		in := &b.insts[i]
		if in.Flow.IsCall() || b.machine.mustStay(in) {
			b.land(in.End())
		}
		in.pinned = in.pinned || slices.ContainsFunc(b.sequences, func(p Part) bool { return in.Addr-p.Addr < uint64(len(p.Code)) })
	}
	b.machine.markWaysIn(b, pointers)
}

func (b *body) markRoot(addr uint64) bool {
	in := b.at(addr)
	if in != nil {
		in.landing, in.root = true, true
	}
	return in != nil
}

func (b *body) markLandingPads(part uint64) {
	fde, found, _ := b.unwind.Find(part)
	if !found || fde.LSDA == 0 {
		return
	}
	table := cfi.OpenLSDA(b.file.From(fde.LSDA), fde.LSDA, fde.Start, fde.End)
	sites, err := table.AppendCallSites(nil)
	if err != nil {
		b.opaque = "its exception table cannot be read"
	}
	for _, site := range sites {
		if site.Pad != 0 {
			b.markRoot(site.Pad)
		}
	}
}

// markReached follows the flow from the roots, so that data within the function is left alone.
func (b *body) markReached() error {
	var work []int
	for i := range b.insts {
		if b.insts[i].root {
			work = append(work, i)
		}
	}
	for len(work) > 0 {
		i := work[len(work)-1]
		for work = work[:len(work)-1]; i >= 0 && !b.insts[i].reached && !b.insts[i].data; {
			in := &b.insts[i]
			if in.reached = true; in.invalid {
				return fmt.Errorf("its bytes at %+#x are not an instruction", int64(in.Addr-b.start()))
			}
			if in.Flow.IsBranch() {
				work = append(work, b.holding(in.Target))
			}
			if i++; !in.Flow.FallsThrough() || i == len(b.insts) || b.insts[i].Addr != in.End() {
				break
			}
		}
	}
	return nil
}

// markBranches links the direct branches, and marks those that leave, and the returns.
func (b *body) markBranches() {
	for i := range b.insts {
		in := &b.insts[i]
		in.pinned = in.pinned || b.machine.mustStay(in)
		if !in.reached && !in.padding && in.Flow.FallsThrough() {
			b.land(in.End()) // something unknown may run it
		}
		in.Exit = in.reached && (in.Exit || in.Flow == isa.Return)
		if !in.Flow.IsBranch() {
			continue
		}
		target := in.Target
		switch to := b.at(target); {
		case b.holding(target) < 0:
			in.Exit = in.reached && !b.machine.inFrame(b, i)
		case to != nil && in.reached:
			to.jumpers = append(to.jumpers, i)
		default:
			b.land(target)
		}
	}
	// What is entered from outside may run on into a window, even if it is only padding.
	for i := range b.insts {
		if in := &b.insts[i]; in.landing && !in.reached && in.Flow.FallsThrough() {
			in.pinned = true
			b.land(in.End())
		}
	}
	b.opaque = cmp.Or(b.opaque, b.fallsOffItsEnd())
}

func (b *body) fallsOffItsEnd() string {
	i := b.firsts[1] - 1
	for i > 0 && b.insts[i].nop { // gcc puts one after a call that never returns
		i--
	}
	if last := &b.insts[i]; last.reached && last.Flow.FallsThrough() && !last.Flow.IsCall() && !last.pinned {
		return "it runs on into the code after it"
	}
	return ""
}

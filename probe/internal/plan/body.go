package plan

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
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
	// branches lists the direct branches, and naming the other instructions that name an address.
	branches, naming []int
	hasIndirectJump  bool
	// blocks has the instruction that holds the first byte of each block, and firstBlocks each part's first block.
	blocks      []int32
	firstBlocks []int
	// opaque says why not all the ways into its instructions are known.
	opaque string

	// roots lists where the function is known to go on: its entry, a case, a landing pad.
	roots []int
	rules cfi.Machine
}

// An inst is small and has no pointer, because a large module has millions.
type inst struct {
	Addr uint64
	// Target is the address that it names, if names is set.
	Target uint64
	// to is the instruction that holds the Target of a branch, or -1.
	to int32
	// jumper is the last of the function's own direct branches to here, and otherJumper the
	// one before this to the same place. Each is an index plus one, or 0.
	jumper, otherJumper int32
	size                uint8
	Flow                isa.Flow
	names               bool
	Exit                bool
	// stays marks what depends on its address in a way that cannot be mended.
	stays bool
	// landing marks a way in that cannot be redirected.
	landing bool
	// reached marks what can run. The rest is padding, or data, or a mystery.
	reached bool
	// pinned marks what must run where it is.
	pinned bool
	// data marks what the function loads, and invalid what is no instruction. Both are pinned.
	data, invalid bool
	// padding marks what linkers put between functions, and nop those of them that do nothing.
	padding, nop bool
}

func (in *inst) End() uint64 { return in.Addr + uint64(in.size) }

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

// blockSize is how many bytes of a part share an entry of body.blocks.
const blockSize = 8

// holding returns the index of the instruction that holds an address, or -1.
func (b *body) holding(addr uint64) int {
	for p := range b.parts {
		if offset := addr - b.parts[p].Addr; offset < uint64(len(b.parts[p].Code)) {
			i := int(b.blocks[b.firstBlocks[p]+int(offset/blockSize)])
			for b.insts[i].End() <= addr {
				i++
			}
			return i
		}
	}
	return -1
}

// jumpers yields the function's own direct branches to an instruction.
func (b *body) jumpers(i int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for j := b.insts[i].jumper; j != 0 && yield(int(j-1)); j = b.insts[j-1].otherJumper {
		}
	}
}

// code returns an instruction's bytes.
func (b *body) code(in *inst) []byte { return codeAt(b.parts, in.Addr)[:in.size] }

// at returns the index of the instruction that starts at an address, or -1.
func (b *body) at(addr uint64) int {
	if i := b.holding(addr); i >= 0 && b.insts[i].Addr == addr {
		return i
	}
	return -1
}

// land records a way in that cannot be redirected. One into the middle of an
// instruction, such as past a lock prefix, pins that instruction.
func (b *body) land(addr uint64) {
	if i := b.holding(addr); i >= 0 {
		in := &b.insts[i]
		in.landing, in.pinned = true, in.pinned || in.Addr != addr
	}
}

// landAfter is land for the end of an instruction. A part's start is one already.
func (b *body) landAfter(i int) {
	if i+1 < len(b.insts) {
		b.insts[i+1].landing = true
	}
}

// hasFrame reports whether the unwind rules say that, at pc, the function has
// more on the stack than its caller put there.
func (b *body) hasFrame(pc uint64) bool {
	fde, found, _ := b.unwind.Find(pc)
	if !found {
		return false
	}
	var cfa cfi.Rule
	err := b.rules.Run(&fde, func(row *cfi.Row) bool {
		cfa = row.CFA
		return pc >= row.End
	})
	return err == nil && (cfa.Kind != cfi.InRegister || cfa.From != b.sp || cfa.Offset != b.entryDepth)
}

const notCalled = "it is not entered by a call"

// read fills in a body, whatever it held.
func (b *body) read(m *Module, start, size uint64) error {
	b.Module, b.parts, b.opaque, b.hasIndirectJump = m, nil, "", false
	b.branches, b.naming, b.roots = b.branches[:0], b.naming[:0], b.roots[:0]
	b.insts, b.firsts, b.blocks, b.firstBlocks = b.insts[:0], append(b.firsts[:0], 0), b.blocks[:0], b.firstBlocks[:0]
	fde, hasFDE, _ := m.unwind.Find(start)
	if size == 0 && hasFDE && fde.Start == start {
		size = fde.End - start
	}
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
	if b.hasFrame(start) {
		b.opaque = notCalled
	}
	b.addPart(start, start+size)
	for n := 0; n < len(b.branches); n++ { // which grows with each cold part
		b.followToColdPart(b.branches[n])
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
	limit = max(limit, end)
	b.firstBlocks = append(b.firstBlocks, len(b.blocks))
	pc, block, padded, landing := start, start, false, true
	for pc < limit {
		i := len(b.insts)
		b.insts = append(b.insts, inst{Addr: pc, landing: landing})
		in := &b.insts[i]
		b.machine.scan(in, code[pc-start:])
		if in.End() > limit {
			*in = inst{Addr: pc, landing: landing, size: 1, invalid: true}
		}
		if pc >= end && (!padded || !in.padding) {
			b.insts = b.insts[:i]
			break
		}
		in.pinned, pc = in.pinned || in.invalid, in.End()
		padded = in.Addr >= end || !in.Flow.FallsThrough()
		landing = in.Flow.IsCall() || in.stays // a thread comes back to what follows
		switch {
		case in.Flow.IsBranch():
			b.branches = append(b.branches, i)
		case in.names:
			b.naming = append(b.naming, i)
		}
		b.hasIndirectJump = b.hasIndirectJump || in.Flow == isa.IndirectJump
		for ; block < pc; block += blockSize {
			b.blocks = append(b.blocks, int32(i))
		}
	}
	b.parts = append(b.parts, Part{start, code[:pc-start]})
	b.firsts = append(b.firsts, len(b.insts))
}

// followToColdPart adds the part that a branch leads to. Where there is no name
// to tell it from a tail call, it is one if the frame is still there, or if it jumps back.
func (b *body) followToColdPart(i int) {
	const mostParts = 8
	target := b.insts[i].Target
	b.insts[i].to = int32(b.holding(target))
	if b.insts[i].to >= 0 || len(b.parts) == mostParts {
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
	b.roots = append(b.roots, 0)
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
	for _, i := range b.branches {
		if in := &b.insts[i]; in.to < 0 { // it may lead to a part that was added later
			in.to = int32(b.holding(in.Target))
		}
	}
	for _, sequence := range b.sequences {
		for i := range b.insts {
			in := &b.insts[i]
			in.pinned = in.pinned || in.Addr-sequence.Addr < uint64(len(sequence.Code))
		}
	}
	b.machine.markWaysIn(b, pointers)
}

func (b *body) markRoot(addr uint64) bool {
	i := b.at(addr)
	if i >= 0 {
		b.insts[i].landing, b.roots = true, append(b.roots, i)
	}
	return i >= 0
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
	work := b.roots
	defer func() { b.roots = work }() // for its room
	for len(work) > 0 {
		i := work[len(work)-1]
		for work = work[:len(work)-1]; i >= 0 && !b.insts[i].reached && !b.insts[i].data; {
			in := &b.insts[i]
			if in.reached = true; in.invalid {
				return fmt.Errorf("its bytes at %+#x are not an instruction", int64(in.Addr-b.start()))
			}
			if in.Flow.IsBranch() {
				work = append(work, int(in.to))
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
		in.pinned = in.pinned || in.stays || in.Flow == isa.Trap && in.reached // a handler may look up where it was
		if !in.reached && !in.padding && in.Flow.FallsThrough() {
			b.landAfter(i) // something unknown may run it
		}
		in.Exit = in.reached && (in.Exit || in.Flow == isa.Return)
		if !in.Flow.IsBranch() {
			continue
		}
		switch {
		case in.to < 0:
			in.Exit = in.reached && !b.machine.inFrame(b, i)
		case b.insts[in.to].Addr == in.Target && in.reached:
			in.otherJumper, b.insts[in.to].jumper = b.insts[in.to].jumper, int32(i+1)
		default:
			b.land(in.Target)
		}
	}
	// What is entered from outside may run on into a window, even if it is only padding.
	for i := range b.insts {
		if in := &b.insts[i]; in.landing && !in.reached && in.Flow.FallsThrough() {
			in.pinned = true
			b.landAfter(i)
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

package native

import (
	stdelf "debug/elf"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// This file steps through code that has no unwind tables, as musl and lld's PLT have none.

// ruleWithoutTables reads the instructions, and turns to the fallback if they do not lead to a caller.
func (r *Runtime) ruleWithoutTables(at *site, fallback rule) rule {
	m, addr := at.module, at.fileAddr()
	if pushed, ok := inPLT(m.file(), addr); ok && at.pc.IsExact() {
		return func(s *stepper, c *stack.Cursor) error { return c.StepFrameless(pushed) }
	}
	start, size, named := m.names().Function(addr)
	if named && start == m.file().Entry {
		return fail(stack.ErrBottom)
	}
	if r.target.Arch != arch.AMD64 {
		return fallback
	}
	end, unsized := start+size, size <= 1 // a label in assembly covers only its own address
	if unsized {
		start, end = m.entries().around(addr)
	}
	frame := m.frameAt(start, end, unsized, at)
	switch {
	case frame.Outermost:
		return fail(stack.ErrBottom)
	case !frame.Known():
		return fallback
	}
	return func(s *stepper, c *stack.Cursor) error {
		if caller := *c; s.stepByFrame(&caller, &frame) {
			*c = caller
			return nil
		}
		return fallback(s, c)
	}
}

// afterClone covers the few instructions after the system call that both its caller
// and the new thread run, for which glibc has no table. The new thread has no caller.
func afterClone(inParent rule) rule {
	return func(s *stepper, c *stack.Cursor) error {
		if result, known := c.Regs.Get(arch.RAX); known && result == 0 {
			return stack.ErrBottom
		}
		return inParent(s, c)
	}
}

// frameAt analyses the function between two addresses of the file, or if several is set, the functions.
func (m *module) frameAt(start, end uint64, several bool, at *site) x86.Frame {
	if m.file() == nil || start == end {
		return x86.Frame{}
	}
	text := m.file().From(start)
	return x86.FrameAt(x86.Question{
		Code: text[:min(uint64(len(text)), end-start)], Several: several,
		Offset: int(uint64(at.pc.Addr()-m.Bias) - start), Returning: !at.pc.IsExact(),
	})
}

func (s *stepper) stepByFrame(c *stack.Cursor, frame *x86.Frame) bool {
	cfa, foundBy := c.SP()+process.Addr(frame.Depth), stack.FoundByAnalysis
	if fp, known := c.FP(); known && frame.FP != 0 {
		cfa, foundBy = fp+process.Addr(frame.FP), stack.FoundByFramePointer
	} else if frame.Depth == 0 {
		return false
	}
	if cfa <= c.SP() {
		return false
	}
	r := process.Reader{Memory: c.Stack}
	returnAddress := r.U64(cfa - 8)
	c.Regs.Keep(c.Arch.CalleeSaved)
	for reg, distance := range frame.CalleeSaved() {
		c.Regs.Set(reg, r.U64(cfa-process.Addr(distance)))
	}
	c.FoundBy = foundBy
	return r.Err == nil && c.ReturnTo(returnAddress, cfa) == nil && s.isReturnAddress(c.PC.Addr())
}

// recoverFP works out rbp in a frame whose callees never saved it, so that a
// blocked thread need not be stopped for it. Entry is the function's address.
func (s *stepper) recoverFP(c *stack.Cursor, frame x86.Frame, entry process.Addr) bool {
	if frame.FP != 0 && frame.Depth != 0 {
		cfa := c.SP() + process.Addr(frame.Depth)
		if returnAddress, err := c.Word(cfa - 8); err == nil && s.isReturnAddress(process.Addr(returnAddress)) {
			c.Regs.Set(arch.RBP, uint64(cfa)-uint64(frame.FP))
			return true
		}
	}
	// The frame's size depends on data. If no stop can tell, look for the call of this very function.
	const farthest = 1 << 20
	if c.Thread.NoStop == "" || frame.FP != 16 {
		return false
	}
	for fp := c.SP(); fp < c.SP()+farthest; fp += 8 {
		value, err := c.Word(fp + 8)
		if err != nil {
			break
		}
		if addr := process.Addr(value); s.target.MappingAt(addr).MayHoldCode() && s.calls(addr, entry) {
			c.Regs.Set(arch.RBP, uint64(fp))
			c.FoundBy = foundByScan
			return true
		}
	}
	return false
}

// inPLT reports whether an address is in a PLT, and how much the stub has pushed there.
func inPLT(f *elf.File, addr uint64) (pushed process.Addr, ok bool) {
	i := slices.IndexFunc(f.Sections, func(s elf.Section) bool {
		return addr-s.Addr < uint64(len(s.Data)) && (strings.HasPrefix(s.Name, ".plt") || s.Name == ".iplt")
	})
	if i < 0 {
		return 0, false
	}
	const entrySize = 16
	plt, offset := &f.Sections[i], addr-f.Sections[i].Addr
	if f.Machine == elf.MachineARM64 {
		// The first 32 bytes, which call the resolver, start by pushing two registers.
		if plt.Name == ".plt" && offset > 0 && offset < 2*entrySize && f.Segment(stdelf.PT_DYNAMIC) != nil {
			return 16, true
		}
		return 0, true
	}
	frame, _ := x86.FrameAfter(plt.Data[offset&^(entrySize-1) : offset])
	// The first entry calls the resolver. It starts with a push, and is entered with one word pushed.
	if offset < entrySize && strings.HasPrefix(string(plt.Data[:min(2, len(plt.Data))]), "\xff\x35") {
		frame.Apply(x86.Effect{Op: x86.PushMemory})
	}
	return process.Addr(frame.Depth - 8), frame.Depth != 0
}

// entries are the places that are called or have their address taken, in order: in a module without symbols, the starts of most functions.
type entries []uint64

// findEntries scans all of a small x86-64 module's code.
func findEntries(f *elf.File) *entries {
	const largest = 8 << 20
	e := entries{f.Entry}
	for i, segment := range f.Segments {
		text := f.SegmentData(&f.Segments[i])
		if segment.Type != stdelf.PT_LOAD || segment.Flags&stdelf.PF_X == 0 {
			continue
		}
		if len(text) > largest {
			return new(entries)
		}
		e = append(e, segment.Addr, segment.Addr+uint64(len(text)))
		for in := range x86.Each(text, segment.Addr) {
			if in.Flow == x86.Call || in.RIPRelative && in.Is(x86.Map1Byte, 0x8d) {
				target, _ := in.Target(in.Code, in.Addr)
				e = append(e, target)
			}
		}
	}
	exports := f.DynamicSymbols()
	for i := range exports.Len() {
		if symbol := exports.At(i); symbol.Defined() && symbol.Type() == stdelf.STT_FUNC {
			e = append(e, symbol.Value)
		}
	}
	slices.Sort(e)
	return &e
}

// around returns the entries on either side of an address, or an empty range.
func (e *entries) around(addr uint64) (start, end uint64) {
	if next, _ := slices.BinarySearch(*e, addr+1); next > 0 && next < len(*e) {
		return (*e)[next-1], (*e)[next]
	}
	return 0, 0
}

package jit

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// A port is what differs between architectures.
type port struct {
	arch, sp string // as listings name them
	// link finds the references of a method's instructions, in any order.
	link func(*linker)
	// instructions yields the place of each, and whether it is a call.
	instructions func(*code.Block) iter.Seq2[process.Range, bool]
}

func portOf(v *vm.VM) *port {
	if v.Arch == arch.ARM64 {
		return portARM64()
	}
	return portAMD64()
}

// What the fields are for that the VM rewrites as it runs.
const (
	inlineCache       = "inline cache"
	interpretedCallee = "interpreted callee"
	itsAdapter        = "its adapter"
	afterCall         = "after a call"
	setByCollector    = "set by the collector"
)

// A linker finds the references of one method.
type linker struct {
	*copier
	c      *compiled
	relocs []vm.Relocation
}

func (l *linker) link() {
	c := l.c
	l.relocs = l.r.Relocations(c.blob)
	l.r.CheckRelocations(c.blob, l.relocs, c.blocks[0].Bytes)
	l.linkConstants()
	portOf(l.r.VM).link(l)
	for i := range c.blocks {
		b := &c.blocks[i]
		b.Refs = slices.DeleteFunc(b.Refs, func(ref code.Ref) bool { return ref.Width == 0 })
		slices.SortFunc(b.Refs, func(a, b code.Ref) int { return cmp.Compare(a.Offset, b.Offset) })
		b.Refs = slices.CompactFunc(b.Refs, func(a, b code.Ref) bool { return a.Offset == b.Offset })
	}
}

// take removes and returns the relocations before end.
func (l *linker) take(end process.Addr) []vm.Relocation {
	n := 0
	for n < len(l.relocs) && l.relocs[n].Addr < end {
		n++
	}
	taken := l.relocs[:n]
	l.relocs = l.relocs[n:]
	return taken
}

// linkConstants names the words of the constant table: objects, classes, and the
// entries of jump tables.
func (l *linker) linkConstants() {
	table := &l.c.constants
	for _, reloc := range l.take(l.c.blob.Code.Start) {
		offset := uint64(reloc.Addr) - table.Address
		if offset+vm.Word > uint64(len(table.Bytes)) || len(table.Refs) > 0 && offset < uint64(table.Refs[len(table.Refs)-1].Offset)+vm.Word {
			continue
		}
		ref := code.Ref{Offset: uint32(offset), Width: vm.Word, Kind: code.Absolute}
		switch value := process.Addr(binary.LittleEndian.Uint64(table.Bytes[offset:])); reloc.Kind {
		case vm.RelocOop:
			ref.Target = l.object(reloc, reloc.Addr, vm.Word)
		case vm.RelocMetadata:
			ref.Target = l.metadataTarget(reloc, value)
		default:
			ref.Target, ref.Or = l.address(value)
		}
		table.Refs = append(table.Refs, ref)
	}
}

// wideImmediate tells an address from a number. Many addresses have no relocation,
// because the VM never moves what they point to.
func (l *linker) wideImmediate(ref *code.Ref, value process.Addr, relocs []vm.Relocation) bool {
	for _, m := range l.c.methods {
		if m != nil && m.counters == value && value != 0 {
			ref.Target = code.Name("counters of " + m.name)
			return true
		}
	}
	if l.base(ref, value) {
		return true
	}
	// A number as low as the Java heap is nearly always just a number.
	const lowestAddress = 1 << 38 // some arm64 kernels give a process 39 bits
	if len(relocs) == 0 && (value < lowestAddress || l.names.target.MappingAt(value) == nil) {
		return false
	}
	if ref.Target, ref.Or = l.address(value); ref.Target.Kind == code.Address {
		if name := l.metadataName(value); name != "" {
			ref.Target = code.Name(name)
		}
	}
	return true
}

// base names an immediate that is one of the VM's bases, or a number that happens to equal one.
func (l *linker) base(ref *code.Ref, value process.Addr) bool {
	name, ok := l.names.bases[value]
	if ok {
		ref.Target, ref.Or = code.Name(name), []code.Target{{Kind: code.Address, Offset: int64(value)}}
	}
	return ok
}

// address names a place in this method or anywhere else.
func (l *linker) address(addr process.Addr) (code.Target, []code.Target) {
	if target, ok := l.c.place(addr); ok {
		return target, nil
	}
	if table := &l.c.constants; uint64(addr)-table.Address < uint64(len(table.Bytes)) {
		return code.Target{Kind: code.Constant, Offset: int64(uint64(addr) - table.Address)}, nil
	}
	targets := l.names.find(addr)
	return targets[0], targets[1:]
}

// place returns the target for an address in the method's code, or at its end.
func (c *compiled) place(addr process.Addr) (code.Target, bool) {
	block := 0
	if stubs := &c.blocks[1]; uint64(addr) >= stubs.Address && len(stubs.Bytes) > 0 {
		block = 1
	}
	return code.At(block, int64(uint64(addr)-c.blocks[block].Address)), addr >= c.blob.Code.Start && addr < c.blob.Code.End
}

func (l *linker) metadataTarget(reloc vm.Relocation, value process.Addr) code.Target {
	if reloc.Index != 0 {
		value = l.r.Slot(l.c.blob.Metadata, reloc.Index)
	}
	if name := l.metadataName(value); name != "" {
		return code.Name(name)
	}
	return code.Target{Kind: code.Address, Offset: int64(value), Name: "points to metadata of an unknown kind"}
}

// callee names the method of a call site, whatever the site is linked to at present.
func (l *linker) callee(reloc vm.Relocation, returnAddr process.Addr) code.Target {
	prefix := ""
	if reloc.Kind == vm.RelocVirtualCall {
		prefix = "virtual "
	}
	if reloc.Index != 0 {
		return code.Name(prefix + l.method(l.r.Slot(l.c.blob.Metadata, reloc.Index)).name)
	}
	if l.c.blob.Kind == vm.NativeWrapperBlob {
		return code.Name("the callee of " + l.c.methods[0].name) // Continuation.enterSpecial has one
	}
	return code.Name(prefix + l.operand(returnAddr, vm.MethodOperand))
}

// operand names what the bytecode refers to that a call returns to.
func (l *linker) operand(returnAddr process.Addr, kind vm.OperandKind) (name string) {
	r, b := l.r, l.c.blob
	err := r.Try(func() {
		desc, _ := r.PCDescFrom(b, returnAddr)
		if scopes := r.Scopes(b, desc); desc.PC == returnAddr && len(scopes) > 0 {
			m, bci := l.c.methods[scopes[0].Method], scopes[0].BCI
			if name = m.operands[bci]; name == "" {
				if name = r.Operand(m.Method, bci, kind, stem); r.OK() {
					m.operands[bci] = name
				}
			}
		} else {
			r.Failf("it has no scope")
		}
	})
	if err != nil {
		l.c.unknown = fmt.Sprintf("cannot tell what the call at offset %#x is for: %v", uint64(returnAddr-b.Code.Start), err)
	}
	return name
}

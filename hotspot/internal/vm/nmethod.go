package vm

import (
	"encoding/binary"
	"sort"

	"github.com/sonde-tools/sonde/process"
)

// An NMethod is what a compiled method's blob has beyond its code (nmethod.hpp).
type NMethod struct {
	Method    process.Addr // the Method's address
	CompileID int
	// Level is the tier: 1 to 3 for C1, and 4 for C2 or a JVMCI compiler.
	Level int
	// Compiler is "c1", "c2" or "graal", or "native" for a native method's wrapper.
	Compiler string
	// EntryBCI is the loop that an OSR compilation is entered at, or -1.
	EntryBCI int
	// InUse is false once new calls no longer reach this code.
	InUse bool

	VerifiedEntry, Stubs, ExceptionHandler process.Addr
	// DeoptHandler replaces the return address of a deoptimised frame, and so
	// does DeoptMHHandler at a method handle's call.
	DeoptHandler, DeoptMHHandler process.Addr
	// OriginalPC is where such a frame keeps the address that was replaced.
	OriginalPC process.Addr

	Constants, Relocations, Oops, Metadata, Handlers, NullChecks process.Range

	scopeRange, pcRange process.Range
	scopes              []byte
	pcs                 []PCDesc
}

func (r *Reader) readNMethod(b *Blob) *NMethod {
	l, addr := &r.code, b.Addr
	get := func(f Field) process.Addr { return r.Addr(addr, f) }
	n := &NMethod{
		Method: get(l.Method), CompileID: int(get(l.CompileID)), Level: int(int8(get(l.Level))), EntryBCI: int(int32(get(l.EntryBCI))),
		InUse: get(l.State) == 0, OriginalPC: get(l.OriginalPC),
		Stubs: addr + get(l.Stubs), ExceptionHandler: addr + get(l.Exception),
		DeoptHandler: r.place(addr, l.Deopt, l.DeoptBegin), DeoptMHHandler: r.place(addr, l.DeoptMH, l.DeoptMHBegin),
		VerifiedEntry: b.Code.Start + get(l.Verified),
		Constants:     process.Range{Start: r.place(addr, l.Content, l.ContentBegin), End: b.Code.Start},
	}
	if l.VerifiedBegin.OK {
		n.VerifiedEntry = get(l.VerifiedBegin)
	}
	n.Relocations = process.Range{Start: addr + get(l.HeaderSize), End: addr + get(l.HeaderSize) + get(l.Relocations)}
	if next := addr + l.DataEnd.At + Word; !l.Relocations.OK {
		// From 9 to 22 their bounds are not exported, but follow _data_end (codeBlob.hpp).
		// If they do not, the range is left backward, and reading it fails.
		if n.Relocations.End = 0; r.Pointer(next) == n.Relocations.Start {
			n.Relocations.End = r.Pointer(next + Word)
		}
	}
	end := addr + get(l.Size)
	if !l.Immutable.OK {
		n.scopeRange = process.Range{Start: r.place(addr, l.Scopes, l.ScopesBegin), End: addr + get(l.PCs)}
		n.pcRange = process.Range{Start: n.scopeRange.End, End: addr + get(l.Dependencies)}
		n.Metadata = process.Range{Start: addr + get(l.Metadata), End: n.scopeRange.Start}
		n.Oops = process.Range{Start: addr + get(l.Oops), End: n.Metadata.Start}
		n.Handlers = process.Range{Start: addr + get(l.Handlers), End: addr + get(l.NullChecks)}
		n.NullChecks = process.Range{Start: n.Handlers.End, End: end}
		// JVMCI's speculations may follow. Their offset is not exported, but is the next member.
		if next := addr + process.Addr(r.Uint(addr+l.NullChecks.At+4, 4)); b.Name == "nmethod" && (next < n.NullChecks.Start || next > end) {
			r.Failf("the tables of the compiled method at %v are out of order", addr)
		} else {
			n.NullChecks.End = next
		}
		return n
	}
	base := get(l.Immutable)
	n.NullChecks = process.Range{Start: base + get(l.NullChecks), End: base + get(l.Handlers)}
	n.Handlers = process.Range{Start: n.NullChecks.End, End: base + get(l.PCs)}
	n.pcRange = process.Range{Start: n.Handlers.End, End: base + get(l.Scopes)}
	n.scopeRange = process.Range{Start: n.pcRange.End, End: base + get(l.ImmutableSize)}
	n.Oops = process.Range{Start: addr + get(l.Data), End: end}
	if l.Mutable.OK {
		base = get(l.Mutable)
		n.Relocations = process.Range{Start: base, End: base + get(l.Relocations)}
		n.Metadata = process.Range{Start: n.Relocations.End, End: base + get(l.MutableSize)}
	} else {
		n.Oops.End = n.Oops.Start + get(l.Metadata)
		n.Metadata = process.Range{Start: n.Oops.End, End: end}
	}
	return n
}

// fullOptimization is CompLevel_full_optimization.
const fullOptimization = 4

func (r *Reader) compilerOf(b *Blob) string {
	l := &r.code
	// Beside C2, a language runtime may install code through JVMCI. Up to 22 its data comes last.
	hasJVMCIData := l.End.OK && l.End.At == l.NullChecks.At+12 && r.Uint(b.Addr+l.End.At-4, 4) != r.Get(b.Addr, l.End)
	switch {
	case b.Level < fullOptimization:
		return "c1"
	case r.usesGraal || hasJVMCIData:
		return "graal"
	}
	return "c2"
}

// Read returns the bytes of a range.
func (r *Reader) Read(span process.Range) []byte { return r.Bytes(span.Start, span.Size()) }

// A PCDesc ties a place in compiled code to its scopes.
type PCDesc struct {
	PC process.Addr
	// Scope and Objects are offsets in the scopes data, or zero.
	Scope, Objects uint32
	Flags          uint32
}

// PCDescs returns an nmethod's descriptors in order, without the sentinels.
func (r *Reader) PCDescs(b *Blob) []PCDesc {
	if b.pcs != nil {
		return b.pcs
	}
	l := &r.code
	data := r.Read(b.pcRange)
	pcs := make([]PCDesc, 0, uint64(len(data))/l.PCSize)
	for ; uint64(len(data)) >= l.PCSize; data = data[l.PCSize:] {
		if offset := l.PCOffset.in(data); offset <= b.Code.Size() && l.PCScope.in(data) != 0 {
			pcs = append(pcs, PCDesc{b.Code.Start + process.Addr(offset), uint32(l.PCScope.in(data)), uint32(l.PCObjects.in(data)), uint32(l.PCFlags.in(data))})
		}
	}
	if r.OK() {
		b.pcs = pcs
	}
	return pcs
}

// PCDescFrom returns the first descriptor at or after pc.
func (r *Reader) PCDescFrom(b *Blob, pc process.Addr) (PCDesc, bool) {
	pcs := r.PCDescs(b)
	i := sort.Search(len(pcs), func(i int) bool { return pcs[i].PC >= pc })
	if i == len(pcs) {
		return PCDesc{}, false
	}
	return pcs[i], true
}

// Slot reads entry index of an nmethod's oops or metadata, which count from 1.
func (r *Reader) Slot(table process.Range, index uint32) process.Addr {
	if index == 0 {
		return 0
	}
	addr := table.Start + process.Addr(index-1)*Word
	if !table.Contains(addr) {
		r.Failf("a compiled method refers to entry %d of a table of %d", index, table.Size()/Word)
	}
	return r.Pointer(addr)
}

// An OopMap lists where a frame holds references at one safepoint.
type OopMap struct {
	PC    process.Addr
	count uint64
	data  []byte
}

// OopMaps returns a blob's maps in order.
func (r *Reader) OopMaps(b *Blob) []OopMap {
	if b.oopMaps != nil || b.oopMapSet == 0 {
		return b.oopMaps
	}
	l, set := &r.code, b.oopMapSet
	count := r.Count(r.Get(set, l.MapCount), "oop map set")
	maps := []OopMap{}
	if l.MapSetSize == 0 { // JDK 8 keeps an array of pointers
		for _, m := range r.Pointers(r.Addr(set, l.MapList), count, "oop map set") {
			data := r.Bytes(r.Addr(m, l.MapData), r.Get(m, l.MapDataSize))
			maps = append(maps, OopMap{b.Code.Start + r.Addr(m, l.MapPC), r.Get(m, l.MapValues), data})
		}
	} else {
		pairs := r.Bytes(set+process.Addr(l.MapSetSize), count*l.MapPairSize)
		all := r.Bytes(set, r.Get(set, l.MapBytes))
		all = all[min(l.MapSetSize+uint64(len(pairs)), uint64(len(all))):]
		for ; len(pairs) > 0; pairs = pairs[l.MapPairSize:] {
			offset := l.MapOffset.in(pairs)
			if offset > uint64(len(all)) || uint64(len(all))-offset < l.MapSize {
				r.Failf("corrupt oop map set at %v", set)
				break
			}
			maps = append(maps, OopMap{b.Code.Start + l.MapPC.addrIn(pairs), l.MapValues.in(all[offset:]), all[offset+l.MapSize:]})
		}
	}
	if r.OK() {
		b.oopMaps = maps
	}
	return maps
}

// OopMapAt returns the map for exactly pc.
func (r *Reader) OopMapAt(b *Blob, pc process.Addr) (OopMap, bool) {
	maps := r.OopMaps(b)
	i := sort.Search(len(maps), func(i int) bool { return maps[i].PC >= pc })
	if i == len(maps) || maps[i].PC != pc {
		return OopMap{}, false
	}
	return maps[i], true
}

// An OopKind says what an entry of an oop map holds.
type OopKind uint8

// The kinds of entry.
const (
	OtherValue OopKind = iota
	WideOop
	NarrowOop
	DerivedOop    // a pointer into the object at Base
	SavedRegister // the caller's register Base
)

// An OopMapValue is one entry of an oop map.
type OopMapValue struct {
	Kind        OopKind
	Place, Base Place
}

// A Place is a register or a stack slot.
type Place struct {
	OnStack bool
	// Index is a byte offset from SP, or a VMReg: twice the number that
	// instructions have for a general register.
	Index uint32
}

// slotSize is VMRegImpl::stack_slot_size.
const slotSize = 4

// Values decodes an oop map.
func (r *Reader) Values(m OopMap) []OopMapValue {
	l := &r.code
	// Stack slots are numbered after the registers, from a multiple of eight (vmreg.cpp).
	firstSlot := uint32(l.Registers+7) &^ 7
	place := func(reg uint32) Place {
		if reg >= firstSlot {
			return Place{true, (reg - firstSlot) * slotSize}
		}
		return Place{false, reg}
	}
	s := r.stream("oop map", m.data, 0)
	values := make([]OopMapValue, s.Count(m.count, 1))
	for i := range values {
		word, v := s.uint(), &values[i]
		v.Place = place(word >> l.MapTypeBits)
		switch uint64(word) & (1<<l.MapTypeBits - 1) {
		case l.MapOop:
			v.Kind = WideOop
		case l.MapNarrow:
			v.Kind = NarrowOop
		case l.MapDerived:
			v.Kind, v.Base = DerivedOop, place(s.uint())
		case l.MapSaved:
			v.Kind, v.Base = SavedRegister, place(s.uint())
		}
	}
	r.Fail(s.Err())
	return values
}

// RegisterNames returns the VM's name for each VMReg that is a register.
func (r *Reader) RegisterNames() (names []string) {
	for _, name := range r.Pointers(r.code.RegisterName.At, r.code.Registers, "table of registers") {
		names = append(names, r.cString(name))
	}
	return names
}

// Int32s reads a table of 32-bit integers.
func (r *Reader) Int32s(table process.Range) []int32 {
	data := r.Read(table)
	values := make([]int32, len(data)/4)
	for i := range values {
		values[i] = int32(binary.LittleEndian.Uint32(data[4*i:]))
	}
	return values
}

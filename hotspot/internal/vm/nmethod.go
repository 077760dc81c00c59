package vm

import (
	"encoding/binary"
	"sort"
)

// An NMethod is what a compiled method's blob has beyond its code (nmethod.hpp).
type NMethod struct {
	Method    uint64 // the Method's address
	CompileID int
	// Level is the tier: 1 to 3 for C1, and 4 for C2 or a JVMCI compiler.
	Level int
	// EntryBCI is the loop that an OSR compilation is entered at, or -1.
	EntryBCI int
	// InUse is false once new calls no longer reach this code.
	InUse bool

	VerifiedEntry, Stubs, ExceptionHandler uint64
	// DeoptHandler replaces the return address of a deoptimised frame, and so
	// does DeoptMHHandler at a method handle's call.
	DeoptHandler, DeoptMHHandler uint64
	// OriginalPC is where such a frame keeps the address that was replaced.
	OriginalPC uint64

	Constants, Relocations, Oops, Metadata, Handlers, NullChecks Range

	scopeRange, pcRange Range
	scopes              []byte
	pcs                 []PCDesc
}

func (r *Reader) readNMethod(b *Blob) *NMethod {
	l, addr := &r.code, b.Addr
	get := func(f Field) uint64 { return r.Get(addr, f) }
	n := &NMethod{
		Method: get(l.Method), CompileID: int(get(l.CompileID)), Level: int(int8(get(l.Level))), EntryBCI: int(int32(get(l.EntryBCI))),
		InUse: get(l.State) == 0, OriginalPC: get(l.OriginalPC),
		Stubs: addr + get(l.Stubs), ExceptionHandler: addr + get(l.Exception),
		DeoptHandler: r.place(addr, l.Deopt, l.DeoptBegin), DeoptMHHandler: r.place(addr, l.DeoptMH, l.DeoptMHBegin),
		VerifiedEntry: b.Code.Start + get(l.Verified),
		Constants:     Range{r.place(addr, l.Content, l.ContentBegin), b.Code.Start},
	}
	if l.VerifiedBegin.OK {
		n.VerifiedEntry = get(l.VerifiedBegin)
	}
	n.Relocations = Range{addr + get(l.HeaderSize), addr + get(l.HeaderSize) + get(l.Relocations)}
	if next := addr + l.DataEnd.At + Word; !l.Relocations.OK {
		// From 9 to 22 their bounds are not exported, but follow _data_end (codeBlob.hpp).
		// If they do not, the range is left backward, and reading it fails.
		if n.Relocations.End = 0; r.Word(next) == n.Relocations.Start {
			n.Relocations.End = r.Word(next + Word)
		}
	}
	end := addr + get(l.Size)
	if !l.Immutable.OK {
		n.scopeRange = Range{r.place(addr, l.Scopes, l.ScopesBegin), addr + get(l.PCs)}
		n.pcRange = Range{n.scopeRange.End, addr + get(l.Dependencies)}
		n.Metadata = Range{addr + get(l.Metadata), n.scopeRange.Start}
		n.Oops = Range{addr + get(l.Oops), n.Metadata.Start}
		n.Handlers = Range{addr + get(l.Handlers), addr + get(l.NullChecks)}
		n.NullChecks = Range{n.Handlers.End, end}
		return n
	}
	base := get(l.Immutable)
	n.NullChecks = Range{base + get(l.NullChecks), base + get(l.Handlers)}
	n.Handlers = Range{n.NullChecks.End, base + get(l.PCs)}
	n.pcRange = Range{n.Handlers.End, base + get(l.Scopes)}
	n.scopeRange = Range{n.pcRange.End, base + get(l.ImmutableSize)}
	n.Oops = Range{addr + get(l.Data), end}
	if l.Mutable.OK {
		base = get(l.Mutable)
		n.Relocations = Range{base, base + get(l.Relocations)}
		n.Metadata = Range{n.Relocations.End, base + get(l.MutableSize)}
	} else {
		n.Oops.End = n.Oops.Start + get(l.Metadata)
		n.Metadata = Range{n.Oops.End, end}
	}
	return n
}

// Read returns the bytes of a range.
func (r *Reader) Read(span Range) []byte { return r.Bytes(span.Start, span.Size()) }

// A PCDesc ties a place in compiled code to its scopes.
type PCDesc struct {
	PC uint64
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
			pcs = append(pcs, PCDesc{b.Code.Start + offset, uint32(l.PCScope.in(data)), uint32(l.PCObjects.in(data)), uint32(l.PCFlags.in(data))})
		}
	}
	if r.OK() {
		b.pcs = pcs
	}
	return pcs
}

// PCDescFrom returns the first descriptor at or after pc.
func (r *Reader) PCDescFrom(b *Blob, pc uint64) (PCDesc, bool) {
	pcs := r.PCDescs(b)
	i := sort.Search(len(pcs), func(i int) bool { return pcs[i].PC >= pc })
	if i == len(pcs) {
		return PCDesc{}, false
	}
	return pcs[i], true
}

// Slot reads entry index of an nmethod's oops or metadata, which count from 1.
func (r *Reader) Slot(table Range, index uint32) uint64 {
	if index == 0 {
		return 0
	}
	addr := table.Start + uint64(index-1)*Word
	if !table.Contains(addr) {
		r.Failf("a compiled method refers to entry %d of a table of %d", index, table.Size()/Word)
	}
	return r.Word(addr)
}

// An OopMap lists where a frame holds references at one safepoint.
type OopMap struct {
	PC    uint64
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
		for _, m := range r.Pointers(r.Get(set, l.MapList), count, "oop map set") {
			data := r.Bytes(r.Get(m, l.MapData), r.Get(m, l.MapDataSize))
			maps = append(maps, OopMap{b.Code.Start + r.Get(m, l.MapPC), r.Get(m, l.MapValues), data})
		}
	} else {
		pairs := r.Bytes(set+l.MapSetSize, count*l.MapPairSize)
		all := r.Bytes(set, r.Get(set, l.MapBytes))
		all = all[min(l.MapSetSize+uint64(len(pairs)), uint64(len(all))):]
		for ; len(pairs) > 0; pairs = pairs[l.MapPairSize:] {
			offset := l.MapOffset.in(pairs)
			if offset > uint64(len(all)) || uint64(len(all))-offset < l.MapSize {
				r.Failf("corrupt oop map set at %#x", set)
				break
			}
			maps = append(maps, OopMap{b.Code.Start + l.MapPC.in(pairs), l.MapValues.in(all[offset:]), all[offset+l.MapSize:]})
		}
	}
	if r.OK() {
		b.oopMaps = maps
	}
	return maps
}

// OopMapAt returns the map for exactly pc.
func (r *Reader) OopMapAt(b *Blob, pc uint64) (OopMap, bool) {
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
	// Index is a byte offset from SP, or a VMReg: on x86-64, twice the number
	// of a general register.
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
func (r *Reader) Int32s(table Range) []int32 {
	data := r.Read(table)
	values := make([]int32, len(data)/4)
	for i := range values {
		values[i] = int32(binary.LittleEndian.Uint32(data[4*i:]))
	}
	return values
}

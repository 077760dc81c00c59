package vm

import (
	"math/bits"

	"github.com/sonde-tools/sonde/process"
)

// ZGC never updates a reference when it moves an object. A reference's colour
// says whether it may be stale, and a forwarding table has the new address.
// JDK 21 has both designs, and spells the older one's types with an X.
type zLayout struct {
	Globals    Field        `vm:"ZGlobalsForVMStructs::_instance_p"`
	Heap       Field        `vm:"ZCollectedHeap::_heap"`
	OffsetMask Field        `vm:"?ZGlobalsForVMStructs::_ZAddressOffsetMask"`
	Start      Field        `vm:"ZVirtualMemory::_start"`
	Forwarding Field        `vm:"?ZGranuleMapForForwarding::_map"`
	Virtual    Field        `vm:"?ZForwarding::_virtual"`
	Shift      Field        `vm:"?ZForwarding::_object_alignment_shift"`
	Entries    Field        `vm:"?ZForwarding::_entries"`
	Size       process.Addr `vm:"?sizeof ZForwarding"`

	// With generations.
	LoadGood      Field `vm:"?ZGlobalsForVMStructs::_ZPointerLoadGoodMask"`
	PageAllocator Field `vm:"?ZHeap::_page_allocator"`
	PageTable     Field `vm:"?ZHeap::_page_table"`

	// Without.
	Good    Field `vm:"?ZGlobalsForVMStructs::_ZAddressGoodMask"`
	WeakBad Field `vm:"?ZGlobalsForVMStructs::_ZAddressWeakBadMask"`
	Table   Field `vm:"?ZHeap::_forwarding_table"`
}

type xLayout struct {
	Globals    Field        `vm:"XGlobalsForVMStructs::_instance_p"`
	Heap       Field        `vm:"XCollectedHeap::_heap"`
	OffsetMask Field        `vm:"XGlobalsForVMStructs::_XAddressOffsetMask"`
	Start      Field        `vm:"XVirtualMemory::_start"`
	Forwarding Field        `vm:"XGranuleMapForForwarding::_map"`
	Virtual    Field        `vm:"XForwarding::_virtual"`
	Shift      Field        `vm:"XForwarding::_object_alignment_shift"`
	Entries    Field        `vm:"XForwarding::_entries"`
	Size       process.Addr `vm:"sizeof XForwarding"`

	LoadGood      Field `vm:"?"`
	PageAllocator Field `vm:"?"`
	PageTable     Field `vm:"?"`

	Good    Field `vm:"XGlobalsForVMStructs::_XAddressGoodMask"`
	WeakBad Field `vm:"XGlobalsForVMStructs::_XAddressWeakBadMask"`
	Table   Field `vm:"XHeap::_forwarding_table"`
}

// z11Layout is for the first ZGC, which kept a forwarding table in each page.
type z11Layout struct {
	PageTable   Field        `vm:"ZHeap::_pagetable"`
	Map         Field        `vm:"ZAddressRangeMapForPageTable::_map"`
	Type        Field        `vm:"ZPage::_type"`
	Virtual     Field        `vm:"ZPage::_virtual"`
	Forwarding  Field        `vm:"ZPage::_forwarding"`
	Entries     Field        `vm:"ZForwardingTable::_table"`
	Size        Field        `vm:"ZForwardingTable::_size"`
	SmallShift  Field        `vm:"ZGlobalsForVMStructs::_ZObjectAlignmentSmallShift"`
	Medium      uint64       `vm:"ZPageTypeMedium"`
	MediumShift uint64       `vm:"ZObjectAlignmentMediumShift"`
	OffsetMask  process.Addr `vm:"ZAddressOffsetMask"`
}

const zGranuleShift = 21

type zgc struct {
	r *Reader
	zLayout
	flip                process.Addr // as in a port
	shift               int
	first               *z11Layout
	pages               *zPagesLayout
	globals, heap, mask process.Addr
	// young and old are the granule maps of forwardings. Without generations,
	// old is the only one.
	young, old process.Addr
	// watermarkAt is where a JavaThread points to its StackWatermark, once that is found.
	watermarkAt process.Addr
}

// OlderZGC reports whether a VM that has both designs uses the older.
func (r *Reader) OlderZGC() bool {
	return r.flags["ZGenerational"] != nil && !r.Enabled("ZGenerational")
}

func (r *Reader) zgc() *zgc {
	if r.z != nil {
		return r.z
	}
	port := r.port()
	z := &zgc{r: r, flip: port.zFlip, shift: port.zShift}
	if r.OlderZGC() {
		r.Fail(r.Bind((*xLayout)(&z.zLayout)))
	} else {
		r.Fail(r.Bind(&z.zLayout))
	}
	z.globals, z.heap = r.StaticAddr(z.Globals), r.Heap.Addr+z.Heap.At
	switch {
	case z.LoadGood.OK:
		z.mask = z.global(z.OffsetMask)
		z.findGenerations()
		if !z.isLoadMask(z.global(z.LoadGood)) {
			r.Failf("ZGC colours its references in a way that sonde does not know")
		}
	case z.Table.OK:
		z.mask, z.old = z.global(z.OffsetMask), r.Addr(z.heap+z.Table.At, z.Forwarding)
	default:
		z.first = new(z11Layout)
		r.Fail(r.Bind(z.first))
		z.mask = z.first.OffsetMask
	}
	if r.OK() {
		r.z = z
	}
	return z
}

func (z *zgc) global(f Field) process.Addr { return z.r.Pointer(z.r.Addr(z.globals, f)) }

// findGenerations finds the two ZGenerations, which are not exported. Each is
// embedded in the ZHeap and starts with its id, pointers to the heap's page
// allocator and page table, and its forwarding table (zGeneration.hpp).
func (z *zgc) findGenerations() {
	const limit = 1 << 16
	r := z.r
	for at := z.heap; at < z.heap+limit && r.OK() && (z.young == 0 || z.old == 0); at += Word {
		if r.Pointer(at+Word) != z.heap+z.PageAllocator.At || r.Pointer(at+2*Word) != z.heap+z.PageTable.At {
			continue
		}
		if table := r.Addr(at+3*Word, z.Forwarding); r.Uint(at, 1) == 0 {
			z.young = table
		} else {
			z.old = table
		}
	}
	if z.young == 0 || z.old == 0 {
		r.Failf("cannot find ZGC's forwarding tables")
	}
}

// The colour of a reference with generations (zAddress.hpp). One of four remapped
// bits differs from the others. Of that bit's index, the low half flips with each
// young relocation and the high half with each old one.
const (
	zRemappedShift  = 12
	zRemappedMask   = 0xf << zRemappedShift
	zRememberedMask = 3 << 4
)

// remapped returns the one remapped bit of a colour.
func (z *zgc) remapped(colour process.Addr) uint64 { return uint64((colour ^ z.flip) & zRemappedMask) }

// isLoadMask reports whether a word has the remapped bits of a colour, and no others.
func (z *zgc) isLoadMask(word process.Addr) bool {
	return word&^zRemappedMask == 0 && bits.OnesCount64(z.remapped(word)) == 1
}

// shiftOf returns where the address starts in a reference of some colour.
func (z *zgc) shiftOf(colour process.Addr) int {
	if z.shift != 0 {
		return z.shift
	}
	return bits.TrailingZeros64(z.remapped(colour)) + 1
}

// loadAs is load for an address that lacks its colour.
func (z *zgc) loadAs(addr, colour process.Addr) Object {
	return z.load(addr<<z.shiftOf(colour) | colour)
}

// zColours say which references are up to date. They change with each phase of a collection.
type zColours struct{ good, weakBad, loadGood process.Addr }

func (z *zgc) colours() zColours {
	if z.LoadGood.OK {
		return zColours{loadGood: z.global(z.LoadGood)}
	}
	return zColours{good: z.global(z.Good), weakBad: z.global(z.WeakBad)}
}

// ZResolver returns a quicker Wide for ZGC, which is good while the VM stands still.
// A reference that cannot be followed comes back as it is.
func (r *Reader) ZResolver() func(process.Addr) process.Addr {
	z := r.zgc()
	colours := z.colours()
	return func(ref process.Addr) process.Addr {
		if ref == 0 {
			return 0
		}
		o := z.loadWith(colours, ref)
		if !r.OK() {
			r.cursor.Err = nil
			return ref
		}
		return process.Addr(o)
	}
}

func (z *zgc) load(ref process.Addr) Object { return z.loadWith(z.colours(), ref) }

func (z *zgc) loadWith(now zColours, ref process.Addr) Object {
	if !z.LoadGood.OK {
		offset := ref & z.mask
		if ref&now.weakBad != 0 {
			offset = z.forward(z.old, offset)
		}
		return Object(offset | now.good)
	}
	addr := ref >> z.shiftOf(ref)
	if addr == 0 {
		return 0
	}
	offset := addr & z.mask
	switch stale := bits.TrailingZeros64(z.remapped(ref)) ^ bits.TrailingZeros64(z.remapped(now.loadGood)); {
	case stale == 0:
	case stale == 1, stale == 3 && ref&zRememberedMask != zRememberedMask && z.forwarding(z.young, offset) != 0:
		offset = z.forward(z.young, offset)
	default:
		offset = z.forward(z.old, offset)
	}
	return Object(addr&^z.mask | offset)
}

// lockedOnStack resolves a frame's reference. With generations it has no colour,
// and is left stale until its thread next runs; the lock tells the object that
// moved from one that has taken its place.
func (z *zgc) lockedOnStack(ref process.Addr) Object {
	if !z.LoadGood.OK || ref > 2*z.mask+1 {
		return z.load(ref)
	}
	for _, table := range [...]process.Addr{z.young, z.old} {
		if moved := ref&^z.mask | z.forward(table, ref&z.mask); moved != ref && z.r.Word(moved)&markMask != markUnlocked {
			return Object(moved)
		}
	}
	return Object(ref)
}

func (z *zgc) inCode(ref process.Addr) Object {
	if !z.LoadGood.OK {
		return z.load(ref)
	}
	if offset := ref & z.mask; z.forward(z.young, offset) != offset || z.forward(z.old, offset) != offset {
		z.r.Failf("ZGC may have moved it")
	}
	return Object(ref)
}

func (z *zgc) forwarding(table, offset process.Addr) process.Addr {
	entry := table + offset>>zGranuleShift*Word
	if z.r.Still {
		if m := z.r.target.MappingAt(entry); m != nil && m.LeftOut {
			return 0 // the generation has never moved an object
		}
	}
	return z.r.Pointer(entry)
}

// forward returns the new offset of an object, or the same if it has not moved.
func (z *zgc) forward(table, offset process.Addr) process.Addr {
	if z.first != nil {
		return z.forwardInPage(offset)
	}
	r := z.r
	f := z.forwarding(table, offset)
	if f == 0 {
		return offset
	}
	index := (offset - r.Addr(f+z.Virtual.At, z.Start)) >> (r.Get(f, z.Shift) % 64)
	// An entry is a populated bit, 45 bits of new offset and 18 of index.
	for entry := range z.probe(f+z.Size, r.Word(f+z.Entries.At), index) {
		if entry&1 == 0 {
			break
		} else if entry>>46 == index {
			return entry >> 1 & (1<<45 - 1)
		}
	}
	return offset
}

func (z *zgc) forwardInPage(offset process.Addr) process.Addr {
	r, l := z.r, z.first
	entry := z.forwarding(r.Addr(z.heap+l.PageTable.At, l.Map), offset)
	if entry&1 == 0 { // the page is not being relocated
		return offset
	}
	page, shift := entry&^1, l.MediumShift
	if r.Get(page, l.Type) != l.Medium {
		shift = r.Uint(r.Addr(z.globals, l.SmallShift), 4)
	}
	index := (offset - r.Addr(page+l.Virtual.At, z.Start)) >> (shift % 64)
	table := page + l.Forwarding.At
	// An entry is 42 bits of new offset and 22 of index, or all ones.
	for entry := range z.probe(r.Addr(table, l.Entries), r.Get(table, l.Size), index) {
		if entry == ^process.Addr(0) {
			break
		} else if entry>>42 == index {
			return entry & (1<<42 - 1)
		}
	}
	return offset
}

// probe yields a forwarding table's entries from the place of index on.
func (z *zgc) probe(entries process.Addr, size uint64, index process.Addr) func(func(process.Addr) bool) {
	// Thomas Wang's 32-bit integer hash, as in zHash.inline.hpp.
	hash := ^uint32(index) + uint32(index)<<15
	hash ^= hash >> 12
	hash *= 5
	hash ^= hash >> 4
	hash *= 2057
	hash ^= hash >> 16
	return func(yield func(process.Addr) bool) {
		for i := range z.r.Count(size, "ZGC forwarding table") {
			if entry := z.r.Pointer(entries + process.Addr((uint64(hash)+i)&(size-1))*Word); !z.r.OK() || !yield(entry) {
				return
			}
		}
	}
}

package vm

import "encoding/binary"

// A HandleKind is one of gc/gcinterface.h's HandleTypes.
type HandleKind uint8

// The kinds that matter to a reader of the heap.
const (
	LongWeakHandle    HandleKind = 1
	StrongHandle      HandleKind = 2
	PinnedHandle      HandleKind = 3
	CountedHandle     HandleKind = 5
	DependentHandle   HandleKind = 6
	AsyncPinnedHandle HandleKind = 7
	SizedHandle       HandleKind = 8
)

// A Handle is a reference from outside the heap.
type Handle struct {
	Kind   HandleKind
	Object Addr
	// Dependent is what a DependentHandle keeps alive for as long as its Object is.
	Dependent Addr
}

// Handles calls fn for each handle that is in use, up to SizedHandle.
func (v *View) Handles(fn func(Handle)) {
	// The first bucket is the only one. It has a table for each processor under server GC, and their number is not told.
	tables := v.Pointer(v.Pointer(v.Pointer(v.gcVar(gcHandleTableMap))))
	if v.Err != nil { // which says more than one from reading on
		return
	}
	count := Addr(1)
	if v.gcVar(gcHeaps) != 0 {
		count = maxHeaps
	}
	seen := map[Addr]bool{}
	for i := range count {
		try := v.Fork()
		table := try.Pointer(tables + 8*i)
		segment := try.Pointer(table + v.l.HandleTable.SegmentList)
		if !try.isSegmentOf(segment, table) {
			if i < Addr(len(v.gcHeaps())) {
				v.Err = try.Err
				v.notA("table of handles", table)
			}
			return
		}
		for ; segment != 0 && !seen[segment] && v.Err == nil; segment = v.Pointer(segment + v.l.TableSegment.NextSegment) {
			if !v.isSegmentOf(segment, table) {
				v.notA("segment of handles", segment)
			}
			seen[segment] = true
			v.segmentHandles(segment, fn)
		}
	}
}

func (v *View) isSegmentOf(segment, table Addr) bool {
	return v.Pointer(segment+v.l.TableSegment.NextSegment+8) == table && v.Err == nil
}

// segmentHandles reads a TableSegment (gc/handletablepriv.h): a page that describes blocks of handles, and then those.
func (v *View) segmentHandles(segment Addr, fn func(Handle)) {
	const header, blocks, blockSize, kinds, extraBlocks = 4096, 120, 64 * 8, 1560, 1680
	for block, kind := range v.Bytes(segment+kinds, blocks) {
		if HandleKind(kind) > SizedHandle {
			continue
		}
		values := v.Bytes(segment+header+Addr(block)*blockSize, blockSize)
		for at := 0; at < len(values); at += 8 {
			h := Handle{Kind: HandleKind(kind), Object: Addr(binary.LittleEndian.Uint64(values[at:]))}
			if h.Object == 0 { // a handle is cleared as it is freed
				continue
			}
			if h.Kind == DependentHandle {
				extra := Addr(v.U8(segment + extraBlocks + Addr(block)))
				h.Dependent = v.Pointer(segment + header + extra*blockSize + Addr(at))
			}
			fn(h)
		}
	}
}

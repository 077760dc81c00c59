package vm

import (
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/process"
)

// The collector describes itself in a GcDacVars (gc/gcinterface.dacvars.def), which only
// grows while its major version stays. These are its words; most point to a variable.
const (
	gcMajorVersion = 2

	gcGenerationSize    = 8 * 1
	gcGenerationCount   = 8 * 2
	gcGenerations       = 8 * 6
	gcBackgroundState   = 8 * 9
	gcEphemeralSegment  = 8 * 10
	gcAllocated         = 8 * 15
	gcFinalizeQueue     = 8 * 18
	gcHeapCount         = 8 * 22
	gcHeaps             = 8 * 23
	gcInvalidCount      = 8 * 24
	gcHandleTableMap    = 8 * 29
	gcHeapOffsets       = 8 * 30
	gcGenerationOffsets = 8 * 31
)

// generations counts the three of small objects, and the heaps of large and of pinned ones.
const generations = 5

// maxHeaps is the most processors that the collector uses.
const maxHeaps = 1024

// SmallestObject is the size of an object with no field. A size counts the next object's header in place of its own.
const SmallestObject = 24

// gcVar returns a word of the GcDacVars.
func (v *View) gcVar(word Addr) Addr {
	vars := v.Pointer(v.l.Global.GCDacVars)
	if v.U8(vars) != gcMajorVersion || v.U64(vars+gcGenerationCount) != generations {
		v.failf("its garbage collector is not one that sonde knows")
	}
	return v.Pointer(vars + word)
}

// Moving reports whether a collection has begun to move objects, which leaves the heap unreadable until it ends.
func (v *View) Moving() bool { return v.U32(v.gcVar(gcInvalidCount)) != 0 }

// Sweeping reports whether a background collection is turning dead objects into free space.
func (v *View) Sweeping() bool {
	const planning = 1
	state := v.gcVar(gcBackgroundState)
	return state != 0 && v.U32(state) == planning
}

// A gcHeap has the addresses of one heap's variables. Server GC has several.
type gcHeap struct{ allocated, ephemeral, finalizeQueue, generations Addr }

func (v *View) gcHeaps() (heaps []gcHeap) {
	if v.gcVar(gcHeaps) == 0 {
		return []gcHeap{{v.gcVar(gcAllocated), v.gcVar(gcEphemeralSegment), v.gcVar(gcFinalizeQueue), v.gcVar(gcGenerations)}}
	}
	const allocated, ephemeral, finalizeQueue, generationTable = 0, 1, 2, 18 // in gc/dac_gcheap_fields.h
	offsets := v.gcVar(gcHeapOffsets)
	for heap := range v.pointers(v.Pointer(v.gcVar(gcHeaps)), min(v.U32(v.gcVar(gcHeapCount)), maxHeaps)) {
		field := func(index Addr) Addr { return heap + Addr(v.U32(offsets+4*index)) }
		heaps = append(heaps, gcHeap{field(allocated), field(ephemeral), field(finalizeQueue), field(generationTable)})
	}
	return heaps
}

// A Span is a part of the heap in which one object follows another.
type Span struct {
	process.Range
	// Frozen objects, such as string literals, are never collected.
	Frozen bool
}

// Spans lists the parts of the heap that are in use, in order.
func (v *View) Spans() (spans []Span) {
	const allocated, reserved, mem, flags, next, readOnly = 0, 16, 32, 40, 48, 1 // of a heap_segment
	size, offsets := v.gcVar(gcGenerationSize), v.gcVar(gcGenerationOffsets)
	context, firstSegment := Addr(v.U32(offsets)), Addr(v.U32(offsets+4))
	// Where the heap has segments and not regions, generations share them.
	seen := map[Addr]bool{}
	var gaps []process.Range
	for _, h := range v.gcHeaps() {
		gaps = v.appendGap(gaps, h.generations+context)
		for generation := range Addr(generations) {
			at := v.Pointer(h.generations + generation*size + firstSegment)
			for ; at != 0 && !seen[at] && len(seen) < maxListed; at = v.Pointer(at + next) {
				seen[at] = true
				s := Span{process.Range{Start: v.Pointer(at + mem), End: v.Pointer(at + allocated)}, v.U64(at+flags)&readOnly != 0}
				if at == v.Pointer(h.ephemeral) {
					s.End = v.Pointer(h.allocated)
				}
				if s.Start > s.End || s.End > v.Pointer(at+reserved) || s.Start%8 != 0 || !s.Frozen && !v.InHeap(s.Start) {
					v.notA("region of the heap", at)
				}
				spans = append(spans, s)
			}
		}
	}
	for _, t := range v.Threads() {
		if l := &v.l.Thread; l.AllocContext != absent {
			gaps = v.appendGap(gaps, t.Addr+l.AllocContext)
		} else if locals := v.Pointer(t.Addr + l.RuntimeThreadLocals); locals != 0 {
			gaps = v.appendGap(gaps, locals+v.l.EEAllocContext.GCAllocationContext)
		}
	}
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	for i := 1; i < len(spans); i++ {
		if spans[i].Start < spans[i-1].End {
			v.failf("two regions of the heap overlap at %v", spans[i].Start)
		}
	}
	return cutOut(spans, gaps)
}

// appendGap adds what is left of an allocation context, which always keeps room for a last, free object.
func (v *View) appendGap(gaps []process.Range, context Addr) []process.Range {
	if next, limit := v.Pointer(context), v.Pointer(context+8); next != 0 && next <= limit && (next|limit)%8 == 0 {
		return append(gaps, process.Range{Start: next, End: limit + SmallestObject})
	}
	return gaps
}

// cutOut returns what remains of sorted spans without the gaps that start in them.
func cutOut(spans []Span, gaps []process.Range) (rest []Span) {
	slices.SortFunc(gaps, func(a, b process.Range) int { return cmp.Compare(a.Start, b.Start) })
	for _, s := range spans {
		for ; len(gaps) > 0 && gaps[0].Start < s.End; gaps = gaps[1:] {
			if gaps[0].Start >= s.Start {
				rest = append(rest, Span{process.Range{Start: s.Start, End: gaps[0].Start}, s.Frozen})
				s.Start = gaps[0].End
			}
		}
		rest = append(rest, s)
	}
	return slices.DeleteFunc(rest, func(s Span) bool { return s.Start >= s.End })
}

// Finalizable lists the dead objects whose finalizers have yet to run.
func (v *View) Finalizable() (objects []Addr) {
	for _, h := range v.gcHeaps() {
		// A CFinalize starts with the ends of its lists: one for each generation, and then the two that are due.
		ends := v.Pointer(h.finalizeQueue)
		start, end := v.Pointer(ends+8*(generations-1)), v.Pointer(ends+8*(generations+1))
		if start > end {
			v.notA("finalizer queue", ends)
		}
		for ; start < end && v.Err == nil; start += 8 * maxListed {
			objects = slices.AppendSeq(objects, v.pointers(start, uint32(min((end-start)/8, maxListed))))
		}
	}
	return objects
}

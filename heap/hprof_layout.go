package heap

import "github.com/sonde-tools/sonde/internal/format/hprof"

// A javaLayout is how a VM laid its objects out. A dump does not say, and has no sizes.
type javaLayout struct {
	// header, arrayHeader and reference are sizes.
	header, arrayHeader, reference int
}

// javaLayouts are HotSpot's, the commonest first: with and without compressed references and
// class pointers, with compact headers, and in 32 bits.
var javaLayouts = []javaLayout{{12, 16, 4}, {12, 16, 8}, {16, 24, 8}, {16, 20, 8}, {16, 24, 4}, {16, 20, 4}, {8, 12, 4}, {8, 12, 8}}

func alignUp(size, to int) int { return (size + to - 1) &^ (to - 1) }

func (l javaLayout) instanceSize(c *dumpClass, idSize int) uint64 {
	return uint64(alignUp(l.header+c.primitiveSize+(c.dataSize-c.primitiveSize)/idSize*l.reference, granule))
}

func (l javaLayout) arrayExtent(kind hprof.Type) Extent {
	element := kind.Size(l.reference)
	return Extent{uint64(alignUp(l.arrayHeader, element)), uint64(element), granule}
}

func arrayLength(e *hprof.Entry, idSize int) uint32 {
	return uint32(len(e.Data) / e.Element.Size(idSize))
}

func (l javaLayout) arraySize(e *hprof.Entry, idSize int) uint64 {
	extent := l.arrayExtent(e.Element)
	return extent.bytes(arrayLength(e, idSize))
}

// chooseLayout takes the layout by which most objects end just where the next begins, since an ID is an address.
func (d *dump) chooseLayout() {
	const enough, mostSegments, mostAlike = 20_000, 64, 50
	// A collector that dumps by tracing writes neighbours near each other, but in any order.
	var sample []hprof.Entry
	starts, alike := map[hprof.ID]bool{}, map[[2]uint64]int{}
	for i := 0; i < len(d.Segments); i += 1 + len(d.Segments)/mostSegments {
		const mostBytes = 16 << 20 // an old dump is one segment
		share := enough / min(len(d.Segments), mostSegments)
		end := len(starts) + share
		_ = d.Entries(d.Segments[i][:min(len(d.Segments[i]), mostBytes, 1000*share)], func(e *hprof.Entry) {
			if len(starts) >= end || e.Element == 0 && (e.Kind != hprof.InstanceDump || d.classes[e.Class] == nil) {
				return
			}
			// The commonest class may fit several layouts.
			kind := [2]uint64{e.Class, uint64(len(e.Data))}
			starts[e.ID] = true
			alike[kind]++
			if alike[kind] <= mostAlike {
				sample = append(sample, *e)
			}
		})
	}
	votes := make([]int, len(javaLayouts))
	for _, e := range sample {
		for v, layout := range javaLayouts {
			var size uint64
			if e.Element != 0 {
				size = layout.arraySize(&e, d.IDSize)
			} else {
				size = layout.instanceSize(d.classes[e.Class], d.IDSize)
			}
			const leastInCMS = 24 // to which it pads an old object
			if starts[e.ID+size] || starts[e.ID+max(size, leastInCMS)] {
				votes[v]++
			}
		}
	}
	best := 0
	for v := range votes {
		if votes[v] > votes[best] {
			best = v
		}
	}
	if d.layout = javaLayouts[best]; votes[best] <= len(sample)/20 {
		d.layout = javaLayouts[0]
		d.warnings = append(d.warnings, "the dump does not show how objects were laid out, so sizes assume compressed references")
	}
}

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

func (l javaLayout) arraySize(e *hprof.Entry, idSize int) uint64 {
	element := e.Element.Size(l.reference)
	return uint64(alignUp(alignUp(l.arrayHeader, element)+len(e.Data)/e.Element.Size(idSize)*element, granule))
}

// chooseLayout takes the layout by which most objects end just where the next begins, since an ID is an address.
func (d *dump) chooseLayout() {
	const enough, mostSegments = 20_000, 64
	votes, pairs := make([]int, len(javaLayouts)), 0
	for i := 0; i < len(d.Segments) && pairs < enough; i += 1 + len(d.Segments)/mostSegments {
		var previous hprof.Entry
		const mostBytes = 16 << 20 // an old dump is one segment
		_ = d.Entries(d.Segments[i][:min(len(d.Segments[i]), mostBytes)], func(e *hprof.Entry) {
			class := d.classes[previous.Class]
			if previous.Kind == hprof.InstanceDump && class != nil || previous.Element != 0 {
				pairs++
				for v, layout := range javaLayouts {
					if previous.Element != 0 && previous.ID+layout.arraySize(&previous, d.IDSize) == e.ID ||
						previous.Element == 0 && previous.ID+layout.instanceSize(class, d.IDSize) == e.ID {
						votes[v]++
					}
				}
			}
			previous = *e
		})
	}
	best := 0
	for v := range votes {
		if votes[v] > votes[best] {
			best = v
		}
	}
	// A collector that dumps by tracing leaves few neighbours together, but those few agree.
	if d.layout = javaLayouts[best]; votes[best] <= pairs/20 {
		d.layout = javaLayouts[0]
		d.warnings = append(d.warnings, "the dump does not show how objects were laid out, so sizes assume compressed references")
	}
}

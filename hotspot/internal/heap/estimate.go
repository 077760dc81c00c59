package heap

import (
	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/process"
)

// used returns the bytes in use, or 0 if the collector does not say.
func (c *census) used() uint64 {
	_ = c.r.Try(func() { c.total, _ = Usage(c.r) })
	return c.total
}

// prepare fails if memory will not suffice, and otherwise returns how much is yet to be taken.
func (c *census) prepare() (need uint64, err error) {
	if traced(c.r) { // which keeps a copy, and leaves out the garbage
		const bytesPerLiveObject = 128
		used := c.used()
		need = used + heap.Need(used/bytesPerLiveObject, used/bytesPerLiveObject)
		return need, c.request.Afford(need)
	}
	objects, references := c.estimate()
	need = heap.Need(objects, references)
	if err = c.request.Afford(need); err == nil {
		c.builder.Reserve(objects, references)
	}
	return need, err
}

// estimate looks at a little of the heap, which may be changing.
func (c *census) estimate() (objects, references uint64) {
	const samples, sampleSize = 512, 4 << 10
	used := c.used()
	var all []space
	_ = c.r.Try(func() { all = spaces(c.r) })
	quiet := &heap.Request{Context: c.request.Context}
	w := &worker{census: &census{Source: c.Source, request: quiet, format: c.format, shapes: c.shapes}, known: true}
	stride := max(process.Addr(used/samples)&^(sampleSize-1), sampleSize)
	var next process.Addr
	for _, s := range all {
		for ; next < s.top-s.bottom && s.top > s.bottom; next += stride {
			_ = w.walk(process.Range{Start: s.bottom + next, End: min(s.bottom+next+sampleSize, s.top)}, true) // it may be given back meanwhile
		}
		next -= min(s.top-s.bottom, next)
	}
	for _, t := range w.tallies {
		if objects, references = objects+t.instances, references+t.instances*uint64(len(t.strong)); t.kind == objectArray {
			references += t.bytes >> t.shift
		}
	}
	scale := uint64(stride / sampleSize)
	return objects * scale, references * scale * 4 / 5 // the others are null
}

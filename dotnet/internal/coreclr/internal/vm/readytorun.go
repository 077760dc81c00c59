package vm

import (
	"slices"
	"sort"

	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/dotnet/internal/r2r"
)

// An image is a loaded ReadyToRun image, as its ReadyToRunInfo describes it.
type image struct {
	base, header Addr
	functions    Addr
	count        int
	methods      Addr // the HashMap from entry points to MethodDescs
}

func (v *View) image(s *Section) *image {
	l := &v.l.ReadyToRunInfo
	info := v.Pointer(s.module + v.l.Module.ReadyToRunInfo)
	if v.Pointer(info+l.Module) != s.module {
		v.failf("the ReadyToRun image at %v is not laid out as sonde expects", s.Start)
	}
	// The assemblies of a composite image share its code and its tables.
	info = v.Pointer(info + l.CompositeInfo)
	im := &image{
		base: s.Start, header: v.Pointer(info + l.ReadyToRunHeader), methods: info + l.EntryPointToMethodDescMap,
		functions: v.Pointer(info + l.RuntimeFunctions), count: int(v.U32(info + l.NumRuntimeFunctions)),
	}
	if last := im.functions + Addr(im.count-1)*runtimeFunctionSize; im.count == 0 || !s.Contains(im.functions) || !s.Contains(last) {
		v.failf("the ReadyToRun image at %v is not laid out as sonde expects", s.Start)
	}
	return im
}

func (v *View) readyToRunCodeAt(s *Section, addr Addr) *Code {
	im := v.image(s)
	part := func(i int) Part { return v.part(im.base, im.functions+Addr(i)*runtimeFunctionSize) }
	at := sort.Search(im.count, func(i int) bool { return part(i).Start > addr }) - 1
	if at < 0 || !part(at).Contains(addr) {
		return nil // an import thunk, or data
	}
	// Only a method's body is in the map, and its funclets follow it.
	c := &Code{Section: s, image: im}
	i := at
	for ; i >= 0 && at-i < maxParts && c.Method == 0 && v.Err == nil; i-- {
		c.Parts, c.entry = append(c.Parts, part(i)), uint32(i)
		c.Method = v.lookUp(im.methods, part(i).Start)
	}
	if c.Method == 0 {
		v.failf("the runtime has no method for the ReadyToRun code at %v", addr)
		return nil
	}
	slices.Reverse(c.Parts)
	var known bool
	major := v.U16(im.header + 4)
	if c.Format, known = codeinfo.ReadyToRunFormat(int(major)); !known {
		v.failf("ReadyToRun version %d is unknown", major)
	}
	c.gcInfo = c.Parts[0].UnwindInfo + Addr(v.UnwindInfo(c.Parts[0]).Size)
	c.Start = c.Parts[0].Start
	c.End = c.Start + Addr(v.GCHeader(c).CodeLength)
	if addr >= c.End {
		v.failf("the runtime has no method for the ReadyToRun code at %v", addr)
	}
	for i = at + 1; i < im.count && part(i).Start < c.End && len(c.Parts) < maxParts && v.Err == nil; i++ {
		c.Parts = append(c.Parts, part(i))
	}
	return c
}

// lookUp searches a PtrHashMap (vm/hash.cpp): buckets of four keys and
// four halved values, the first of which has its top bit set if the bucket overflowed.
func (v *View) lookUp(hashMap, key Addr) Addr {
	const slots, bucketSize, overflowed = 4, 64, 1 << 63
	buckets := v.Pointer(hashMap + v.l.HashMap.Buckets)
	if buckets == 0 {
		return 0
	}
	size := v.U32(buckets) // the first bucket holds only this
	if size < 2 {
		return 0
	}
	seed, step := uint32(key>>2), 1+(uint32(key>>5)+1)%(size-1)
	for range min(size, maxProbes) {
		bucket := buckets + bucketSize*Addr(1+seed%size)
		for slot := range Addr(slots) {
			if v.Pointer(bucket+8*slot) == key {
				return v.Pointer(bucket+8*(slots+slot)) << 1
			}
		}
		if v.U64(bucket+8*slots)&overflowed == 0 {
			break
		}
		seed += step
	}
	return 0
}

// maxProbes bounds the search of a hash table whose size may be corrupt.
const maxProbes = 1 << 12

func (v *View) readyToRunDebugInfo(c *Code) (info codeinfo.DebugInfo) {
	m := v.module(c.Section.module)
	if v.Err != nil || m.Image == nil {
		return info
	}
	var data []byte
	file, err := r2r.Open(m.Image)
	if err == nil {
		data, err = file.DebugInfo(int(c.entry))
	}
	if err == nil && data != nil {
		info, err = codeinfo.ParseDebugInfo(data, c.Format)
	}
	v.Err = err
	return info
}

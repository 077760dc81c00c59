package vm

import (
	"iter"
	"sort"
	"strings"

	"github.com/sonde-tools/sonde/process"
)

type codeHeap struct {
	process.Range    // reserved
	addr, segmentMap process.Addr
	segmentLog       uint64
}

// freeSegment marks, in a segment map, a segment that no block has.
const freeSegment = 0xff

func (r *Reader) codeHeaps() []codeHeap {
	if r.heaps != nil {
		return r.heaps
	}
	l := &r.code
	addrs := []process.Addr{r.StaticAddr(l.OneHeap)}
	if list := r.StaticAddr(l.Heaps); list != 0 {
		addrs = r.Pointers(r.Addr(list, l.HeapList), r.Get(list, l.HeapCount), "list of code heaps")
	}
	var heaps []codeHeap
	for _, addr := range addrs {
		memory := addr + l.Memory.At
		heaps = append(heaps, codeHeap{
			process.Range{Start: r.Addr(memory, l.Low), End: r.Addr(memory, l.Boundary)},
			addr, r.Addr(addr+l.SegmentMap.At, l.Low), r.Get(addr, l.SegmentLog) % 32,
		})
	}
	if r.OK() {
		r.heaps = heaps
	}
	return r.heaps
}

// CodeRanges returns the address ranges reserved for the code cache.
func (r *Reader) CodeRanges() []process.Range {
	var ranges []process.Range
	for _, h := range r.codeHeaps() {
		ranges = append(ranges, h.Range)
	}
	return ranges
}

// BlobAt returns the blob whose block has addr, and fails if there is none.
func (r *Reader) BlobAt(addr process.Addr) *Blob {
	for _, h := range r.codeHeaps() {
		if !h.Contains(addr) {
			continue
		}
		// Each entry of the map is a hop towards the block's first segment.
		segment := (addr - h.Start) >> h.segmentLog
		hop := process.Addr(r.Uint(h.segmentMap+segment, 1))
		for ; hop != 0 && hop != freeSegment && hop <= segment; hop = process.Addr(r.Uint(h.segmentMap+segment, 1)) {
			segment -= hop
		}
		if block := h.Start + segment<<h.segmentLog; hop == 0 && r.Get(block, r.code.BlockUsed) != 0 {
			return r.Blob(block + r.code.BlockSize)
		}
	}
	r.Failf("the code cache has no code at %v", addr)
	return &Blob{}
}

// Blocks yields the address and size of each block in use, from the blob on.
func (r *Reader) Blocks() iter.Seq[process.Range] {
	l := &r.code
	return func(yield func(process.Range) bool) {
		for _, h := range r.codeHeaps() {
			end := min(r.Addr(h.addr+l.Memory.At, l.High), h.End)
			// The map is free beyond the last block, and within free ones.
			for block := h.Start; block < end && r.OK(); {
				segment := (block - h.Start) >> h.segmentLog
				if r.Uint(h.segmentMap+segment, 1) != 0 {
					block += 1 << h.segmentLog
					continue
				}
				size := max(min(r.Addr(block, l.BlockLength), end-block), 1) << h.segmentLog
				if r.Get(block, l.BlockUsed) != 0 && !yield(process.Range{Start: block + l.BlockSize, End: block + size}) {
					return
				}
				block += size
			}
		}
	}
}

// A BlobKind is the role of a blob.
type BlobKind uint8

// The kinds of blob that are walked differently.
const (
	StubBlob BlobKind = iota
	CompiledBlob
	NativeWrapperBlob
	InterpreterBlob
	AdapterBlob // between the interpreter's calling convention and compiled code's
	UpcallBlob
)

// A Blob is a CodeBlob: one allocation in the code cache.
type Blob struct {
	Addr process.Addr
	Name string
	Kind BlobKind
	Code process.Range
	// FrameSize is in bytes and includes the return address.
	FrameSize process.Addr
	// FrameComplete is the address from which the frame is built, or zero.
	FrameComplete process.Addr
	// UpcallData is where an upcall's frame has the previous anchor, if known.
	UpcallData process.Addr
	// NMethod is set for compiled methods and native wrappers.
	*NMethod

	nameAddr  process.Addr
	oopMapSet process.Addr
	oopMaps   []OopMap
}

// Deoptimizes reports whether the blob is one of the two that replace a compiled
// frame with interpreter frames.
func (b *Blob) Deoptimizes() bool {
	return b.Name == "DeoptimizationBlob" || b.Name == "UncommonTrapBlob"
}

// Blob reads the blob at addr. One that was read before is kept only if the same
// compilation is still there.
func (r *Reader) Blob(addr process.Addr) *Blob {
	l := &r.code
	if b := r.blobs[addr]; b != nil && b.nameAddr == r.Addr(addr, l.Name) && (b.NMethod == nil || b.CompileID == int(r.Get(addr, l.CompileID))) {
		return b
	}
	b := &Blob{
		Addr: addr, nameAddr: r.Addr(addr, l.Name), oopMapSet: r.Addr(addr, l.OopMaps),
		Code: process.Range{Start: r.place(addr, l.Code, l.CodeBegin), End: r.place(addr, l.Data, l.CodeEnd)},
	}
	b.Name = r.cString(b.nameAddr)
	b.FrameSize = process.Addr(max(int64(r.Get(addr, l.FrameSize)), 0)) * Word
	if offset := r.Addr(addr, l.FrameComplete); int64(offset) >= 0 {
		b.FrameComplete = b.Code.Start + offset
	}
	if b.Code.Start < addr || b.Code.End < b.Code.Start || b.Code.End > addr+r.Addr(addr, l.Size) {
		r.Failf("corrupt code blob at %v", addr)
	}
	switch {
	case b.Name == "nmethod":
		b.Kind, b.NMethod = CompiledBlob, r.readNMethod(b)
		b.Compiler = r.compilerOf(b)
	case b.Name == "native nmethod":
		b.Kind, b.NMethod = NativeWrapperBlob, r.readNMethod(b)
		b.Compiler = "native"
	case b.Name == "Interpreter":
		b.Kind = InterpreterBlob
	case b.Name == "I2C/C2I adapters":
		b.Kind = AdapterBlob
	case strings.HasPrefix(b.Name, "upcall_stub"):
		b.Kind, b.UpcallData = UpcallBlob, r.Addr(addr, l.UpcallData)
	}
	if !r.OK() {
		return &Blob{}
	}
	if notInstalled := b.NMethod != nil && int8(r.Get(addr, l.State)) < 0; !notInstalled {
		r.blobs[addr] = b
	}
	return b
}

// IsCompiled reports whether the blob at addr is a compiled Java method.
func (r *Reader) IsCompiled(addr process.Addr) (compiled bool) {
	_ = r.Try(func() { compiled = r.cString(r.Addr(addr, r.code.Name)) == "nmethod" }) // it may be half made
	return compiled
}

// A BlobID tells a blob from others that have had its address. It is never used twice for compiled methods.
type BlobID struct {
	addr, name process.Addr
	compileID  int
}

// ID returns the blob's.
func (b *Blob) ID() BlobID {
	if b.NMethod == nil {
		return BlobID{b.Addr, b.nameAddr, 0}
	}
	return BlobID{b.Addr, b.nameAddr, b.CompileID}
}

// BlobIDs returns those of all blobs, and reads no more of them.
func (r *Reader) BlobIDs() (ids []BlobID) {
	isNMethod := map[process.Addr]bool{} // by name
	for block := range r.Blocks() {
		id := BlobID{addr: block.Start, name: r.Addr(block.Start, r.code.Name)}
		if _, known := isNMethod[id.name]; !known {
			// It may be half made.
			_ = r.Try(func() { isNMethod[id.name] = strings.HasSuffix(r.cString(id.name), "nmethod") })
		}
		if isNMethod[id.name] {
			id.compileID = int(r.Get(id.addr, r.code.CompileID))
		}
		ids = append(ids, id)
	}
	return ids
}

// Unchanged reports whether a compilation is still where it was, past the cache.
func (r *Reader) Unchanged(b *Blob) bool {
	l := &r.code
	var header [512]byte
	return r.readFresh(b.Addr, header[:min(l.NMethodSize, uint64(len(header)))]) && int(l.CompileID.in(header[:])) == b.CompileID && l.State.in(header[:]) == 0
}

// StillHas reports whether a blob has not been freed, past the cache. Unlike
// Unchanged, it holds for code that only its present activations may run.
func (r *Reader) StillHas(b *Blob) (has bool) {
	l := &r.code
	err := r.Try(func() {
		has = r.fresh(b.Addr-l.BlockSize, l.BlockUsed) != 0 && process.Addr(r.fresh(b.Addr, l.Name)) == b.nameAddr &&
			(b.NMethod == nil || int(r.fresh(b.Addr, l.CompileID)) == b.CompileID)
	})
	return has && err == nil
}

// place reads a position in a blob, which is kept as an address or an offset.
func (r *Reader) place(blob process.Addr, offset, address Field) process.Addr {
	if address.OK {
		return r.Addr(blob, address)
	}
	return blob + r.Addr(blob, offset)
}

// A Codelet is one piece of the interpreter: a bytecode's template, a kind of
// method entry, or the like.
type Codelet struct {
	Code process.Range
	Name string

	bytecode uint64
}

func (r *Reader) allCodelets() []Codelet {
	l := &r.code
	if r.codelets == nil {
		var all []Codelet
		queue, alignment := r.StaticAddr(l.Interpreter), process.Addr(max(r.FlagNumber("CodeEntryAlignment"), 1))
		buffer := r.Addr(queue, l.QueueBuffer)
		for at, end := buffer+r.Addr(queue, l.QueueBegin), buffer+r.Addr(queue, l.QueueEnd); at < end && r.OK(); {
			size := r.Addr(at, l.CodeletSize)
			if int64(size) <= 0 || len(all) > maxList {
				r.Failf("corrupt interpreter codelet at %v", at)
			}
			start := (at + l.CodeletHeader + alignment - 1) / alignment * alignment
			all = append(all, Codelet{process.Range{Start: start, End: at + size}, r.cString(r.Addr(at, l.CodeletName)), r.Get(at, l.CodeletOp)})
			at += size
		}
		if r.OK() {
			r.codelets = all
		}
	}
	return r.codelets
}

// bytecodeName names a bytecode by the interpreter's template for it.
func (r *Reader) bytecodeName(op uint64) string {
	for _, c := range r.allCodelets() {
		if c.bytecode == op {
			return c.Name
		}
	}
	return ""
}

// CodeletAt returns the piece of the interpreter that has pc.
func (r *Reader) CodeletAt(pc process.Addr) Codelet {
	i := sort.Search(len(r.allCodelets()), func(i int) bool { return r.codelets[i].Code.End > pc })
	if i == len(r.codelets) || !r.codelets[i].Code.Contains(pc) {
		r.Failf("the interpreter has no code at %v", pc)
		return Codelet{}
	}
	return r.codelets[i]
}

// CallStubReturn is the return address of the first Java frame above C++ code.
func (r *Reader) CallStubReturn() process.Addr { return r.StaticAddr(r.code.CallStubReturn) }

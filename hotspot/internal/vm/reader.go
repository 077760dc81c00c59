package vm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// Word is the size of a pointer.
const Word = 8

// Bounds on what is taken from the target's word.
const (
	maxBytes   = 64 << 20 // of one structure
	maxCString = 1 << 20
	maxList    = 1 << 22 // entries of a list or table
)

// The units of the cache. What a stack leads to is small and scattered, so that
// a page would mostly be copied in vain.
const smallBlock, page = 1024, 4096

// A Reader reads a VM through a cache. After a fault, reads give zero until Try
// returns it. A Reader is for one goroutine at a time.
type Reader struct {
	*VM
	// Still says that memory does not change: it is a core, or all threads are stopped.
	Still bool

	err       error
	blockSize uint64
	blocks    map[uint64][]byte
	spare     [][]byte
	// recent saves a look-up in blocks for most reads.
	recent [64]struct {
		base uint64
		data []byte
	}

	classes  map[uint64]*Class
	methods  map[uint64]*Method
	blobs    map[uint64]*Blob
	heaps    []codeHeap
	codelets []Codelet
	counters map[string]uint64
	z        *zgc

	seen   Collections // when the cache was filled
	waited int         // naps spent on the collection under way
}

// NewReader returns a reader with empty caches.
func (v *VM) NewReader() *Reader {
	r := &Reader{VM: v, blockSize: smallBlock, blocks: map[uint64][]byte{}}
	r.Forget()
	return r
}

// Dense prepares a new reader for reading most of what lies in a region.
func (r *Reader) Dense() *Reader {
	r.blockSize = page
	return r
}

// Refresh drops the cached bytes, but keeps classes, methods and code.
func (r *Reader) Refresh() {
	for _, b := range r.blocks {
		r.spare = append(r.spare, b)
	}
	clear(r.blocks)
	clear(r.recent[:])
}

// Forget drops all that class unloading can make stale.
func (r *Reader) Forget() {
	r.Refresh()
	r.classes, r.methods, r.blobs = map[uint64]*Class{}, map[uint64]*Method{}, map[uint64]*Blob{}
}

// Try runs fn and returns its first fault, which then no longer sticks.
func (r *Reader) Try(fn func()) error {
	outer := r.err
	r.err = nil
	fn()
	err := r.err
	r.err = outer
	return err
}

// OK reports whether there has been no fault.
func (r *Reader) OK() bool { return r.err == nil }

// Fail records a fault, unless there is one already.
func (r *Reader) Fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// Failf is Fail with a formatted message.
func (r *Reader) Failf(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

// readFresh fills buf from the target, past the cache.
func (r *Reader) readFresh(addr uint64, buf []byte) bool {
	if r.err == nil && len(buf) > 0 {
		r.err = r.mem.Read(addr, buf)
	}
	return r.err == nil
}

// from returns the bytes from addr to the end of its block.
func (r *Reader) from(addr uint64) []byte {
	if r.err != nil {
		return nil
	}
	base := addr &^ (r.blockSize - 1)
	recent := &r.recent[base/r.blockSize%uint64(len(r.recent))]
	if recent.base != base || recent.data == nil {
		if recent.base, recent.data = base, r.block(base); recent.data == nil {
			r.Failf("cannot read memory at %#x", addr)
			return nil
		}
	}
	return recent.data[addr-base:]
}

func (r *Reader) block(base uint64) []byte {
	if b := r.blocks[base]; b != nil {
		return b
	}
	if len(r.spare) == 0 {
		const atOnce = 32
		r.spare = slices.AppendSeq(r.spare, slices.Chunk(make([]byte, atOnce*r.blockSize), int(r.blockSize)))
	}
	b := r.spare[len(r.spare)-1]
	if r.mem.Read(base, b) != nil {
		return nil
	}
	r.spare, r.blocks[base] = r.spare[:len(r.spare)-1], b
	return b
}

func (r *Reader) fill(addr uint64, buf []byte) {
	for len(buf) > 0 && r.err == nil {
		n := copy(buf, r.from(addr))
		addr, buf = addr+uint64(n), buf[n:]
	}
}

// Bytes returns a copy of n bytes, or nil after a fault.
func (r *Reader) Bytes(addr, n uint64) []byte {
	if n > maxBytes {
		r.Failf("the structure at %#x claims a size of %d bytes", addr, int64(n))
	}
	if r.err != nil {
		return nil
	}
	buf := make([]byte, n)
	if n > 2*r.blockSize {
		r.readFresh(addr, buf)
	} else {
		r.fill(addr, buf)
	}
	if r.err != nil {
		return nil
	}
	return buf
}

// Uint reads an unsigned integer of up to eight bytes.
func (r *Reader) Uint(addr uint64, size int) uint64 {
	if b := r.from(addr); len(b) >= Word {
		return binary.LittleEndian.Uint64(b) & (1<<(8*size) - 1)
	}
	var buf [Word]byte
	r.fill(addr, buf[:size])
	if r.err != nil {
		return 0
	}
	return binary.LittleEndian.Uint64(buf[:])
}

// Word reads a pointer.
func (r *Reader) Word(addr uint64) uint64 { return r.Uint(addr, Word) }

// Get reads a field of the structure at base. A signed field is extended, so
// that adding a negative offset works. A field that the VM lacks reads as zero.
func (r *Reader) Get(base uint64, f Field) uint64 {
	if !f.OK {
		return 0
	}
	return f.extend(r.Uint(base+f.At, int(f.size)))
}

// in reads the field from a copy of its structure.
func (f Field) in(structure []byte) uint64 {
	var buf [Word]byte
	if f.OK && f.At < uint64(len(structure)) {
		copy(buf[:f.size], structure[f.At:])
	}
	return f.extend(binary.LittleEndian.Uint64(buf[:]))
}

func (f Field) extend(v uint64) uint64 {
	if shift := 64 - 8*f.size; f.signed {
		return uint64(int64(v<<shift) >> shift)
	}
	return v
}

// Static reads a static field.
func (r *Reader) Static(f Field) uint64 { return r.Get(0, f) }

// fresh reads a field past the cache.
func (r *Reader) fresh(base uint64, f Field) uint64 {
	var buf [Word]byte
	if !f.OK || !r.readFresh(base+f.At, buf[:f.size]) {
		return 0
	}
	return f.extend(binary.LittleEndian.Uint64(buf[:]))
}

// cString reads a C string; a null pointer gives the empty one.
func (r *Reader) cString(addr uint64) string {
	var text []byte
	for addr != 0 && r.err == nil {
		part, _, ended := bytes.Cut(r.from(addr+uint64(len(text))), []byte{0})
		if ended && text == nil {
			return string(part)
		}
		if text = append(text, part...); ended {
			return string(text)
		} else if len(text) > maxCString {
			r.Failf("the string at %#x does not end", addr)
		}
	}
	return ""
}

// Count checks a length taken from the target.
func (r *Reader) Count(n uint64, what string) uint64 {
	if n > maxList {
		r.Failf("corrupt %s: it claims %d entries", what, int64(n))
	}
	if r.err != nil {
		return 0
	}
	return n
}

// chain yields the nodes of a linked list, and fails if it loops.
func (r *Reader) chain(what string, first uint64, next func(uint64) uint64) func(func(uint64) bool) {
	return func(yield func(uint64) bool) {
		// Brent's method: a loop leads back to the node last noted.
		noted := uint64(0)
		for n, node := 1, first; node != 0 && r.err == nil; n, node = n+1, next(node) {
			if node == noted || n > maxList {
				r.Fail(errors.New("corrupt " + what + ": it does not end"))
				return
			}
			if n&(n-1) == 0 {
				noted = node
			}
			if !yield(node) {
				return
			}
		}
	}
}

// Pointers reads an array of n pointers.
func (r *Reader) Pointers(addr, n uint64, what string) []uint64 {
	data := r.Bytes(addr, r.Count(n, what)*Word)
	list := make([]uint64, len(data)/Word)
	for i := range list {
		list[i] = binary.LittleEndian.Uint64(data[i*Word:])
	}
	return list
}

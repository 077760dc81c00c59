package vm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"github.com/sonde-tools/sonde/process"
)

// Word is the size of a pointer.
const Word = 8

// Bounds on what is taken from the target's word.
const (
	maxBytes   = 64 << 20 // of one structure
	maxCString = 1 << 20
	maxList    = 1 << 22 // entries of a list or table
)

// largeRead is the size above which a structure is read whole, past the cache.
const largeRead = 2 << 10

// A Reader reads a VM through a cache. After a fault, reads give zero until Try
// returns it. A Reader is for one goroutine at a time.
type Reader struct {
	*VM
	// Still says that memory does not change: it is a core, or all threads are stopped.
	Still bool

	cursor process.Reader
	dense  bool

	classes  map[process.Addr]*Class
	methods  map[process.Addr]*Method
	blobs    map[process.Addr]*Blob
	heaps    []codeHeap
	codelets []Codelet
	counters map[string]process.Addr
	z        *zgc
	sweeper  sweeperWatch
	// initializing has the classes whose initialiser runs, as of the cached bytes.
	initializing []process.Addr

	seen   Collections // when the cache was filled
	waited int         // naps spent on the collection under way
}

// NewReader returns a reader with empty caches.
func (v *VM) NewReader() *Reader {
	r := &Reader{VM: v}
	r.Forget()
	return r
}

// Dense prepares a new reader for reading most of what lies in a region. What a
// stack leads to is small and scattered instead.
func (r *Reader) Dense() *Reader {
	r.dense = true
	r.Refresh()
	return r
}

// Refresh drops the cached bytes, but keeps classes, methods and code.
func (r *Reader) Refresh() {
	r.initializing = nil
	if r.dense {
		r.cursor.Memory = r.target.NewCache()
	} else {
		r.cursor.Memory = r.target.NewSparseCache()
	}
}

// Forget drops all that class unloading can make stale.
func (r *Reader) Forget() {
	r.Refresh()
	r.classes, r.methods, r.blobs = map[process.Addr]*Class{}, map[process.Addr]*Method{}, map[process.Addr]*Blob{}
}

// Try runs fn and returns its first fault, which then no longer sticks.
func (r *Reader) Try(fn func()) error {
	outer := r.cursor.Err
	r.cursor.Err = nil
	fn()
	err := r.cursor.Err
	r.cursor.Err = outer
	return err
}

// OK reports whether there has been no fault.
func (r *Reader) OK() bool { return r.cursor.Err == nil }

// Fail records a fault, unless there is one already.
func (r *Reader) Fail(err error) {
	if r.OK() {
		r.cursor.Err = err
	}
}

// Failf is Fail with a formatted message.
func (r *Reader) Failf(format string, args ...any) {
	if r.OK() {
		r.cursor.Err = fmt.Errorf(format, args...)
	}
}

// readFresh fills buf from the target, past the cache.
func (r *Reader) readFresh(addr process.Addr, buf []byte) bool {
	if r.OK() && len(buf) > 0 {
		r.cursor.Err = r.target.Read(buf, addr)
	}
	return r.OK()
}

// Bytes returns n bytes, which must not be changed, or nil after a fault.
func (r *Reader) Bytes(addr process.Addr, n uint64) []byte {
	if n > maxBytes {
		r.Failf("the structure at %v claims a size of %d bytes", addr, int64(n))
	}
	if n <= largeRead || !r.OK() {
		return r.cursor.Bytes(addr, int(n))
	}
	if buf := make([]byte, n); r.readFresh(addr, buf) {
		return buf
	}
	return nil
}

// Uint reads an unsigned integer of one, two, four or eight bytes.
func (r *Reader) Uint(addr process.Addr, size int) uint64 {
	switch size {
	case 1:
		return uint64(r.cursor.U8(addr))
	case 2:
		return uint64(r.cursor.U16(addr))
	case 4:
		return uint64(r.cursor.U32(addr))
	}
	return r.cursor.U64(addr)
}

// Word reads eight bytes.
func (r *Reader) Word(addr process.Addr) uint64 { return r.cursor.U64(addr) }

// Pointer reads an address.
func (r *Reader) Pointer(addr process.Addr) process.Addr { return r.cursor.Pointer(addr) }

// Get reads a field of the structure at base. A signed field is extended, so
// that adding a negative offset works. A field that the VM lacks reads as zero.
func (r *Reader) Get(base process.Addr, f Field) uint64 {
	if !f.OK {
		return 0
	}
	return f.extend(r.Uint(base+f.At, int(f.size)))
}

// in reads the field from a copy of its structure.
func (f Field) in(structure []byte) uint64 {
	var buf [Word]byte
	if f.OK && f.At < process.Addr(len(structure)) {
		copy(buf[:f.size], structure[f.At:])
	}
	return f.extend(binary.LittleEndian.Uint64(buf[:]))
}

func (f Field) addrIn(structure []byte) process.Addr { return process.Addr(f.in(structure)) }

func (f Field) extend(v uint64) uint64 {
	if shift := 64 - 8*f.size; f.signed {
		return uint64(int64(v<<shift) >> shift)
	}
	return v
}

// Static reads a static field.
func (r *Reader) Static(f Field) uint64 { return r.Get(0, f) }

// Addr is Get for a field that is a pointer, or a distance to add to one.
func (r *Reader) Addr(base process.Addr, f Field) process.Addr { return process.Addr(r.Get(base, f)) }

// StaticAddr is Addr for a static field.
func (r *Reader) StaticAddr(f Field) process.Addr { return r.Addr(0, f) }

// fresh reads a field past the cache.
func (r *Reader) fresh(base process.Addr, f Field) uint64 {
	var buf [Word]byte
	if !f.OK || !r.readFresh(base+f.At, buf[:f.size]) {
		return 0
	}
	return f.extend(binary.LittleEndian.Uint64(buf[:]))
}

// cString reads a C string; a null pointer gives the empty one.
func (r *Reader) cString(addr process.Addr) string {
	if addr == 0 {
		return ""
	}
	return r.cursor.CString(addr, maxCString)
}

// Count checks a length taken from the target.
func (r *Reader) Count(n uint64, what string) uint64 {
	if n > maxList {
		r.Failf("corrupt %s: it claims %d entries", what, int64(n))
	}
	if !r.OK() {
		return 0
	}
	return n
}

// chain yields the nodes of a linked list, and fails if it loops.
func (r *Reader) chain(what string, first process.Addr, next func(process.Addr) process.Addr) iter.Seq[process.Addr] {
	return func(yield func(process.Addr) bool) {
		// Brent's method: a loop leads back to the node last noted.
		var noted process.Addr
		for n, node := 1, first; node != 0 && r.OK(); n, node = n+1, next(node) {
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
func (r *Reader) Pointers(addr process.Addr, n uint64, what string) []process.Addr {
	data := r.Bytes(addr, r.Count(n, what)*Word)
	list := make([]process.Addr, len(data)/Word)
	for i := range list {
		list[i] = process.Addr(binary.LittleEndian.Uint64(data[i*Word:]))
	}
	return list
}

package process

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
)

// An Addr is an address in the target.
type Addr uint64

func (a Addr) String() string { return "0x" + strconv.FormatUint(uint64(a), 16) }

// A Range is the addresses from Start up to End.
type Range struct{ Start, End Addr }

// Contains reports whether addr is in the range.
func (r Range) Contains(addr Addr) bool { return r.Start <= addr && addr < r.End }

// Size returns the range's length in bytes.
func (r Range) Size() uint64 { return uint64(r.End - r.Start) }

// Memory is a target's memory as of some moment.
type Memory interface {
	// View returns bytes that start at addr: at least one, and as many more as
	// lie at hand. They must not be changed. The error is an *UnreadableError.
	View(addr Addr) ([]byte, error)
}

// An UnreadableError names memory that cannot be had.
type UnreadableError struct {
	Addr   Addr
	Reason string
}

func (e *UnreadableError) Error() string {
	return fmt.Sprintf("cannot read %v: %s", e.Addr, e.Reason)
}

// A Reader reads typed values from Memory. Its error is sticky: after the
// first fault every read gives zero, so read a whole structure and check Err once.
type Reader struct {
	Memory Memory
	Err    error
}

// maxRead bounds one read, whose length may come from a corrupt structure.
const maxRead = 256 << 20

// Bytes returns n bytes at addr, which must not be changed, or nil on a fault.
func (r *Reader) Bytes(addr Addr, n int) []byte {
	if r.Err == nil && (n < 0 || n > maxRead) {
		r.Err = &UnreadableError{addr, fmt.Sprintf("%d is not a believable length", n)}
	}
	var whole []byte
	for r.Err == nil && len(whole) < n {
		var view []byte
		view, r.Err = r.Memory.View(addr + Addr(len(whole)))
		if whole == nil && len(view) >= n {
			return view[:n:n]
		}
		if whole == nil {
			whole = make([]byte, 0, min(n, 4*pageSize)) // no more, until the length has proved believable
		}
		whole = append(whole, view[:min(len(view), n-len(whole))]...)
	}
	if r.Err != nil {
		return nil
	}
	return whole
}

var zeros [8]byte

func (r *Reader) fixed(addr Addr, n int) []byte {
	if b := r.Bytes(addr, n); b != nil {
		return b
	}
	return zeros[:n]
}

// U8 reads a byte.
func (r *Reader) U8(addr Addr) uint8 { return r.fixed(addr, 1)[0] }

// U16 reads two bytes.
func (r *Reader) U16(addr Addr) uint16 { return binary.LittleEndian.Uint16(r.fixed(addr, 2)) }

// U32 reads four bytes.
func (r *Reader) U32(addr Addr) uint32 { return binary.LittleEndian.Uint32(r.fixed(addr, 4)) }

// U64 reads eight bytes.
func (r *Reader) U64(addr Addr) uint64 { return binary.LittleEndian.Uint64(r.fixed(addr, 8)) }

// Pointer reads an address.
func (r *Reader) Pointer(addr Addr) Addr { return Addr(r.U64(addr)) }

// CString reads a NUL-terminated string. One longer than limit is a fault.
func (r *Reader) CString(addr Addr, limit int) string {
	var text []byte
	for r.Err == nil {
		var view []byte
		view, r.Err = r.Memory.View(addr + Addr(len(text)))
		head, _, ended := bytes.Cut(view[:min(len(view), limit+1-len(text))], []byte{0})
		if ended {
			return string(text) + string(head)
		}
		if text = append(text, head...); len(text) > limit {
			r.Err = &UnreadableError{addr, fmt.Sprintf("no string ends within %d bytes", limit)}
		}
	}
	return ""
}

// A chunk is a copy of the memory at addr.
type chunk struct {
	addr Addr
	data []byte
}

func (c chunk) from(addr Addr) []byte {
	if offset := uint64(addr - c.addr); offset < uint64(len(c.data)) {
		return c.data[offset:]
	}
	return nil
}

// Copy returns a Memory that holds only data, at addr: the stack of a sample, say.
func Copy(addr Addr, data []byte) Memory { return chunk{addr, data} }

func (c chunk) View(addr Addr) ([]byte, error) {
	if view := c.from(addr); view != nil {
		return view, nil
	}
	return nil, &UnreadableError{addr, fmt.Sprintf("it is outside the %d bytes that were copied", len(c.data))}
}

// pageSize is the usual unit of caching. It divides every real page size.
const pageSize = 4096

// A Cache is Memory that reads each page once, when it is first needed, and
// then keeps it; to forget, make another. It is safe for concurrent use.
type Cache struct {
	target *Target
	shift  uint8 // the logarithm of the size of its pages
	// recent saves the lock and the map for most reads.
	recent [64]atomic.Pointer[chunk]

	mu    sync.RWMutex
	pages map[Addr]*chunk // from the page to the end of the read that brought it
}

// NewCache returns an empty cache of the target's memory.
func (t *Target) NewCache() *Cache { return t.newCache(pageSize) }

// NewSparseCache returns a cache with pages of a quarter of the size, for
// structures so small and scattered that a whole page would be copied in vain.
func (t *Target) NewSparseCache() *Cache { return t.newCache(pageSize / 4) }

func (t *Target) newCache(size uint) *Cache {
	return &Cache{target: t, shift: uint8(bits.TrailingZeros(size)), pages: map[Addr]*chunk{}}
}

// View implements Memory.
func (c *Cache) View(addr Addr) ([]byte, error) {
	number := addr >> c.shift
	start, recent := number<<c.shift, &c.recent[number%Addr(len(c.recent))]
	page := recent.Load()
	if page == nil || page.addr != start {
		if page = c.page(start); page == nil {
			return c.target.readSome(addr, start+1<<c.shift) // a truncated core can end within a page
		}
		recent.Store(page)
	}
	return page.data[addr-start:], nil
}

// page returns nil if the page cannot be read whole.
func (c *Cache) page(start Addr) *chunk {
	c.mu.RLock()
	page := c.pages[start]
	c.mu.RUnlock()
	if page != nil {
		return page
	}
	read := []chunk{{start, make([]byte, 1<<c.shift)}}
	c.target.source.read(read)
	if len(read[0].data) < 1<<c.shift {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pages[start] == nil { // or else another reader was first
		c.pages[start] = &read[0]
	}
	return c.pages[start]
}

// Prefetch reads the pages of many ranges in few system calls. What is
// unreadable is left for View to report.
func (c *Cache) Prefetch(ranges ...Range) {
	c.mu.Lock()
	defer c.mu.Unlock()
	size := Addr(1) << c.shift
	var pages []Addr
	for _, r := range ranges {
		for page := r.Start &^ (size - 1); page < r.End && r.Size() <= maxRead && page+size != 0; page += size {
			if c.pages[page] == nil {
				pages = append(pages, page)
			}
		}
	}
	slices.Sort(pages)
	var runs []Range
	for _, page := range slices.Compact(pages) {
		if last := len(runs) - 1; last >= 0 && runs[last].End == page {
			runs[last].End += size
		} else {
			runs = append(runs, Range{page, page + size})
		}
	}
	for _, run := range c.target.copyRanges(runs, nil) {
		for offset := Addr(0); offset+size <= Addr(len(run.data)); offset += size {
			c.pages[run.addr+offset] = &chunk{run.addr + offset, run.data[offset:]}
		}
	}
}

// Read fills p with the memory at addr as it is now, through no cache.
func (t *Target) Read(p []byte, addr Addr) error {
	one := []chunk{{addr, p}}
	t.source.read(one)
	if n := len(one[0].data); n < len(p) {
		return t.unreadable(addr + Addr(n))
	}
	return nil
}

// readSome returns the readable start of a range, which is an error if it is empty.
func (t *Target) readSome(start, end Addr) ([]byte, error) {
	if got := t.copyRanges([]Range{{start, end}}, nil); len(got) > 0 && len(got[0].data) > 0 {
		return got[0].data, nil
	}
	return nil, t.unreadable(start)
}

func (t *Target) unreadable(addr Addr) error {
	return &UnreadableError{addr, t.source.whyUnreadable(addr)}
}

// copyRanges reads ranges in one batch, each as far as it is readable. It takes
// the space from the start of *room if that is large enough.
func (t *Target) copyRanges(ranges []Range, room *[]byte) []chunk {
	chunks := make([]chunk, 0, len(ranges))
	for _, r := range ranges {
		size := r.Size()
		switch {
		case r.End <= r.Start || size > maxRead:
		case room != nil && uint64(len(*room)) >= size:
			chunks = append(chunks, chunk{r.Start, (*room)[:size:size]})
			*room = (*room)[size:]
		default:
			chunks = append(chunks, chunk{r.Start, make([]byte, size)})
		}
	}
	t.source.read(chunks)
	return chunks
}

package typedb

import (
	"fmt"
	"strings"
)

// Bounds on what is read from a target. Real VMs have under 1,000 entries in a
// table, names under 100 bytes and hierarchies under 10 deep.
const (
	maxEntries    = 1 << 16
	maxStride     = 1 << 10
	maxName       = 1 << 10
	maxDepth      = 64
	maxDuplicates = 100
)

const pageSize = 4096

// A reader reads the tables a page at a time. Its first error sticks, and later
// reads give zero, which ends a table.
type reader struct {
	target  Target
	library string
	width   uint64            // of a pointer
	pages   map[uint64]string // strings, so that names are cut from them without a copy
	err     error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

// from returns the bytes from addr to the end of its page.
func (r *reader) from(addr uint64) string {
	if r.err != nil {
		return ""
	}
	base := addr &^ (pageSize - 1)
	page, ok := r.pages[base]
	if !ok {
		var buf [pageSize]byte
		if err := r.target.Read(base, buf[:]); err != nil {
			r.fail("reading HotSpot's type tables: %w", err)
			return ""
		}
		page = string(buf[:])
		r.pages[base] = page
	}
	return page[addr-base:]
}

func (r *reader) uint(addr, size uint64) uint64 {
	var v uint64
	var rest string
	for i := range size {
		if rest == "" {
			if rest = r.from(addr + i); rest == "" {
				return 0
			}
		}
		v |= uint64(rest[0]) << (8 * i)
		rest = rest[1:]
	}
	return v
}

// name reads the C string that the pointer at addr leads to.
func (r *reader) name(addr uint64) string {
	at := r.uint(addr, r.width)
	if at == 0 {
		return ""
	}
	var text string
	for r.err == nil {
		part, _, ended := strings.Cut(r.from(at+uint64(len(text))), "\x00")
		if text += part; len(text) > maxName {
			r.fail("HotSpot's type tables are corrupt: the name at %#x does not end", at)
		} else if ended {
			return text
		}
	}
	return ""
}

func (r *reader) variable(symbol string, size uint64) uint64 {
	addr, ok := r.target.Symbol(r.library, symbol)
	if !ok {
		r.fail("%s does not export %s", r.library, symbol)
		return 0
	}
	return r.uint(addr, size)
}

// known reports whether the value at addr can be trusted. Only a file has
// values that cannot.
func (r *reader) known(addr uint64) bool {
	file, ok := r.target.(*image)
	return !ok || !file.computed[addr]
}

// A table is one of the four exported arrays.
type table struct {
	r             *reader
	entry         string // "Type" for gHotSpotVMTypes, and so on
	start, stride uint64
}

func (r *reader) table(entry string) table {
	t := table{r: r, entry: entry}
	if t.start = r.variable(t.String(), r.width); t.start == 0 {
		r.fail("%w: %v is null", ErrNotInitialized, t)
	}
	symbol := "gHotSpotVM" + entry + "EntryArrayStride"
	if t.stride = r.variable(symbol, 8); t.stride == 0 {
		r.fail("%w: %s is zero", ErrNotInitialized, symbol)
	} else if t.stride > maxStride {
		r.fail("HotSpot's type tables are corrupt: %s is %d", symbol, t.stride)
	}
	return t
}

func (t table) String() string { return "gHotSpotVM" + t.entry + "s" }

// member returns the offset of one member of an entry.
func (t table) member(name string) uint64 {
	symbol := "gHotSpotVM" + t.entry + "Entry" + name + "Offset"
	offset := t.r.variable(symbol, 8)
	if offset >= t.stride {
		t.r.fail("HotSpot's type tables are corrupt: %s is %d, in an entry of %d bytes", symbol, offset, t.stride)
	}
	return offset
}

// each visits the entries up to the one whose first name is null.
func (t table) each(nameMember string, visit func(entry uint64, name string)) {
	offset := t.member(nameMember)
	for i := range uint64(maxEntries) {
		entry := t.start + i*t.stride
		name := t.r.name(entry + offset)
		if name == "" {
			return
		}
		visit(entry, name)
	}
	t.r.fail("HotSpot's type tables are corrupt: %v does not end within %d entries", t, maxEntries)
}

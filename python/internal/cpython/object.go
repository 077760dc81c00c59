package cpython

import (
	"encoding/binary"
	"fmt"
	"iter"
	"sync"
	"unicode/utf8"

	"github.com/sonde-tools/sonde/process"
)

// An Object is the address of a PyObject. Reading from 0 gives zero values and no
// error, so a chain of look-ups can be written without a test after each.
type Object = process.Addr

// mostItems bounds every list and table that is read.
const mostItems = 1 << 26

// A View is a runtime's memory at about one time, with what has been decoded
// of it. Objects are freed and their addresses used again, so keep none for long. It is safe for concurrent use.
type View struct {
	*Python
	Memory process.Memory

	types  memo[Object, *Type]
	codes  memo[Object, *Code]
	calls  memo[[2]process.Addr, *Call]
	locals memo[Object, []Local]
}

// NewView returns a view of memory.
func (p *Python) NewView(memory process.Memory) *View { return &View{Python: p, Memory: memory} }

type memo[K comparable, V any] struct {
	mu    sync.RWMutex
	known map[K]V
}

// get keeps only what was read without an error.
func (m *memo[K, V]) get(r *Reader, key K, read func() V) V {
	m.mu.RLock()
	value, ok := m.known[key]
	m.mu.RUnlock()
	if ok {
		return value
	}
	if value = read(); r.Err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.known == nil {
			m.known = map[K]V{}
		}
		m.known[key] = value
	}
	return value
}

// A Reader is one goroutine's cursor over a view. Its error is sticky.
type Reader struct {
	process.Reader
	*Python
	view *View
}

// Reader returns a new cursor.
func (v *View) Reader() *Reader { return &Reader{process.Reader{Memory: v.Memory}, v.Python, v} }

func (r *Reader) failf(format string, args ...any) {
	if r.Err == nil {
		r.Err = fmt.Errorf(format, args...)
	}
}

// count reads a length.
func (r *Reader) count(at process.Addr) int {
	n := r.U64(at)
	if n > mostItems {
		r.failf("the length at %v is %d, which is more than sonde reads", at, int64(n))
		return 0
	}
	return int(n)
}

// prefetch saves a system call for each of many objects.
func (r *Reader) prefetch(objects []Object, size process.Addr) {
	if cache, ok := r.Memory.(*process.Cache); ok {
		ranges := make([]process.Range, len(objects))
		for i, o := range objects {
			ranges[i] = process.Range{Start: o, End: o + size}
		}
		cache.Prefetch(ranges...)
	}
}

// A Family is a built-in type together with its subclasses: one of the Py_TPFLAGS_*_SUBCLASS.
type Family uint64

// The families.
const (
	Int Family = 1 << (24 + iota)
	List
	Tuple
	Bytes
	Str
	Dict
	Exception
	Class
)

// More of tp_flags.
const (
	inlineValues = 1 << 2
	managedDict  = 1 << 4
	heapType     = 1 << 9
)

// A Type is a class.
type Type struct {
	Addr Object
	// Name has the module only if the class is written in C, as in "_thread.RLock".
	Name  string
	flags uint64
}

// Is reports whether the type is of a family.
func (t *Type) Is(f Family) bool { return t.flags&uint64(f) != 0 }

var noType Type

// TypeOf returns an object's type, which has no name if the object is 0 or unreadable.
func (r *Reader) TypeOf(o Object) *Type {
	if o == 0 {
		return &noType
	}
	return r.typeAt(r.Pointer(o + r.Object.Type))
}

func (r *Reader) typeAt(addr Object) *Type {
	return r.view.types.get(r, addr, func() *Type {
		const longestName = 1000
		if meta := r.Pointer(addr + r.Object.Type); r.U64(meta+r.Type.Flags)&uint64(Class) == 0 {
			r.failf("%v is not a type", addr)
			return &noType
		}
		return &Type{addr, r.CString(r.Pointer(addr+r.Type.Name), longestName), r.U64(addr + r.Type.Flags)}
	})
}

// IsA reports whether an object's class, or one that it has its layout from, has a name.
func (r *Reader) IsA(o Object, name string) bool {
	const deepest = 32
	t := r.TypeOf(o)
	for range deepest {
		if t.Name == name || t.Addr == 0 {
			break
		}
		base := r.Pointer(t.Addr + r.Type.Base)
		if base == 0 {
			break
		}
		t = r.typeAt(base)
	}
	return t.Name == name
}

// longestText bounds a name or a path.
const longestText = 4096

// Text returns a str, or "" for any other object.
func (r *Reader) Text(o Object) string {
	text, _ := r.text(o, longestText)
	return text
}

// text returns at most so many characters of a str, and how many it has.
func (r *Reader) text(o Object, most int) (string, int) {
	if !r.TypeOf(o).Is(Str) {
		return "", 0
	}
	const compact, ascii = 1 << 3, 1 << 4
	state := r.U16(o+r.Str.KindBit/8) >> (r.Str.KindBit % 8)
	width, length := int(state&7), int(r.U64(o+r.Str.Length))
	n, data := min(length, most), o+r.Str.CompactData
	switch {
	case width != 1 && width != 2 && width != 4:
		r.failf("the string at %v is damaged", o)
		return "", 0
	case state&compact == 0:
		data = r.Pointer(data)
	case state&ascii != 0:
		return string(r.Bytes(o+r.Str.ASCIIData, n)), length
	}
	var text []byte
	for units := r.Bytes(data, n*width); len(units) >= width; units = units[width:] {
		var unit [4]byte
		copy(unit[:], units[:width])
		text = utf8.AppendRune(text, rune(binary.LittleEndian.Uint32(unit[:])))
	}
	return string(text), length
}

// bytes returns the content of a bytes object.
func (r *Reader) bytes(o Object) []byte {
	if !r.TypeOf(o).Is(Bytes) {
		r.failf("%v is not a bytes object", o)
	}
	return r.Bytes(o+r.BytesData, r.count(o+r.Object.Length))
}

// digitBits is how many bits each digit of an int has.
const digitBits = 30

// digits returns how many digits an int has, and its sign.
func (r *Reader) digits(o Object) (n int64, negative bool) {
	if r.IntTag != 0 {
		const signBits, isNegative, flagBits = 3, 2, 3
		tag := r.U64(o + r.IntTag)
		return int64(tag >> flagBits), tag&signBits == isNegative
	}
	n = int64(r.U64(o + r.Object.Length))
	return max(n, -n), n < 0
}

// Uint returns the low 64 bits of an int's magnitude, or 0 for any other object.
func (r *Reader) Uint(o Object) (value uint64) {
	if r.TypeOf(o).Is(Int) {
		n, _ := r.digits(o)
		for i := range min(n, 3) {
			value |= uint64(r.U32(o+r.IntDigits+4*process.Addr(i))) << (digitBits * i)
		}
	}
	return value
}

// Elements yields those of a tuple, a list or a set, and nothing for any other object.
func (r *Reader) Elements(o Object) iter.Seq[Object] {
	return func(yield func(Object) bool) {
		var at, stride process.Addr
		var n int
		switch t := r.TypeOf(o); {
		case t.Is(Tuple):
			at, stride, n = o+r.TupleItems, 8, r.count(o+r.Object.Length)
		case t.Is(List):
			at, stride, n = r.Pointer(o+r.ListItems), 8, r.count(o+r.Object.Length)
		case t.Name == "set" || t.Name == "frozenset":
			at, stride, n = r.Pointer(o+r.Set.Table), 16, r.count(o+r.Set.Mask)+1
		}
		const removed = 1<<64 - 1 // as a hash
		for ; n > 0 && r.Err == nil; n, at = n-1, at+stride {
			if e := r.Pointer(at); e != 0 && (stride == 8 || r.U64(at+8) != removed) && !yield(e) {
				return
			}
		}
	}
}

// referent returns the first field of an object: what a weak reference, a cell or a wrapper refers to.
func (r *Reader) referent(o Object) Object { return r.Pointer(o + r.Object.Size) }

// With returns a cursor that reads through other memory, and shares what the view has decoded.
func (v *View) With(memory process.Memory) *Reader {
	return &Reader{process.Reader{Memory: memory}, v.Python, v}
}

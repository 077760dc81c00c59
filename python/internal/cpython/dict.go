package cpython

import (
	"iter"

	"github.com/sonde-tools/sonde/process"
)

// Items yields the keys and values of a dict, and nothing for any other object.
func (r *Reader) Items(dict Object) iter.Seq2[Object, Object] {
	if !r.TypeOf(dict).Is(Dict) {
		return noItems
	}
	return r.entries(r.Pointer(dict+r.Dict.Keys), r.Pointer(dict+r.Dict.Values))
}

func noItems(func(Object, Object) bool) {}

// entries reads a PyDictKeysObject. A split table has its values elsewhere.
func (r *Reader) entries(keys, values process.Addr) iter.Seq2[Object, Object] {
	return func(yield func(Object, Object) bool) {
		at, n := keys+r.Keys.Indices+r.indexBytes(keys), r.count(keys+r.Keys.Entries)
		stride := process.Addr(16)
		if hasHashes := r.Keys.Kind == 0 || r.U8(keys+r.Keys.Kind) == 0; hasHashes {
			at, stride = at+8, 24
		}
		if values != 0 && r.Values.Valid != 0 {
			n = min(n, int(r.U8(values+r.Values.Capacity)))
		}
		for i := process.Addr(0); i < process.Addr(n) && r.Err == nil; i++ {
			valueAt := at + i*stride + 8
			if values != 0 {
				valueAt = values + r.Values.Items + 8*i
			}
			if value := r.Pointer(valueAt); value != 0 && !yield(r.Pointer(at+i*stride), value) {
				return
			}
		}
	}
}

func (r *Reader) indexBytes(keys process.Addr) process.Addr {
	if r.Keys.Size == 0 {
		return 1 << r.U8(keys+r.Keys.Log2IndexBytes)
	}
	switch slots := r.Pointer(keys + r.Keys.Size); {
	case slots <= 0xff:
		return slots
	case slots <= 0xffff:
		return 2 * slots
	default:
		return 4 * slots
	}
}

// Item returns what a dict has for a str, or 0.
func (r *Reader) Item(dict Object, key string) Object { return r.find(r.Items(dict), key) }

// Attr returns an attribute that an object has of its own, or 0.
func (r *Reader) Attr(o Object, name string) Object { return r.find(r.Attrs(o), name) }

func (r *Reader) find(items iter.Seq2[Object, Object], name string) Object {
	for key, value := range items {
		if r.U64(key+r.Str.Length) == uint64(len(name)) && r.Text(key) == name {
			return value
		}
	}
	return 0
}

// Attrs yields the names and values in an object's __dict__, which from 3.11 is made only on demand.
func (r *Reader) Attrs(o Object) iter.Seq2[Object, Object] {
	t := r.TypeOf(o)
	if t.Addr == 0 {
		return noItems
	}
	var dict Object
	var values process.Addr
	const word = 8
	switch minor := r.Version.Minor(); {
	case minor < 11 || t.flags&managedDict == 0:
		if offset := r.Pointer(t.Addr + r.Type.DictOffset); int64(offset) > 0 {
			dict = r.Pointer(o + offset)
		}
	case minor == 11:
		dict, values = r.Pointer(o-3*word), r.Pointer(o-4*word)
	case minor == 12:
		if dict = r.Pointer(o - 3*word); dict&1 != 0 {
			values = dict + 1
		}
	default:
		if inline := o + r.Pointer(t.Addr+r.Type.Size); t.flags&inlineValues != 0 && r.U8(inline+r.Values.Valid) != 0 {
			values = inline
		} else if r.FreeThreaded {
			dict = r.Pointer(o - word)
		} else {
			dict = r.Pointer(o - 3*word)
		}
	}
	if values != 0 {
		return r.entries(r.Pointer(t.Addr+r.Type.CachedKeys), values)
	}
	return r.Items(dict)
}

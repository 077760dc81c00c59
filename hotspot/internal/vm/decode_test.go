package vm

import (
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/sonde-tools/sonde/hotspot/typedb"
	"github.com/sonde-tools/sonde/process"
)

// readerOf reads memory that starts at address zero.
func readerOf(release int, memory []byte) *Reader {
	v := &VM{DB: &typedb.DB{}, Release: release}
	v.code = codeLayout{LocationShift: 5, LocationType: 15, LocationWhere: 16, LocationNarrow: 9, MapTypeBits: 2, MapNarrow: 1, MapSaved: 2, MapDerived: 3}
	return &Reader{VM: v, cursor: process.Reader{Memory: process.Copy(0, memory)}}
}

// appendUnsigned5 writes a number as unsigned5.hpp describes.
func appendUnsigned5(dst []byte, n, excess uint32) []byte {
	low := 192 - excess
	for i := 0; n >= low && i < 4; i++ {
		dst, n = append(dst, byte(excess+low+(n-low)%64)), (n-low)/64
	}
	return append(dst, byte(excess+n))
}

func TestCompressedIntegers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := &VM{Release: rapid.SampledFrom([]int{8, 21}).Draw(t, "release")}
		unsigned, signed := rapid.Uint32().Draw(t, "unsigned"), rapid.Int32().Draw(t, "signed")
		data := appendUnsigned5(appendUnsigned5(nil, unsigned, v.streamExcess()), uint32(signed<<1^signed>>31), v.streamExcess())
		if s := v.stream("", data, 0); s.uint() != unsigned || s.int() != signed || s.Len() != 0 || s.Err() != nil {
			t.Fatalf("% x does not decode", data)
		}
	})
}

func TestModifiedUTF8(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.String().Draw(t, "text")
		var data []byte
		for _, unit := range utf16.Encode([]rune(want)) {
			switch {
			case unit != 0 && unit < 0x80:
				data = append(data, byte(unit))
			case unit < 0x800:
				data = append(data, 0xc0|byte(unit>>6), 0x80|byte(unit&0x3f))
			default:
				data = append(data, 0xe0|byte(unit>>12), 0x80|byte(unit>>6&0x3f), 0x80|byte(unit&0x3f))
			}
		}
		if got := fromModifiedUTF8(data); got != want {
			t.Fatalf("got %q", got)
		}
	})
}

func TestNames(t *testing.T) {
	m := Method{Descriptor: "(I[[JLjava/util/Map$Entry;[Lp/A$$Lambda+0x10;)V"}
	if got, want := m.Signature(), "(int, long[][], java.util.Map$Entry, p.A$$Lambda/0x10[])"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestListThatLoops(t *testing.T) {
	r := readerOf(21, nil)
	visits := 0
	err := r.Try(func() {
		for range r.chain("list", 1, func(n process.Addr) process.Addr { return max(n%100+1, 7) }) {
			visits++
		}
	})
	if err == nil || visits > 400 {
		t.Errorf("%d visits, and then %v", visits, err)
	}
}

// FuzzTables decodes the same bytes as each of the tables that a method has.
func FuzzTables(f *testing.F) {
	f.Add([]byte{1, 1, 2, 3, 4, 5, 3, 6, 2, 1, 3, 2, 2, 9, 0xff, 200, 7, 0}, true)
	f.Add([]byte{0x02, 0xf8, 1, 0, 2, 0, 0x10, 0x20, 0x05, 0xf0, 0x08, 0x10}, false)
	f.Fuzz(func(t *testing.T, data []byte, modern bool) {
		data = data[:min(len(data), largeRead)]
		release, size := 8, process.Addr(len(data))
		if modern {
			release = 25
		}
		r := readerOf(release, data)
		b := &Blob{NMethod: &NMethod{scopeRange: process.Range{Start: 0, End: size}, Relocations: process.Range{Start: 0, End: size}}}
		for _, decode := range []func() int{
			func() int { return len(r.Scopes(b, PCDesc{Scope: 1})) - maxInlining - 1 },
			func() int { return len(r.ValueList(b, 1)) },
			func() int { return len(r.Monitors(b, 1)) },
			func() int { return len(r.Values(OopMap{count: uint64(size / 2), data: data})) },
			func() int { return len(r.Relocations(b)) },
			func() int { return len(r.readLines(0, size)) },
			func() int { return len(fromModifiedUTF8(data)) / 3 },
			func() int { return len((&Method{Descriptor: string(data)}).Signature()) / 12 },
		} {
			_ = r.Try(func() {
				if n := decode(); n > len(data) {
					t.Errorf("%d items from %d bytes", n, len(data))
				}
			})
		}
	})
}

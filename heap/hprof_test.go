package heap

import (
	"encoding/binary"
	"fmt"
	"testing"
)

// smallDump has a class Box with a static field and a field next, two boxes, and an array that is garbage.
func smallDump() []byte {
	pack := func(values ...any) (data []byte) {
		for _, v := range values {
			if n, isID := v.(int); isID {
				v = uint64(n)
			}
			data, _ = binary.Append(data, binary.BigEndian, v)
		}
		return data
	}
	record := func(tag byte, values ...any) []byte {
		body := pack(values...)
		return pack(tag, uint32(0), uint32(len(body)), body)
	}
	const class, first, second, array = 0x1000, 0x2000, 0x2010, 0x2020
	none, one := uint32(0), uint16(1)
	return pack([]byte("JAVA PROFILE 1.0.2\x00"), uint32(8), 0,
		record(1, 1, []byte("Box")), record(1, 2, []byte("first")), record(1, 3, []byte("next")), record(2, uint32(1), class, none, 1),
		record(0x1c,
			byte(0x20), class, none, 0, 0, 0, 0, 0, 0, none, uint16(0), one, 2, byte(2), first, one, 3, byte(2),
			byte(0x21), first, none, class, uint32(8), second,
			byte(0x21), second, none, class, uint32(8), 0,
			byte(0x23), array, none, uint32(3), byte(8), []byte("abc"),
			byte(0x05), class),
		record(0x2c))
}

func analyzeDump(t *testing.T, data []byte) (*Report, error) {
	g, err := ReadHPROF(data, nil, &Request{Context: t.Context(), Object: 0x2000})
	if err != nil {
		return nil, err
	}
	return Analyze(t.Context(), g, Options{Tree: true})
}

func TestSmallDump(t *testing.T) {
	r, err := analyzeDump(t, smallDump())
	if err != nil {
		t.Fatal(err)
	}
	o := r.Owners[0]
	if got, want := fmt.Sprint(o.Class, o.Path, o.Retained, r.UnreachableBytes, r.Warnings), "Box[static Box.first] 32 24 []"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzHPROF(f *testing.F) {
	f.Add(smallDump())
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := analyzeDump(t, data); err == nil && len(r.Owners) > 0 && r.Owners[0].Retained > r.Bytes {
			t.Errorf("an owner retains %d of %d bytes", r.Owners[0].Retained, r.Bytes)
		}
	})
}

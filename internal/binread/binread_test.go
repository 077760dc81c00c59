package binread

import (
	"encoding/binary"
	"testing"

	"pgregory.net/rapid"
)

func TestNumbersRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value, size := rapid.Int64().Draw(t, "value"), rapid.IntRange(1, 8).Draw(t, "size")
		data := binary.AppendUvarint(nil, uint64(value))
		for rest, more := value, true; more; {
			low := byte(rest & 0x7f)
			rest >>= 7
			if more = rest != -int64(low>>6); more {
				low |= 0x80
			}
			data = append(data, low)
		}
		data = append(data, binary.LittleEndian.AppendUint64(nil, uint64(value))[:size]...)
		r := New("test", data)
		unused := 64 - 8*size
		if r.ULEB() != uint64(value) || r.SLEB() != value || r.Int(size) != value<<unused>>unused || r.Len() != 0 || r.Err() != nil {
			t.Fatalf("%x does not read as %d: %v", data, value, r.Err())
		}
	})
}

func TestFirstFaultSticks(t *testing.T) {
	r := New("file", []byte{1, 2, 3, 4, 5})
	r.U16()
	sub := r.Sub(3)
	sub.U32()
	sub.Seek(0)
	if want := "file: at offset 0x2: expected 4 more bytes, found 3 (truncated or corrupt)"; sub.U8() != 0 || sub.Err().Error() != want {
		t.Errorf("got %v, want %s", sub.Err(), want)
	}
	if r := New("file", make([]byte, 16)); r.Count(1<<60, 16) != 0 || r.Err() == nil {
		t.Error("a count that cannot fit was believed")
	}
}

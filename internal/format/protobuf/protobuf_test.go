package protobuf

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestWhatIsWrittenIsRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list, signed := rapid.SliceOf(rapid.Uint64()).Draw(t, "list"), rapid.Int64().Draw(t, "signed")
		text := rapid.StringN(0, 300, -1).Draw(t, "text")
		var e Encoder
		outer := e.Begin(1)
		e.Text(2, text)
		inner := e.Begin(3)
		for _, n := range list {
			e.Element(n)
		}
		e.End(inner)
		e.Signed(4, signed)
		e.End(outer)

		var err error
		var gotText string
		var gotList []uint64
		var gotSigned int64
		for d := (Decoder{Rest: e.Data, Err: &err}); d.Next(); {
			for m := d.Message(); m.Next(); {
				switch m.Field {
				case 2:
					gotText = string(m.Bytes)
				case 3:
					gotList = slices.Collect(m.Numbers())
				case 4:
					gotSigned = m.Signed()
				}
			}
		}
		if err != nil || gotText != text || !slices.Equal(gotList, list) || gotSigned != signed {
			t.Fatalf("got %q, %d, %d, %v", gotText, gotList, gotSigned, err)
		}
		cut := Decoder{Rest: e.Data[:rapid.IntRange(1, len(e.Data)-1).Draw(t, "cut")], Err: &err}
		if cut.Next() || !errors.Is(err, ErrMalformed) {
			t.Fatalf("a message that was cut short gives %v", err)
		}
	})
}

func TestFixedWidths(t *testing.T) {
	var err error
	var got []uint64
	for d := (Decoder{Rest: []byte("\x0d\x01\x02\x00\x00\x11\x03\x00\x00\x00\x00\x00\x00\x80\x18\x96\x01"), Err: &err}); d.Next(); {
		got = append(got, d.Field, d.Number)
	}
	if want := []uint64{1, 0x201, 2, 1<<63 | 3, 3, 150}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %d, %v", got, err)
	}
}

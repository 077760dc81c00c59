package compressed

import (
	"testing"

	"github.com/sonde-tools/sonde/internal/binread"
)

// The values are the limits of each length.
func TestIntegers(t *testing.T) {
	for encoded, want := range map[string]struct {
		unsigned uint32
		signed   int32
	}{
		"\x7e": {0x7e, 63}, "\x01": {1, -64}, "\x7f": {0x7f, -1}, "\x80\x80": {0x80, 64}, "\x80\x01": {1, -8192},
		"\xc0\x00\x40\x00": {0x4000, 8192}, "\xdf\xff\xff\xfe": {0x1ffffffe, 1<<28 - 1}, "\xc0\x00\x00\x01": {1, -1 << 28},
	} {
		a, b := binread.New("test", []byte(encoded)), binread.New("test", []byte(encoded))
		if unsigned, signed := Uint(&a), Int(&b); unsigned != want.unsigned || signed != want.signed || a.Len() != 0 {
			t.Errorf("% x: got %#x and %d, want %+v", encoded, unsigned, signed, want)
		}
	}
	for _, encoded := range []string{"", "\x80", "\xc0\x00\x00", "\xe0\x00\x00\x00"} {
		in := binread.New("test", []byte(encoded))
		if Uint(&in); in.Err() == nil {
			t.Errorf("% x passed for an integer", encoded)
		}
	}
}

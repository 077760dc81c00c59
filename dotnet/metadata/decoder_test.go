package metadata

import (
	"strings"
	"testing"
)

func TestSignatureFaultsNameTheirPlace(t *testing.T) {
	for blob, want := range map[string]string{
		"":                 "at offset 0x0: expected 1 more bytes",
		"\x00\x02\x01\x08": "at offset 0x4: expected 1 more bytes",
		"\x00\x80":         "at offset 0x2: expected 1 more bytes",
		"\x00\xc0\x00":     "at offset 0x3: expected 1 more bytes",
		"\x00\xff\x01":     "at offset 0x2: 0xff starts no compressed integer",
		"\x06\x17\x08":     "at offset 0x2: 0x17 is no element type",
		"\x06\x12\x80\x05": "at offset 0x4: 0x5 names no type",
	} {
		b := newBuilder()
		token := b.add(StandAloneSig, []byte(blob))
		r, err := Parse(b.bytes())
		if err != nil {
			t.Fatal(err)
		}
		if _, err := r.Signature(nil, token); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", blob, err, want)
		}
	}
}

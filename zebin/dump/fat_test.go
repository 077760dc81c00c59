package dump

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/internal/fat"
)

func TestFatBinary(t *testing.T) {
	original, dir := testbed.Zebin(t, "saxpy", "tgllp,dg1,acm-g10"), t.TempDir()
	if _, err := Unpack(t.Context(), original, dir, Options{Raw: true}); err != nil {
		t.Fatal(err)
	}
	if packed, _, err := Pack(t.Context(), dir, Options{}); err != nil || !bytes.Equal(packed, original) {
		t.Fatalf("with no edit, the bytes differ (%v)", err)
	}
	before, _ := fat.Members(original)
	for length := range 9 {
		options := strings.Repeat("x", 100+length)
		testbed.Write(t, filepath.Join(dir, before[0].File), ".misc.buildOptions", options)
		packed, _, err := Pack(t.Context(), dir, Options{})
		after, otherErr := fat.Members(packed)
		if err != nil || otherErr != nil || len(after) != len(before) {
			t.Fatalf("got %d members of %d (%v, %v)", len(after), len(before), err, otherErr)
		}
		if f, err := zebin.Parse(after[0].Data); err != nil || string(f.Section(".misc.buildOptions").Data) != options {
			t.Errorf("the edit is lost (%v)", err)
		}
		for i, m := range after[1:] {
			if was := before[i+1]; !bytes.Equal(m.Data, was.Data) || m.Header%8 != was.Header%8 {
				t.Errorf("%s changed, or moved from %d to %d", m.Name, was.Header, m.Header)
			}
		}
	}
	if err := os.Remove(filepath.Join(dir, before[1].File, ".ze_info")); err != nil {
		t.Fatal(err)
	}
	_, _, err := Pack(t.Context(), dir, Options{})
	if problems, _ := errors.AsType[Problems](err); len(problems) == 0 || !strings.Contains(problems[0].File, before[1].File) {
		t.Errorf("got %v, want a problem in %s", err, before[1].File)
	}
}

func FuzzFatIndex(f *testing.F) {
	f.Add([]byte(`{"version": 1, "members": [{"folder": "a", "header": 8, "offset": 68, "size": 3}], "rest": "ITxhcmNoPgog` + strings.Repeat("ICAg", 20) + `"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if x, err := parseFatIndex(data); err == nil {
			if joined, _ := x.join(make([][]byte, len(x.Members))); len(joined) < len(x.Rest) {
				t.Errorf("%d bytes became %d", len(x.Rest), len(joined))
			}
		}
	})
}

package process_test

import (
	"bytes"
	"errors"
	"testing"

	"pgregory.net/rapid"

	"github.com/sonde-tools/sonde/process"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scraps is memory that gives a few bytes at a time.
type scraps struct {
	process.Memory
	size int
}

func (s scraps) View(addr process.Addr) ([]byte, error) {
	view, err := s.Memory.View(addr)
	return view[:min(len(view), s.size)], err
}

func TestReaderJoinsViews(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const base = 0x1000
		data := rapid.SliceOfN(rapid.ByteRange(0, 9), 1, 64).Draw(t, "data")
		memory := scraps{process.Copy(base, data), rapid.IntRange(1, 70).Draw(t, "size")}
		at, n := rapid.IntRange(0, len(data)-1).Draw(t, "at"), rapid.IntRange(1, 70).Draw(t, "n")

		r := process.Reader{Memory: memory}
		got := r.Bytes(base+process.Addr(at), n)
		if unreadable, ok := errors.AsType[*process.UnreadableError](r.Err); at+n > len(data) {
			if !ok || unreadable.Addr != base+process.Addr(len(data)) || r.U8(base) != 0 {
				t.Fatalf("reading past the end gave %v", r.Err)
			}
		} else if !bytes.Equal(got, data[at:at+n]) {
			t.Fatalf("got %v, %v", got, r.Err)
		}

		r = process.Reader{Memory: memory}
		text := r.CString(base+process.Addr(at), n)
		if end := bytes.IndexByte(data[at:], 0); (end >= 0 && end <= n) != (r.Err == nil) || r.Err == nil && text != string(data[at:at+end]) {
			t.Fatalf("got the string %q, %v", text, r.Err)
		}
	})
}

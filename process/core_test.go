package process_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/process"
)

// tinyCore makes an x86-64 core by hand: one thread that faulted in generated
// code, whose frame pointer leads to one caller.
func tinyCore() []byte {
	le := binary.LittleEndian
	words := func(values ...uint64) (out []byte) {
		for _, v := range values {
			out = le.AppendUint64(out, v)
		}
		return out
	}
	note := func(kind uint64, data []byte) []byte {
		return slices.Concat(words(5|uint64(len(data))<<32, kind)[:12], []byte("CORE\x00\x00\x00\x00"), data)
	}
	status := make([]byte, 336)
	status[12], status[32] = 11, 42
	for word, value := range map[int]uint64{4: 0x2010, 15: 1<<64 - 1, 16: 0x1004, 19: 0x2000} { // rbp, orig_rax, rip, rsp
		le.PutUint64(status[112+8*word:], value)
	}
	notes := slices.Concat(note(1, status), note(0x53494749, words(11, 1, 0xbad)), note(6, words(9, 0x1000, 25, 0x2020)),
		note(0x46494c45, append(words(1, 4096, 0x3000, 0x4000, 0), "/no/file"+"\x00\x00\x00\x00"...)))
	text := append([]byte{0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3}, make([]byte, 24)...)
	stack := words(0, 0, 0, 0x1006, 0, 0)
	const headers = 64 + 3*56
	n := uint64(len(notes))
	return slices.Concat([]byte("\x7fELF\x02\x01\x01\x00"), words(0, 4|62<<16|1<<32, 0, 64, 0, 64<<32|56<<48, 3),
		words(4, headers, 0, 0, n, 0, 4),
		words(1|5<<32, headers+n, 0x1000, 0, 32, 32, 1),
		words(1|6<<32, headers+n+32, 0x2000, 0, 48, 48, 1),
		notes, text, stack)
}

func TestCoreOpensAnywhere(t *testing.T) {
	path := filepath.Join(t.TempDir(), "core")
	check(t, os.WriteFile(path, tinyCore(), 0o600))
	dumps, err := sonde.Stacks(t.Context(), path, sonde.Options{}, sonde.StackOptions{})
	check(t, err)
	thread := dumps[0].Threads[0]
	if !process.IsCore(path) || thread.TID != 42 || thread.Signal.Addr != 0xbad || len(thread.Frames) != 2 || thread.Frames[1].PC.Addr() != 0x1006 {
		t.Errorf("got %+v", thread)
	}
}

func FuzzCore(f *testing.F) {
	f.Add(tinyCore())
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		path := filepath.Join(dir, "core")
		check(t, os.WriteFile(path, data, 0o600))
		dumps, err := sonde.Stacks(t.Context(), path, sonde.Options{Sysroot: dir}, sonde.StackOptions{})
		if err == nil && len(dumps[0].Threads) == 0 {
			t.Fatal("a core without threads opened")
		}
	})
}

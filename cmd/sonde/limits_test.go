//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/zebin"
)

// grow makes a file longer, with a hole.
func grow(t *testing.T, path string, size int64) {
	if err := os.Truncate(path, size); err != nil {
		t.Fatal(err)
	}
}

// bomb returns a zstd frame of 3 GiB of zeros, which states that size or does not.
func bomb(stated bool) []byte {
	const size, block, lastBit, runBit, window1MB = 3 << 30, 128 << 10, 1, 2, 10 << 3
	frame := []byte{0x28, 0xb5, 0x2f, 0xfd, 0, window1MB}
	if stated {
		frame = binary.LittleEndian.AppendUint64(frame, size)
		frame[4] = 0xc0
	}
	for range size / block {
		frame = binary.LittleEndian.AppendUint32(frame, block<<3|runBit)
	}
	frame[len(frame)-4] |= lastBit
	return frame
}

func snapshotOf(index []byte) string {
	file := binary.LittleEndian.AppendUint32(append([]byte("\x89sonde snapshot\n\x01\x00\x00\x00"), index...), uint32(len(index)))
	return string(binary.LittleEndian.AppendUint32(file, crc32.ChecksumIEEE(file)))
}

func application(t *testing.T, dir, config string) {
	testbed.Write(t, dir, "A.dll", string(testbed.Read(t, filepath.Join(testbed.NeedDotnet(t, 10).Framework, "System.Buffers.dll"))))
	testbed.Write(t, dir, "A.runtimeconfig.json", config)
}

var underRace bool

// TestPastEachLimit takes the rows of docs/limits.md that no unit test does, under a cap of 1 GB.
func TestPastEachLimit(t *testing.T) {
	if underRace {
		testbed.Inapplicable(t, "the race detector's own memory is past the cap")
	}
	deepStack := func(t *testing.T, dir string) {
		source := testbed.Write(t, dir, "deep.c", `#include <stdio.h>
			#include <unistd.h>
			void f(long n) { if (n) f(n - 1); else { puts("ready"); fflush(stdout); pause(); } }
			int main(void) { f(1500000); }`)
		p := testbed.Start(t, "sh", "-c", `ulimit -s 200000 && exec "$0"`, testbed.Compile(t, "gcc", "deep", source))
		testbed.Write(t, dir, "pid", p.Settle().Arg())
	}
	for _, c := range []struct {
		name, command, want string
		prepare             func(t *testing.T, dir string)
	}{
		{"frames", "stack $(cat pid)", "more than 1048576 frames", deepStack},
		{"frames in JSON", "stack --json $(cat pid) | tr , '\\n' | grep truncated", "more than 1048576 frames", deepStack},
		{"a core's window", "stack core", "window size exceeded", func(t *testing.T, dir string) {
			const window2GB = 21 << 3
			frame := bomb(false)
			frame[5] = window2GB
			testbed.Write(t, dir, "core", string(frame))
		}},
		{"reading a snapshot", "funcs s", "limit of 2 GiB", func(t *testing.T, dir string) { testbed.Write(t, dir, "s", snapshotOf(bomb(true))) }},
		{"a snapshot that hides its size", "funcs s", zstd.ErrDecoderSizeExceeded.Error(), func(t *testing.T, dir string) {
			testbed.Write(t, dir, "s", snapshotOf(bomb(false)))
		}},
		{"writing a snapshot", "snapshot in -o s", "large: a function, a file or", func(t *testing.T, dir string) {
			grow(t, testbed.Write(t, dir, "in/large", ""), 3<<30)
		}},
		{"a snapshot's depth", "snapshot ./0 -o s", "limit of 64", func(t *testing.T, dir string) {
			inner := filepath.Dir(testbed.Write(t, t.TempDir(), "file", "text"))
			for i := range 66 {
				outer := filepath.Join(dir, fmt.Sprint(65-i))
				if err := errors.Join(os.Mkdir(outer, 0o777), os.Symlink(inner, filepath.Join(outer, "link"))); err != nil {
					t.Fatal(err)
				}
				inner = outer
			}
		}},
		{"a zebin's size", "zebin unpack z -o out", "limit of 512 MiB", func(t *testing.T, dir string) {
			grow(t, testbed.Write(t, dir, "z", string(testbed.StoredZebin(t, "saxpy.tgllp"))), 2<<30)
		}},
		{"a dump's file", "zebin pack dump -o out", "limit of 1 GiB", func(t *testing.T, dir string) {
			testbed.Run(t, "sonde", "zebin", "unpack", "--raw", testbed.Write(t, dir, "z", string(testbed.StoredZebin(t, "saxpy.tgllp"))), "-o", filepath.Join(dir, "dump"))
			grow(t, filepath.Join(dir, "dump", ".spv"), 2<<30)
		}},
		{"the depth of .ze_info", "zebin info z", "deep", func(t *testing.T, dir string) {
			f, err := zebin.Parse(testbed.StoredZebin(t, "saxpy.tgllp"))
			if err != nil {
				t.Fatal(err)
			}
			info := f.SectionOfType(zebin.SectionZeInfo)
			info.Data = nil
			for depth := range 5000 {
				info.Data = fmt.Appendf(info.Data, "%*sa:\n", depth, "")
			}
			data, err := f.Bytes()
			if testbed.Write(t, dir, "z", string(data)); err != nil {
				t.Fatal(err)
			}
		}},
		{"JSON's size", "dotnet check .", "limit of 32 MiB", func(t *testing.T, dir string) {
			application(t, dir, "{}")
			grow(t, filepath.Join(dir, "A.runtimeconfig.json"), 2<<30)
		}},
		{"JSON's depth", "dotnet check .", "limit of 1000 levels", func(t *testing.T, dir string) { application(t, dir, "//\n"+strings.Repeat("[", 20<<20)) }},
		{"stacks of a trace", "trace f --stacks 100001 -- true", "from 0 to 100000", func(t *testing.T, _ string) { testbed.NeedTracing(t) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			c.prepare(t, dir)
			cmd := exec.Command("sh", "-c", "ulimit -d 1048576 && sonde "+c.command)
			cmd.Dir = dir
			out, _ := cmd.CombinedOutput()
			if !bytes.Contains(out, []byte(c.want)) || bytes.Contains(out, []byte("goroutine ")) {
				t.Errorf("want %q, got %.600s", c.want, out)
			}
		})
	}
}

// Package capture stores the little that a walk reads of a real process, so that
// a runtime's walker can be tested and fuzzed where only Go is installed.
//
// A capture is a core and its mapped files, in which every block that the walk
// does not depend on is zero. It is replayed as an ordinary core with a sysroot.
// When a walker comes to read more, record it again:
//
//	go test ./PACKAGE -run TestCapture -record
package capture

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
)

var recording = flag.Bool("record", false, "record the stored captures again, from running workloads")

// A Capture is a stored capture, unpacked for one test.
type Capture struct {
	// Core and Sysroot are what process.OpenCore and sonde.Open take.
	Core, Sysroot string

	t     testing.TB
	dir   string
	files []*file
}

// A file is zero but for its runs.
type file struct {
	Name string // "core", or a path under "root"
	Size int64
	Runs []run // in order

	pinned []block // not to be dropped while recording
}

type run struct {
	Offset int64
	Data   []byte
}

// Open unpacks testdata/NAME.capture. Under the flag -record it first makes that
// file from what record returns; a nil record leaves that to another test.
func Open(t testing.TB, name string, record func() Recording) *Capture {
	t.Helper()
	path := filepath.Join("testdata", name+".capture")
	if *recording && record != nil {
		packed := record().pack(t)
		check(t, os.MkdirAll("testdata", 0o777))
		check(t, os.WriteFile(path, packed, 0o666))
	}
	return unpack(t, decode(t, testbed.Read(t, path)))
}

// Target opens the capture, until the test ends.
func (c *Capture) Target() *process.Target {
	c.t.Helper()
	target, err := c.open()
	check(c.t, err)
	c.t.Cleanup(func() { target.Close() })
	return target
}

func (c *Capture) open() (*process.Target, error) {
	return process.OpenCore(c.Core, process.CoreOptions{Sysroot: c.Sysroot})
}

// Fuzz calls walk on the stored capture with a few of its bytes changed. The walk
// may fail in any way but by a panic or a hang, and must close what it opens.
func Fuzz(f *testing.F, name string, walk func(*Capture)) {
	type place struct {
		file   *file
		offset int64
		was    byte
	}
	c := Open(f, name, nil)
	var places []place
	for _, file := range c.files {
		for _, r := range file.Runs {
			for i, b := range r.Data {
				places = append(places, place{file, r.Offset + int64(i), b})
			}
		}
	}
	const editSize, seeds, editsInSeed = 5, 20, 16 // an edit is the index of a place, and its new byte
	random := rand.NewChaCha8([32]byte{})
	for range seeds {
		seed := make([]byte, editSize*editsInSeed)
		_, _ = random.Read(seed)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, edits []byte) {
		c := *c
		c.t = t
		for ; len(edits) >= editSize; edits = edits[editSize:] {
			p := places[binary.LittleEndian.Uint32(edits)%uint32(len(places))]
			c.write(p.file, run{p.offset, edits[4:5]})
			defer c.write(p.file, run{p.offset, []byte{p.was}})
		}
		walk(&c)
	})
}

func unpack(t testing.TB, files []*file) *Capture {
	dir := t.TempDir()
	c := &Capture{Core: filepath.Join(dir, "core"), Sysroot: filepath.Join(dir, "root"), t: t, dir: dir, files: files}
	check(t, os.Mkdir(c.Sysroot, 0o777))
	for _, f := range files {
		check(t, os.Truncate(testbed.Write(t, dir, f.Name, ""), f.Size))
		c.write(f, f.Runs...)
	}
	return c
}

// write puts runs into the unpacked copy of a file.
func (c *Capture) write(f *file, runs ...run) {
	path := filepath.Join(c.dir, f.Name)
	out, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(c.t, err)
	for _, r := range runs {
		_, err := out.WriteAt(r.Data, r.Offset)
		check(c.t, err)
	}
	check(c.t, out.Close())
	// A file that is newer than the core would be taken for a later build.
	check(c.t, os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)))
}

func encode(t testing.TB, files []*file) []byte {
	var plain bytes.Buffer
	check(t, gob.NewEncoder(&plain).Encode(files))
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithEncoderConcurrency(1))
	check(t, err)
	return encoder.EncodeAll(plain.Bytes(), nil)
}

func decode(t testing.TB, packed []byte) (files []*file) {
	decoder, err := zstd.NewReader(bytes.NewReader(packed))
	check(t, err)
	defer decoder.Close()
	check(t, gob.NewDecoder(decoder).Decode(&files))
	return files
}

func check(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

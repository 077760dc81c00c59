package capture

import (
	"bufio"
	"bytes"
	stdelf "debug/elf"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
)

const (
	maxSize       = 100_000
	pageSize      = 4096
	smallestBlock = 32
)

// A Recording says what to make a capture of.
type Recording struct {
	// Core is a core of a workload. Few threads make a small capture, and make it sooner.
	Core string
	// Sysroot has the files of a core from another system.
	Sysroot string
	// Extra lists the files that the walk opens and the process has not mapped, such as a PDB.
	Extra []string
	// Walk returns as text all that the capture must keep, errors and warnings included.
	// It is called some thousands of times, on damaged copies, and must close what it opens.
	Walk func(*Capture) string
}

// pack finds what the walk depends on by trial, since reads of a mapped file cannot be
// watched: a block is dropped if the walk gives the same without it. The blocks that
// stay are halved and tried again until they fit. Larger blocks leave a walker more room to change.
func (r Recording) pack(t testing.TB) []byte {
	c := unpack(t, r.load(t))
	want, modules := r.Walk(c), c.modules()
	same := func() bool { return r.Walk(c) == want && c.modules() == modules }
	if !same() {
		t.Fatalf("the walk does not give the same twice:\n%s", want)
	}
	var needed []block
	for _, f := range c.files {
		if whole := (block{f, 0, 1 << bits.Len64(uint64(f.Size))}); !c.drop(whole, same) {
			needed = append(needed, whole)
		}
	}
	for size := int64(1) << 48; size >= smallestBlock; size /= 2 {
		needed = c.halve(needed, size, same)
		if size > pageSize {
			continue
		}
		packed := encode(t, c.files)
		t.Logf("%d blocks of %d bytes pack into %d", len(needed), size, len(packed))
		if len(packed) < maxSize {
			return packed
		}
	}
	t.Fatalf("the capture does not fit in %d bytes; walk less", maxSize)
	return nil
}

// modules describes what package process finds, which every capture keeps.
func (c *Capture) modules() string {
	target, err := c.open()
	if err != nil {
		return err.Error()
	}
	defer target.Close()
	var text []byte
	for _, m := range target.Modules() {
		_, err := modulefile.Of(m) // any world may open any module, to see whether it is its own
		text = fmt.Appendf(text, "%s %v %x %v\n", m.Path, m.Range, m.BuildID, err)
	}
	return string(text)
}

type block struct {
	file         *file
	offset, size int64
}

func (b block) overlaps(other block) bool {
	return b.offset < other.offset+other.size && other.offset < b.offset+b.size
}

// pinIndex keeps the way to an ELF file's index of unwind rules. Without the index
// a walk gives the same by reading all the rules, and the capture would then need them all.
func (f *file) pinIndex(path string) {
	parsed, err := elf.Open(path)
	if err != nil {
		return
	}
	defer parsed.Close()
	const headerSize, segmentSize, indexHeaderSize = 64, 56, 12
	if index := parsed.Segment(stdelf.PT_GNU_EH_FRAME); index != nil {
		f.pinned = []block{{f, 0, headerSize + segmentSize*int64(len(parsed.Segments))}, {f, int64(index.Offset), indexHeaderSize}}
	}
}

// halve splits the blocks that are larger than size, and returns the halves that cannot be dropped.
func (c *Capture) halve(blocks []block, size int64, same func() bool) (needed []block) {
	for _, b := range blocks {
		first, second := block{b.file, b.offset, size}, block{b.file, b.offset + size, size}
		switch {
		case b.size <= size:
			needed = append(needed, b)
		case c.drop(first, same): // so it was the second that the walk needed
			needed = append(needed, second)
		case c.drop(second, same):
			needed = append(needed, first)
		default:
			needed = append(needed, first, second)
		}
	}
	return needed
}

// drop zeroes a block, and puts it back unless the walk is the same.
func (c *Capture) drop(b block, same func() bool) bool {
	if slices.ContainsFunc(b.file.pinned, b.overlaps) {
		return false
	}
	before, rest := cut(b.file.Runs, b.offset)
	inside, after := cut(rest, b.offset+b.size)
	var zeros []run
	for _, r := range inside {
		if !isZero(r.Data) {
			zeros = append(zeros, run{r.Offset, make([]byte, len(r.Data))})
		}
	}
	if len(zeros) > 0 {
		c.write(b.file, zeros...)
		if !same() {
			c.write(b.file, inside...)
			return false
		}
	}
	b.file.Runs = append(before, after...)
	return true
}

// cut divides runs at an offset.
func cut(runs []run, offset int64) (before, after []run) {
	for _, r := range runs {
		n := min(max(offset-r.Offset, 0), int64(len(r.Data)))
		if n > 0 {
			before = append(before, run{r.Offset, r.Data[:n]})
		}
		if n < int64(len(r.Data)) {
			after = append(after, run{r.Offset + n, r.Data[n:]})
		}
	}
	return before, after
}

func isZero(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

// load reads the core and its files, with what is private to this machine overwritten.
func (r Recording) load(t testing.TB) []*file {
	target, err := process.OpenCore(r.Core, process.CoreOptions{Sysroot: r.Sysroot})
	check(t, err)
	defer target.Close()
	paths := slices.Clone(r.Extra)
	for _, m := range target.Mappings() {
		if info, err := os.Stat(r.Sysroot + m.Path); err == nil && info.Mode().IsRegular() {
			paths = append(paths, m.Path)
		}
	}
	slices.Sort(paths)
	dirs := privateDirs(t)
	// A short variable would match by chance, and has no room for a secret.
	variables := slices.DeleteFunc(os.Environ(), func(v string) bool { return len(v) < 8 })
	files := []*file{readFile(t, "core", r.Core, append(variables, dirs...))}
	for _, path := range slices.Compact(paths) {
		name := []byte(path)
		scrub(name, dirs)
		f := readFile(t, "root"+string(name), r.Sysroot+path, dirs)
		f.pinIndex(r.Sysroot + path)
		files = append(files, f)
	}
	// With its true build ID a library would get names from this machine's debug files, which others lack.
	for _, f := range files {
		for _, run := range f.Runs {
			for _, m := range target.Modules() {
				if len(m.BuildID) >= 8 {
					overwrite(run.Data, m.BuildID, len(m.BuildID)/2, "x")
				}
			}
		}
	}
	return files
}

// privateDirs lists the folders whose names tell of this machine, the longest first.
func privateDirs(t testing.TB) []string {
	home, _ := os.UserHomeDir()
	dirs := []string{testbed.Root(t), testbed.ToolchainDir(), home, os.TempDir()}
	slices.SortFunc(dirs, func(a, b string) int { return len(b) - len(a) })
	return slices.DeleteFunc(dirs, func(dir string) bool { return len(dir) <= len("/tmp") })
}

// scrub overwrites each text, in UTF-8 and in UTF-16, with as many x. A path keeps its leading slash.
func scrub(data []byte, texts []string) {
	for _, text := range texts {
		keep := len(text) - len(strings.TrimPrefix(text, "/"))
		var wide []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			wide = append(wide, byte(unit), byte(unit>>8))
		}
		overwrite(data, []byte(text), keep, "x")
		overwrite(data, wide, 2*keep, "x\x00")
	}
}

func overwrite(data, text []byte, keep int, letter string) {
	for i := bytes.Index(data, text); i >= 0; i = bytes.Index(data, text) {
		copy(data[i+keep:i+len(text)], strings.Repeat(letter, len(text)))
		data = data[i+len(text):]
	}
}

// readFile reads the pages that are not zero, and scrubs them.
func readFile(t testing.TB, name, path string, private []string) *file {
	in, err := mapfile.OpenRegular(path)
	check(t, err)
	defer in.Close()
	f, reader := &file{Name: name}, bufio.NewReaderSize(in, 1<<20)
	page, inRun := make([]byte, pageSize), false
	for {
		n, err := io.ReadFull(reader, page)
		if errors.Is(err, io.EOF) {
			break
		} else if !errors.Is(err, io.ErrUnexpectedEOF) {
			check(t, err)
		}
		switch {
		case isZero(page[:n]):
			inRun = false
		case inRun:
			last := &f.Runs[len(f.Runs)-1]
			last.Data = append(last.Data, page[:n]...)
		default:
			f.Runs, inRun = append(f.Runs, run{f.Size, slices.Clone(page[:n])}), true
		}
		f.Size += int64(n)
	}
	for _, r := range f.Runs {
		scrub(r.Data, private)
	}
	return f
}

package process

import (
	"cmp"
	"context"
	stdelf "debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"sync"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/debuginfod"
	"github.com/sonde-tools/sonde/internal/format/compressed"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// CoreOptions say where a core's files are, if they are not where the core says.
type CoreOptions struct {
	// Exe is the executable.
	Exe string
	// Sysroot is the directory that stands for the process's root.
	Sysroot string
	// Debuginfod holds the URLs of servers to ask for the ELF files that are not found.
	Debuginfod []string
}

// core is the source behind a core file. Memory is read with pread, so that
// sonde's own memory follows what it looks at.
type core struct {
	target   *Target
	file     *compressed.File
	size     uint64
	options  CoreOptions
	segments []elf.Segment // PT_LOAD, by address
	notes    coreNotes
	servers  *debuginfod.Client // nil if there are none

	// scattered is a cache for what is read beside the stacks.
	scattered func() *Cache

	mu        sync.Mutex
	dataFiles map[string]*os.File // mapped files that are not modules; nil for one that will not open
}

// OpenCore opens an x86-64 or arm64 core file, which may be compressed with zstd, xz or gzip.
func OpenCore(path string, options CoreOptions) (*Target, error) {
	if err := options.resolve(); err != nil {
		return nil, err
	}
	file, err := openUncompressed(path)
	if err != nil {
		return nil, err
	}
	t := &Target{Core: path}
	c := &core{target: t, file: file, options: options, dataFiles: map[string]*os.File{}}
	c.servers = debuginfod.New(options.Debuginfod)
	t.source, c.scattered = c, sync.OnceValue(t.NewSparseCache)
	if err := mapfile.Guard(c.load); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (o *CoreOptions) resolve() (err error) {
	if o.Exe != "" {
		exe, err := mapfile.OpenRegular(o.Exe)
		if err != nil {
			return fmt.Errorf("%v: %w", advice.Exe, err)
		}
		exe.Close()
	}
	if o.Sysroot != "" {
		if info, err := os.Stat(o.Sysroot); err != nil || !info.IsDir() {
			return fmt.Errorf("%v: %s is not a directory", advice.Sysroot, o.Sysroot)
		}
		o.Sysroot, err = filepath.Abs(o.Sysroot)
	}
	return err
}

func (c *core) load() error {
	t := c.target
	f, err := elf.MapSegments(t.Core, c.file.File)
	if err != nil {
		return err
	}
	defer f.Close()
	if f.Type != stdelf.ET_CORE {
		return advice.Errorf("%s is an ELF file but not a core; give a PID or a core file", t.Core)
	}
	if t.Arch, err = archOf(f); err != nil {
		return err
	}
	c.size = uint64(len(f.Data))
	var whole uint64
	for i, s := range f.Segments {
		switch {
		case s.Type == stdelf.PT_NOTE:
			c.notes.parse(t, f.SegmentData(&f.Segments[i]))
		case s.Type != stdelf.PT_LOAD || s.Addr+s.Size <= s.Addr || s.Offset+s.FileSize < s.Offset:
			continue
		default:
			s.FileSize = min(s.FileSize, s.Size)
			c.segments = append(c.segments, s)
		}
		if s.FileSize > 0 {
			whole = max(whole, s.Offset+s.FileSize)
		}
	}
	slices.SortStableFunc(c.segments, func(a, b elf.Segment) int { return cmp.Compare(a.Addr, b.Addr) })
	truncated := fmt.Sprintf("%s is truncated: it has %d of its %d bytes", t.Core, c.size, whole)
	switch {
	case len(c.notes.threads) == 0 && whole > c.size:
		return advice.Errorf("%s, and the threads' registers were in the rest; check the core size limit and the free disk space", truncated)
	case len(c.notes.threads) == 0:
		return advice.Damagedf("%s is corrupt: it lists no threads", t.Core)
	case whole > c.size:
		t.Warnf("%s, so some memory is missing; check the core size limit and the free disk space", truncated)
	}
	t.layout.Store(&layout{})
	c.findModules()
	t.Command = c.command()
	c.findSyscalls()
	return nil
}

func (c *core) close() error {
	for _, f := range c.dataFiles {
		if f != nil {
			f.Close()
		}
	}
	return c.file.Close()
}

func (c *core) segmentAt(addr Addr) *elf.Segment {
	i := sort.Search(len(c.segments), func(i int) bool { return Addr(c.segments[i].Addr) > addr }) - 1
	if i >= 0 && uint64(addr)-c.segments[i].Addr < c.segments[i].Size {
		return &c.segments[i]
	}
	return nil
}

// dumped returns where the core has, or was meant to have, the bytes at addr, and how many in a row.
func (c *core) dumped(addr Addr) (offset, size uint64) {
	if s := c.segmentAt(addr); s != nil && uint64(addr)-s.Addr < s.FileSize {
		into := uint64(addr) - s.Addr
		return s.Offset + into, s.FileSize - into
	}
	return 0, 0
}

// readDumped reads from the core alone, and returns how much it has.
func (c *core) readDumped(p []byte, addr Addr) (done int) {
	for done < len(p) {
		offset, size := c.dumped(addr + Addr(done))
		if size == 0 || offset >= c.size {
			break
		}
		n, _ := c.file.ReadAt(p[done:][:min(size, uint64(len(p)-done))], int64(offset))
		if n == 0 {
			break
		}
		done += n
	}
	return done
}

func (c *core) read(chunks []chunk) {
	for i, ch := range chunks {
		done := 0
		for {
			done += c.readDumped(ch.data[done:], ch.addr+Addr(done))
			if done == len(ch.data) {
				break
			}
			n := c.readLeftOut(ch.data[done:], ch.addr+Addr(done))
			if n == 0 {
				break
			}
			done += n
		}
		chunks[i].data = ch.data[:done]
	}
}

// readLeftOut reads up to a page that the core leaves out because a file has it.
func (c *core) readLeftOut(p []byte, addr Addr) int {
	m := c.target.MappingAt(addr)
	if _, size := c.dumped(addr); size > 0 || m == nil || m.Module == nil && !strings.HasPrefix(m.Path, "/") {
		return 0
	}
	p = p[:min(len(p), int(pageSize-addr%pageSize))]
	offset := m.Offset + uint64(addr-m.Start)
	if m.Module != nil {
		f, err := m.Module.load()
		if err == nil && m.Path != m.Module.Path { // text that was moved onto other memory
			return copy(p, f.From(m.Module.FileAddr(addr)))
		}
		if err != nil || offset >= uint64(len(f.Data)) || m.Module.isWritable(addr) && c.segmentAt(addr) == nil {
			return 0
		}
		clear(p[copy(p, f.Data[offset:]):])
		return len(p)
	}
	if f := c.dataFile(m); f != nil && offset < 1<<62 {
		if n, _ := f.ReadAt(p, int64(offset)); n > 0 {
			clear(p[n:])
			return len(p)
		}
	}
	return 0
}

// isWritable reports whether the file's bytes for addr may have been changed in
// memory. The kernel leaves out only what was not; a partial dump leaves out more.
func (m *Module) isWritable(addr Addr) bool {
	return slices.ContainsFunc(m.segments, func(s elf.Segment) bool {
		return s.Type == stdelf.PT_LOAD && s.Flags&stdelf.PF_W != 0 && uint64(addr-m.Bias)-s.Addr < s.Size
	})
}

func (c *core) dataFile(m *Mapping) *os.File {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, tried := c.dataFiles[m.Path]
	if !tried && !m.Deleted {
		f, _ = c.open(m.Path)
		c.dataFiles[m.Path] = f
	}
	return f
}

func (c *core) whyUnreadable(addr Addr) string {
	switch _, size := c.dumped(addr); {
	case size > 0:
		return "the core is truncated before it"
	case c.target.MappingAt(addr) != nil:
		return "the core leaves it out"
	}
	return "it is not mapped"
}

func (c *core) open(path string) (*os.File, error) {
	if c.options.Sysroot == "" {
		return mapfile.OpenRegular(path)
	}
	return openInRoot(c.options.Sysroot, path)
}

// openInRoot opens a path as if root were the root directory, for symbolic links too.
func openInRoot(root, path string) (*os.File, error) {
	joined, err := securejoin.SecureJoin(root, path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: root + path, Err: err}
	}
	return mapfile.OpenRegular(joined)
}

func (c *core) candidates(m *Mapping) []candidate {
	switch {
	case c.options.Exe != "" && m.Path == c.target.Exe:
		return []candidate{{open: func() (*os.File, error) { return mapfile.OpenRegular(c.options.Exe) }}}
	case strings.HasPrefix(m.Path, "/"):
		return []candidate{{open: func() (*os.File, error) { return c.open(m.Path) }}}
	}
	return nil
}

// served is the last way to a module's file: a debuginfod server.
func (c *core) served(m *Module) candidate {
	return candidate{open: func() (*os.File, error) {
		path, ok := c.servers.Find(context.Background(), debuginfod.Executable, m.BuildID, func(problem error) {
			c.target.Warnf("%s: %v", m.Path, problem)
		})
		if !ok {
			return nil, errors.New("no server has it")
		}
		return mapfile.OpenRegular(path)
	}}
}

func (c *core) capture(plan *Plan, snapshot *Snapshot) error {
	wanted := map[int]bool{}
	for _, tid := range plan.TIDs {
		wanted[tid] = true
	}
	for _, stored := range c.notes.threads {
		thread := *stored
		if (plan.TIDs == nil || wanted[thread.TID]) && plan.Want(&thread) {
			thread.Stack = &stackMemory{target: c.target}
			snapshot.Threads = append(snapshot.Threads, &thread)
		}
	}
	plan.During(snapshot)
	return nil
}

func (c *core) moved(*Thread) bool { return false }

func (c *core) stillWaits(*Thread) bool { return true }

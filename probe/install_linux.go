//go:build amd64 || arm64

package probe

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/probe/internal/arena"
	"github.com/sonde-tools/sonde/probe/internal/inject"
	"github.com/sonde-tools/sonde/process"
)

// An installation puts a selection's probes in a process, in two short pauses:
// one to map memory, and one to patch. The trampolines are built between them.
//
// One memory file backs the counters and all the arenas. sonde has it open too,
// so the counts outlive the process, and its name marks the mappings as ours.
type installation struct {
	*selection
	name   string
	config arena.Config
	sites  []site // by group

	file   *os.File
	shared arena.Shared

	patches []arena.Patch
	moves   []arena.Move
}

// A site is where an arena is.
type site struct{ addr, offset, size uint64 }

// newInstallation refuses the functions of any module that has no room near it.
func newInstallation(live *process.Live, s *selection, options *Options) (*installation, error) {
	in := &installation{selection: s, name: traceName(), sites: make([]site, len(s.groups)), config: hostConfig()}
	in.config.Counters = arena.Counters{
		Functions: len(s.functions), Timed: !options.CountOnly, Stacks: options.Stacks, PageSize: uint64(os.Getpagesize()),
	}
	for i, g := range s.groups {
		in.sites[i].size = uint64(in.config.Pages(arena.Size(g.probes)))
	}
	if crowded := in.place(live); crowded != nil {
		if err := s.refuse(crowded, errNoRoom); err != nil {
			return nil, err
		}
		return newInstallation(live, s, options)
	}
	return in, nil
}

var errNoRoom = errors.New("there is no free address space for trampolines within " + reach + " of its module")

// path is how the kernel shows the memory file.
func (in *installation) path() string { return "/memfd:" + in.name }

func call(number uint64, args ...uint64) inject.Call {
	c := inject.Call{Number: number}
	copy(c.Args[:], args)
	return c
}

const (
	readWrite   = unix.PROT_READ | unix.PROT_WRITE
	readExecute = unix.PROT_READ | unix.PROT_EXEC
	noFile      = ^uint64(0)
)

func (in *installation) createCall() inject.Call {
	c := call(unix.SYS_MEMFD_CREATE, 0, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	c.String, c.Opens = in.name, true
	return c
}

func arenaCall(s site, fd uint64) inject.Call {
	return call(unix.SYS_MMAP, s.addr, s.size, readExecute, unix.MAP_PRIVATE|unix.MAP_FIXED_NOREPLACE, fd, s.offset)
}

func (in *installation) countersCall(fd uint64) inject.Call {
	return call(unix.SYS_MMAP, 0, uint64(in.config.Size()), readWrite, unix.MAP_SHARED|unix.MAP_NORESERVE, fd, 0)
}

// gateCalls finish the counters' mapping.
func (in *installation) gateCalls() []inject.Call {
	gate := in.config.CountersAddr + in.config.PageSize
	return []inject.Call{
		call(unix.SYS_MADVISE, in.config.CountersAddr, uint64(in.config.Size()), unix.MADV_DONTDUMP),
		call(unix.SYS_MMAP, gate, in.config.PageSize, readWrite, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_FIXED, noFile, 0),
		call(unix.SYS_MADVISE, gate, in.config.PageSize, unix.MADV_WIPEONFORK),
	}
}

// mapMemory is the first pause.
func (in *installation) mapMemory(h *inject.Halt) (err error) {
	if in.file != nil { // of an attempt that was cut short; what it mapped goes when the trace ends
		in.file.Close()
		in.file = nil
	}
	in.config.Threads = slotsFor(h)
	if err := cmp.Or(h.Live.Refresh(), suitThreads(&in.config, h)); err != nil {
		return err
	}
	if crowded := in.place(h.Live); crowded != nil {
		return fmt.Errorf("cannot trace %s: %w", crowded.module.Path, errNoRoom)
	}
	// Find out now, while there is nothing to take back, if any step is forbidden.
	const someFD = 3
	if err := h.Check(append(in.gateCalls(), in.createCall(), arenaCall(in.sites[0], someFD), in.countersCall(someFD),
		call(unix.SYS_CLOSE, someFD), call(unix.SYS_MUNMAP, in.sites[0].addr, in.sites[0].size))...); err != nil {
		return err
	}

	fd, err := h.Call(in.createCall())
	if err != nil {
		return err
	}
	if in.file, err = h.Open(fd); err != nil {
		return err
	}
	last := in.sites[len(in.sites)-1]
	if err := in.file.Truncate(int64(last.offset + last.size)); err != nil {
		return err
	}
	var calls []inject.Call
	for _, s := range in.sites {
		calls = append(calls, arenaCall(s, fd))
	}
	if in.config.CountersAddr, err = h.Call(append(calls, in.countersCall(fd))...); err != nil {
		return err
	}
	_, err = h.Call(in.gateCalls()...)
	return err
}

// shareTLS reports whether two threads are seen to have the same pointer.
func shareTLS(threads []ptrace.Thread) bool {
	seen := map[uint64]bool{}
	for _, t := range threads {
		if t.State == ptrace.Stopped || t.TLS != 0 {
			if seen[t.TLS] {
				return true
			}
			seen[t.TLS] = true
		}
	}
	return false
}

// hasFeature reports whether the kernel sets a bit in sonde's auxiliary vector, and so in the target's.
func hasFeature(tag, bit uintptr) bool {
	auxv, _ := unix.Auxv()
	return slices.ContainsFunc(auxv, func(entry [2]uintptr) bool { return entry[0] == tag && entry[1]&bit != 0 })
}

// slotsFor leaves room for many more threads than there are, unless address space costs the process something.
func slotsFor(h *inject.Halt) int {
	least, tid := 256, h.Threads[0].TID
	var limit unix.Rlimit
	if unix.Prlimit(tid, unix.RLIMIT_AS, nil, &limit) == nil && limit.Cur != unix.RLIM_INFINITY || inject.Status(tid, "VmLck") != "0 kB" {
		least = 4
	}
	return max(least, 1<<bits.Len(uint(2*len(h.Threads))))
}

// place chooses the sites, or returns a group that it has none for.
func (in *installation) place(live *process.Live) (crowded *group) {
	mappings, stack := slices.Clone(live.Mappings()), unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Prlimit(live.PID, unix.RLIMIT_STACK, nil, &stack) // if it is not known, the stack's gap is left alone
	offset := uint64(in.config.Size())
	for i, g := range in.groups {
		s := &in.sites[i]
		addr, ok := in.config.Place(mappings, g.module.Range, s.size, stack.Cur)
		if !ok {
			return g
		}
		// An arena is found by its mapping's start, so a page is skipped to keep the kernel from merging two.
		s.addr, s.offset, offset = uint64(addr), offset, offset+s.size+in.config.PageSize
		at, _ := slices.BinarySearchFunc(mappings, addr, func(m process.Mapping, addr process.Addr) int { return cmp.Compare(m.Start, addr) })
		mappings = slices.Insert(mappings, at, process.Mapping{Range: process.Range{Start: addr, End: addr + process.Addr(s.size)}})
	}
	return nil
}

// build writes the arenas through the file, while the process runs.
func (in *installation) build(tickLength float64) (err error) {
	// The seal keeps the process from shrinking the file under sonde's mapping.
	if _, err := unix.FcntlInt(in.file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK); err != nil {
		return fmt.Errorf("cannot seal the counters: %w", err)
	}
	in.shared.Counters = in.config.Counters
	if in.shared.Memory, err = unix.Mmap(int(in.file.Fd()), 0, in.config.Size(), readWrite, unix.MAP_SHARED|unix.MAP_NORESERVE); err != nil {
		return fmt.Errorf("cannot map the counters: %w", err)
	}
	in.config.TickScale = arena.TickScale(tickLength)
	for i, g := range in.groups {
		image, err := arena.Build(in.config, in.sites[i].addr, uint64(g.module.Bias), g.probes)
		if offset := int64(in.sites[i].offset); err == nil {
			_, err = in.file.WriteAt(image.Description, offset+int64(len(image.Code)))
			err = cmp.Or(err, writeCode(in.file, image.Code, offset))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", g.module.Path, err)
		}
		in.patches, in.moves = append(in.patches, image.Patches...), append(in.moves, image.Moves...)
	}
	return nil
}

// isMapped reports whether the process had the first arena at the last Refresh.
func (in *installation) isMapped(live *process.Live) bool {
	m := live.MappingAt(process.Addr(in.sites[0].addr))
	return m != nil && m.Path == in.path()
}

// patch is the second pause. Threads leave the windows before any is written.
func (in *installation) patch(h *inject.Halt) error {
	if err := h.Live.Refresh(); err != nil {
		return err
	}
	code := readText(h, in.patches)
	if !in.isMapped(h.Live) || slices.ContainsFunc(in.patches, func(p arena.Patch) bool { return !code.isOriginal(p) }) {
		return advice.Errorf("process %d changed its code while sonde was attaching; try again", h.Live.PID)
	}
	if shareTLS(h.Threads) {
		in.shared.ShareOneSlot()
		h.Live.Warnf("threads of process %d share a thread pointer, so calls are counted but not timed", h.Live.PID)
	}
	h.Write(binary.LittleEndian.AppendUint64(nil, in.config.CountersAddr), in.config.CountersAddr+in.config.PageSize)
	for _, s := range in.sites {
		// A write to the mapping, not the file, also makes the kernel put it in a core.
		h.Write([]byte(arena.Magic(in.config.Arch)), s.addr)
	}
	if err := redirect(h, h.Interruptions(), in.moves); err != nil {
		return err
	}
	return code.apply(in.patches, false)
}

// release gives up sonde's side, and reports whether any process still maps the counters.
func (in *installation) release() (stillMapped bool) {
	if in.file == nil {
		return false
	}
	defer in.file.Close()
	if in.shared.Memory != nil {
		_ = unix.Munmap(in.shared.Memory)
	}
	// A file cannot be sealed against writing while it has a writable shared mapping.
	_, err := unix.FcntlInt(in.file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_WRITE)
	return err != nil
}

package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/procfs"
	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/process/arch"
)

// proc is the source behind a live process.
type proc struct {
	target *Target
	// tasks is /proc/PID/task. It stays with this process even if its number is used again.
	tasks *os.File
	// via is a thread that was alive when last checked. Once the main thread
	// has exited, memory and files are reached only through another.
	via atomic.Int64
	// jail is the process's root as sonde sees it, which the paths of a chrooted process start with.
	jail        string
	namespaced  bool
	hasCounters bool // the kernel fills in schedstat
	hidesCalls  bool // it has no syscall file, as gVisor has none
	usage       usage
	mem         memFile
	// helper makes all stops, and frozen is the threads during Freeze.
	helper ptrace.Helper
	frozen atomic.Pointer[[]ptrace.Thread]
}

// OpenLive opens a running process, given its number or that of one of its threads. It stops nothing.
func OpenLive(pid int) (*Live, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return nil, explainMissing(pid)
	}
	pid = statusNumber(status, "Tgid")
	if pid == os.Getpid() {
		return nil, fmt.Errorf("cannot inspect %d: it is this very process", pid)
	}
	tasks, err := os.Open(fmt.Sprintf("/proc/%d/task", pid))
	if err != nil {
		return nil, explainMissing(pid)
	}
	t := &Target{PID: pid, NSPID: cmp.Or(statusNumber(status, "NStgid"), pid), Arch: ptrace.Host()}
	p := &proc{target: t, tasks: tasks, namespaced: len(procfs.Words(status, "NStgid")) > 1}
	t.source = p
	live := &Live{t, p}
	if err := live.load(); err != nil {
		t.Close()
		return nil, err
	}
	return live, nil
}

func (l *Live) load() error {
	p := l.proc
	p.via.Store(int64(l.PID))
	if err := l.Refresh(); err != nil {
		return err
	}
	// Reading the mappings takes less privilege than reading memory does.
	if _, err := p.readFile(p.viaTID(), "syscall", nil); errors.Is(err, fs.ErrPermission) {
		return p.explainRefusal(p.viaTID())
	} else if errors.Is(err, fs.ErrNotExist) {
		_, err = p.readFile(p.viaTID(), "stat", nil)
		p.hidesCalls = err == nil
	}
	l.findProgram()
	if exe, err := mapfile.OpenRegular(p.path("exe")); err == nil {
		defer exe.Close()
		f, err := elf.MapSegments(fmt.Sprintf("process %d", l.PID), exe)
		if err == nil {
			defer f.Close()
			l.Arch, err = archOf(f)
		}
		if err != nil {
			return err
		}
	}
	if l.Arch == nil {
		return errors.New("sonde reads live processes on x86-64 and arm64 only")
	}
	if l.Arch == arch.ARM64 {
		// A blocked thread's own mask cannot be asked for. It covers all above the address
		// space, which has from 39 bits to 52 by the kernel's configuration, and ends with the stack.
		mappings := l.Mappings()
		l.PointerMask = ^Addr(0) << bits.Len64(uint64(mappings[len(mappings)-1].End-1))
	}
	counters, _ := os.ReadFile("/proc/self/schedstat")
	p.hasCounters = len(counters) > 0 && string(counters) != "0 0 0\n"
	cmdline, _ := p.readFile(p.viaTID(), "cmdline", nil)
	l.Command = splitCommand(cmdline)
	return nil
}

func splitCommand(cmdline []byte) []string {
	return strings.Split(strings.TrimRight(string(cmdline), "\x00"), "\x00")
}

// Refresh reads the address space again, for a process that has loaded or unloaded code.
func (l *Live) Refresh() error { return l.proc.refresh() }

func (p *proc) refresh() error {
	maps, err := p.readFile(p.viaTID(), "maps", nil)
	if len(maps) == 0 && !errors.Is(err, fs.ErrPermission) && p.findLiveThread() {
		maps, err = p.readFile(p.viaTID(), "maps", nil)
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return p.explainRefusal(p.viaTID())
	case len(maps) == 0:
		return p.explainEmpty()
	}
	if p.target.layout.Load() == nil {
		jail, _ := os.Readlink(p.path("root"))
		exe, _ := os.Readlink(p.path("exe"))
		p.jail, p.target.Exe = strings.TrimSuffix(jail, "/"), strings.TrimSuffix(exe, deletedSuffix)
	}
	p.target.setMappings(parseMaps(string(maps)))
	return nil
}

func (p *proc) viaTID() int { return int(p.via.Load()) }

// path names a file of the process in /proc. Any thread's number leads there, and map_files is only there.
func (p *proc) path(name string) string { return "/proc/" + strconv.Itoa(p.viaTID()) + "/" + name }

// findLiveThread moves via to a thread that still has the address space.
func (p *proc) findLiveThread() bool {
	tids, _ := p.tids()
	for _, tid := range tids {
		if p.hasMemory(tid) {
			p.via.Store(int64(tid))
			return true
		}
	}
	return false
}

func (p *proc) exited() bool { return !p.hasMemory(p.viaTID()) && !p.findLiveThread() }

func (p *proc) hasMemory(tid int) bool {
	statm, _ := p.readFile(tid, "statm", nil)
	return len(statm) > 0 && statm[0] != '0'
}

func (p *proc) close() error {
	p.helper.Close()
	p.mem.close()
	return p.tasks.Close()
}

func (p *proc) open(path string) (*os.File, error) {
	if inside, ok := strings.CutPrefix(path, p.jail+"/"); ok && p.jail != "" {
		if f, err := p.openInRoot("/" + inside); err == nil {
			return f, nil
		}
	}
	return p.openInRoot(path)
}

func (p *proc) openInRoot(path string) (*os.File, error) {
	root, err := unix.Open(p.path("root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(root)
	fd, err := unix.Openat2(root, path, &unix.OpenHow{
		Flags:   uint64(mapfile.OpenFlags | unix.O_CLOEXEC),
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	})
	switch {
	case err == nil:
		return mapfile.Regular(os.NewFile(uintptr(fd), path), nil)
	case errors.Is(err, unix.ENOSYS), errors.Is(err, unix.EPERM), errors.Is(err, unix.EAGAIN): // before Linux 5.6, under seccomp, or during a rename
		return openInRoot(p.path("root"), path)
	}
	return nil, &fs.PathError{Op: "open", Path: path, Err: err}
}

func (p *proc) candidates(m *Mapping) []candidate {
	if !strings.HasPrefix(m.Path, "/") {
		return nil
	}
	// The kernel's own links need a capability (map_files), or reach only the executable.
	link := func(name string) candidate {
		return candidate{exact: true, open: func() (*os.File, error) {
			f, err := mapfile.OpenRegular(p.path(name))
			var stat unix.Stat_t
			if err == nil && (unix.Fstat(int(f.Fd()), &stat) != nil || stat.Ino != m.inode) {
				f.Close()
				return nil, &fs.PathError{Op: "open", Path: m.Path, Err: errors.New("it is no longer mapped")}
			}
			return f, err
		}}
	}
	ways := []candidate{link(fmt.Sprintf("map_files/%x-%x", uint64(m.Start), uint64(m.End)))}
	if m.Path == cmp.Or(p.target.loader, p.target.Exe) {
		exe := link("exe")
		// On a layered file system the inode differs, so the link is tried again, with a check.
		ways = append(ways, exe, candidate{open: func() (*os.File, error) { return mapfile.OpenRegular(p.path("exe")) }})
	}
	return append(ways, candidate{open: func() (*os.File, error) { return p.open(m.Path) }})
}

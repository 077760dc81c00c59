package kernel

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/procfs"
	"github.com/sonde-tools/sonde/process"
)

// A Call is a blocked system call.
type Call struct {
	PID int
	*process.Syscall
	// Uninterruptible says that it may hang in a file system, as sonde would that looked up the same path.
	Uninterruptible bool
	// Memory is the caller's, for what the arguments point at.
	Memory process.Memory
}

// A Wait is what a call waits on.
type Wait struct {
	// Class is "flock", "fcntl", "pipe", "socket", "file" or "child".
	Class string
	// Action and Thing complete "it waits", as in "to write to" "a full pipe".
	Action, Thing string
	// FD is -1 if the call has none.
	FD         int
	Path, Peer string
	// Detail holds what differs between threads that wait for the same thing.
	Detail string
	// Timed says that the wait has a timeout. MayBeTimed says that it may have one that does not show, as a socket's does not.
	Timed, MayBeTimed bool
	// Blocked says that work is held up. Idle says that this is how a program waits for work. Many waits are neither.
	Blocked, Idle bool
	// Holders, if set, finds who could end the wait. With everywhere, it may search the whole machine.
	Holders func(everywhere bool) Holders
}

// The ways in which a call uses a descriptor.
const (
	toRead    = "to read from"
	toWrite   = "to write to"
	toConnect = "to connect to"
	toAccept  = "for a connection to"
	toSync    = "for the disk to take"
)

// Explain says what a call waits on, if it is of a kind that waits on something.
func (m *Machine) Explain(c Call) (Wait, bool) {
	const setLockWait, setOpenLockWait = 7, 38 // F_SETLKW, F_OFD_SETLKW
	fd := int(int32(c.Args[0]))
	switch c.Name {
	case "read", "readv", "pread64", "preadv", "preadv2", "recvfrom", "recvmsg", "recvmmsg":
		return m.onDescriptor(c.PID, fd, toRead), true
	case "write", "writev", "pwrite64", "pwritev", "pwritev2", "sendto", "sendmsg", "sendmmsg", "sendfile":
		return m.onDescriptor(c.PID, fd, toWrite), true
	case "connect":
		return m.onDescriptor(c.PID, fd, toConnect), true
	case "accept", "accept4":
		return m.onDescriptor(c.PID, fd, toAccept), true
	case "fsync", "fdatasync":
		return m.onDescriptor(c.PID, fd, toSync), true
	case "flock":
		return m.onFileLock(c.PID, fd, "flock"), true
	case "fcntl":
		if command := uint32(c.Args[1]); command == setLockWait || command == setOpenLockWait {
			return m.onFileLock(c.PID, fd, "fcntl"), true
		}
	case "open":
		return onOpen(c, currentDirectory, c.Args[0], c.Args[1])
	case "openat":
		return onOpen(c, fd, c.Args[1], c.Args[2])
	case "wait4":
		return onChild(c.PID, int(int32(c.Args[0])))
	case "waitid":
		const byPID = 1
		if c.Args[0] == byPID {
			return onChild(c.PID, int(int32(c.Args[1])))
		}
		return onChild(c.PID, -1)
	case "poll":
		return m.onPoll(c, int32(c.Args[2]) >= 0)
	case "ppoll":
		return m.onPoll(c, c.Args[2] != 0)
	case "select", "pselect6":
		return m.onSelect(c)
	case "epoll_wait", "epoll_pwait", "epoll_pwait2":
		return m.onEpoll(c.PID, fd), true
	}
	return Wait{}, false
}

func (m *Machine) onDescriptor(pid, fd int, action string) Wait {
	w := Wait{Class: "file", Action: action, FD: fd}
	d, err := openDescriptor(pid, fd)
	if err != nil {
		w.Thing, w.Detail = "a file", "its descriptor has been closed, or cannot be read"
		return w
	}
	_, isPipe := d.inodeOf("pipe")
	inode, isSocket := d.inodeOf("socket")
	switch {
	case isSocket:
		m.onSocket(&w, d, inode)
	case isPipe || isFIFO(d.path()):
		m.onPipe(&w, d, !isPipe)
	default:
		w.Path, w.Thing = d.link, d.link
		// A terminal, an eventfd and their like are read for work to do; a file on a disk never keeps a reader long.
		w.Idle, w.Blocked, w.MayBeTimed = action == toRead, action == toWrite && strings.HasPrefix(d.link, "/dev/"), true
	}
	w.Idle = w.Idle || action == toRead && fd == 0
	return w
}

func (m *Machine) onPipe(w *Wait, d descriptor, named bool) {
	w.Class, w.Path, w.Thing, w.Blocked = "pipe", d.link, "an empty pipe", w.Action == toWrite
	switch {
	case named && w.Blocked:
		w.Thing = "the full FIFO " + d.link
	case named:
		w.Thing = "the empty FIFO " + d.link
	case w.Blocked:
		w.Thing = "a full pipe"
	}
	writing := w.Blocked
	w.Holders = func(everywhere bool) Holders {
		return m.holders(d.pid, d.link, everywhere, func(other descriptor) bool {
			reads, writes := other.access()
			return (writing && reads || !writing && writes) && sameFile(d.path(), other.path())
		})
	}
}

const currentDirectory = -100 // AT_FDCWD

// onOpen explains the opening of a FIFO, which waits until the other end is opened.
func onOpen(c Call, dir int, nameAt, flags uint64) (Wait, bool) {
	const longestPath, writeOnly = 4096, 1
	r := process.Reader{Memory: c.Memory}
	name := r.CString(process.Addr(nameAt), longestPath)
	if r.Err != nil {
		return Wait{}, false
	}
	from := procPath(c.PID, "root")
	if !strings.HasPrefix(name, "/") {
		from = procPath(c.PID, "cwd")
		if dir != currentDirectory {
			from = descriptor{pid: c.PID, fd: dir}.path()
		}
	}
	w := Wait{Class: "file", Action: "to open", FD: -1, Path: name, MayBeTimed: true}
	if base, err := os.Readlink(from); err == nil && !strings.HasPrefix(name, "/") {
		w.Path = strings.TrimSuffix(base, "/") + "/" + name
	}
	w.Thing = w.Path
	if !c.Uninterruptible && isFIFO(from+"/"+name) {
		missing := "writer"
		if flags&3 == writeOnly {
			missing = "reader"
		}
		w.Class, w.Thing, w.Blocked = "pipe", "the FIFO "+w.Path+", which has no "+missing, true
		w.Holders = func(bool) Holders { return Holders{Complete: true} }
	}
	return w, true
}

// onChild explains a wait for the child with a number in the parent's namespace, or for any if that is not positive.
func onChild(pid, which int) (Wait, bool) {
	awaited := children(pid)
	if which > 0 {
		awaited = slices.DeleteFunc(awaited, func(child int) bool {
			return !slices.Contains(numbers(procfs.Words(read(child, "status"), "NSpid")), which)
		})
	}
	w := Wait{Class: "child", Action: "for", Thing: "its child", FD: -1}
	if len(awaited) > 1 {
		w.Thing = fmt.Sprintf("any of its %d children, such as", len(awaited))
	}
	// A wait for a process group ends with fewer than all, so it may be more stuck than this shows, never less.
	w.Holders = func(bool) Holders { return Holders{PIDs: awaited, Complete: true} }
	return w, len(awaited) > 0
}

// A watch is a descriptor that a call waits on among others.
type watch struct {
	fd     int
	action string
}

// mostWatches bounds the descriptors that are read of one call.
const mostWatches = 1 << 16

func (m *Machine) onPoll(c Call, timed bool) (Wait, bool) {
	const entrySize, pollOut = 8, 4
	r := process.Reader{Memory: c.Memory}
	var watches []watch
	for entry := range slices.Chunk(r.Bytes(process.Addr(c.Args[0]), entrySize*int(min(c.Args[1], mostWatches))), entrySize) {
		if fd := int(int32(binary.LittleEndian.Uint32(entry))); fd >= 0 && entry[4]&pollOut != 0 {
			watches = append(watches, watch{fd, toWrite})
		} else if fd >= 0 {
			watches = append(watches, watch{fd, toRead})
		}
	}
	return m.onSeveral(c.PID, watches, timed), len(watches) > 0
}

func (m *Machine) onSelect(c Call) (Wait, bool) {
	count := int(min(uint32(c.Args[0]), mostWatches))
	var watches []watch
	for i, action := range []string{toRead, toWrite} {
		r := process.Reader{Memory: c.Memory}
		set := r.Bytes(process.Addr(c.Args[1+i]), (count+7)/8)
		for fd := range min(count, 8*len(set)) {
			if set[fd/8]&(1<<(fd%8)) != 0 {
				watches = append(watches, watch{fd, action})
			}
		}
	}
	return m.onSeveral(c.PID, watches, c.Args[4] != 0), len(watches) > 0
}

// onSeveral takes a wait on one descriptor for a read or write with a timeout, as runtimes make them.
func (m *Machine) onSeveral(pid int, watches []watch, timed bool) Wait {
	if len(watches) != 1 {
		return Wait{Class: "file", Action: "for", Thing: "events", FD: -1, Detail: describeWatches(pid, watches), Timed: timed, Idle: true}
	}
	w := m.onDescriptor(pid, watches[0].fd, watches[0].action)
	// An event loop with one descriptor looks the same, unless it has a peer.
	w.Timed, w.Idle = timed, w.Idle || !w.Blocked && w.Peer == ""
	return w
}

func (m *Machine) onEpoll(pid, fd int) Wait {
	w := Wait{Class: "file", Action: "for", Thing: "events", FD: fd, MayBeTimed: true, Idle: true}
	if !hasFewDescriptors(pid) {
		w.Detail = "what it watches is not listed, which would hold up a process with so many descriptors"
		return w
	}
	var watches []watch
	for line := range strings.Lines(string(descriptor{pid: pid, fd: fd}.info())) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "tfd:" {
			for _, fd := range numbers(words[1:2]) {
				watches = append(watches, watch{fd: fd})
			}
		}
	}
	slices.SortFunc(watches, func(a, b watch) int { return a.fd - b.fd })
	w.Detail = describeWatches(pid, watches)
	return w
}

// describeWatches names the first few descriptors by their kind or path.
func describeWatches(pid int, watches []watch) string {
	const mostNamed = 6
	var names []string
	for _, w := range watches[:min(len(watches), mostNamed)] {
		kind := "closed"
		if d, err := openDescriptor(pid, w.fd); err == nil {
			kind, _, _ = strings.Cut(strings.TrimPrefix(d.link, "anon_inode:"), ":[")
		}
		names = append(names, fmt.Sprintf("%d %s", w.fd, strings.Trim(kind, "[]")))
	}
	if len(watches) > mostNamed {
		names = append(names, fmt.Sprintf("and %d more", len(watches)-mostNamed))
	}
	if len(names) == 0 {
		return "it watches nothing"
	}
	return "it watches fd " + strings.Join(names, ", ")
}

func isFIFO(path string) bool {
	file, ok := identify(path)
	return ok && file.mode&fs.ModeNamedPipe != 0
}

// An identity tells a file from every other.
type identity struct {
	major, minor uint32
	inode        uint64
	mode         fs.FileMode
}

func sameFile(a, b string) bool {
	first, ok := identify(a)
	second, _ := identify(b)
	return ok && first == second
}

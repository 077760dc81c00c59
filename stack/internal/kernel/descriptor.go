package kernel

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/internal/procfs"
)

// A descriptor is one open file of a process.
type descriptor struct {
	pid, fd int
	// link is the file's path, or a name such as "pipe:[4242]".
	link string
}

func openDescriptor(pid, fd int) (descriptor, error) {
	link, err := os.Readlink(procPath(pid, "fd/"+strconv.Itoa(fd)))
	return descriptor{pid, fd, link}, err
}

func (d descriptor) path() string { return procPath(d.pid, "fd/"+strconv.Itoa(d.fd)) }

func (d descriptor) info() []byte { return read(d.pid, "fdinfo/"+strconv.Itoa(d.fd)) }

// inodeOf returns the number in a link such as "socket:[4242]", if it is of that kind.
func (d descriptor) inodeOf(kind string) (uint64, bool) {
	digits, ok := strings.CutPrefix(d.link, kind+":[")
	inode, err := strconv.ParseUint(strings.TrimSuffix(digits, "]"), 10, 64)
	return inode, ok && err == nil
}

// access says which ways the descriptor was opened. Both are false if it has been closed.
func (d descriptor) access() (reads, writes bool) {
	const accessMode, writeOnly, pathOnly = 3, 1, 0o10000000
	info := d.info()
	flags := procfs.Number(info, "flags", 8)
	if len(info) == 0 || flags&pathOnly != 0 {
		return false, false
	}
	return flags&accessMode != writeOnly, flags&accessMode != 0
}

// A descriptorTable is the open files of a process, by the last element of their links.
// That much of a path is the same in most mount namespaces.
type descriptorTable struct {
	byName map[string][]descriptor
	denied bool
}

func readDescriptors(pid int) descriptorTable {
	fds, err := numberedEntries(procPath(pid, "fd"))
	table := descriptorTable{byName: make(map[string][]descriptor, len(fds)), denied: errors.Is(err, fs.ErrPermission)}
	for _, fd := range fds {
		if d, err := openDescriptor(pid, fd); err == nil {
			table.byName[path.Base(d.link)] = append(table.byName[path.Base(d.link)], d)
		} else if errors.Is(err, fs.ErrPermission) {
			return descriptorTable{denied: true}
		}
	}
	return table
}

// hasFewDescriptors reports whether listing them is cheap, for sonde and for the process.
func hasFewDescriptors(pid int) bool { return procfs.Number(read(pid, "status"), "FDSize", 10) <= 1024 }

// Holders are the processes that could end a wait.
type Holders struct {
	// PIDs has the likeliest first.
	PIDs []int
	// Complete says that there is no other.
	Complete bool
	// Why says why none was found.
	Why string
}

// holders finds the processes that have a descriptor with the link's last element, and that fits.
// Unless everywhere is set, it looks only in the waiter.
func (m *Machine) holders(waiter int, link string, everywhere bool, fits func(descriptor) bool) (h Holders) {
	pids := []int{waiter}
	if everywhere {
		pids = m.searchEveryone()
	} else if _, known := m.tables[waiter]; !known {
		m.tables[waiter] = descriptorTable{}
		if hasFewDescriptors(waiter) {
			m.tables[waiter] = readDescriptors(waiter)
		}
	}
	denied := 0
	for _, pid := range pids {
		if table := m.tables[pid]; table.denied {
			denied++
		} else if slices.ContainsFunc(table.byName[path.Base(link)], fits) {
			h.PIDs = append(h.PIDs, pid)
		}
	}
	switch {
	case !everywhere:
		return h
	case len(h.PIDs) == 0 && denied > 0:
		h.Why = "its other end is in no process that this user may read"
	case len(h.PIDs) == 0:
		h.Why = "its other end is in no process that can be seen from here"
	}
	h.Complete = len(h.PIDs) > 0
	// A descriptor is inherited, so the eldest holder is the likeliest to know of it.
	rank := map[int]int{}
	for _, pid := range h.PIDs {
		if pid == waiter {
			rank[pid] = 2
		} else if slices.Contains(h.PIDs, parent(pid)) {
			rank[pid] = 1
		}
	}
	slices.SortStableFunc(h.PIDs, func(a, b int) int { return cmp.Compare(rank[a], rank[b]) })
	return h
}

// SawChildrenOf reports whether the search for holders has read every child of a
// process. One that it has not may have inherited any of that process's descriptors.
func (m *Machine) SawChildrenOf(pid int) bool {
	return m.everyone == nil || !slices.ContainsFunc(children(pid), func(child int) bool {
		table, seen := m.tables[child]
		return !seen || table.denied
	})
}

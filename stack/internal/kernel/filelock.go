package kernel

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/internal/procfs"
)

// A lockRecord is a line of /proc/locks that holds a lock, with those below it that wait for it.
type lockRecord struct {
	// kind is FLOCK, POSIX or OFDLCK. The last records no process.
	kind    string
	inode   uint64
	pid     int
	waiters []int
}

// parseLocks reads lines such as "1: FLOCK ADVISORY WRITE 4121 fe:00:917 0 EOF", in which a waiter has "->" second.
func parseLocks(text string) (records []lockRecord) {
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		waits := len(words) > 1 && words[1] == "->"
		if waits {
			words = words[1:]
		}
		if len(words) < 6 {
			continue
		}
		pid, _ := strconv.Atoi(words[4])
		inode, _ := strconv.ParseUint(words[5][strings.LastIndexByte(words[5], ':')+1:], 10, 64)
		if !waits {
			records = append(records, lockRecord{kind: words[1], inode: inode, pid: pid})
		} else if last := len(records) - 1; last >= 0 {
			records[last].waiters = append(records[last].waiters, pid)
		}
	}
	return records
}

// blocker returns the lock that a process waits for on a file.
func (m *Machine) blocker(d descriptor, class string) (lockRecord, bool) {
	const noProcess = -1
	if m.locks == nil {
		text, _ := os.ReadFile("/proc/locks")
		m.locks = parseLocks(string(text))
	}
	file, _ := identify(d.path())
	for _, waiter := range []int{d.pid, noProcess} {
		for _, r := range m.locks {
			if r.inode == file.inode && (r.kind == "FLOCK") == (class == "flock") && slices.Contains(r.waiters, waiter) {
				return r, true
			}
		}
	}
	return lockRecord{}, false
}

func (m *Machine) onFileLock(pid, fd int, class string) Wait {
	w := Wait{Class: class, Action: "for", Thing: "a file lock", FD: fd, Blocked: true}
	d, err := openDescriptor(pid, fd)
	if err != nil {
		w.Detail = "its descriptor has been closed, or cannot be read"
		return w
	}
	w.Path, w.Thing = d.link, "the "+class+" lock on "+d.link
	w.Holders = func(bool) Holders {
		lock, known := m.blocker(d, class)
		if known && lock.kind == "POSIX" && lock.pid > 0 {
			return Holders{PIDs: []int{lock.pid}, Complete: true}
		}
		// The other kinds belong to an open file, which outlives the process that locked it in all that inherited it.
		h := m.holders(pid, d.link, true, func(other descriptor) bool {
			held := procfs.Words(other.info(), "lock")
			return other != d && len(held) > 1 && (held[1] == "FLOCK") == (class == "flock") && sameFile(d.path(), other.path())
		})
		if at := slices.Index(h.PIDs, lock.pid); at > 0 {
			h.PIDs[0], h.PIDs[at] = h.PIDs[at], h.PIDs[0]
		}
		switch {
		case len(h.PIDs) > 0:
			h.Complete = known && (lock.kind == "FLOCK" || len(h.PIDs) == 1) // else it may hold another range
		case lock.pid > 0 && m.tables[lock.pid].denied:
			h = Holders{PIDs: []int{lock.pid}}
		default:
			h.Why = "its holder is in no process that can be read from here"
		}
		return h
	}
	return w
}

// Package kernel says what a blocked system call waits on, and which processes could
// end the wait. It reads only /proc and the kernel's socket tables, and never opens
// or duplicates a target's descriptor: that would keep a pipe or socket from closing.
//
// Anything may end or change meanwhile. What cannot be read is left out, with the reason.
package kernel

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/internal/procfs"
)

// A Machine remembers the tables that it has read, so that each is read once. It serves one diagnosis.
type Machine struct {
	tables   map[int]descriptorTable // by PID
	everyone []int                   // nil until every process's table has been read
	sockets  map[tableKey]*socketTable
	unix     map[string]*unixSockets // by network namespace
	locks    []lockRecord
}

// NewMachine returns a machine of which nothing has been read.
func NewMachine() *Machine {
	return &Machine{tables: map[int]descriptorTable{}, sockets: map[tableKey]*socketTable{}, unix: map[string]*unixSockets{}}
}

// Close releases the tables that were read only in part.
func (m *Machine) Close() {
	for _, table := range m.sockets {
		table.close()
	}
	for _, sockets := range m.unix {
		sockets.close()
	}
}

func procPath(id int, name string) string { return "/proc/" + strconv.Itoa(id) + "/" + name }

// read returns a file of a process or thread, or nothing.
func read(id int, name string) []byte {
	text, _ := os.ReadFile(procPath(id, name))
	return text
}

func numbers(words []string) (all []int) {
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			all = append(all, n)
		}
	}
	slices.Sort(all)
	return all
}

// numberedEntries lists the entries of a directory whose names are numbers.
func numberedEntries(path string) ([]int, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	return numbers(names), err
}

func parent(pid int) int { return int(procfs.Number(read(pid, "status"), "PPid", 10)) }

// children lists the children of every thread of a process.
func children(pid int) (all []int) {
	tids, _ := numberedEntries(procPath(pid, "task"))
	for _, tid := range tids {
		all = append(all, numbers(strings.Fields(string(read(pid, "task/"+strconv.Itoa(tid)+"/children"))))...)
	}
	return all
}

// Name returns the kernel's name for a process, or "" if it has ended.
func Name(pid int) string { return strings.TrimSuffix(string(read(pid, "comm")), "\n") }

// Threads counts the threads of a process.
func Threads(pid int) int { return int(procfs.Number(read(pid, "status"), "Threads", 10)) }

// IsStopped reports whether a signal or a debugger has stopped a process.
func IsStopped(pid int) bool { return strings.EqualFold(state(pid), "T") }

// IsRunning reports whether a thread runs, or is ready to.
func IsRunning(tid int) bool { return state(tid) == "R" }

func state(id int) string {
	if words := procfs.Words(read(id, "status"), "State"); len(words) > 0 {
		return words[0]
	}
	return ""
}

// Sleeps counts the times that a thread has given up its processor by itself.
func Sleeps(tid int) (count uint64, ok bool) {
	status := read(tid, "status")
	return procfs.Number(status, "voluntary_ctxt_switches", 10), procfs.Field(status, "voluntary_ctxt_switches") != ""
}

// MayBeInterrupted reports whether a process may have a timer running that would end
// a blocked call. alarm(2) shows nowhere, so a handler for its signal is taken for one.
func MayBeInterrupted(pid int) bool {
	const sigalrm = 14
	return procfs.Number(read(pid, "status"), "SigCgt", 16)&(1<<(sigalrm-1)) != 0 || len(read(pid, "timers")) > 0
}

// Stack returns the functions that a thread is in within the kernel, innermost first. It takes CAP_SYS_ADMIN.
func Stack(tid int) (functions []string) {
	for line := range strings.Lines(string(read(tid, "stack"))) {
		_, function, _ := strings.Cut(line, "] ")
		function, _, _ = strings.Cut(function, "+")
		functions = append(functions, strings.TrimSpace(function))
	}
	return functions
}

// FindThread finds a thread by the number that it has in the PID namespace of the process peer.
// It returns the numbers that the caller knows its process and it by, or zeros.
func FindThread(peer, nstid int) (pid, tid int) {
	if len(procfs.Words(read(peer, "status"), "NSpid")) <= 1 {
		if pid = int(procfs.Number(read(nstid, "status"), "Tgid", 10)); pid == 0 {
			return 0, 0
		}
		return pid, nstid
	}
	namespace, _ := os.Readlink(procPath(peer, "ns/pid"))
	pids, _ := numberedEntries("/proc")
	for _, pid := range pids {
		if other, _ := os.Readlink(procPath(pid, "ns/pid")); other != namespace {
			continue
		}
		tids, _ := numberedEntries(procPath(pid, "task"))
		for _, tid := range tids {
			if int(procfs.Number(read(tid, "status"), "NSpid", 10)) == nstid {
				return pid, tid
			}
		}
	}
	return 0, 0
}

// searchEveryone reads the descriptors of every process.
func (m *Machine) searchEveryone() []int {
	if m.everyone != nil {
		return m.everyone
	}
	m.everyone, _ = numberedEntries("/proc")
	tables := make([]descriptorTable, len(m.everyone))
	_ = parallel.For(len(tables), func(i int) error {
		tables[i] = readDescriptors(m.everyone[i])
		return nil
	})
	for i, pid := range m.everyone {
		m.tables[pid] = tables[i]
	}
	return m.everyone
}

// Maps reports whether a process has a file of that name in its memory.
func Maps(pid int, path string) bool { return bytes.Contains(read(pid, "maps"), []byte(" "+path)) }

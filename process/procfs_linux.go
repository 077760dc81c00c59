package process

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/internal/procfs"
	"github.com/sonde-tools/sonde/process/arch"
)

// This file reads /proc. A dump reads three of its files for each thread, so it
// opens them relative to the task directory and parses only the fields it needs.

// readFile reads a thread's file into buffer, which it grows as needed.
func (p *proc) readFile(tid int, name string, buffer []byte) ([]byte, error) {
	fd, err := p.openFile(tid, name)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	return readAll(fd, name, buffer)
}

func (p *proc) openFile(tid int, name string) (fd int, err error) {
	return unix.Openat(int(p.tasks.Fd()), strconv.Itoa(tid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

// readAll reads a file from its start, as it is now.
func readAll(fd int, name string, buffer []byte) ([]byte, error) {
	whole := name == "maps" || name == "cmdline" // the others come in one piece, if there is room
	for buffer = buffer[:0]; ; {
		buffer = slices.Grow(buffer, 4096)
		n, err := unix.Pread(fd, buffer[len(buffer):cap(buffer)], int64(len(buffer)))
		if err != nil {
			return nil, err
		}
		if buffer = buffer[:len(buffer)+n]; n == 0 || !whole && len(buffer) < cap(buffer) {
			return buffer, nil
		}
	}
}

// tids lists the threads, in order.
func (p *proc) tids() ([]int, error) {
	fd, err := unix.Openat(int(p.tasks.Fd()), ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(fd), "task")
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	var numbers []int
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), err
}

// statusNumber returns the last number of a line, which for a list of IDs is that of the innermost namespace.
func statusNumber(status []byte, name string) int { return int(procfs.Number(status, name, 10)) }

func parseState(letter byte) State {
	switch letter {
	case 'R':
		return Running
	case 'D':
		return Uninterruptible
	case 'T':
		return Stopped
	case 't':
		return Traced
	case 'Z', 'X':
		return Zombie
	}
	return Sleeping
}

// parseSyscall reads a thread's syscall file: "running", or a number, six
// arguments unless the number is -1, and SP and PC. It reports whether the thread is blocked.
func (t *Thread) parseSyscall(a *arch.Arch, text []byte) bool {
	var words [9]uint64
	n := 0
	for word := range bytes.FieldsSeq(text) {
		if n == len(words) {
			return false
		}
		words[n], _ = strconv.ParseUint(string(word), 0, 64)
		n++
	}
	if n != 3 && n != len(words) || words[n-2] == 0 {
		return false
	}
	t.Regs, t.Syscall, t.PC = new(Regs), nil, Addr(words[n-1])
	t.Regs.Set(a.SP, words[n-2])
	if n == len(words) {
		for i, reg := range a.SyscallArgs {
			t.Regs.Set(reg, words[1+i])
		}
		t.Syscall = newSyscall(a, int(words[0]), t.Regs)
	}
	return true
}

// parseMaps reads a maps file (proc_pid_maps(5)).
func parseMaps(text string) []Mapping {
	mappings := make([]Mapping, 0, strings.Count(text, "\n"))
	for line := range strings.Lines(text) {
		next := func(separator string) (word string) {
			word, line, _ = strings.Cut(line, separator)
			return word
		}
		number := func(separator string, base int) uint64 {
			n, _ := strconv.ParseUint(next(separator), base, 64)
			return n
		}
		m := Mapping{Range: Range{Addr(number("-", 16)), Addr(number(" ", 16))}}
		mode := next(" ")
		m.Offset = number(" ", 16)
		next(" ") // the device
		m.inode = number(" ", 10)
		if len(mode) != 4 || m.End <= m.Start {
			continue
		}
		m.Readable, m.Writable, m.Executable = mode[0] == 'r', mode[1] == 'w', mode[2] == 'x'
		m.Path, m.Deleted = mappedPath(strings.TrimLeft(next("\n"), " "))
		// The file is read in pieces while the process runs, so a range can show twice.
		for len(mappings) > 0 && mappings[len(mappings)-1].End > m.Start {
			mappings = mappings[:len(mappings)-1]
		}
		mappings = append(mappings, m)
	}
	return mappings
}

// List returns the running processes in order, without kernel threads, those that have exited, and the caller.
func List() ([]Summary, error) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	all := &proc{tasks: dir} // which has the same form
	defer all.close()
	pids, err := all.tids()
	if err != nil {
		return nil, err
	}
	list, self := make([]Summary, len(pids)), os.Getpid()
	err = parallel.ForWith(len(pids), func(buffer *[4096]byte, i int) error {
		text, _ := all.readFile(pids[i], "stat", buffer[:])
		s, ok := procfs.ParseStat(text)
		if !ok || s.Flags&procfs.KernelThread != 0 || parseState(s.State) == Zombie && s.Threads <= 1 || pids[i] == self {
			return nil
		}
		list[i] = Summary{pids[i], s.Parent, s.Threads, []string{string(s.Name)}}
		if cmdline, _ := all.readFile(pids[i], "cmdline", buffer[:]); len(cmdline) > 0 {
			list[i].Command = splitCommand(cmdline)
		}
		return nil
	})
	return slices.DeleteFunc(list, func(s Summary) bool { return s.PID == 0 }), err
}

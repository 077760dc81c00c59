package procfs

import (
	"bytes"
	"strconv"
)

// A Stat is the fields of a stat file that sonde uses (proc_pid_stat(5)).
type Stat struct {
	// Name is part of the text that was parsed.
	Name []byte
	// State is the letter that ps shows.
	State           byte
	Parent, Threads int
	Flags           uint64
	// User and System are CPU time, in hundredths of a second.
	User, System int
	// Processor is the one that the thread last ran on.
	Processor int
	RealTime  bool
}

// Some of the kernel's PF_ bits, in Stat.Flags.
const (
	// IOWorker is a thread of a process that only the kernel runs on, for io_uring.
	IOWorker = 0x10
	// UserWorker is any such thread. The bit had another meaning before Linux 6.4.
	UserWorker   = 0x4000
	KernelThread = 0x200000
)

// ParseStat gives the zero Stat for what is not a stat file.
func ParseStat(text []byte) (s Stat, ok bool) {
	// The name may hold anything, parentheses too.
	open, end := bytes.IndexByte(text, '('), bytes.LastIndexByte(text, ')')
	if open < 0 || end < open {
		return s, false
	}
	s.Name = text[open+1 : end]
	field := 3
	for word := range bytes.FieldsSeq(text[end+1:]) {
		number := func() int {
			n, _ := strconv.Atoi(string(word))
			return n
		}
		switch field {
		case 3:
			s.State = word[0]
		case 4:
			s.Parent = number()
		case 9:
			s.Flags = uint64(number())
		case 14:
			s.User = number()
		case 15:
			s.System = number()
		case 20:
			s.Threads, ok = number(), true
		case 39:
			s.Processor = number()
		case 40:
			s.RealTime = number() != 0
			return s, true
		}
		field++
	}
	if !ok {
		return Stat{}, false
	}
	return s, true
}

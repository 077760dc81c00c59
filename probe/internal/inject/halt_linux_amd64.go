package inject

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// The words of user_regs_struct that are not general registers.
const (
	wordOrigRAX = 15
	WordPC      = 16
	WordFlags   = 18
	WordSP      = 19
	WordFSBase  = 21
)

// Word returns the index of a register in a Tracee's Regs.
func Word(r x86.Reg) int { return int(arch.AMD64.PRStatus.Regs[r.DWARF()]) }

// errBusy is wrapped by errors that are likely to pass once the process has run for a moment.
var errBusy = errors.New("the process is busy")

// A Halt is a process with every thread stopped.
type Halt struct {
	Live    *process.Live
	Threads []*ptrace.Tracee

	memory *os.File
	caller *caller
}

// Do stops a process, calls fn, and lets it go, and returns for how long it
// stood still. It starts over, for as long as patience lasts, after errBusy.
func Do(live *process.Live, patience time.Duration, fn func(*Halt) error) (longest time.Duration, err error) {
	start := time.Now()
	for wait := 200 * time.Microsecond; ; wait = min(2*wait, 100*time.Millisecond) {
		pause, err := ptrace.Run(func(tracer *ptrace.Tracer) error {
			threads, err := live.StopAll(tracer, 0)
			if err != nil {
				// Another tracer may hold it for a moment, or a thread may be starved.
				if live.Refresh() == nil {
					err = busyError{err}
				}
				return err
			}
			for _, t := range threads {
				if t.Err != nil { // its registers cannot be had, so it may be anywhere
					return busyError{advice.Errorf("thread %d is in uninterruptible sleep; try again later", t.TID)}
				}
			}
			return with(live, threads, fn)
		})
		longest = max(longest, pause)
		if !errors.Is(err, errBusy) || time.Since(start) > patience {
			return longest, err
		}
		time.Sleep(wait)
	}
}

type busyError struct{ error }

func (busyError) Is(target error) bool { return target == errBusy }

// Busy marks an error as errBusy without changing its text.
func Busy(err error) error { return busyError{err} }

// with calls fn for a process whose threads are already stopped.
func with(live *process.Live, threads []*ptrace.Tracee, fn func(*Halt) error) (err error) {
	h := &Halt{Live: live, Threads: threads}
	if h.memory, err = os.OpenFile(h.Path("mem"), os.O_RDWR, 0); err != nil {
		return fmt.Errorf("cannot write to process %d: %w", live.PID, err)
	}
	defer h.memory.Close()
	return h.Step(fn)
}

// Step calls fn, and then gives back any thread that it borrowed for a Call.
func (h *Halt) Step(fn func(*Halt) error) (err error) {
	defer func() { err = cmp.Or(err, h.endCalls()) }()
	return fn(h)
}

// Path names a file of the process in /proc, by a thread that is alive.
func (h *Halt) Path(name string) string { return fmt.Sprintf("/proc/%d/%s", h.Threads[0].TID, name) }

// Read reads memory, whatever its protection.
func (h *Halt) Read(p []byte, addr uint64) error {
	_, err := h.memory.ReadAt(p, int64(addr))
	return err
}

// Write writes memory, whatever its protection. Each page is written whole or not at all.
func (h *Halt) Write(p []byte, addr uint64) error {
	if _, err := h.memory.WriteAt(p, int64(addr)); err != nil {
		if errors.Is(err, unix.EIO) {
			err = errors.New("the mapping is shared, or the kernel forbids writing to code (proc_mem.force_override)")
		}
		return fmt.Errorf("cannot write to %#x in process %d: %w", addr, h.Live.PID, err)
	}
	return nil
}

// Move makes a thread go on from another instruction.
func Move(t *ptrace.Tracee, pc uint64) error {
	t.SetWord(WordPC, pc)
	return t.StoreRegs()
}

// An Interruption is the place to which a signal handler will return.
type Interruption struct {
	PC uint64
	// Where is the address of PC, in the signal's frame.
	Where uint64
}

// Interruptions finds the signal frames on the threads' stacks by their shape.
// It may also find those of handlers that have returned.
func (h *Halt) Interruptions() []Interruption {
	// The words of rt_sigframe, and how deep a handler's own stack is taken to be.
	const (
		registers = 6
		sp, pc    = registers + 15, registers + 16
		segments  = registers + 18
		fpState   = registers + 23
		userCS    = 0x33
		mostDepth = 256 << 10
		mostNests = 16
	)
	var found []Interruption
	var buffer []byte
	for _, t := range h.Threads {
		// A handler on an alternate stack leads to another stack.
		stacks := []uint64{t.Word(WordSP)}
		for i := 0; i < min(len(stacks), mostNests); i++ {
			start := stacks[i]&^15 - 8 // frames are aligned as for a call
			size := uint64(mostDepth)
			if m := h.Live.MappingAt(process.Addr(stacks[i])); m != nil {
				size = min(size, uint64(m.End)-start)
			}
			if uint64(len(buffer)) < size {
				buffer = make([]byte, size)
			}
			n, _ := h.memory.ReadAt(buffer[:size], int64(start))
			for at := 0; at+8*fpState+8 <= n; at += 16 {
				word := func(index int) uint64 { return binary.LittleEndian.Uint64(buffer[at+8*index:]) }
				frame := start + uint64(at)
				if uint16(word(segments)) != userCS || word(fpState)-frame > 1024 {
					continue
				}
				found = append(found, Interruption{word(pc), frame + 8*pc})
				if word(sp)-start >= uint64(n) {
					stacks = append(stacks, word(sp))
				}
			}
		}
	}
	return found
}

// Redirect makes a signal handler return to another instruction.
func (h *Halt) Redirect(i Interruption, pc uint64) error {
	return h.Write(binary.LittleEndian.AppendUint64(nil, pc), i.Where)
}

//go:build amd64 || arm64

package inject

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/process"
)

// errBusy is wrapped by errors that are likely to pass once the process has run for a moment.
var errBusy = errors.New("the process is busy")

// A Halt is a process in which no thread can run user code. Changes to it are
// gathered, and made all at once by the tracer, which suspending sonde does not stop halfway.
type Halt struct {
	Live    *process.Live
	Threads []ptrace.Thread

	hold   *ptrace.Hold
	memory *os.File
	edits  []ptrace.Edit
	caller *caller
}

// Do halts a process, calls fn, and lets it go, and returns for how long it stood still.
// It starts over after errBusy, for as long as patience lasts, and if sonde was suspended meanwhile.
func Do(live *process.Live, helper *ptrace.Helper, patience time.Duration, fn func(*Halt) error) (longest time.Duration, err error) {
	start := time.Now()
	for wait := 200 * time.Microsecond; ; wait = min(2*wait, 100*time.Millisecond) {
		pause, err := helper.Hold(live.PID, func(hold *ptrace.Hold) error {
			err := halt(live, hold, fn)
			if err != nil {
				return cmp.Or(hold.Release(), err)
			}
			return nil
		})
		longest = max(longest, pause)
		switch {
		case errors.Is(err, ptrace.ErrLapsed):
			start = time.Now()
			continue
		case errors.Is(err, ptrace.ErrGone):
			return longest, cmp.Or(live.Refresh(), err)
		case !errors.Is(err, errBusy) && !errors.Is(err, ptrace.ErrTaken) || time.Since(start) > patience:
			return longest, err
		}
		time.Sleep(wait)
	}
}

func halt(live *process.Live, hold *ptrace.Hold, fn func(*Halt) error) error {
	switch threads, err := hold.All(process.DefaultMaxPause, true); {
	case err != nil: // a thread may be starved
		return Busy(err)
	case len(threads) == 0:
		return ptrace.ErrGone
	case threads[0].State == ptrace.Refused: // another tracer may hold it for a moment
		return Busy(live.Refusal(threads[0].TID))
	default:
		return with(live, hold, threads, fn)
	}
}

type busyError struct{ error }

func (busyError) Is(target error) bool { return target == errBusy }
func (e busyError) Unwrap() error      { return e.error }

// Busy marks an error as errBusy without changing its text.
func Busy(err error) error { return busyError{err} }

// with calls fn for a process whose threads are already held.
func with(live *process.Live, hold *ptrace.Hold, threads []ptrace.Thread, fn func(*Halt) error) (err error) {
	h := &Halt{Live: live, Threads: threads, hold: hold}
	if h.memory, err = os.Open(h.Path("mem")); err != nil {
		return fmt.Errorf("cannot read process %d: %w", live.PID, err)
	}
	defer h.memory.Close()
	return h.Step(fn)
}

// Step calls fn, and makes the changes that it has asked for unless it fails.
func (h *Halt) Step(fn func(*Halt) error) error {
	if err := fn(h); err != nil {
		return err
	}
	return h.Commit()
}

// Commit makes the changes that have been asked for, in order.
func (h *Halt) Commit() error {
	edits := h.edits
	if h.edits = nil; len(edits) == 0 {
		return nil
	}
	return h.hold.Edit(edits)
}

// Path names a file of the process in /proc, by a thread that is alive.
func (h *Halt) Path(name string) string { return fmt.Sprintf("/proc/%d/%s", h.Threads[0].TID, name) }

// Read reads memory, whatever its protection, as of the last Commit.
func (h *Halt) Read(p []byte, addr uint64) error {
	_, err := h.memory.ReadAt(p, int64(addr))
	h.hold.Uncover(addr, p)
	return err
}

// Write asks for a change to memory, whatever its protection. Each page is written whole or not at all.
func (h *Halt) Write(p []byte, addr uint64) {
	h.edits = append(h.edits, ptrace.Edit{Addr: addr, Data: slices.Clone(p)})
}

// Move asks for a thread to go on from another instruction, with any other changes to its Regs.
func (h *Halt) Move(t *ptrace.Thread, pc uint64) error {
	if t.State != ptrace.Stopped {
		return Busy(advice.Errorf("thread %d is in a system call that returns into code which sonde has to change; try again", t.TID))
	}
	t.PC = pc
	t.Regs.Jump(pc)
	t.SP = t.Regs.SP()
	h.edits = append(h.edits, ptrace.Edit{TID: t.TID, Data: slices.Clone(t.Regs)})
	return nil
}

// An Interruption is the place to which a signal handler will return.
type Interruption struct {
	PC uint64
	// Where is the address of PC, in the signal's frame.
	Where uint64
}

// A signalFrame is what may be the start of a struct rt_sigframe.
type signalFrame []byte

func (f signalFrame) word(index int) uint64 { return binary.LittleEndian.Uint64(f[8*index:]) }

// Interruptions finds the signal frames on the threads' stacks by their shape.
// It may also find those of handlers that have returned.
func (h *Halt) Interruptions() []Interruption {
	// How deep a handler's own stack is taken to be.
	const (
		mostDepth = 256 << 10
		mostNests = 16
	)
	var found []Interruption
	var buffer []byte
	for _, t := range h.Threads {
		// A handler on an alternate stack leads to another stack.
		stacks := []uint64{t.SP}
		for i := 0; i < min(len(stacks), mostNests); i++ {
			start := stacks[i]&^15 - frameSkew
			size := uint64(mostDepth)
			if m := h.Live.MappingAt(process.Addr(stacks[i])); m != nil {
				size = min(size, uint64(m.End)-start)
			}
			if uint64(len(buffer)) < size {
				buffer = make([]byte, size)
			}
			n, _ := h.memory.ReadAt(buffer[:size], int64(start))
			for at := 0; at+frameSize <= n; at += 16 {
				frame := signalFrame(buffer[at : at+frameSize])
				if !frame.isAt(start + uint64(at)) {
					continue
				}
				found = append(found, Interruption{frame.word(framePC), start + uint64(at) + 8*framePC})
				if frame.word(frameSP)-start >= uint64(n) {
					stacks = append(stacks, frame.word(frameSP))
				}
			}
		}
	}
	return found
}

// Redirect makes a signal handler return to another instruction.
func (h *Halt) Redirect(i Interruption, pc uint64) {
	h.Write(binary.LittleEndian.AppendUint64(nil, pc), i.Where)
}

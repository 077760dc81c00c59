//go:build amd64 || arm64

package inject

import (
	"bytes"
	stdelf "debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/process"
)

// A Call is a system call. A String is its first argument.
type Call = ptrace.Call

// A caller is the thread that is borrowed for system calls.
type caller struct {
	tid    int
	filter *Filter
	// stub is where it makes them: in the zeros between the end of some code and the end of its page.
	stub uint64
}

const stubSize = ptrace.StubSize

// callerPatience is for how long sonde waits for a thread to leave a call that a stop would harm. None is held up meanwhile.
const callerPatience = 2 * time.Second

// Check returns an error if the process's seccomp filter would not let it make these calls.
func (h *Halt) Check(calls ...Call) error {
	if err := h.pickCaller(); err != nil {
		return err
	}
	stub := h.caller.stub
	for _, c := range append(h.withStrings(calls), wayBack(stub)) {
		if !h.caller.filter.allows(c, stub+syscallLen) {
			return fmt.Errorf("the seccomp filter of process %d forbids %s, which sonde would have it call", h.Live.PID, c.Name())
		}
	}
	return nil
}

func (h *Halt) withStrings(calls []Call) []Call {
	calls = slices.Clone(calls)
	for i := range calls {
		if calls[i].String != "" {
			calls[i].Args[0] = h.caller.stub + ptrace.StubString
		}
	}
	return calls
}

// Call commits, makes system calls in the process until one fails, and returns the last one's result.
func (h *Halt) Call(calls ...Call) (uint64, error) {
	if err := h.Commit(); err != nil || len(calls) == 0 {
		return 0, err
	}
	if err := h.Check(calls...); err != nil {
		return 0, err
	}
	results, err := h.hold.Call(h.caller.stub, h.withStrings(calls))
	if err != nil {
		return 0, err
	}
	return results[len(results)-1], nil
}

// Open opens what a descriptor that a Call has returned leads to.
func (h *Halt) Open(fd uint64) (*os.File, error) {
	return os.OpenFile(fmt.Sprintf("/proc/%d/fd/%d", h.caller.tid, fd), os.O_RDWR, 0)
}

func (h *Halt) pickCaller() error {
	if h.caller != nil {
		return nil
	}
	thread, err := h.hold.Borrow(callerPatience)
	if err != nil {
		return err
	}
	c := &caller{tid: thread.TID}
	if c.filter, err = filterOf(thread); err != nil {
		return fmt.Errorf("process %d: %w", h.Live.PID, err)
	}
	if c.stub, _, err = h.findRoom(); err == nil {
		h.caller = c
	}
	return err
}

// findRoom finds the place for a stub, and reports whether a killed sonde has left one there.
func (h *Halt) findRoom() (addr uint64, leftOver bool, err error) {
	// Any module will do, but the vDSO is never unloaded.
	modules := slices.Clone(h.Live.Modules())
	if i := slices.IndexFunc(modules, func(m *process.Module) bool { return m.Path == "[vdso]" }); i > 0 {
		modules[0], modules[i] = modules[i], modules[0]
	}
	pageSize := uint64(os.Getpagesize())
	for _, m := range modules {
		file, err := modulefile.Of(m)
		if err != nil {
			continue
		}
		end := uint64(m.Bias) + endOfCode(file)
		addr, now := (end+pageSize-1)&^(pageSize-1)-stubSize, make([]byte, stubSize)
		if mapping := h.Live.MappingAt(process.Addr(addr)); addr < end || mapping == nil || !mapping.Executable || h.Read(now, addr) != nil {
			continue
		}
		if strings.HasSuffix(string(now), ptrace.StubMagic) {
			return addr, true, h.checkVacant(addr)
		}
		if bytes.Count(now, []byte{0}) == stubSize {
			return addr, false, nil
		}
	}
	return 0, false, fmt.Errorf("process %d has no spare bytes of code from which to make a system call", h.Live.PID)
}

func endOfCode(file *elf.File) (end uint64) {
	for _, s := range file.Segments {
		if s.Type == stdelf.PT_LOAD && s.Flags&stdelf.PF_X != 0 {
			end = s.Addr + s.Size
		}
	}
	if file.Name == "[vdso]" && len(file.Data) >= 64 { // it is mapped whole, and ends with its section headers
		const shoff, sectionHeaderSize = 0x28, 64
		end = max(end, binary.LittleEndian.Uint64(file.Data[shoff:])+sectionHeaderSize*uint64(len(file.Sections)))
	}
	return end
}

func (h *Halt) checkVacant(stub uint64) error {
	if slices.ContainsFunc(h.Threads, func(t ptrace.Thread) bool { return t.PC-stub < stubSize }) ||
		slices.ContainsFunc(h.Interruptions(), func(i Interruption) bool { return i.PC-stub < stubSize }) {
		return Busy(advice.Errorf("process %d has yet to finish a system call that a killed sonde began; let it run, and try again", h.Live.PID))
	}
	return nil
}

// RemoveStub removes the stub that a killed sonde has left, and reports whether there was one.
func (h *Halt) RemoveStub() (bool, error) {
	addr, leftOver, err := h.findRoom()
	if !leftOver {
		return false, nil
	}
	if err == nil {
		h.Write(make([]byte, stubSize), addr)
	}
	return true, err
}

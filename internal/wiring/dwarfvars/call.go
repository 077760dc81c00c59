package dwarfvars

import (
	"bytes"
	"errors"
	"slices"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/dwarf"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// A Call is a machine frame, with the registers that were recovered for it. Its methods do nothing if it is nil.
type Call struct {
	// LivePointers, in a language with a collector, lists the words of the frame that keep
	// what they point to, as offsets from the CFA. A pointer that is elsewhere may dangle.
	LivePointers func() []int64

	reader  *Reader
	module  *process.Module
	pc      stack.PC
	regs    process.Regs
	vectors []byte
	entered dwarf.EntryValues

	// These are known once the frame has been stepped.
	cfa     process.Addr
	returns stack.PC
	caller  *Call
}

// Learn takes the registers of the frame's cursor again, after the stepper has worked out more of them.
func (c *Call) Learn(cursor *stack.Cursor) {
	if c != nil {
		c.regs = cursor.Regs
	}
}

// Leave takes the cursor after a step to the caller.
func (c *Call) Leave(cursor *stack.Cursor) {
	if c != nil {
		c.cfa, c.returns = cursor.SP(), cursor.PC
	}
}

// An activation is a Call as location expressions see it.
type activation struct {
	call   *Call
	values *stack.Values
	site   *dwarf.Site
	// For a Call with LivePointers: whether a variable has had one of them, and has led out of the frame.
	live, followed bool
}

var (
	errNoVector   = errors.New("its floating-point register is unknown")
	errNoCFA      = errors.New("the frame's extent is unknown")
	errUnfinished = errors.New("the function is making or leaving its frame")
)

func (a *activation) Register(number uint16) (uint64, error) {
	if vector := a.Vector(number); vector != nil {
		r := binread.New("", vector)
		return r.U64(), nil
	}
	machine, reg := a.call.reader.target.Arch, arch.Reg(number)
	if int(number) >= len(machine.RegNames) {
		return 0, errNoVector
	}
	// A call in Go preserves no register.
	preserved := machine.CalleeSaved&(1<<reg) != 0 && a.site.Language != dwarf.Go
	if !a.call.pc.IsExact() && !preserved && reg != machine.SP {
		return 0, dwarf.ErrNotSaved
	}
	if value, known := a.call.regs.Get(reg); known {
		return value, nil
	}
	return 0, errors.New(a.values.NoRegister())
}

func (a *activation) Vector(number uint16) []byte {
	const size = 16
	vector, _ := binread.Slice(a.call.vectors, size*uint64(number-a.call.reader.target.Arch.FirstVector), size)
	return vector
}

func (a *activation) Bytes(addr uint64, n int) ([]byte, error) {
	r := process.Reader{Memory: a.values.Memory}
	data := r.Bytes(process.Addr(addr), n)
	if a.call.LivePointers != nil && n > 0 {
		a.noteLiveness(process.Addr(addr))
	}
	return data, r.Err
}

func (a *activation) noteLiveness(addr process.Addr) {
	const arguments = 1 << 10 // they lie above the CFA
	c := a.call
	sp, _ := c.regs.Get(c.reader.target.Arch.SP)
	if addr >= process.Addr(sp) && addr < c.cfa+arguments {
		a.live = a.live || slices.Contains(c.LivePointers(), int64(addr-c.cfa))
	} else if m := c.reader.target.MappingAt(addr); m != nil && m.Writable {
		a.followed = true
	}
}

func (a *activation) Load(addr uint64, size int) (uint64, error) {
	data, err := a.Bytes(addr, size)
	r := binread.New("", data)
	return r.Uint(size), err
}

func (a *activation) Bias() uint64 { return uint64(a.call.module.Bias) }

func (a *activation) CFA() (uint64, error) {
	if a.call.cfa == 0 {
		return 0, errNoCFA
	}
	return uint64(a.call.cfa), nil
}

// CheckBase catches a frame pointer that is the caller's, and a stack pointer that an epilogue has moved.
func (a *activation) CheckBase(base uint64) error {
	c := a.call
	if !c.pc.IsExact() {
		return nil
	}
	sp, _ := c.regs.Get(c.reader.target.Arch.SP)
	if base < sp || base > sp && c.cfa != 0 && base >= uint64(c.cfa) || base == sp && c.isLeaving() {
		return errUnfinished
	}
	return nil
}

// isLeaving reports whether the next instruction is a return, or a pop before one.
func (c *Call) isLeaving() bool {
	file, err := modulefile.Of(c.module)
	if err != nil {
		return true
	}
	code := file.From(uint64(c.pc.Addr() - c.module.Bias))
	if c.reader.target.Arch == arch.ARM64 {
		return bytes.HasPrefix(code, []byte("\xc0\x03\x5f\xd6"))
	}
	const rexB, pop, ret = "\x41", 0x58, 0xc3
	code = bytes.TrimPrefix(code, []byte(rexB))
	return len(code) == 0 || code[0]&^7 == pop || code[0] == ret
}

func (a *activation) Caller() (dwarf.Activation, *dwarf.Site) {
	caller := a.call.caller
	if caller == nil || caller.pc.IsExact() {
		return nil, nil
	}
	site := caller.reader.place(caller.module, caller.pc).site
	return &activation{call: caller, values: a.values, site: site}, site
}

func (a *activation) EntryValues() *dwarf.EntryValues { return &a.call.entered }

func (a *activation) Functions(name string) []uint64 {
	return a.call.reader.table(a.call.module).Starts(name)
}

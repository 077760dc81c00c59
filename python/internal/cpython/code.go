package cpython

import (
	"github.com/sonde-tools/sonde/process"
)

// A Code is a code object.
type Code struct {
	Addr Object
	// Name is the qualified name, from 3.11.
	Name, File string

	flags     uint32
	firstLine int
	lines     []byte
	bytecode  process.Range
	// prologue is the size of the instructions that set a frame up. Until it is past them, Python does not show it.
	prologue int
}

// Some of co_flags.
const (
	isOptimized    = 0x1
	hasVarArgs     = 0x4
	hasVarKeywords = 0x8

	isGenerator      = 0x20
	isCoroutine      = 0x80
	isAsyncGenerator = 0x200
)

// CanSuspend reports whether it is a generator or a coroutine.
func (c *Code) CanSuspend() bool { return c.flags&(isGenerator|isCoroutine|isAsyncGenerator) != 0 }

// unit is the size of an instruction.
const unit = 2

func (r *Reader) code(o Object) *Code {
	return r.view.codes.get(r, o, func() *Code {
		if r.TypeOf(o).Name != "code" {
			r.failf("%v is not a code object", o)
		}
		name, file := r.Pointer(o+r.Code.Name), r.Pointer(o+r.Code.File)
		if !r.TypeOf(name).Is(Str) || !r.TypeOf(file).Is(Str) {
			r.failf("the code object at %v has no name", o)
		}
		c := &Code{
			Addr: o, Name: r.Text(name), File: r.Text(file), flags: r.U32(o + r.Code.Flags),
			firstLine: int(int32(r.U32(o + r.Code.FirstLine))), lines: r.bytes(r.Pointer(o + r.Code.Lines)),
		}
		var size int
		start := o + r.Code.Bytecode
		if r.hasFrameObjects() {
			bytes := r.Pointer(start)
			start, size = bytes+r.BytesData, r.count(bytes+r.Object.Length)
		} else {
			size, c.prologue = unit*r.count(o+r.Object.Length), unit*int(r.U32(o+r.Code.FirstTraceable))
		}
		c.bytecode = process.Range{Start: start, End: start + process.Addr(size)}
		return c
	})
}

// A Call is the place that a frame has got to.
type Call struct {
	*Code
	// Line is 0 for an instruction that the compiler added.
	Line int
	// Instr is the address of the instruction, in Bytecode. A free-threaded build has a copy of that for each thread.
	Instr    process.Addr
	Bytecode process.Range

	inPrologue bool
}

// Call says where a frame is. It returns nil on an error, and for a frame that Python itself would not show.
func (r *Reader) Call(f *Frame) *Call {
	call := r.view.calls.get(r, [2]process.Addr{f.code, f.instr}, func() *Call {
		if r.TypeOf(f.code).Name == "NoneType" {
			return nil
		}
		code := r.code(f.code)
		bytecode := code.bytecode
		if f.copy != 0 {
			start := r.Pointer(r.Pointer(f.code+r.Code.Copies) + r.Code.CopyEntries + 8*process.Addr(f.copy))
			bytecode = process.Range{Start: start, End: start + process.Addr(bytecode.Size())}
		}
		var offset int
		var line func(table []byte, offset int) (int, bool)
		switch minor := r.Version.Minor(); {
		case minor < 10:
			offset, line = int(int32(f.instr)), lineByIncrements
		case minor == 10:
			offset, line = unit*int(int32(f.instr)), lineByRanges
		default:
			offset, line = int(f.instr-bytecode.Start), lineByLocations
		}
		if offset < -unit || offset >= int(bytecode.Size()) {
			r.failf("the frame at %v is outside its code", f.Addr)
			return nil
		}
		call := &Call{Code: code, Instr: bytecode.Start + process.Addr(offset), Bytecode: bytecode, inPrologue: !r.hasFrameObjects() && offset < code.prologue}
		if offset < 0 {
			call.Line = code.firstLine
		} else if delta, ok := line(code.lines, offset); ok {
			call.Line = max(code.firstLine+delta, 0)
		}
		return call
	})
	if r.Err != nil || call == nil || call.inPrologue && !f.inGenerator {
		return nil
	}
	return call
}

// Mentions reports whether a function uses a name of an attribute or a global.
func (r *Reader) Mentions(c *Code, name string) bool {
	for o := range r.Elements(r.Pointer(c.Addr + r.Code.Names)) {
		if r.Text(o) == name {
			return true
		}
	}
	return false
}

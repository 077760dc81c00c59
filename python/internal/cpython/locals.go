package cpython

import (
	"iter"
	"slices"

	"github.com/sonde-tools/sonde/process"
)

// A Local is a variable of a function.
type Local struct {
	Name     string
	Argument bool

	slot int
	// inCell says that inner functions share it, through a cell in its slot.
	inCell bool
}

// Locals lists a function's variables, the arguments first. A module and a class have theirs in a dict, and so list none.
func (r *Reader) Locals(c *Code) []Local {
	return r.view.locals.get(r, c.Addr, func() (locals []Local) {
		if c.flags&isOptimized == 0 {
			return nil
		}
		arguments := int(r.U32(c.Addr+r.Code.Args) + r.U32(c.Addr+r.Code.KeywordArgs))
		for _, flag := range []uint32{hasVarArgs, hasVarKeywords} {
			if c.flags&flag != 0 {
				arguments++
			}
		}
		for name := range r.Elements(r.Pointer(c.Addr + r.Code.Locals)) {
			locals = append(locals, Local{Name: r.Text(name), Argument: len(locals) < arguments, slot: len(locals)})
		}
		if r.hasFrameObjects() {
			return r.addCells(c, locals)
		}
		const cellOrFree = 0x40 | 0x80
		for i, kind := range r.bytes(r.Pointer(c.Addr + r.Code.LocalKinds)) {
			if i < len(locals) {
				locals[i].inCell = kind&cellOrFree != 0
			}
		}
		return locals
	})
}

// addCells adds the shared variables, whose slots follow the others' before 3.11. An argument that is shared has moved there.
func (r *Reader) addCells(c *Code, locals []Local) []Local {
	slot := len(locals)
	for _, names := range []Object{r.Pointer(c.Addr + r.Code.Cells), r.Pointer(c.Addr + r.Code.Free)} {
		for name := range r.Elements(names) {
			cell := Local{Name: r.Text(name), slot: slot, inCell: true}
			if i := slices.IndexFunc(locals, func(l Local) bool { return l.Argument && l.Name == cell.Name }); i >= 0 {
				cell.Argument = true
				locals[i] = cell
			} else {
				locals = append(locals, cell)
			}
			slot++
		}
	}
	return locals
}

// slot reads a reference of a frame's.
func (r *Reader) slot(at process.Addr) Object {
	ref := r.Pointer(at)
	if ref&tagBits == tagBits {
		return 0
	}
	return ref &^ tagBits
}

// ValueOf returns a variable's value, or 0 if it has none.
func (r *Reader) ValueOf(f *Frame, l Local) Object {
	value := r.slot(f.Addr + r.Frame.Locals + 8*process.Addr(l.slot))
	if l.inCell && r.TypeOf(value).Name == "cell" {
		return r.referent(value)
	}
	return value
}

// Local returns the value of the variable that has a name, or 0.
func (r *Reader) Local(f *Frame, name string) Object {
	for _, l := range r.Locals(r.code(f.code)) {
		if l.Name == name {
			return r.ValueOf(f, l)
		}
	}
	return 0
}

// Globals returns the dict of a frame's module.
func (r *Reader) Globals(f *Frame) Object { return r.Pointer(f.Addr + r.Frame.Globals) }

// StillHas reports whether a frame's memory holds a call of the same function as when it was read.
func (r *Reader) StillHas(f *Frame) bool { return r.slot(f.Addr+r.Frame.Code) == f.code }

// valueStack returns where a frame's value stack starts, and its top if the frame is suspended.
func (r *Reader) valueStack(f *Frame) (stack process.Range) {
	if r.hasFrameObjects() {
		stack.Start = r.Pointer(f.Addr + r.Frame.Values)
	} else {
		stack.Start = f.Addr + r.Frame.Locals + 8*process.Addr(r.count(r.Pointer(f.code+r.Code.Locals)+r.Object.Length))
	}
	switch {
	case r.Frame.Top != 0:
		stack.End = r.Pointer(f.Addr + r.Frame.Top)
	case r.Frame.TopIndex != 0:
		stack.End = f.Addr + r.Frame.Locals + 8*process.Addr(int32(r.U32(f.Addr+r.Frame.TopIndex)))
	default:
		stack.End = stack.Start + 8*process.Addr(int32(r.U32(f.Addr+r.Frame.Depth)))
	}
	return stack
}

// Operands yields all that a frame's value stack has room for. Those above its top are left-overs, and may not be objects.
func (r *Reader) Operands(f *Frame) iter.Seq[Object] {
	return func(yield func(Object) bool) {
		const most = 64
		start := r.valueStack(f).Start
		for i := range process.Addr(min(r.U32(f.code+r.Code.StackSize), most)) {
			if !yield(r.slot(start + 8*i)) {
				return
			}
		}
	}
}

package coreclr

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// A trail is what a walk has learnt from the frames further in, which variables need.
//
// The collector moves objects, and mends the references to them, while their threads
// sleep. So a reference is followed only if GC info says that it is kept up to
// date, and if the slot that holds it is still as it was copied.
type trail struct {
	// savedAt has the slot in which each register is kept for the frame whose stack pointer is sp.
	savedAt [arch.NumRegs]process.Addr
	sp      process.Addr
	// handlerFP is the frame pointer that a handler shares with its method. The frames between them are dead.
	handlerFP process.Addr
}

// enter brings the trail to the frame at the cursor, if native frames led there.
func (t *trail) enter(c *stack.Cursor) {
	if t.sp == c.SP() {
		return
	}
	// The collector mends a register where the native callee pushed it, and no copy further in.
	const mostPushed = 6
	t.savedAt = [arch.NumRegs]process.Addr{}
	r := process.Reader{Memory: c.Stack}
	for n := process.Addr(1); n <= mostPushed && !c.PC.IsExact(); n++ {
		at := c.SP() - 8 - 8*n
		word := r.U64(at)
		for register := range arch.Reg(arch.NumRegs) {
			if value, known := c.Regs.Get(register); known && value == word && r.Err == nil && t.savedAt[register] == 0 {
				t.savedAt[register] = at
			}
		}
	}
}

// scope offers the variables of the frame at the cursor.
func (s *stepper) scope(c *stack.Cursor) *stack.Scope {
	f := s.frameAt(c)
	if s.site.method == nil {
		return nil
	}
	return stack.NewScope(c, f.inspect)
}

// frameAt returns a reader of the frame at the cursor. It must be called for each frame of a walk, or for none.
func (s *stepper) frameAt(c *stack.Cursor) *frameReader {
	s.trail.enter(c)
	f := &frameReader{stepper: s, site: s.site, trail: s.trail}
	f.base.fp, f.base.hasFP = c.FP()
	switch frame := &s.site.frame; {
	case s.site.part > 0: // a handler has its method's frame pointer, and a stack of its own
		s.trail.handlerFP = max(s.trail.handlerFP, f.base.fp)
	case frame.FP == 0:
		f.base.sp, f.base.callerSP = c.SP(), c.SP()+process.Addr(frame.Depth)
	case f.base.hasFP:
		f.base.sp, f.base.callerSP = c.SP(), f.base.fp+process.Addr(frame.FP)
	}
	return f
}

// A frameReader reads the variables of one frame.
type frameReader struct {
	*stepper
	*stack.Values
	site  *site
	trail trail
	base  frameBase
}

// A reading is a variable on its way to being shown.
type reading struct {
	stack.Var
	shape *vm.Shape
	// held is the copy of a reference or a struct whose value is still to be read. It lies at slot, unless that is 0.
	held []byte
	slot process.Addr
}

func (f *frameReader) inspect(values *stack.Values) {
	f.Values = values
	placed := f.site.variables(f.vm.View(f.snapshot.Memory), f.Cursor.PC)
	f.Frame.Scope.Note = placed.note
	readings := make([]reading, len(placed.vars))
	for i := range placed.vars {
		variable := &placed.vars[i]
		readings[i] = f.read(variable)
		readings[i].Name, readings[i].Type, readings[i].Argument = variable.Name, variable.Shape.Name, variable.argument
	}
	// An object whose fields keep changing can still be shown by its class.
	f.follow(readings, true)
	f.follow(readings, false)
	for _, r := range readings {
		switch {
		case r.held == nil:
		case r.Value == "" && r.Note == "":
			r.Note = "what it refers to cannot be read"
		default:
			_, _ = f.Memory.View(f.site.code.Method) // any read off the stack tells Add that the value was read late
		}
		f.Add(r.Var)
	}
}

// read tries each of a variable's places.
func (f *frameReader) read(variable *placedVar) (r reading) {
	r.Note = stack.OptimizedAway
	for _, place := range variable.places {
		if r = f.readAt(place, &variable.Shape); r.Note == "" {
			break
		}
	}
	return r
}

func (f *frameReader) readAt(place codeinfo.Place, shape *vm.Shape) reading {
	missing := func(note string) reading { return reading{Var: stack.Var{Note: note}} }
	isStruct := shape.Element == metadata.ValueType
	memory := process.Reader{Memory: f.Cursor.Stack}
	r := reading{shape: shape}
	var word uint64
	var known bool
	switch register := place.Register.DWARF(); {
	case isStruct && (shape.Type == nil || place.Kind != codeinfo.FromRegister || !f.site.isUnoptimized()):
		r.Value = "{…}" // optimised code may keep the fields elsewhere, and not say so
		return r
	case place.Kind == codeinfo.InRegister:
		word, known = f.Cursor.Regs.Get(register)
		r.slot = f.trail.savedAt[register]
		if !f.Cursor.PC.IsExact() && f.Cursor.Arch.CalleeSaved&(1<<register) == 0 {
			return missing(stack.OptimizedAway)
		}
	case place.Kind == codeinfo.FromRegister:
		r.slot, known = f.base.slot(place)
		if known {
			word = readNumber(&memory, r.slot, shape)
		}
	case place.Kind == codeinfo.InVector && f.Cursor.PC.IsExact():
		return missing("it is in a vector register")
	default:
		return missing(stack.OptimizedAway)
	}
	switch {
	case !known:
		return missing(f.NoRegister())
	case isStruct && f.isUnwound():
		return missing(unwound)
	case isStruct:
		r.held = memory.Bytes(r.slot, int(f.vm.View(f.snapshot.Memory).StructSize(shape.Type)))
	case shape.Element != metadata.Class && shape.Element != metadata.ByRef:
		r.Value = valuePrinter{Values: f.Values}.number(word, shape)
	default:
		if note := f.whyStale(place, r.slot); note != "" {
			return missing(note)
		}
		if r.held = binary.LittleEndian.AppendUint64(nil, word); word == 0 {
			r.Value, r.held = "null", nil
		}
	}
	if memory.Err != nil {
		return missing(memory.Err.Error())
	}
	return r
}

const unwound = "an exception has left this frame, so its references are no longer kept"

func (f *frameReader) isBelowHandler() bool { return f.Cursor.SP() <= f.trail.handlerFP }

func (f *frameReader) isUnwound() bool { return f.isBelowHandler() && f.base.fp != f.trail.handlerFP }

// whyStale says why the reference in a place may not be up to date, or returns "".
func (f *frameReader) whyStale(place codeinfo.Place, slot process.Addr) string {
	pc := f.Cursor.PC
	live := f.site.liveRoots(f.vm.View(f.snapshot.Memory), pc)
	i := slices.IndexFunc(live.roots, func(root codeinfo.Root) bool {
		at, onStack := f.base.slot(root.Place)
		return root.Place == place || onStack && at == slot
	})
	switch {
	case f.isUnwound() || f.isBelowHandler() && (i < 0 || !live.roots[i].Untracked):
		return unwound
	case i < 0 && (live.whole || !pc.IsExact()):
		return stack.OptimizedAway
	case slot == 0 && (f.target.Core == "" || !pc.IsExact()):
		return moved
	}
	return ""
}

const moved = "a collection may have moved its object since the stack was read"

// follow reads what references and structs lead to, for those that have no value yet.
func (f *frameReader) follow(readings []reading, open bool) {
	var pending []*reading
	for i := range readings {
		if r := &readings[i]; r.held != nil && r.Value == "" && r.Note == "" {
			pending = append(pending, r)
		}
	}
	type result struct {
		text  string
		moved bool
	}
	results, settled := vm.Steady(f.vm, len(pending), func(v *vm.View, i int) result {
		r, p := pending[i], valuePrinter{f.Values, v}
		if v.Fork().Collecting() || r.slot != 0 && !bytes.Equal(v.Bytes(r.slot, len(r.held)), r.held) {
			return result{moved: true}
		}
		switch word := process.Addr(binary.LittleEndian.Uint64(r.held)); r.shape.Element {
		case metadata.Class:
			return result{text: p.object(word, open)}
		case metadata.ByRef:
			return result{text: p.at(word, r.shape.Target, open)}
		}
		return result{text: p.at(r.slot, r.shape, open)}
	})
	for i, r := range pending {
		switch {
		case results[i].moved:
			r.Note = moved
			f.Frame.Thread.Outdate()
		case settled[i]:
			r.Value = results[i].text
		}
	}
}

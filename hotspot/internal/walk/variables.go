package walk

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A Variable is an argument or a local of a frame, and where the frame keeps it.
type Variable struct {
	// Var has no value yet. If it has a note, it has no place either.
	stack.Var
	Kind vm.Kind
	// At is the address of the value. If it is zero, Bits is the value itself.
	At   process.Addr
	Bits uint64
	// Narrow marks a compressed reference, and InCode one among the constants of compiled code.
	Narrow, InCode bool
	// MayBeCleared says that a zero may not be the program's. Compiled code drops
	// what it no longer needs, and deoptimisation fills those slots with zeros.
	MayBeCleared bool

	// Chunk is nil unless the frame, whose SP this is, is in the heap.
	Chunk *vm.Chunk
	SP    process.Addr

	slot int
}

// variables returns a method's variables at a bytecode, without places. The caller must not change them.
func (c *Code) variables(m *method, bci int) (_ []Variable, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	bci = max(bci, 0) // -1 is the entry of a synchronized method
	list, known := m.variables[bci]
	if known {
		return list, nil
	}
	if err := c.r.Require(vm.Pools); err != nil {
		return nil, err
	}
	err = c.r.Try(func() {
		slots, locals := c.r.SlotsAt(m.Method, bci), c.r.Locals(m.Method)
		list = declare(m.Method, bci, locals, slots, c.r.Enabled("UseCompiler"))
	})
	if err != nil {
		return nil, err
	}
	if m.variables == nil {
		m.variables = map[int][]Variable{}
	}
	m.variables[bci] = list
	return list, nil
}

// declare lists the locals that are in scope, or for a method that has no table of them, the slots in use.
func declare(m *vm.Method, bci int, locals []vm.Local, slots []vm.Slot, compiles bool) (list []Variable) {
	parameters, argumentSlots := map[int]string{}, 0
	for _, descriptor := range m.Parameters() {
		parameters[argumentSlots] = descriptor
		argumentSlots += vm.KindOf(descriptor).Slots()
	}
	if len(locals) == 0 {
		locals = localsBySlot(m, parameters, slots)
	}
	for _, l := range locals {
		if bci < l.Start || bci >= l.Start+l.Length {
			continue
		}
		v := Variable{Var: stack.Var{Name: l.Name, Argument: l.Slot < argumentSlots && l.Start == 0}, Kind: vm.KindOf(l.Descriptor), slot: l.Slot}
		v.Type, _ = vm.TypeName(l.Descriptor)
		if l.Slot >= len(slots) || slots[l.Slot].Kind != v.Kind.Stored() {
			v.Note = "its slot holds no value of that type here"
		} else {
			v.MayBeCleared = compiles && !slots[l.Slot].Live
		}
		list = append(list, v)
	}
	slices.SortStableFunc(list, func(a, b Variable) int { return cmp.Compare(a.slot, b.slot) })
	return list
}

func localsBySlot(m *vm.Method, parameters map[int]string, slots []vm.Slot) (locals []vm.Local) {
	for i, slot := range slots {
		l := vm.Local{Name: fmt.Sprint("slot", i), Descriptor: parameters[i], Slot: i, Length: int(m.CodeSize) + 1}
		switch {
		case i == 0 && !m.Static():
			l.Name = "this"
		case l.Descriptor != "":
		case slot.Kind == 0:
			continue
		default:
			l.Descriptor = string(rune(slot.Kind)) // for a reference, a type with no name
		}
		locals = append(locals, l)
	}
	return locals
}

// scope offers a frame's variables. place is called later, for each that may have a place.
func (s *Stepper) scope(a *activation, m *method, bci int, place func(*Variable)) *stack.Scope {
	chunk, sp := a.chunk, a.sp
	if a.from.fpAt != 0 { // the VM counts the room that was made for an interpreted callee
		sp = a.from.fpAt + 2*word
	}
	return stack.NewScope(nil, func(values *stack.Values) {
		declared, err := s.code.variables(m, bci)
		if err != nil {
			values.Frame.Scope.Note = "its variables are unknown: " + err.Error()
		}
		for _, v := range declared {
			if v.Chunk, v.SP = chunk, sp; v.Note == "" {
				place(&v)
			}
			// The collector compresses a chunk's references where they lie.
			v.Narrow = v.Narrow || v.Kind == 'L' && !v.InCode && chunk != nil && chunk.HeapRefs && s.code.vm.Heap.CompressedOops
			s.Inspect(values, &v)
		}
	})
}

// emptyScope says why a frame has no variables, if they are wanted.
func (s *Stepper) emptyScope(why string) *stack.Scope {
	if s.Inspect == nil {
		return nil
	}
	return stack.NewScope(nil, func(values *stack.Values) { values.Frame.Scope.Note = why })
}

const notAtSafepoint = "not at a safepoint, so the places of its variables are unknown"

func (s *Stepper) interpreterScope(a *activation, m *method, bci int) *stack.Scope {
	// The saved bytecode pointer is as old as the frame's latest call.
	inRegister := a.bcp-m.Code < m.CodeSize
	if a.chunk == nil && !a.from.atCall && !inRegister && !a.resumesInterpreter() {
		return s.emptyScope(notAtSafepoint)
	}
	const mostWords = 1<<16 + 2
	first := a.slot(s.code.layout.Locals)
	if first <= mostWords { // in words from the frame pointer
		first = a.fp.n + first*word
	}
	if first-a.fp.n > mostWords*word {
		return s.emptyScope("the frame does not point to its variables")
	}
	return s.scope(a, m, bci, func(v *Variable) { v.At = first - process.Addr(v.slot+v.Kind.Slots()-1)*word })
}

// compiledScope is for one of the methods that are active in a compiled frame at a safepoint.
func (s *Stepper) compiledScope(at *activation, sc scope) *stack.Scope {
	a := *at // the stepper reuses it
	var values []vm.Value
	var err error
	return s.scope(&a, sc.method, sc.bci, func(v *Variable) {
		if values == nil && err == nil {
			values, err = s.code.valueList(a.blob, sc.locals)
		}
		v.MayBeCleared = false
		// A long or a double is described in the second of its slots.
		switch index := v.slot + v.Kind.Slots() - 1; {
		case err != nil:
			v.Note = err.Error()
		case index >= len(values):
			v.Note = stack.OptimizedAway
		default:
			s.placeValue(&a, v, values[index])
		}
	})
}

func (c *Code) valueList(b *vm.Blob, offset uint32) (values []vm.Value, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err = c.r.Try(func() { values = c.r.ValueList(b, offset) })
	return values, err
}

// placeValue follows StackValue::create_stack_value.
func (s *Stepper) placeValue(a *activation, v *Variable, value vm.Value) {
	switch {
	case value.Kind == vm.InPlace && value.Type == 0, value.Kind == vm.Marker:
		v.Note = stack.OptimizedAway
	case !value.CanBe(v.Kind):
		v.Note = "the compiler keeps it in a form that sonde does not know"
	case value.Kind == vm.IntConstant, value.Kind == vm.LongConstant:
		v.Bits = uint64(value.Number)
	case value.Kind == vm.DoubleConstant:
		v.Bits = value.DoubleBits()
	case value.Kind == vm.OopConstant && value.Number == 0:
	case value.Kind == vm.OopConstant:
		v.At, v.InCode = a.blob.Oops.Start+process.Addr(value.Number-1)*word, true
		if s.code.observe(); !a.blob.Oops.Contains(v.At) || s.outdated(a.site) {
			v.Note = "the JVM may have replaced the code that holds it"
		}
	case value.Kind == vm.InPlace:
		v.Narrow, v.At = value.Narrow, s.addressOf(a, value.Place)
		if v.At == 0 && a.cpu.isFP(value.Place) && a.fp.known {
			v.Bits = uint64(a.fp.n)
		} else if v.At == 0 {
			v.Note = "its register is unknown"
		}
	default:
		v.Note = stack.OptimizedAway + ": the object is scalar-replaced"
	}
}

// addressOf returns where a compiled frame's slot is, or where its callee has saved its register, or else zero.
func (s *Stepper) addressOf(a *activation, place vm.Place) process.Addr {
	switch callee := a.from.callee; {
	case place.OnStack:
		return a.sp + process.Addr(place.Index)
	case a.cpu.isFP(place):
		return a.from.fpAt
	case callee.blob != nil:
		if offset, ok := s.code.savedRegister(callee.blob, callee.pc, place.Index); ok {
			return callee.sp + offset
		}
	}
	return 0
}

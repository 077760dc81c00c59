package coreclr

import (
	"cmp"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A contextSlot is where a frame of shared generic code keeps the value that says
// what System.__Canon stands for in this call.
type contextSlot struct {
	kind codeinfo.ContextKind
	codeinfo.Place
}

func (s *site) contextSlot(v *vm.View, pc stack.PC) contextSlot {
	if known := s.context.Load(); known != nil {
		return *known
	}
	slot := contextSlotAt(v, s, pc)
	if v.Err == nil {
		s.context.Store(new(slot))
	}
	return slot
}

// contextSlotAt finds the slot at a PC. GC info has it if the method needs it. If not,
// unoptimised code still has the argument in its frame, and debug info says where.
func contextSlotAt(v *vm.View, s *site, pc stack.PC) contextSlot {
	at := uint32(pc.Lookup() - s.code.Start)
	if h := v.GCHeader(s.code); h.Context != codeinfo.NoContext && at >= h.PrologSize {
		return contextSlot{h.Context, h.ContextPlace}
	}
	kind, number := s.method.ContextKind(), int32(codeinfo.GenericContext)
	if kind == codeinfo.ThisContext {
		number = 0
	}
	vars, _ := v.DebugInfo(s.code).Vars()
	for _, variable := range vars {
		inFrame := variable.Kind == codeinfo.FromRegister && variable.Register == x86.RBP
		if variable.Number == number && inFrame && variable.Start <= at && at < variable.End {
			return contextSlot{kind, variable.Place}
		}
	}
	return contextSlot{}
}

// A genericCall is a call of shared generic code, with the value that tells its arguments.
type genericCall struct {
	site    *site
	kind    codeinfo.ContextKind
	context process.Addr
}

// genericCalls are the distinct ones of a thread.
type genericCalls struct {
	calls []genericCall
	// slots has the outermost place on the stack of each one's context.
	slots []process.Addr
	// ofFrame has each frame's index in calls plus one, or 0.
	ofFrame []int32
}

func (e *examiner) genericCalls() (g genericCalls) {
	numbers := map[genericCall]int32{}
	for i := range max(len(e.Frames)-1, 0) {
		call, slot, ok := e.genericCallAt(i)
		if !ok {
			continue
		}
		if g.ofFrame == nil {
			g.ofFrame = make([]int32, len(e.Frames))
		}
		if numbers[call] == 0 {
			g.calls, g.slots = append(g.calls, call), append(g.slots, 0)
			numbers[call] = int32(len(g.calls))
		}
		g.ofFrame[i] = numbers[call]
		g.slots[g.ofFrame[i]-1] = slot
	}
	return g
}

func (e *examiner) genericCallAt(i int) (_ genericCall, at process.Addr, ok bool) {
	frame := &e.Frames[i]
	if !strings.Contains(frame.Signature, vm.Canon) {
		return
	}
	s := e.siteOf(frame)
	if s == nil || s.part != 0 || frame.PC.IsExact() || s.method.Token.IsNil() {
		return
	}
	slot := s.contextSlot(e.vm.View(e.memory), frame.PC)
	base := frameBase{sp: frame.SP, fp: frame.FP, callerSP: e.Frames[i+1].SP, hasFP: frame.HasFP}
	if at, ok = base.slot(slot.Place); !ok {
		return
	}
	return genericCall{s, slot.kind, (&process.Reader{Memory: e.Stack}).Pointer(at)}, at, true
}

// addInstantiations replaces System.__Canon in signatures, where the frame can tell.
func (f *finisher) addInstantiations() {
	var calls []genericCall
	numbers := map[genericCall]int{}
	for _, p := range f.pairs {
		g := &p.evidence.generics
		for i, c := range g.calls {
			if c.kind == codeinfo.ThisContext && !f.unmoved(g.slots[i], c.context) {
				g.calls[i] = genericCall{}
			} else if _, known := numbers[c]; !known {
				numbers[c], calls = len(calls), append(calls, c)
			}
		}
	}
	signatures, settled := vm.Steady(f.vm, len(calls), func(v *vm.View, i int) string {
		v = v.Fork()
		if m := v.Instantiate(calls[i].site.method, calls[i].kind, calls[i].context); v.Err == nil {
			return signature(v, m)
		}
		return ""
	})
	for _, p := range f.pairs {
		g := &p.evidence.generics
		if len(g.calls) == 0 {
			continue
		}
		exact := make([]string, 1+len(g.calls)) // as ofFrame counts
		for i, c := range g.calls {
			if n, known := numbers[c]; known && settled[n] {
				exact[1+i] = signatures[n]
			}
		}
		p.EditFrames(func(frames []stack.Frame) {
			for i, number := range g.ofFrame {
				frames[i].Signature = cmp.Or(exact[number], frames[i].Signature)
			}
		})
	}
}

// unmoved reports whether a stack slot still refers to the object that it did when it was copied.
func (f *finisher) unmoved(slot, object process.Addr) bool {
	return (&process.Reader{Memory: f.snapshot.Memory}).Pointer(slot) == object
}

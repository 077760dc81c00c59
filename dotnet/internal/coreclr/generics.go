package coreclr

import (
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
	kind   codeinfo.ContextKind
	offset process.Addr
	// fromFP says that offset counts from the frame pointer, and not from the caller's stack pointer.
	fromFP bool
}

// contextSlotAt finds the slot at a PC. GC info has it if the method needs it. If not,
// unoptimised code still has the argument in its frame, and debug info says where.
func contextSlotAt(v *vm.View, s *site, pc stack.PC) contextSlot {
	at := uint32(pc.Lookup() - s.code.Start)
	if h := v.GCHeader(s.code); h.Context != codeinfo.NoContext && at >= h.PrologSize {
		return contextSlot{kind: h.Context, offset: process.Addr(h.ContextSlot)}
	}
	kind, number := s.method.ContextKind(), int32(codeinfo.GenericContext)
	if kind == codeinfo.ThisContext {
		number = 0
	}
	vars, _ := v.DebugInfo(s.code).Vars()
	for _, variable := range vars {
		inFrame := variable.Kind == codeinfo.FromRegister && variable.Register == x86.RBP
		if variable.Number == number && inFrame && variable.Start <= at && at < variable.End {
			return contextSlot{kind, process.Addr(variable.Offset), true}
		}
	}
	return contextSlot{}
}

// addInstantiations replaces System.__Canon in signatures, where the frame can tell.
func (f *finisher) addInstantiations() {
	type call struct {
		site    *site
		kind    codeinfo.ContextKind
		context process.Addr
	}
	var calls []call
	frames := map[call][]*stack.Frame{}
	slots := map[*site]contextSlot{}
	for _, p := range f.pairs {
		for i := range max(len(p.Frames)-1, 0) {
			frame := &p.Frames[i]
			if !strings.Contains(frame.Signature, vm.Canon) {
				continue
			}
			s := f.siteOf(frame)
			if s == nil || s.part != 0 || frame.PC.IsExact() || s.method.Token.IsNil() {
				continue
			}
			slot, ok := slots[s]
			if !ok {
				slot = contextSlotAt(f.vm.View(f.snapshot.Memory), s, frame.PC)
				slots[s] = slot
			}
			base := p.Frames[i+1].SP
			if slot.fromFP {
				base = frame.FP
			}
			if slot.kind == codeinfo.NoContext || slot.fromFP && !frame.HasFP {
				continue
			}
			c := call{s, slot.kind, (&process.Reader{Memory: p.Stack}).Pointer(base + slot.offset)}
			if c.kind == codeinfo.ThisContext && !f.unmoved(base+slot.offset, c.context) {
				continue
			}
			if frames[c] = append(frames[c], frame); len(frames[c]) == 1 {
				calls = append(calls, c)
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
	for i, c := range calls {
		for _, frame := range frames[c] {
			if settled[i] && signatures[i] != "" {
				frame.Signature = signatures[i]
			}
		}
	}
}

// unmoved reports whether a stack slot still refers to the object that it did when it was copied.
func (f *finisher) unmoved(slot, object process.Addr) bool {
	return (&process.Reader{Memory: f.snapshot.Memory}).Pointer(slot) == object
}

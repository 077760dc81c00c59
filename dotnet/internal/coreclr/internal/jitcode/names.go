package jitcode

import (
	"fmt"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
)

// A meaning is what an address stands for.
type meaning struct {
	target code.Target
	// content is that of a constant, whose target has a name for display and no index yet.
	content []byte
}

func named(name string, offset vm.Addr) *meaning {
	return &meaning{target: code.Target{Kind: code.Named, Name: name, Offset: int64(offset)}}
}

func constant(kind string, content []byte, offset vm.Addr) *meaning {
	return &meaning{target: code.Target{Kind: code.Constant, Name: kind, Offset: int64(offset)}, content: content}
}

// throughSlot returns the meaning of a slot that holds m's address. That goes in the
// name and not the reference's kind, so that a slot that one side cannot name reads
// as unknown rather than changed.
func (m *meaning) throughSlot() *meaning {
	if m == nil || m.target.Kind == code.Address {
		return nil
	}
	slot := *m
	slot.target.Name += "@slot"
	return &slot
}

type helpers struct {
	functions, slots map[vm.Addr]string
	cookie           uint64
	// library is the runtime's own, with its uninitialised data.
	library process.Range
}

func (s *source) readHelpers() (h helpers) {
	v := s.vm.View(s.memory)
	cookie := v.Fork()
	h.cookie = cookie.StackCookie()
	if cookie.Err != nil {
		s.vm.Target.Warnf("methods that guard a buffer will differ from run to run: %v", cookie.Err)
	}
	h.library = s.vm.Extent()
	if h.functions, h.slots = v.Helpers(); v.Err != nil {
		s.vm.Target.Warnf("the JIT's helpers have no names: %v", v.Err)
	}
	return h
}

// meaningOf names an address, or else says where it points.
func (s *source) meaningOf(addr vm.Addr) *meaning {
	if known, ok := s.names.Load(addr); ok {
		return known.(*meaning)
	}
	m := s.firstOf(addr, s.asCode, s.asCallSlot, s.asHandle, s.asLibrary, s.asPlace, s.asObject, s.asSlot, s.asThunk)
	if m == nil {
		where := "the runtime's own memory"
		if s.vm.View(s.memory).InHeap(addr) {
			where = "the managed heap"
		}
		m = &meaning{target: code.Target{Kind: code.Address, Offset: int64(addr), Name: "it refers to something in " + where + " that has no name"}}
	}
	known, _ := s.names.LoadOrStore(addr, m)
	return known.(*meaning)
}

// firstOf tries each reading of an address. One that fails to read is no match.
func (s *source) firstOf(addr vm.Addr, readings ...func(*vm.View, vm.Addr) *meaning) *meaning {
	for _, reading := range readings {
		v := s.vm.View(s.memory)
		if m := reading(v, addr); m != nil && v.Err == nil {
			return m
		}
	}
	return nil
}

func (s *source) asMethod(v *vm.View, desc vm.Addr) *meaning {
	if desc == 0 {
		return nil
	}
	m := v.Method(desc)
	if v.Err != nil {
		return nil
	}
	return named(v.Identity(m), 0)
}

// asCode names what can be called. Which of a method's versions a call reaches, and
// through which stubs, is the runtime's affair, so all have the method's name.
func (s *source) asCode(v *vm.View, addr vm.Addr) *meaning {
	section := v.SectionAt(addr)
	if section == nil {
		if name := s.helpers().functions[addr]; name != "" {
			return named(name, 0)
		}
		return nil
	}
	if c := v.CodeAt(section, addr); c != nil && c.Start == addr {
		return s.asMethod(v, c.Method)
	} else if c != nil || section.IsImage() {
		return nil
	}
	if section.IsHeap() {
		if target := v.JumpStub(addr); target != 0 && v.Fork().JumpStub(target) == 0 {
			return s.firstOf(target, s.asCode, s.asLibrary)
		}
		return nil
	}
	return s.asMethod(v, v.Precode(addr))
}

// asCallSlot names the slots that the runtime repoints as it compiles and learns.
func (s *source) asCallSlot(v *vm.View, addr vm.Addr) *meaning {
	if name := s.helpers().slots[addr]; name != "" {
		return named(name, 0).throughSlot()
	}
	if section := v.SectionAt(addr); section != nil && !section.IsHeap() && !section.IsImage() {
		return s.asMethod(v, v.PrecodeOfSlot(addr)).throughSlot()
	}
	if name := v.Dispatch(addr); name != "" {
		return named("dispatch "+name, 0).throughSlot()
	}
	return nil
}

// asHandle names a type, a method or a field. Each is known by its links to the others.
func (s *source) asHandle(_ *vm.View, addr vm.Addr) *meaning {
	return s.firstOf(addr,
		func(v *vm.View, addr vm.Addr) *meaning {
			if addr%8 != 0 && addr%8 != 2 {
				return nil
			}
			t := v.Type(addr)
			return named(v.Qualifier(t)+t.Name, 0)
		},
		func(v *vm.View, addr vm.Addr) *meaning {
			if addr%8 != 0 {
				return nil
			}
			if t, f := v.FieldAt(addr); v.Err == nil {
				return named("field "+fieldName(v, t, f), 0)
			}
			return nil
		},
		func(v *vm.View, addr vm.Addr) *meaning {
			if m := s.asMethod(v, addr); m != nil && addr%8 == 0 {
				return named("method "+m.target.Name, 0)
			}
			return nil
		})
}

func fieldName(v *vm.View, t *vm.Type, f vm.Field) string {
	return v.Qualifier(t) + t.Name + "." + t.FieldName(f)
}

// asLibrary names a place in a native library by its symbol. The runtime's own
// libraries have few, and an offset in one means nothing in another build.
func (s *source) asLibrary(_ *vm.View, addr vm.Addr) *meaning {
	module := s.vm.Target.ModuleAt(addr)
	if s.helpers().library.Contains(addr) {
		module = s.vm.Library
	} else if module == nil {
		return nil
	}
	if name := s.index().exports(module)[addr]; name != "" {
		return named(name, 0)
	}
	return &meaning{target: code.Target{Kind: code.Address, Offset: int64(addr - module.Bias), Name: "it refers to something in " + path.Base(module.Path) + " that has no name"}}
}

// asPlace names what belongs to a type or a module: a static field, or a record about them.
func (s *source) asPlace(v *vm.View, addr vm.Addr) *meaning {
	index := s.index()
	if p, ok := index.places.Find(uint64(addr)); ok {
		t := v.Type(p.Table)
		if p.Role == "" && v.Err == nil {
			return named(fieldName(v, t, p.Field), addr-p.Start)
		}
		return named(p.Role+" of "+v.Qualifier(t)+t.Name, addr-p.Start)
	}
	if name := index.blocks[addr]; name != "" {
		return named(name, 0)
	}
	if image, ok := index.images.Find(uint64(addr)); ok {
		return image.dataAt(addr)
	}
	return nil
}

// asObject names an object that never moves: a literal, a Type, or the value of a static field.
func (s *source) asObject(v *vm.View, addr vm.Addr) *meaning {
	if p, ok := s.index().values.Find(uint64(addr)); ok {
		return named("value of "+fieldName(v, v.Type(p.Table), p.Field), addr-p.Start)
	}
	object, t := v.ObjectAround(addr)
	if t == nil {
		return nil
	}
	return asLiteral(v, object, t, addr-object)
}

// literal returns a string as a constant in UTF-8. That cannot hold an unpaired
// surrogate, so such a string stays UTF-16, after a mark that no UTF-8 has.
func literal(units []byte, offset vm.Addr) *meaning {
	text := vm.DecodeUTF16(units)
	if strings.ContainsRune(text, utf8.RuneError) {
		text = "\xff\xfe" + string(units)
	}
	return constant("string", []byte(text), offset)
}

func asLiteral(v *vm.View, object vm.Addr, t *vm.Type, offset vm.Addr) *meaning {
	const longest = 1 << 20
	switch t.Name {
	case "string":
		if units, length := v.Chars(object, longest); length <= longest {
			return literal(units, offset)
		}
	case "System.RuntimeType":
		reflected := v.Reflected(object)
		return named(fmt.Sprintf("typeof(%s%s)", v.Qualifier(reflected), reflected.Name), offset)
	}
	return nil
}

// asSlot names a slot by what it holds: code, a handle, or a literal that may move.
func (s *source) asSlot(v *vm.View, addr vm.Addr) *meaning {
	if addr%8 != 0 {
		return nil
	}
	// The slot for the address of a native function is in its declaration's MethodDesc.
	const pinvokeSize = 64
	for desc := addr; addr-desc < pinvokeSize; desc -= 8 {
		if try := v.Fork(); try.Method(desc).Kind == vm.PInvoke && try.Err == nil {
			return named("native "+try.Identity(try.Method(desc)), addr-desc)
		}
	}
	moving := func(*vm.View, vm.Addr) *meaning {
		return s.movingLiteral(addr)
	}
	return s.firstOf(v.Pointer(addr), s.asCode, s.asHandle, s.asLibrary, moving).throughSlot()
}

// movingLiteral names the literal in a handle. A collection may move it as it is read.
func (s *source) movingLiteral(handle vm.Addr) *meaning {
	type reading struct {
		target  code.Target
		content string
	}
	readings, settled := vm.Steady(s.vm, 1, func(v *vm.View, _ int) reading {
		v = v.Fork()
		object := v.Pointer(handle)
		if m := asLiteral(v, object, v.TypeOf(object), 0); m != nil && v.Err == nil {
			return reading{m.target, string(m.content)}
		}
		return reading{}
	})
	if !settled[0] || readings[0].target.Name == "" {
		return nil
	}
	return &meaning{target: readings[0].target, content: []byte(readings[0].content)}
}

// asThunk takes a stub that only moves arguments about, as a delegate's does, for its bytes.
func (s *source) asThunk(v *vm.View, addr vm.Addr) *meaning {
	const longest = 256
	mapping := s.vm.Target.MappingAt(addr)
	if mapping == nil || !mapping.Executable {
		return nil
	}
	var in x86.Inst
	text := v.Bytes(addr, int(min(longest, mapping.End-addr)))
	for at := 0; at < len(text) && in.Scan(text[at:]) && !in.Relative && !in.RIPRelative && in.ImmLen < 8; {
		if at += int(in.Len); in.Flow == x86.IndirectJump {
			return constant("thunk", text[:at], 0)
		}
	}
	return nil
}

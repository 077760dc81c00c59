package vm

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// matches reports whether code starts with a pattern, in which '?' is any byte.
func matches(code []byte, pattern string) bool {
	for i := range len(pattern) {
		if i >= len(code) || pattern[i] != '?' && pattern[i] != code[i] {
			return false
		}
	}
	return true
}

// ripTarget returns what the instruction that ends at an offset of code refers to.
func ripTarget(code []byte, at Addr, end int) Addr {
	return at + Addr(end) + Addr(int32(binary.LittleEndian.Uint32(code[end-4:])))
}

// Precode returns the MethodDesc of the precode at an address, or 0. A precode is
// a method's address until it has code, and for as long as the code may be replaced.
func (v *View) Precode(at Addr) Addr {
	switch code := v.Bytes(at, 13); {
	case matches(code, "\xff\x25????\x4c\x8b\x15"): // FixupPrecode: jmp [target]; mov r10, [method]
		return v.Pointer(ripTarget(code, at, 13))
	case matches(code, "\x4c\x8b\x15????\xff\x25"): // StubPrecode, or the second half of a FixupPrecode
		return v.Pointer(ripTarget(code, at, 7))
	}
	return 0
}

// PrecodeOfSlot returns the MethodDesc of the FixupPrecode that jumps through a
// slot, or 0. Calls use the slot, and so skip the precode.
func (v *View) PrecodeOfSlot(slot Addr) Addr {
	const stubPageSize = 0x4000 // a page of precodes, and then a page of their data
	if code := v.Bytes(slot-stubPageSize, 6); matches(code, "\xff\x25") && ripTarget(code, slot-stubPageSize, 6) == slot {
		return v.Precode(slot - stubPageSize)
	}
	return 0
}

// JumpStub returns where the stub at an address leads, or 0. It extends a call's reach.
func (v *View) JumpStub(at Addr) Addr {
	if code := v.Bytes(at, 12); matches(code, "\x48\xb8????????\xff\xe0") {
		return Addr(binary.LittleEndian.Uint64(code[2:]))
	}
	return 0
}

// Dispatch names the interface method that a virtual stub dispatch cell calls, or
// returns "". The runtime repoints the cell as it learns the receivers, from a lookup
// stub to a dispatch stub to a resolve stub (vm/amd64/virtualcallstubcpu.hpp).
func (v *View) Dispatch(cell Addr) string {
	const (
		lookup      = "\x90\x48\xb8????????\x50"
		dispatch    = "\x48\xb8????????\x48\x39\x07\x90\x48\xb8????????"
		resolve     = "\x48\x8b\x07\x52\x49\xba"
		resolveFail = 69 // where a dispatch stub enters its resolve stub
	)
	stub := v.Pointer(cell)
	switch code := v.Bytes(stub, 38); {
	case matches(code, lookup):
		return v.dispatchToken(v.U64(stub + 3))
	case matches(code, dispatch+"\x0f\x85"):
		stub = ripTarget(code, stub, 30) - resolveFail
	case matches(code, dispatch+"\x75\x02\xff\xe0\x48\xb8"):
		stub = v.Pointer(stub+30) - resolveFail
	}
	if code := v.Bytes(stub, 50); matches(code, resolve) && matches(code[40:], "\x49\xba") {
		return v.dispatchToken(v.U64(stub + 42))
	}
	return ""
}

// dispatchToken names a DispatchToken: a number given to an interface, and a slot.
func (v *View) dispatchToken(token uint64) string {
	const virtual = 0x40
	id, slot := Addr(token>>32), int(uint16(token))
	if id == 0 {
		return fmt.Sprint("virtual slot ", slot)
	}
	t := v.Type(v.lookUp(v.Pointer(v.l.Global.AppDomain)+v.l.AppDomain.TypeIDMap, id))
	if v.Err != nil || t.Module == nil || t.Module.Metadata == nil {
		return ""
	}
	for row := range t.Module.Metadata.List(metadata.TypeDefMethods, t.Token.Row()) {
		if t.Module.Metadata.Uint(metadata.MethodDefFlags, row)&virtual == 0 {
			continue
		}
		if slot--; slot < 0 {
			m := &Method{Type: t, Token: metadata.MethodDef.Token(row)}
			m.Name = t.Module.simpleName(m.Token)
			return v.Identity(m)
		}
	}
	return ""
}

// Identity returns a name that no other method has.
func (v *View) Identity(m *Method) string {
	parameters, result := v.Signature(m)
	name := m.Instantiated() + parameters
	if m.hasType() {
		name = v.Qualifier(m.Type) + name
	}
	if strings.HasPrefix(m.Name, "op_") && strings.HasSuffix(m.Name, "plicit") { // conversions differ only in this
		name += " " + result
	}
	if m.Stub != "" {
		name += " (" + m.Stub + ")"
	}
	return name
}

// Qualifier returns "[assembly]" for a type that is not the core library's.
func (vm *VM) Qualifier(t *Type) string {
	for t.Element != nil {
		t = t.Element
	}
	if t.Module == nil || vm.isCoreLib(t.Module) {
		return ""
	}
	return "[" + t.Module.Name + "]"
}

// StackCookie returns the random number with which methods guard their buffers.
func (v *View) StackCookie() uint64 {
	// It is the only constant among its neighbours in the table.
	at := v.l.Global.StackCookie
	if !v.inLibrary(at, elf.PF_R) || v.inLibrary(at, elf.PF_W) {
		v.notA("stack cookie", at)
	}
	return v.U64(at)
}

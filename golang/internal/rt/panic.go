package rt

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/process"
)

// Panics returns the values of a goroutine's panics, the first one first. By the time
// that they end the process, the runtime has replaced each error by its text.
func (r *Runtime) Panics(memory process.Memory, g process.Addr) (values []string) {
	const most = 16
	in := process.Reader{Memory: memory}
	for p := in.Pointer(g + r.g.panics); p != 0 && len(values) < most; p = in.Pointer(p + r.panics.next) {
		if typ := in.Pointer(p + r.panics.value); typ != 0 { // runtime.Goexit has none
			values = append(values, r.describe(memory, typ, in.Pointer(p+r.panics.value+8)))
		} else {
			values = append(values, "")
		}
	}
	slices.Reverse(values)
	return slices.Compact(slices.DeleteFunc(values, func(v string) bool { return v == "" }))
}

// describe words the value in an interface.
func (r *Runtime) describe(memory process.Memory, typ, value process.Addr) (text string) {
	in := &process.Reader{Memory: memory}
	kind, unused := kindOf(in, typ), 64-8*min(in.U64(typ+typeSize), 8)
	switch {
	case kind == kindString:
		text = ReadText(in, value)
	case kind == kindBool:
		text = fmt.Sprint(in.U8(value) != 0)
	case kindInt <= kind && kind <= kindInt64:
		text = fmt.Sprint(int64(in.U64(value)) << unused >> unused)
	case kindInt64 < kind && kind <= kindUintptr:
		text = fmt.Sprint(in.U64(value) << unused >> unused)
	default:
		text = "a value of type " + cmp.Or(r.TypeName(memory, typ), "unknown")
	}
	if in.Err != nil {
		return "a value that could not be read"
	}
	return text
}

// Fault returns the signal that the runtime last turned into a panic of a goroutine, if that came at pc.
func (r *Runtime) Fault(memory process.Memory, g, pc process.Addr) *process.Signal {
	const codeAt, addrAt = 8, 16
	in := process.Reader{Memory: memory}
	var siginfo [24]byte
	binary.LittleEndian.PutUint32(siginfo[:], in.U32(g+r.g.signal))
	binary.LittleEndian.PutUint32(siginfo[codeAt:], in.U32(g+r.g.sigCode))
	binary.LittleEndian.PutUint64(siginfo[addrAt:], in.U64(g+r.g.sigAddr))
	// After a call through a nil func, the runtime makes it look as if the caller had called sigpanic.
	if from := in.Pointer(g + r.g.sigFrom); from != pc && from != 0 || in.Err != nil {
		return nil
	}
	return process.ParseSiginfo(siginfo[:])
}

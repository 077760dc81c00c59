package native

import (
	"bytes"

	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// nearbyCode is the few instructions on either side of an address. A side is empty if it is unreadable.
type nearbyCode struct {
	before, after []byte
}

func (r *Runtime) codeAround(addr process.Addr) (c nearbyCode) {
	const reach = 16
	read := func(start, end process.Addr) []byte {
		data := make([]byte, end-start)
		if r.target.Read(data, start) != nil {
			return nil
		}
		return data
	}
	if m := r.target.MappingAt(addr - 1); m != nil {
		c.before = read(addr-min(reach, addr-m.Start), addr)
	}
	if m := r.target.MappingAt(addr); m != nil {
		c.after = read(addr, addr+min(reach, m.End-addr))
	}
	return c
}

// The two instructions of rt_sigreturn, which musl, Go and arm64 give no usable CFI.
var signalReturns = map[*arch.Arch][][2]string{
	arch.AMD64: {{"\x48\xc7\xc0\x0f\x00\x00\x00", "\x0f\x05"}, {"\xb8\x0f\x00\x00\x00", "\x0f\x05"}},
	arch.ARM64: {{"\x68\x11\x80\xd2", "\x01\x00\x00\xd4"}},
}

func (c nearbyCode) isSignalReturn(a *arch.Arch, exact bool) bool {
	for _, pair := range signalReturns[a] {
		load, syscall := []byte(pair[0]), []byte(pair[1])
		if bytes.HasPrefix(c.after, load) && bytes.HasPrefix(c.after[len(load):], syscall) ||
			exact && bytes.HasSuffix(c.before, load) && bytes.HasPrefix(c.after, syscall) {
			return true
		}
	}
	return false
}

// followsCall reports whether a call instruction can end at the address.
func (c nearbyCode) followsCall(a *arch.Arch) bool {
	if a == arch.ARM64 {
		return arm64.EndsInCall(c.before)
	}
	return x86.EndsInCall(c.before)
}

// isReturnAddress is the check on a caller that was not found by unwind tables.
func (r *Runtime) isReturnAddress(addr process.Addr) bool {
	s := r.site(stack.Return(addr))
	return s.isCode && (s.kind == stack.Signal || s.afterCall)
}

// calls reports whether the x86-64 call that returns to an address names a
// function: directly, through a PLT entry, or through a GOT slot.
func (r *Runtime) calls(returnAddress, function process.Addr) bool {
	memory := process.Reader{Memory: r.target.NewCache()}
	const directLen, indirectLen = 5, 6
	for _, at := range []process.Addr{returnAddress - directLen, returnAddress - indirectLen} {
		for hops := 0; hops < 4; hops++ {
			var in x86.Inst
			text := memory.Bytes(at, x86.MaxLen)
			if !in.Scan(text) || hops == 0 && at+process.Addr(in.Len) != returnAddress {
				break
			}
			target, _ := in.Target(text, uint64(at))
			switch {
			case hops > 0 && in.IsEndBranch():
				at += process.Addr(in.Len)
			case hops == 0 && in.Flow == x86.Call:
				at = process.Addr(target)
			case in.RIPRelative && (hops == 0 && in.Flow == x86.IndirectCall || hops > 0 && in.Flow == x86.IndirectJump):
				at = memory.Pointer(process.Addr(target))
			default:
				hops = 4
			}
			if at == function {
				return true
			}
		}
	}
	return false
}

// frameless says that code has no frame record at this instruction, and how much it has pushed.
type frameless struct {
	ok     bool
	pushed process.Addr
}

// frameless recognises the edges of a function, where the frame pointer is still, or again, the caller's.
func (c nearbyCode) frameless(a *arch.Arch, pc stack.PC) frameless {
	if !pc.IsExact() {
		return frameless{}
	}
	if a == arch.ARM64 {
		return frameless{ok: len(c.after) >= arm64.Len && arm64.At(c.after).Flow() == arm64.Return}
	}
	var in x86.Inst
	starts := func(text string) bool { return bytes.HasPrefix(c.after, []byte(text)) }
	switch {
	case starts("\x55\x48\x89\xe5"), starts("\x55\x48\x8b\xec"), in.Scan(c.after) && in.Flow == x86.Return:
		return frameless{ok: true}
	case (starts("\x48\x89\xe5") || starts("\x48\x8b\xec")) && bytes.HasSuffix(c.before, []byte{0x55}): // between push rbp and mov rbp, rsp
		return frameless{true, 8}
	}
	return frameless{}
}

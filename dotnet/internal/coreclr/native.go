package coreclr

import (
	"bytes"

	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
)

// A nativeSite is what matters to managed frames about a place in native code. The
// runtime's library is stripped, so its two odd functions are known by their bytes.
type nativeSite struct {
	afterCall bool
	// faultWrapper marks the call in CallSignalHandlerWrapper, with which the runtime
	// handles a fault on the thread's own stack. Its return address is the faulting
	// instruction, which follows no call.
	faultWrapper bool
	// hijackStub is set within OnHijackTripThread, where a method returns to when a
	// collection waits for it. No call enters it, but its CFI assumes one.
	hijackStub *site
}

func (s *stepper) nativeAt(addr process.Addr) *nativeSite {
	const (
		reach        = 96
		wrapperCall  = "\x55\xe8"                                     // push rbp; call
		wrapperEnd   = "\x5d\xc3"                                     // pop rbp; ret
		hijackProlog = "\x50\x55\x53\x41\x57\x41\x56\x41\x55\x41\x54" // push rax, rbp, rbx, r15 to r12
	)
	if known, ok := s.native.Load(addr); ok {
		return known.(*nativeSite)
	}
	n := new(nativeSite)
	code := (&process.Reader{Memory: s.snapshot.Memory}).Bytes(addr-reach, reach+len(hijackProlog))
	if code == nil {
		return n
	}
	n.afterCall = endsInCall(code[reach-longestCall : reach])
	n.faultWrapper = string(code[reach-6:reach-4]) == wrapperCall && string(code[reach:reach+2]) == wrapperEnd
	if start := bytes.LastIndex(code, []byte(hijackProlog)); start >= 0 {
		if rule, ok := hijackRule(code[start:reach]); ok {
			n.hijackStub = &site{function: "OnHijackTripThread", rule: rule, afterCall: true, hijackStub: true}
		}
	}
	s.native.Store(addr, n)
	return n
}

// hijackRule follows the stack pointer through the start of OnHijackTripThread. The
// first thing pushed makes room for the true return address.
func hijackRule(code []byte) (rule codeinfo.Rule, within bool) {
	rule.Base = codeinfo.RSP
	var in x86.Inst
	for ; len(code) > 0; code = code[in.Len:] {
		if !in.Scan(code) || in.Flow == x86.Return {
			return rule, false
		}
		switch opcode := in.Opcode; {
		case in.Map != x86.Map1Byte:
		case opcode&^7 == 0x50:
			if rule.Offset += 8; in.OpcodeReg() != x86.RAX {
				rule.Saved[in.OpcodeReg()&15] = int32(-rule.Offset)
			}
		case opcode&^7 == 0x58:
			rule.Offset -= 8
			rule.Saved[in.OpcodeReg()&15] = 0
		case opcode == 0x8d && in.Reg() == x86.RSP:
			rule.Offset -= in.Disp(code)
		}
	}
	return rule, true
}

// longestCall is the length of a call through an indexed operand with a prefix.
const longestCall = 8

func endsInCall(code []byte) bool {
	var in x86.Inst
	for start := len(code) - 2; start >= 0; start-- {
		if in.Scan(code[start:]) && int(in.Len) == len(code)-start && (in.Flow == x86.Call || in.Flow == x86.IndirectCall) {
			return true
		}
	}
	return false
}

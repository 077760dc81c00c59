package process

import (
	"fmt"

	"github.com/sonde-tools/sonde/internal/binread"
)

// The signals whose default action is a core dump. Their numbers are Linux's, whatever system reads the core.
var signalNames = map[int]string{
	3: "SIGQUIT", 4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE",
	11: "SIGSEGV", 24: "SIGXCPU", 25: "SIGXFSZ", 31: "SIGSYS",
}

func dumpsCore(signal int) bool { return signalNames[signal] != "" }

// faultCauses words si_code, from 1 on, for the signals that a processor raises.
var faultCauses = map[string][]string{
	"SIGILL":  {"illegal opcode", "illegal operand", "illegal addressing mode", "illegal trap", "privileged opcode"},
	"SIGTRAP": {"breakpoint", "trace trap"},
	"SIGBUS":  {"misaligned address", "no page behind the address", "hardware error", "memory error", "memory error"},
	"SIGFPE":  {"integer division by zero", "integer overflow", "division by zero", "overflow", "underflow", "inexact result", "invalid operation"},
	"SIGSEGV": {"address not mapped", "access not permitted", "address out of bounds", "protection key"},
}

// ParseSiginfo reads a siginfo_t. It returns nil for a signal that dumps no core.
func ParseSiginfo(info []byte) *Signal {
	r := binread.New("", info)
	number := int(r.U32())
	if !dumpsCore(number) {
		return nil
	}
	s := &Signal{Number: number, Name: signalNames[number]}
	r.Seek(0)
	s.parseSiginfo(&r)
	return s
}

// parseSiginfo adds what a siginfo_t says of the signal's origin.
func (s *Signal) parseSiginfo(r *binread.Reader) {
	const siKernel, addressError = 0x80, 2
	number := int(r.U32())
	r.U32() // si_errno
	code := int(int32(r.U32()))
	r.Seek(16)
	detail := r.U64() // si_addr, or si_pid and si_uid
	switch causes := faultCauses[s.Name]; {
	case r.Err() != nil || number != s.Number:
	case code <= 0 && int32(detail) > 0:
		s.Sender = int(int32(detail))
		s.Cause = fmt.Sprintf("sent by process %d", int32(detail))
	case code == siKernel && s.Name == "SIGSEGV":
		s.FromProcessor = true
		s.Cause = "a protection fault, for which the processor gives no address"
	case code > 0 && code != siKernel && causes != nil:
		s.FromProcessor, s.Fault, s.Addr = true, true, Addr(detail)
		s.PastEnd = s.Name == "SIGBUS" && code == addressError
		if code <= len(causes) {
			s.Cause = causes[code-1]
		}
	}
}

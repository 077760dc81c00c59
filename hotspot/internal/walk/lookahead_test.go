package walk

import (
	"encoding/binary"
	"testing"

	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
)

const codeAt, stackAt, returnAddress, callersFP = 0x1000, 0x8000, 0x4242, 0x9090

// atEntry returns a machine that has just been called.
func atEntry() machine {
	m := machine{pc: codeAt, stack: process.Copy(stackAt, binary.LittleEndian.AppendUint64(nil, returnAddress))}
	m.regs[x86.RSP], m.regs[x86.RBP] = value{stackAt, true}, value{callersFP, true}
	return m
}

func never(process.Addr) bool { return false }

// From each instruction of a function, the lookahead must find the same caller.
func TestLookaheadFromEachInstruction(t *testing.T) {
	for name, code := range map[string]string{
		"frame pointer": "\x55\x48\x8b\xec\x48\x83\xe4\xf0\x50\xe8\x00\x01\x00\x00\xc9\xc3",
		"C2's leaf":     "\x48\x81\xec\x18\x00\x00\x00\x48\x89\x6c\x24\x10\x8b\xee\x48\x83\xc4\x10\x5d\xc3",
		"an adapter":    "\x58\x4c\x8b\xec\x48\x83\xec\x20\x6a\x00\xff\xca\x75\x02\x90\x90\x49\x8b\xe5\x50\xc3",
	} {
		var in x86.Inst
		for m := atEntry(); m.pc < codeAt+process.Addr(len(code)); m.step(&in, []byte(code[m.pc-codeAt:]), nil) {
			in.Scan([]byte(code[m.pc-codeAt:]))
			var to caller
			for p := range paths(m.fork(m.pc), codeAt, []byte(code), never) {
				if p.ending == returned {
					to, _ = p.atCall()
				}
			}
			if to.pc != returnAddress || to.sp != stackAt+word || to.fp != (value{callersFP, true}) {
				t.Errorf("%s, at offset %d: %+v", name, m.pc-codeAt, to)
			}
		}
	}
}

func FuzzLookahead(f *testing.F) {
	f.Add([]byte("\x55\x48\x8b\xec\x75\xfa\xff\xe0\xc9\xc3"))
	f.Fuzz(func(t *testing.T, code []byte) {
		endings := 0
		for range paths(atEntry(), codeAt, code, never) {
			if endings++; endings > len(code)+1 {
				t.Fatalf("more endings than branches")
			}
		}
	})
}

package walk

import (
	"encoding/binary"
	"testing"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

const codeAt, stackAt, returnAddress, callersFP = 0x1000, 0x8000, 0x4242, 0x9090

// atEntry returns a machine that has just been called from a frame at stackAt.
func atEntry(cpu *processor) machine {
	m := machine{cpu: cpu, pc: codeAt, stack: process.Copy(0, nil)}
	m.regs.Set(cpu.SP, stackAt)
	m.regs.Set(cpu.FP, callersFP)
	if cpu.hasLink {
		m.regs.Set(arch.X30, returnAddress|0x2a<<48)
	} else {
		pushAMD64(&m, value{returnAddress, true})
	}
	return m
}

func never(process.Addr) bool { return false }

func words(instructions ...uint32) string {
	code, _ := binary.Append(nil, binary.LittleEndian, instructions)
	return string(code)
}

// From each instruction of a function, the lookahead must find the same caller.
func TestLookaheadFromEachInstruction(t *testing.T) {
	amd64, arm64 := processorAMD64(), processorARM64(25, 0)
	for _, c := range []struct {
		cpu        *processor
		name, code string
	}{
		{amd64, "frame pointer", "\x55\x48\x8b\xec\x48\x83\xe4\xf0\x50\xe8\x00\x01\x00\x00\xc9\xc3"},
		{amd64, "C2's leaf", "\x48\x81\xec\x18\x00\x00\x00\x48\x89\x6c\x24\x10\x8b\xee\x48\x83\xc4\x10\x5d\xc3"},
		{amd64, "an adapter", "\x58\x4c\x8b\xec\x48\x83\xec\x20\x6a\x00\xff\xca\x75\x02\x90\x90\x49\x8b\xe5\x50\xc3"},
		{arm64, "a signed return address", words(0xd503231f, 0xd100c3ff, 0xa9027bfd, 0xd28000fd, 0x94000400, 0xa9427bfd, 0x9100c3ff, 0xd503239f, 0xd65f03c0)},
		{arm64, "a large frame", words(0xa9bf7bfd, 0xd2824608, 0xcb2863ff, 0xaa0103fe, 0xd2824608, 0x8b2863ff, 0xa8c17bfd, 0xd65f03c0)},
		{arm64, "saved vectors", words(0xa9bf7bfd, 0x910003fd, 0x928003e8, 0xd10083ff, 0x0c882fe4, 0x0c002fe0, 0xd63f0120, 0x0cdf2fe0, 0x0cdf2fe4, 0xa8c17bfd, 0xd65f03c0)},
		{arm64, "kept in registers", words(0x910003f3, 0xaa1e03f7, 0xd100a3e8, 0x927ced1f, 0xb4000040, 0xd503201f, 0xd63f0120, 0x9100027f, 0xaa1703fe, 0xd65f03c0)},
	} {
		code := []byte(c.code)
		for m, last := atEntry(c.cpu), wentOn; last != returned; last, _ = c.cpu.step(&m, code, int(m.pc-codeAt)) {
			var to caller
			for p := range paths(m.fork(m.pc), codeAt, code, never) {
				if p.ending == returned {
					to, _ = p.atCall()
				}
			}
			if to.pc != returnAddress || to.sp != stackAt || to.fp != (value{callersFP, true}) {
				t.Fatalf("%s, at offset %d: %+v", c.name, m.pc-codeAt, to)
			}
		}
	}
}

func FuzzLookahead(f *testing.F) {
	f.Add([]byte("\x55\x48\x8b\xec\x75\xfa\xff\xe0\xc9\xc3"))
	f.Add([]byte(words(0xa9bf7bfd, 0xb4000040, 0xd2824608, 0xd61f0100, 0xa8c17bfd, 0xd65f03c0)))
	f.Fuzz(func(t *testing.T, code []byte) {
		for _, cpu := range []*processor{processorAMD64(), processorARM64(25, 0)} {
			endings := 0
			for range paths(atEntry(cpu), codeAt, code, never) {
				if endings++; endings > len(code)+1 {
					t.Fatalf("more endings than branches")
				}
			}
			cpu.readShape(&codeletShape{code: code})
		}
	})
}

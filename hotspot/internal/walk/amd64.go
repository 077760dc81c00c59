package walk

import (
	"bytes"

	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

func processorAMD64() *processor {
	return &processor{
		Arch: arch.AMD64, method: arch.RBX, bcp: arch.R13, senderSP: arch.R13, operands: arch.RSP, throwingPC: arch.RDX,
		kept: 1<<arch.RBX | 1<<arch.R13, scratch: ^(arch.AMD64.CalleeSaved | 1<<arch.RSP),
		fpPlace: 2 * uint32(x86.RBP), callSlack: word,
		step: stepAMD64, atCall: atCallAMD64, readMarks: marksAMD64, readShape: shapeAMD64,
	}
}

func atCallAMD64(m *machine) (caller, bool) {
	sp := m.sp()
	pc := m.load(sp)
	return caller{pc: pc.n, sp: sp.n + word, fp: m.fp()}, pc.known
}

func regAMD64(r x86.Reg) arch.Reg {
	if r > x86.R15 {
		return noReg
	}
	return r.DWARF()
}

func stepAMD64(m *machine, code []byte, offset int) (outcome, value) {
	var in x86.Inst
	code = code[offset:]
	switch {
	case !in.Scan(code) || in.Flow == x86.Trap:
		return trapped, value{}
	case in.Flow == x86.Return:
		return returned, value{}
	case in.Flow == x86.IndirectJump && in.RM() == x86.NoReg:
		return jumpedBlind, value{}
	case in.Flow == x86.IndirectJump:
		return jumpedToSlot, m.get(regAMD64(in.RM()))
	}
	to, _ := in.Target(code, uint64(m.pc))
	target := process.Addr(to)
	m.pc += process.Addr(in.Len)
	switch {
	case in.Flow == x86.Jump:
		m.pc = target
	case in.Flow == x86.CondJump:
		return branched, value{target, true}
	case in.Flow == x86.Call && target == m.pc: // a way to push the PC
		pushAMD64(m, value{m.pc, true})
	case in.Flow.IsCall():
		m.call()
	default:
		applyAMD64(m, in.Effect(code))
	}
	return wentOn, value{}
}

func pushAMD64(m *machine, v value) {
	m.set(arch.RSP, m.sp().plus(negative(word)))
	m.store(m.sp(), v)
}

func popAMD64(m *machine) value {
	v := m.load(m.sp())
	m.set(arch.RSP, m.sp().plus(word))
	return v
}

func applyAMD64(m *machine, e x86.Effect) {
	to, from := regAMD64(e.To), regAMD64(e.From)
	switch e.Op {
	case x86.Push:
		pushAMD64(m, m.get(from))
	case x86.PushMemory:
		pushAMD64(m, m.load(m.onStack(from, e.N)))
	case x86.Pop:
		m.set(to, popAMD64(m))
	case x86.Leave:
		m.set(arch.RSP, m.fp())
		m.set(arch.RBP, popAMD64(m))
	case x86.Add:
		m.set(to, m.get(from).plus(process.Addr(e.N)))
	case x86.And:
		m.set(to, m.get(to).and(process.Addr(e.N)))
	case x86.Load:
		m.set(to, m.load(m.onStack(from, e.N)))
	case x86.Store:
		m.store(m.onStack(to, e.N), m.get(from))
	case x86.Clear, x86.Overwrite:
		m.set(to, value{})
	}
}

func marksAMD64(before, after []byte) marks {
	const loadEntry = "\x49\x8b\xa7" // mov rsp, [r15+disp32]
	indirect := func(length int, mod byte) bool {
		return before[marksWithin-length] == 0xff && before[marksWithin-length+1]&0xf8 == mod<<6|2<<3
	}
	return marks{
		// These are the calls that HotSpot emits.
		followsCall: before[marksWithin-5] == 0xe8 || indirect(2, 3) || indirect(2, 0) || indirect(3, 1) || indirect(6, 2) || indirect(6, 0),
		loadsEntry:  bytes.HasPrefix(after, []byte(loadEntry)),
	}
}

func shapeAMD64(s *codeletShape) {
	// generate_fixed_frame begins with push rax; push rbp; mov rbp, rsp.
	const frameStart, leave = "\x50\x55\x48\x8b\xec", 0xc9
	if i := bytes.Index(s.code, []byte(frameStart)); i >= 0 && s.isEntry() {
		s.built = s.Code.Start + process.Addr(i+len(frameStart))
	}
	var left process.Addr
	for in := range x86.Each(s.code, uint64(s.Code.Start)) {
		if in.Is(x86.Map1Byte, leave) {
			left = process.Addr(in.End())
		} else if left != 0 && in.Flow == x86.IndirectJump {
			s.gone, left = append(s.gone, process.Range{Start: left, End: process.Addr(in.End())}), 0
		}
	}
}

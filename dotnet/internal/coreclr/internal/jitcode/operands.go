package jitcode

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// A resolver gives one method its references. JIT code has no relocations, so they
// are the PC-relative operands, and the 64-bit constants that point into the process.
type resolver struct {
	*source
	v       *vm.View
	body    *body
	f       *code.Function
	guarded bool // the method has a stack cookie

	operands []operand
	numbers  [2]number
}

// An operand is an address in the code, with how it is used. Some addresses have no
// mark of their own, and are known only by the helper that they are passed to.
type operand struct {
	block, ref int
	addr       vm.Addr
	use        use
	register   x86.Reg   // the one that it is loaded into
	numbers    [2]number // the arguments of a call
}

type use uint8

const (
	loaded use = iota
	called
	jumpedTo
	incremented
	tested // compared with a small number
	accessed
	// unknownCall is a call through a register, which has no reference.
	unknownCall
)

func (r *resolver) ref(o *operand) *code.Ref { return &r.f.Blocks[o.block].Refs[o.ref] }

func (r *resolver) resolve() {
	var in x86.Inst
	for block := range r.f.Blocks {
		b := &r.f.Blocks[block]
		for at := 0; at < len(b.Bytes); at += int(in.Len) {
			if in.Scan(b.Bytes[at:]) {
				r.collect(block, at, &in)
				r.noteNumber(block, at, &in)
			}
		}
	}
	r.nameOperands()
	r.nameTokens()
}

// collect notes the addresses in one instruction.
func (r *resolver) collect(block, at int, in *x86.Inst) {
	b := &r.f.Blocks[block]
	text, how := b.Bytes[at:], useOf(in)
	add := func(offset, width uint8, kind code.RefKind, addr uint64, how use, register x86.Reg) {
		r.operands = append(r.operands, operand{block, len(b.Refs), vm.Addr(addr), how, register, r.numbers})
		b.Refs = append(b.Refs, code.Ref{Offset: uint32(at) + uint32(offset), Width: uint16(width), Kind: kind})
	}
	switch target, relative := in.Target(text, b.Address+uint64(at)); {
	case relative && target-b.Address < uint64(len(b.Bytes)) && (how != called || target != b.Address): // a branch within the block needs none
	case in.RIPRelative:
		add(in.DispOff, in.DispLen, code.Relative, target, how, in.Reg())
	case relative:
		add(in.ImmOff, in.ImmLen, code.Relative, target, how, x86.NoReg)
	case in.DispLen == 8:
		add(in.DispOff, 8, code.Absolute, uint64(in.Disp(text)), accessed, x86.NoReg)
	case how == called || how == incremented:
		r.useRegister(block, at, in, how)
	}
	if how == called {
		r.numbers = [2]number{}
	}
	if in.ImmLen < 4 || in.Relative {
		return
	}
	if value := uint64(in.Imm(text)); r.guarded && value == r.helpers().cookie {
		b.Refs = append(b.Refs, code.Ref{Offset: uint32(at) + uint32(in.ImmOff), Width: uint16(in.ImmLen), Kind: code.Absolute, Target: code.Name("stack cookie")})
	} else if in.ImmLen == 8 && r.isMapped(vm.Addr(value)) {
		add(in.ImmOff, 8, code.Absolute, value, loaded, in.OpcodeReg())
	}
}

func useOf(in *x86.Inst) use {
	_, inMemory := in.Memory()
	switch {
	case in.Flow == x86.Call || in.Flow == x86.IndirectCall:
		return called
	case in.Relative:
		return jumpedTo
	case in.Is(x86.Map1Byte, 0x8d):
		return loaded
	case inMemory && (in.Is(x86.Map1Byte, 0xff) || in.Is(x86.Map1Byte, 0x83)) && in.Digit() == 0:
		return incremented
	case inMemory && in.Is(x86.Map1Byte, 0x83) && in.Digit() == 7:
		return tested
	}
	return accessed
}

// useRegister passes an instruction's use on to the address that the one before loaded for it.
func (r *resolver) useRegister(block, at int, in *x86.Inst, how use) {
	through := in.RM()
	if memory, ok := in.Memory(); ok {
		through = memory.Base
	}
	if n := len(r.operands); n > 0 {
		last := &r.operands[n-1]
		if last.use == loaded && last.block == block && last.register == through && int(r.ref(last).Offset)+int(r.ref(last).Width) == at {
			last.use = how
			return
		}
	}
	if how == called {
		r.operands = append(r.operands, operand{use: unknownCall})
	}
}

// isMapped reports whether a constant is likely an address. Memory that a running
// process has gained since its mappings were listed is readable all the same.
func (r *resolver) isMapped(addr vm.Addr) bool {
	if addr < 1<<32 {
		return false
	}
	if r.vm.Target.MappingAt(addr) != nil {
		return true
	}
	_, err := r.memory.View(addr)
	return err == nil
}

func containsAny(name string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
}

// nameOperands goes backwards, so that it knows the call that each operand comes before.
func (r *resolver) nameOperands() {
	var counters, ownData, flags []*operand
	var callee string
	var passed uint32 // the registers that are loaded between here and that call
	polls := false
	// In tier 0, methods with loops count from the start.
	instrumented := r.body.tier.Name == "tier0" || strings.HasSuffix(r.body.tier.Name, "-instrumented")
	for i := len(r.operands) - 1; i >= 0; i-- {
		o := &r.operands[i]
		if o.use == unknownCall {
			callee = ""
			continue
		}
		target := &r.ref(o).Target
		argument := x86.NoReg
		if o.use == loaded && passed>>o.register&1 == 0 {
			argument, passed = o.register, passed|1<<o.register
		}
		local, isLocal := r.f.Locate(uint64(o.addr))
		switch {
		case isLocal && (o.addr != r.body.start || o.use != called && o.use != jumpedTo):
			*target = local
		case r.body.code.Data().Contains(o.addr):
			ownData = append(ownData, o)
		case argument == x86.RDI && strings.Contains(callee, "HELP_COUNTPROFILE"),
			argument == x86.RSI && containsAny(callee, "HELP_CLASSPROFILE", "HELP_DELEGATEPROFILE", "HELP_VALUEPROFILE"),
			argument == x86.RDX && strings.Contains(callee, "HELP_VTABLEPROFILE"):
			counters = append(counters, o)
		case argument == x86.RSI && r.nameLookup(o, callee):
		default:
			if *target = r.target(r.meaningOf(o.addr)); target.Kind != code.Address {
				break
			}
			switch {
			case o.use == incremented && instrumented:
				counters = append(counters, o)
			case o.use != called && r.body.method.Name == "IL_STUB_MulticastDelegate_Invoke" && r.helpers().library.Contains(o.addr):
				*target = code.Name("debugger flag") // it asks whether each delegate is traced
			case o.use == tested && r.helpers().library.Contains(o.addr):
				flags = append(flags, o)
			case o.use == tested && strings.Contains(callee, "HELP_DBG_IS_JUST_MY_CODE"):
				*target = code.Name("just-my-code flag")
			case argument == x86.RDI && callee == "__tls_get_addr":
				*target = code.Name("thread-local storage")
			}
		}
		if o.use == called {
			callee, passed = target.Name, 0
			polls = polls || containsAny(callee, "HELP_STOP_FOR_GC", "HELP_POLL_GC", "Thread.PollGC")
		}
	}
	// The call that stops for a collection is often far from the test that leads to it.
	for _, o := range flags {
		if polls && o.addr == flags[0].addr {
			r.ref(o).Target = code.Name("g_TrapReturningThreads")
		}
	}
	// A method's profile data is one allocation.
	first := lowest(counters)
	for _, o := range counters {
		r.ref(o).Target = code.Target{Kind: code.Named, Name: "profile data", Offset: int64(o.addr - first)}
	}
	if len(ownData) > 0 {
		r.addOwnData(ownData)
	}
}

func lowest(operands []*operand) vm.Addr {
	addr := ^vm.Addr(0)
	for _, o := range operands {
		addr = min(addr, o.addr)
	}
	return addr
}

// nameLookup names the signature that is passed to a helper which fills a generic dictionary.
func (r *resolver) nameLookup(o *operand, callee string) bool {
	if !containsAny(callee, "HELP_RUNTIMEHANDLE", "GenericsHelpers.Class", "GenericsHelpers.Method") {
		return false
	}
	v := r.v.Fork()
	r.ref(o).Target = code.Name(v.Lookup(o.addr, containsAny(callee, "_CLASS", "GenericsHelpers.Class")))
	return v.Err == nil
}

// target adds a meaning's content to the function, if it has any.
func (r *resolver) target(m *meaning) code.Target {
	if m.target.Kind != code.Constant {
		return m.target
	}
	t := r.f.AddConstant(m.target.Name, 0, m.content)
	t.Offset = m.target.Offset
	return t
}

// addOwnData adds the method's constants and jump tables, less the padding before them.
func (r *resolver) addOwnData(operands []*operand) {
	start := lowest(operands)
	data := r.v.Bytes(start, int(r.body.code.Data().End-start))
	whole := r.f.AddConstant("read-only data", uint64(start), data)
	for _, o := range operands {
		r.ref(o).Target = code.Target{Kind: code.Constant, Index: whole.Index, Offset: int64(o.addr - start)}
	}
	for at := int(-start % 8); at+8 <= len(data); at += 8 {
		if addr := vm.Addr(binary.LittleEndian.Uint64(data[at:])); r.isMapped(addr) {
			target, ok := r.f.Locate(uint64(addr))
			if !ok {
				target = r.target(r.meaningOf(addr))
			}
			constant := &r.f.Constants[whole.Index]
			constant.Refs = append(constant.Refs, code.Ref{Offset: uint32(at), Width: 8, Kind: code.Absolute, Target: target})
		}
	}
}

package jitcode

import (
	"encoding/binary"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/coreclr/internal/vm"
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

	loaded string // the name of what the last instruction put in a register
	// pending are the references since the last call that nothing named. The helper
	// that is called next may tell what they are.
	pending  []pendingRef
	counters []pendingRef
	ownData  []pendingRef
	// flags are the runtime's variables that are tested; polls says that the method asks whether to stop for a collection.
	flags []pendingRef
	polls bool
}

type pendingRef struct {
	block, ref int
	addr       vm.Addr
}

func (r *resolver) ref(p pendingRef) *code.Ref { return &r.f.Blocks[p.block].Refs[p.ref] }

func (r *resolver) resolve() {
	var in x86.Inst
	for block := range r.f.Blocks {
		b := &r.f.Blocks[block]
		for at := 0; at < len(b.Bytes); at += int(in.Len) {
			if in.Scan(b.Bytes[at:]) {
				r.instruction(block, at, &in)
			}
		}
	}
	r.addOwnData()
	r.nameCounters()
	for _, p := range r.flags {
		if r.polls && p.addr == r.flags[0].addr {
			r.ref(p).Target = code.Name("g_TrapReturningThreads")
		}
	}
}

func (r *resolver) instruction(block, at int, in *x86.Inst) {
	b := &r.f.Blocks[block]
	text := b.Bytes[at:]
	callee := r.loaded // for a call through a register
	r.loaded = ""
	if target, ok := in.Target(text, b.Address+uint64(at)); ok && target-b.Address >= uint64(len(b.Bytes)) {
		ref := code.Ref{Offset: uint32(at) + uint32(in.ImmOff), Width: uint16(in.ImmLen)}
		if in.RIPRelative {
			ref.Offset, ref.Width = uint32(at)+uint32(in.DispOff), uint16(in.DispLen)
		}
		callee = r.add(block, ref, vm.Addr(target), in)
	}
	if in.DispLen == 8 {
		r.add(block, code.Ref{Offset: uint32(at) + uint32(in.DispOff), Width: 8, Kind: code.Absolute}, vm.Addr(in.Disp(text)), in)
	}
	if in.ImmLen >= 4 && !in.Relative {
		ref, value := code.Ref{Offset: uint32(at) + uint32(in.ImmOff), Width: uint16(in.ImmLen), Kind: code.Absolute}, uint64(in.Imm(text))
		if r.guarded && value == r.helpers().cookie {
			ref.Target = code.Name("stack cookie")
			b.Refs = append(b.Refs, ref)
		} else if in.ImmLen == 8 && r.isMapped(vm.Addr(value)) {
			r.loaded = r.add(block, ref, vm.Addr(value), in)
		}
	}
	if in.Flow == x86.Call || in.Flow == x86.IndirectCall {
		r.explainPending(callee)
	} else if isIncrement(in) && len(r.pending) > 0 && r.isInstrumented() {
		// The counter's address is the operand, or was loaded just before.
		last := r.pending[len(r.pending)-1]
		if end := int(r.ref(last).Offset) + int(r.ref(last).Width); last.block == block && end >= at {
			r.counters, r.pending = append(r.counters, last), r.pending[:len(r.pending)-1]
		}
	}
}

func isIncrement(in *x86.Inst) bool {
	_, inMemory := in.Memory()
	return inMemory && (in.Is(x86.Map1Byte, 0xff) || in.Is(x86.Map1Byte, 0x83)) && in.Digit() == 0
}

// isInstrumented includes tier 0, in which methods with loops count from the start.
func (r *resolver) isInstrumented() bool {
	return r.body.tier.Name == "tier0" || strings.HasSuffix(r.body.tier.Name, "-instrumented")
}

// isMapped reports whether a constant is likely an address. Memory that a running
// process has gained since its mappings were listed is readable all the same.
func (r *resolver) isMapped(addr vm.Addr) bool {
	const lowest, highest = 1 << 32, 1 << 47
	if addr < lowest || addr >= highest {
		return false
	}
	if r.vm.Target.MappingAt(addr) != nil {
		return true
	}
	_, err := r.memory.View(addr)
	return err == nil
}

// add appends the reference of an operand, and returns the name of its target.
func (r *resolver) add(block int, ref code.Ref, addr vm.Addr, in *x86.Inst) string {
	b := &r.f.Blocks[block]
	this := pendingRef{block, len(b.Refs), addr}
	isBranch := in.Flow == x86.Call || in.Flow == x86.Jump
	if local, ok := r.f.Locate(uint64(addr)); ok && (addr != r.body.start || !isBranch) {
		ref.Target = local
	} else if data := r.body.code.Data(); data.Contains(addr) {
		r.ownData = append(r.ownData, this)
	} else {
		ref.Target = r.target(r.meaningOf(addr))
		if ref.Target.Kind == code.Address {
			r.pending = append(r.pending, this)
			if in.Is(x86.Map1Byte, 0x83) && in.Digit() == 7 && r.helpers().library.Contains(addr) {
				r.flags = append(r.flags, this)
			}
		}
	}
	b.Refs = append(b.Refs, ref)
	return ref.Target.Name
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

// explainPending names the arguments of a helper that are known by nothing but their use.
func (r *resolver) explainPending(callee string) {
	has := func(words ...string) bool {
		for _, word := range words {
			if strings.Contains(callee, word) {
				return true
			}
		}
		return false
	}
	switch {
	case has("HELP_COUNTPROFILE", "HELP_CLASSPROFILE", "HELP_DELEGATEPROFILE", "HELP_VTABLEPROFILE", "HELP_VALUEPROFILE"):
		r.counters = append(r.counters, r.pending...)
	case has("HELP_STOP_FOR_GC", "HELP_POLL_GC", "Thread.PollGC"):
		r.polls = true
	case has("__tls_get_addr") && len(r.pending) > 0:
		r.ref(r.pending[len(r.pending)-1]).Target = code.Name("thread-local storage")
	case has("HELP_RUNTIMEHANDLE", "GenericsHelpers.Class", "GenericsHelpers.Method"):
		for _, p := range r.pending {
			v := r.v.Fork()
			if name := v.Lookup(p.addr, has("_CLASS", ".Class")); v.Err == nil {
				r.ref(p).Target = code.Name(name)
			}
		}
	}
	r.pending = r.pending[:0]
}

// nameCounters names the profile data of instrumented code, which is one allocation.
func (r *resolver) nameCounters() {
	first := ^vm.Addr(0)
	for _, p := range r.counters {
		first = min(first, p.addr)
	}
	for _, p := range r.counters {
		r.ref(p).Target = code.Target{Kind: code.Named, Name: "profile data", Offset: int64(p.addr - first)}
	}
}

// addOwnData adds the method's constants and jump tables, less the padding before them.
func (r *resolver) addOwnData() {
	if len(r.ownData) == 0 {
		return
	}
	start, end := ^vm.Addr(0), r.body.code.Data().End
	for _, p := range r.ownData {
		start = min(start, p.addr)
	}
	data := r.v.Bytes(start, int(end-start))
	whole := r.f.AddConstant("read-only data", uint64(start), data)
	for _, p := range r.ownData {
		r.ref(p).Target = code.Target{Kind: code.Constant, Index: whole.Index, Offset: int64(p.addr - start)}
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

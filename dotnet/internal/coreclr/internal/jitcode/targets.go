package jitcode

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// A nextCall is the call that follows an operand.
type nextCall struct {
	callee   string  // empty if it is not known
	argument x86.Reg // in which the operand is passed to it, or NoReg
}

// passes reports whether the operand goes in a register to a callee with one of some words in its name.
func (c nextCall) passes(register x86.Reg, callees ...string) bool {
	return c.argument == register && containsAny(c.callee, callees...)
}

func containsAny(name string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
}

// postponed has the operands that are named as a group, once all are known.
type postponed struct {
	ownData  []*operand // in the method's read-only data
	counters []*operand // in its profile data
	flags    []*operand // variables of the runtime that it tests
}

// nameOperands goes backwards, so that it knows the call that each operand comes before.
func (r *resolver) nameOperands() {
	var later postponed
	var callee string
	var passed uint32 // the registers that are loaded between here and that call
	polls := false
	for i := len(r.operands) - 1; i >= 0; i-- {
		o := &r.operands[i]
		if o.use == unknownCall {
			callee = ""
			continue
		}
		call := nextCall{callee, x86.NoReg}
		if o.use == loaded && passed>>o.register&1 == 0 {
			call.argument, passed = o.register, passed|1<<o.register
		}
		r.nameOperand(o, call, &later)
		if o.use == called {
			callee, passed = r.ref(o).Target.Name, 0
			polls = polls || containsAny(callee, "HELP_STOP_FOR_GC", "HELP_POLL_GC", "Thread.PollGC")
		}
	}
	if polls {
		r.nameTrapFlag(later.flags)
	}
	r.nameCounters(later.counters)
	r.addOwnData(later.ownData)
}

// nameOperand tries the method itself, then what the next call says, and then the rest of the process.
func (r *resolver) nameOperand(o *operand, call nextCall, later *postponed) {
	target := &r.ref(o).Target
	// A call of the method's own start is named like any other, whichever tier it reaches.
	recurses := o.addr == r.body.start && (o.use == called || o.use == jumpedTo)
	local, isLocal := r.f.Locate(uint64(o.addr))
	switch {
	case isLocal && !recurses:
		*target = local
	case r.body.code.Data().Contains(o.addr):
		later.ownData = append(later.ownData, o)
	case call.passes(x86.RDI, "HELP_COUNTPROFILE"),
		call.passes(x86.RSI, "HELP_CLASSPROFILE", "HELP_DELEGATEPROFILE", "HELP_VALUEPROFILE"),
		call.passes(x86.RDX, "HELP_VTABLEPROFILE"):
		later.counters = append(later.counters, o)
	default:
		if lookup, ok := r.genericLookup(o, call); ok {
			*target = lookup
			return
		}
		*target = r.target(r.meaningOf(o.addr))
		if target.Kind == code.Address {
			r.nameByUse(o, call, later)
		}
	}
}

// nameByUse covers the addresses that nothing in the process names.
func (r *resolver) nameByUse(o *operand, call nextCall, later *postponed) {
	target, tier := &r.ref(o).Target, r.body.tier.Name
	counts := tier == "tier0" || strings.HasSuffix(tier, "-instrumented") // in tier 0, methods with loops count from the start
	inRuntime := r.helpers().library.Contains(o.addr)
	switch {
	case o.use == incremented && counts:
		later.counters = append(later.counters, o)
	case o.use != called && inRuntime && r.body.method.Name == "IL_STUB_MulticastDelegate_Invoke":
		*target = code.Name("debugger flag") // it asks whether each delegate is traced
	case o.use == tested && inRuntime:
		later.flags = append(later.flags, o)
	case o.use == tested && strings.Contains(call.callee, "HELP_DBG_IS_JUST_MY_CODE"):
		*target = code.Name("just-my-code flag")
	case call.argument == x86.RDI && call.callee == "__tls_get_addr":
		*target = code.Name("thread-local storage")
	}
}

// genericLookup names the signature that is passed to a helper which fills a generic dictionary.
func (r *resolver) genericLookup(o *operand, call nextCall) (code.Target, bool) {
	if !call.passes(x86.RSI, "HELP_RUNTIMEHANDLE", "GenericsHelpers.Class", "GenericsHelpers.Method") {
		return code.Target{}, false
	}
	v := r.v.Fork()
	name := v.Lookup(o.addr, containsAny(call.callee, "_CLASS", "GenericsHelpers.Class"))
	return code.Name(name), v.Err == nil
}

// nameTrapFlag names the flag that a method tests before it stops for a collection.
// The call that stops is often far from the test, so it is taken to be the last flag tested.
func (r *resolver) nameTrapFlag(flags []*operand) {
	for _, o := range flags {
		if o.addr == flags[0].addr {
			r.ref(o).Target = code.Name("g_TrapReturningThreads")
		}
	}
}

// nameCounters names places in the method's profile data, which is one allocation.
func (r *resolver) nameCounters(counters []*operand) {
	first := lowest(counters)
	for _, o := range counters {
		r.ref(o).Target = code.Target{Kind: code.Named, Name: "profile data", Offset: int64(o.addr - first)}
	}
}

func lowest(operands []*operand) vm.Addr {
	addr := ^vm.Addr(0)
	for _, o := range operands {
		addr = min(addr, o.addr)
	}
	return addr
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
	if len(operands) == 0 {
		return
	}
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

package vm

import "iter"

// A Tier says how a method was compiled.
type Tier struct {
	// Name is "r2r", "tier0", "tier0-instrumented", "tier1", "tier1-instrumented",
	// "tier1-osr", "untiered", or UnknownTier if the runtime's record cannot be read.
	Name string
	// OSREntry is the IL offset at which "tier1-osr" code takes over.
	OSREntry uint32
}

// Two of the names of tiers.
const (
	OSR         = "tier1-osr" // code that takes over from a running method in the middle of a loop
	UnknownTier = "jit"
)

// tierNames follows NativeCodeVersion::OptimizationTier.
var tierNames = [...]string{"tier0", "tier1", OSR, "untiered", "tier0-instrumented", "tier1-instrumented"}

// Tier returns the tier of a method's code.
func (v *View) Tier(c *Code, m *Method) Tier {
	if c.image != nil {
		return Tier{Name: "r2r"}
	}
	if m.Kind >= Dynamic {
		return Tier{Name: "untiered"}
	}
	v = v.Fork()
	tier := v.versionTier(c, m)
	if v.Err != nil {
		return Tier{Name: UnknownTier}
	}
	return tier
}

func (v *View) versionTier(c *Code, m *Method) Tier {
	const maxVersions = 1 << 12
	l := &v.l.NativeCodeVersionNode
	node := v.firstVersion(m.Addr)
	for n := 0; node != 0 && n < maxVersions; node, n = v.Pointer(node+l.Next), n+1 {
		tier := int(v.U32(node + l.Tier))
		if v.Pointer(node+l.MethodDesc) != m.Addr || tier >= len(tierNames) {
			v.notA("code version", node)
			return Tier{}
		}
		if v.Pointer(node+l.NativeCode) == c.Start {
			if tierNames[tier] == OSR {
				return Tier{OSR, v.U32(node + l.OSREntry)}
			}
			return Tier{Name: tierNames[tier]}
		}
	}
	// A method's first code has no node, and later code gets its node only once it is complete.
	if m.tiered && v.firstCode(m.Addr) != c.Start {
		v.failf("the code at %v is no version of its method yet", c.Start)
	}
	if !m.tiered || v.countingDisabled(m) {
		return Tier{Name: "untiered"}
	}
	return Tier{Name: "tier0"}
}

// firstCode reads the last of the optional slots that follow the MethodDesc of a tiered method.
func (v *View) firstCode(method Addr) Addr {
	const hasEntrySlot, hasMethodImpl = 0x08, 0x10
	flags, slot := v.U16(method+v.l.MethodDesc.Flags), method+v.l.MethodDesc.SizeOf
	if flags&classificationMask == instantiated {
		slot = method + v.l.InstantiatedMethodDesc.SizeOf
	}
	if flags&hasEntrySlot != 0 {
		slot += 8
	}
	if flags&hasMethodImpl != 0 {
		slot += 16
	}
	return v.Pointer(slot) &^ 1
}

// firstVersion returns the head of a method's list of NativeCodeVersionNodes, or 0.
func (v *View) firstVersion(method Addr) Addr {
	var state Addr
	if v.l.MethodDesc.CodeData == absent {
		for entry := range v.probe(v.Pointer(v.l.Global.AppDomain)+v.l.AppDomain.VersioningStates, uint32(method)) {
			if v.Pointer(entry) == method {
				state = entry
				break
			}
		}
	} else if data := v.Pointer(method + v.l.MethodDesc.CodeData); data != 0 {
		state = v.Pointer(data)
	}
	if state == 0 {
		return 0
	}
	return v.Pointer(state + v.l.MethodDescVersioningState.NativeCodeVersionNode)
}

// countingDisabled reports whether the runtime will never promote a method's first
// code, as when the JIT chose to optimise it at once (vm/callcounting.h).
func (v *View) countingDisabled(m *Method) bool {
	const method, stage, firstVersion, disabled = 8, 26, 2, 4
	allocator := m.Type.Module.allocator
	for _, t := range append(m.Arguments[:len(m.Arguments):len(m.Arguments)], m.Type.Arguments...) {
		if t.collectible && t.Module != nil {
			allocator = t.Module.allocator
		}
	}
	manager := v.Pointer(allocator + v.l.LoaderAllocator.CallCountingManager)
	if manager == 0 {
		return false
	}
	for info := range v.probe(manager, uint32(m.Addr)) {
		if v.U32(info) == firstVersion && v.Pointer(info+method) == m.Addr {
			return v.U8(info+stage) == disabled
		}
	}
	return false
}

// probe yields the entries of an SHash of pointers (inc/shash.h) that may have a hash.
func (v *View) probe(table Addr, hash uint32) iter.Seq[Addr] {
	return func(yield func(Addr) bool) {
		const deleted = ^Addr(0)
		entries, size := v.Pointer(table), v.U32(table+8)
		if count, occupied := v.U32(table+12), v.U32(table+16); count > occupied || occupied > size || size == 1 {
			v.notA("hash table", table)
		}
		for i := uint64(0); i < uint64(min(size, maxProbes)) && v.Err == nil; i++ {
			index := (uint64(hash%size) + i*uint64(hash%(size-1)+1)) % uint64(size)
			entry := v.Pointer(entries + 8*Addr(index))
			if entry == 0 || entry != deleted && !yield(entry) {
				return
			}
		}
	}
}

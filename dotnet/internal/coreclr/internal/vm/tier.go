package vm

import "math"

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
	// The records of running code are complete, but v may have read their pages before they
	// were written, and a busy runtime may replace a table while it is being read.
	const attempts = 8
	try := v.Fork()
	for range attempts {
		if tier := try.versionTier(c, m); try.Err == nil {
			return tier
		}
		if v.Target.Core != "" {
			break
		}
		try = v.View(v.Target.NewSparseCache())
	}
	return Tier{Name: UnknownTier}
}

func (v *View) versionTier(c *Code, m *Method) Tier {
	const maxVersions, largestIL = 1 << 12, 1 << 24
	l := &v.l.NativeCodeVersionNode
	node := v.firstVersion(m.Addr)
	for n := 0; node != 0 && n < maxVersions; node, n = v.Pointer(node+l.Next), n+1 {
		tier := int(v.U32(node + l.Tier))
		// Only IL that a profiler has replaced, which is numbered from 1, has a node for its tier 0.
		il := v.U64(node + l.ILVersionId)
		tierFits := tier < len(tierNames) && (tier != 0 || il != 0)
		if v.Pointer(node+l.MethodDesc) != m.Addr || il > math.MaxUint32 || !tierFits {
			v.notA("code version", node)
			return Tier{}
		}
		if v.Pointer(node+l.NativeCode) == c.Start {
			found := Tier{Name: tierNames[tier]}
			if found.Name == OSR {
				found.OSREntry = v.U32(node + l.OSREntry)
			}
			if found.OSREntry > largestIL {
				v.notA("code version", node)
			}
			return found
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
		v.search(v.Pointer(v.l.Global.AppDomain)+v.l.AppDomain.VersioningStates, uint32(method), func(v *View, entry Addr) bool {
			if v.Pointer(entry) == method {
				state = entry
			}
			return state != 0
		})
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
func (v *View) countingDisabled(m *Method) (isDisabled bool) {
	const method, stage, firstVersion, disabled = 8, 26, 2, 4
	allocator := m.Type.Module.allocator
	for _, t := range append(m.Arguments[:len(m.Arguments):len(m.Arguments)], m.Type.Arguments...) {
		if t.collectible && t.Module != nil {
			allocator = t.Module.allocator
		}
	}
	manager := v.Pointer(allocator + v.l.LoaderAllocator.CallCountingManager)
	v.search(manager, uint32(m.Addr), func(v *View, info Addr) bool {
		found := v.U32(info) == firstVersion && v.Pointer(info+method) == m.Addr
		isDisabled = found && v.U8(info+stage) == disabled
		return found
	})
	return isDisabled
}

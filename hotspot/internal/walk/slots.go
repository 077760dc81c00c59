package walk

import (
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

// slotCache remembers where frames keep references, in a VM that stands still.
type slotCache struct {
	byBytecode map[callSite]*localSlots
	byPC       map[process.Addr][]oopSlot
}

// localSlots is what is known of a method's locals at one bytecode.
type localSlots struct {
	names map[int]string // by slot
	// references is right only if typed is set.
	references vm.SlotSet
	typed      bool
}

// An oopSlot is an entry of an oop map that is a reference.
type oopSlot struct {
	vm.OopMapValue
	// variable is its name, if it has one, in the call that is inlined so many levels deep.
	variable string
	inlined  int
}

func (c *Code) localsAt(at callSite) *localSlots {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byBytecode[at] == nil {
		l := new(localSlots)
		err := c.r.Try(func() {
			c.r.Fail(c.vm.Require(vm.Pools))
			l.names = c.slotNames(at.method.Method, at.bci)
			l.references, l.typed = c.r.ReferenceSlots(at.method.Method, at.bci)
		})
		if l.typed = l.typed && err == nil; c.byBytecode == nil {
			c.byBytecode = map[callSite]*localSlots{}
		}
		c.byBytecode[at] = l
	}
	return c.byBytecode[at]
}

func (c *Code) slotNames(m *vm.Method, bci int) map[int]string {
	names := map[int]string{}
	for _, l := range c.r.Locals(m) {
		if l.Start <= bci && bci < l.Start+l.Length {
			names[l.Slot] = l.Name
		}
	}
	return names
}

// oopsAt is not ok if there is no oop map for pc.
func (c *Code) oopsAt(b *vm.Blob, pc process.Addr) (slots []oopSlot, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slots, ok = c.byPC[pc]; ok {
		return slots, true
	}
	err := c.r.Try(func() {
		var m vm.OopMap
		m, ok = c.r.OopMapAt(b, pc)
		for _, v := range c.r.Values(m) {
			if v.Kind == vm.WideOop || v.Kind == vm.NarrowOop {
				slots = append(slots, oopSlot{OopMapValue: v})
			}
		}
	})
	if !ok || err != nil {
		return nil, false
	}
	_ = c.r.Try(func() { c.nameOops(b, pc, slots) }) // they count without a name
	if c.byPC == nil {
		c.byPC = map[process.Addr][]oopSlot{}
	}
	c.byPC[pc] = slots
	return slots, true
}

// nameOops prefers the name in the outermost call.
func (c *Code) nameOops(b *vm.Blob, pc process.Addr, slots []oopSlot) {
	desc, ok := c.r.PCDescFrom(b, pc)
	if !ok || desc.PC != pc || c.vm.Require(vm.Pools) != nil {
		return
	}
	scopes := c.r.Scopes(b, desc)
	for i, scope := range scopes {
		names := c.slotNames(c.r.Method(c.r.Slot(b.Metadata, scope.Method)), scope.BCI)
		for slot, value := range c.r.ValueList(b, scope.Locals) {
			for j := range slots {
				if value.Kind == vm.InPlace && value.Place == slots[j].Place && value.Type != 0 && names[slot] != "" && c.r.OK() {
					slots[j].variable, slots[j].inlined = names[slot], len(scopes)-1-i
				}
			}
		}
	}
}

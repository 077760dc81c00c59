package vm

import (
	"errors"
	"strings"
)

// An interpreter frame does not say what its slots hold. As the collector does
// (generateOopMap.cpp), this file works that out from the method's bytecodes.

// A Slot is a local variable slot at one bytecode.
type Slot struct {
	// Kind is a stored kind. It is zero unless every path has left a value of the same one there.
	Kind Kind
	// Live says that the method may still read the value.
	Live bool
}

// mostFlowSteps bounds the work on one method: its edges, times its slots.
const mostFlowSteps = 1 << 24

var (
	errUnknownBytecode = errors.New("the method has a subroutine, a breakpoint or an unknown bytecode")
	errLargeMethod     = errors.New("the method is too large to follow")
)

// Parameters returns the descriptors of a method's arguments, the receiver's first.
func (m *Method) Parameters() (descriptors []string) {
	if !m.Static() {
		descriptors = append(descriptors, "L"+m.Class.Name+";")
	}
	for rest := strings.TrimPrefix(m.Descriptor, "("); rest != "" && rest[0] != ')'; {
		_, after := TypeName(rest)
		descriptors, rest = append(descriptors, rest[:len(rest)-len(after)]), after
	}
	return descriptors
}

// Static reports whether the method has no receiver.
func (m *Method) Static() bool { return m.Access&accStatic != 0 }

// SlotsAt says what a method's slots hold while it is at a bytecode.
func (r *Reader) SlotsAt(m *Method, bci int) (slots []Slot) {
	var entry []Kind
	for _, descriptor := range m.Parameters() {
		kind := KindOf(descriptor).Stored()
		entry = append(entry, []Kind{kind, 0}[:kind.Slots()]...)
	}
	if m.Native() {
		for _, kind := range entry {
			slots = append(slots, Slot{kind, true})
		}
		return slots
	}
	f, err := newFlow(r.Bytes(m.Code, uint64(m.CodeSize)), r.handlers(m), entry, r.standardOpcode)
	if r.Fail(err); !r.OK() {
		return nil
	}
	if bci < 0 || bci >= len(f.nodes) || f.nodes[bci] == nil {
		r.Failf("%s has no bytecode at %d", m.Name, bci)
		return nil
	}
	for slot := range f.slots {
		slots = append(slots, Slot{f.kind(f.nodes[bci], slot), f.live(f.nodes[bci], slot)})
	}
	return slots
}

// A SlotSet has a bit for each of a frame's first TrackedSlots locals.
type SlotSet [TrackedSlots / 64]uint64

// TrackedSlots is more locals than nearly any method has.
const TrackedSlots = 256

// Has reports whether a slot is in the set.
func (s *SlotSet) Has(slot int) bool { return slot < TrackedSlots && s[slot/64]>>(slot%64)&1 != 0 }

// ReferenceSlots returns the locals that hold a reference; a collection leaves whatever
// is in the others stale. It is not ok for a method with a breakpoint or a subroutine.
func (r *Reader) ReferenceSlots(m *Method, bci int) (set SlotSet, ok bool) {
	var slots []Slot
	err := r.Try(func() { slots = r.SlotsAt(m, bci) })
	for i, slot := range slots[:min(len(slots), TrackedSlots)] {
		if slot.Kind == 'L' {
			set[i/64] |= 1 << (i % 64)
		}
	}
	return set, err == nil
}

// A handler catches what the bytecodes from start up to end throw.
type handler struct{ start, end, target int }

// A flow is a method's control flow graph.
type flow struct {
	nodes  []*node // by bci
	entry  []Kind
	slots  int
	search int // numbers the searches
}

type node struct {
	instruction
	out, in []edge
	search  int // the latest to reach it
}

// An edge that is thrown leaves its instruction before that has had any effect.
type edge struct {
	*node
	thrown bool
}

func newFlow(code []byte, handlers []handler, entry []Kind, standard func(op int) int) (*flow, error) {
	f := &flow{nodes: make([]*node, len(code)), entry: entry, slots: len(entry)}
	for bci := 0; bci < len(code); bci += f.nodes[bci].size {
		in := decode(code, bci, standard(int(code[bci])))
		if in.size == 0 {
			return nil, errUnknownBytecode
		}
		if in.stores != 0 {
			f.slots = max(f.slots, in.slot+in.stores.Slots())
		}
		if in.fallsThrough && bci+in.size < len(code) {
			in.targets = append(in.targets, bci+in.size)
		}
		f.nodes[bci] = &node{instruction: in}
	}
	var err error
	edges := 0
	link := func(from *node, target int, thrown bool) {
		switch edges++; {
		case edges > mostFlowSteps/max(f.slots, 64):
			err = errLargeMethod
		case target < 0 || target >= len(code) || f.nodes[target] == nil:
			err = errUnknownBytecode
		default:
			to := f.nodes[target]
			from.out, to.in = append(from.out, edge{to, thrown}), append(to.in, edge{from, thrown})
		}
	}
	for _, n := range f.nodes {
		for i := 0; n != nil && i < len(n.targets); i++ {
			link(n, n.targets[i], false)
		}
	}
	for _, h := range handlers {
		for bci := h.start; bci < min(h.end, len(code)) && err == nil; bci++ {
			if n := f.nodes[bci]; n != nil {
				link(n, h.target, true)
			}
		}
	}
	return f, err
}

// visit calls fn once for start, and once for each node that fn gives to reach.
func (f *flow) visit(start *node, fn func(n *node, reach func(*node))) {
	f.search++
	var todo []*node
	reach := func(n *node) {
		if n.search != f.search {
			n.search, todo = f.search, append(todo, n)
		}
	}
	for reach(start); len(todo) > 0; {
		n := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		fn(n, reach)
	}
}

func (in *instruction) overwrites(slot int) bool {
	return in.stores != 0 && in.slot <= slot && slot < in.slot+in.stores.Slots()
}

// kind searches backward for the stores that reach an instruction.
func (f *flow) kind(at *node, slot int) Kind {
	// A running thread may be on either side of its present instruction.
	var kind Kind
	conflict, nextOverwritten := false, at.overwrites(slot+1) && at.slot != slot
	found := func(k Kind) { kind, conflict = k, conflict || k == 0 || kind != 0 && k != kind }
	foundStore := func(store *node) {
		found(store.stores)
		conflict = conflict || store.slot != slot
	}
	if at.overwrites(slot) {
		foundStore(at)
	}
	f.visit(at, func(n *node, reach func(*node)) {
		if n == f.nodes[0] && slot < len(f.entry) {
			found(f.entry[slot])
		} else if n == f.nodes[0] {
			found(0)
		}
		for _, from := range n.in {
			if !from.thrown && from.overwrites(slot) {
				foundStore(from.node)
				continue
			}
			nextOverwritten = nextOverwritten || !from.thrown && from.overwrites(slot+1)
			reach(from.node)
		}
	})
	if conflict || nextOverwritten && kind.Slots() == 2 {
		return 0
	}
	return kind
}

// live searches forward for a load that comes before any store.
func (f *flow) live(at *node, slot int) (live bool) {
	f.visit(at, func(n *node, reach func(*node)) {
		live = live || n.loads && n.slot == slot
		for _, to := range n.out {
			if !live && (to.thrown || !n.overwrites(slot)) {
				reach(to.node)
			}
		}
	})
	return live
}

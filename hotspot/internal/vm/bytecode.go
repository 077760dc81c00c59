package vm

import (
	"encoding/binary"
	"strings"
)

// A SlotSet has a bit for each of a frame's first TrackedSlots locals.
type SlotSet [TrackedSlots / 64]uint64

// TrackedSlots is more locals than nearly any method has.
const TrackedSlots = 256

// Has reports whether a slot is in the set.
func (s *SlotSet) Has(slot int) bool { return slot < TrackedSlots && s[slot/64]>>(slot%64)&1 != 0 }

// store notes a value of a type, given by its letter in a descriptor, and returns the slot after it.
func (s *SlotSet) store(slot int, kind byte) int {
	end := slot + 1
	if kind == 'J' || kind == 'D' {
		end++
	}
	for ; slot < min(end, TrackedSlots); slot++ {
		if s[slot/64] &^= 1 << (slot % 64); kind == 'L' || kind == '[' {
			s[slot/64] |= 1 << (slot % 64)
		}
	}
	return end
}

// ReferenceSlots returns the locals that hold a reference on every path to a bytecode. The
// interpreter records no types, and a collection leaves whatever is in the other slots stale.
// It is not ok for a method with a breakpoint or a subroutine.
func (r *Reader) ReferenceSlots(m *Method, bci int) (_ SlotSet, ok bool) {
	if m.Native() {
		return m.parameterSlots(), true
	}
	if m.slots == nil {
		m.slots = followStores(r.Bytes(m.Code, uint64(m.CodeSize)), r.handlers(m), m.parameterSlots())
	}
	slots, ok := m.slots[bci]
	return slots, ok
}

func (m *Method) parameterSlots() (slots SlotSet) {
	slot := 0
	if m.Access&accStatic == 0 {
		slot = slots.store(0, 'L')
	}
	for rest := strings.TrimPrefix(m.Descriptor, "("); rest != "" && rest[0] != ')'; _, rest = TypeName(rest) {
		slot = slots.store(slot, rest[0])
	}
	return slots
}

// A handler is an entry of a method's exception table.
type handler struct{ start, end, target int }

// followStores returns the slots before each instruction, or none if one cannot be decoded.
func followStores(code []byte, handlers []handler, parameters SlotSet) map[int]SlotSet {
	before, pending := map[int]SlotSet{0: parameters}, []int{0}
	arrive := func(bci int, slots SlotSet) {
		earlier, seen := before[bci]
		for i := 0; seen && i < len(slots); i++ {
			slots[i] &= earlier[i]
		}
		if !seen || slots != earlier {
			before[bci], pending = slots, append(pending, bci)
		}
	}
	for len(pending) > 0 {
		bci := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		slots := before[bci]
		for _, h := range handlers {
			if h.start <= bci && bci < h.end {
				arrive(h.target, slots)
			}
		}
		next, ok := stepBytecode(code, bci, &slots)
		if !ok {
			return map[int]SlotSet{}
		}
		for _, to := range next {
			arrive(to, slots)
		}
	}
	return before
}

// bytecodeLengths has a digit for each opcode (JVMS 6.5), and then for those that HotSpot rewrites them
// to (bytecodes.hpp). One that stands for a pair has the length of the first. 0 is not understood, and v varies.
const bytecodeLengths = "1111111111111111" + "2323322222111111" + "1111111111111111" + "1111112222211111" +
	"1111111111111111" + "1111111111111111" + "1111111111111111" + "1111111111111111" +
	"1111311111111111" + "1111111113333333" + "3333333300vv1111" + "1133333335532311" +
	"3311v43350033333" + "3333333333331111" + "2223vv23133312"

// The opcodes that store to a local, or do not just go on to the next.
const (
	opIstore, opAstore, opIstore0, opAstore3 = 54, 58, 59, 78
	opIinc, opIfeq, opGoto, opTableswitch    = 132, 153, 167, 170
	opIreturn, opReturn, opAthrow, opWide    = 172, 177, 191, 196
	opRet, opIfnull, opIfnonnull, opGotoW    = 169, 198, 199, 200
	opReturnRegisterFinalizer                = 232
)

// stepBytecode applies an instruction's store, and returns where it leads.
func stepBytecode(code []byte, bci int, slots *SlotSet) (next []int, ok bool) {
	if bci < 0 || bci >= len(code) || int(code[bci]) >= len(bytecodeLengths) {
		return nil, false
	}
	op, in := code[bci], code[bci:]
	length := int(bytecodeLengths[op] - '0')
	if op == opWide && len(in) > 1 && in[1] == opIinc {
		length = 6
	} else if op == opWide {
		length = 4
	} else if bytecodeLengths[op] == 'v' {
		return switchTargets(code, bci)
	}
	if length == 0 || length > len(in) || op == opWide && in[1] == opRet {
		return nil, false
	}
	const kinds = "IJFDL"
	switch {
	case opIstore <= op && op <= opAstore:
		slots.store(int(in[1]), kinds[op-opIstore])
	case opIstore0 <= op && op <= opAstore3:
		slots.store(int(op-opIstore0)%4, kinds[(op-opIstore0)/4])
	case op == opWide && opIstore <= in[1] && in[1] <= opAstore:
		slots.store(int(binary.BigEndian.Uint16(in[2:])), kinds[in[1]-opIstore])
	case op == opGoto:
		return []int{bci + int(int16(binary.BigEndian.Uint16(in[1:])))}, true
	case op == opGotoW:
		return []int{bci + int(int32(binary.BigEndian.Uint32(in[1:])))}, true
	case opIfeq <= op && op < opGoto, op == opIfnull, op == opIfnonnull:
		return []int{bci + length, bci + int(int16(binary.BigEndian.Uint16(in[1:])))}, true
	case opIreturn <= op && op <= opReturn, op == opAthrow, op == opReturnRegisterFinalizer:
		return nil, true
	}
	return []int{bci + length}, true
}

func switchTargets(code []byte, bci int) (targets []int, ok bool) {
	table := code[min((bci+4)&^3, len(code)):]
	at := func(i int) int { return int(int32(binary.BigEndian.Uint32(table[4*i:]))) }
	if len(table) < 8 || code[bci] == opTableswitch && len(table) < 12 {
		return nil, false
	}
	count, stride := at(1), 2
	if code[bci] == opTableswitch {
		count, stride = at(2)-at(1)+1, 1
	}
	if count < 0 || count > 0 && 4*(4+stride*(count-1)) > len(table) {
		return nil, false
	}
	for i := range count {
		targets = append(targets, bci+at(3+stride*i))
	}
	return append(targets, bci+at(0)), true
}

package vm

import (
	"encoding/binary"
	"strings"
)

// Opcodes (JVMS 6.5). Those from opRewritten on are HotSpot's own.
const (
	opBipush, opSipush            = 16, 17
	opLdc, opLdcW, opLdc2W        = 18, 19, 20
	opILoad, opILoad0, opALoad0   = 21, 26, 42
	opIStore, opIStore0           = 54, 59
	opIinc                        = 132
	opIfEq, opGoto, opJsr, opRet  = 153, 167, 168, 169
	opTableSwitch, opLookupSwitch = 170, 171
	opIReturn, opReturn           = 172, 177
	opGetStatic, opPutField       = 178, 181
	opInvokeVirtual               = 182
	opInvokeInterface             = 185
	opInvokeDynamic               = 186
	opNew, opNewArray             = 187, 188
	opANewArray, opAThrow         = 189, 191
	opCheckCast, opInstanceOf     = 192, 193
	opWide, opMultiANewArray      = 196, 197
	opIfNull, opIfNonNull         = 198, 199
	opGotoW, opJsrW, opBreakpoint = 200, 201, 202
	opRewritten                   = 203
)

// A Kind is a type as a descriptor's first letter has it (JVMS 4.3.2), with 'L' for every reference.
type Kind byte

// opKinds has the kinds in the order of the opcodes that load and store them.
const opKinds = "IJFDL"

// KindOf returns the kind of the type at the start of a descriptor.
func KindOf(descriptor string) Kind {
	if descriptor == "" || descriptor[0] == '[' {
		return 'L'
	}
	return Kind(descriptor[0])
}

// Stored returns the kind that a slot has for it: all small integers are ints there.
func (k Kind) Stored() Kind {
	if strings.IndexByte("ZBCS", byte(k)) >= 0 {
		return 'I'
	}
	return k
}

// Slots returns how many local variable slots it takes.
func (k Kind) Slots() int {
	if k == 'J' || k == 'D' {
		return 2
	}
	return 1
}

// An instruction is what one bytecode does to the local variables and to the flow of control.
type instruction struct {
	size         int
	slot         int
	loads        bool
	stores       Kind // or zero
	targets      []int
	fallsThrough bool
}

// standardOpcode undoes the interpreter's rewriting, as far as an instruction tells
// opcodes apart. Where it has fused two bytecodes, the second is still in its place.
func (r *Reader) standardOpcode(op int) int {
	if op < opRewritten {
		return op
	}
	switch name := r.bytecodeName(uint64(op)); {
	case strings.HasSuffix(name, "field"), name == "fast_invokevfinal", name == "invokehandle":
		return opInvokeVirtual
	case strings.HasSuffix(name, "aload_0"), strings.HasSuffix(name, "access_0"):
		return opALoad0
	case strings.Contains(name, "_iload"), name == "fast_icaload":
		return opILoad
	case strings.HasSuffix(name, "switch"):
		return opLookupSwitch
	case name == "fast_aldc":
		return opLdc
	case name == "fast_aldc_w":
		return opLdcW
	case name == "return_register_finalizer":
		return opReturn
	}
	return op
}

// operand reads a big-endian number of one, two or four bytes; only the last is signed. Past the end it is zero.
func operand(code []byte, at, size int) int {
	var word [4]byte
	if at+size <= len(code) {
		copy(word[4-size:], code[at:])
	}
	return int(int32(binary.BigEndian.Uint32(word[:])))
}

// decode decodes the bytecode at bci, whose standard opcode is op. The size is zero for one that cannot be followed.
func decode(code []byte, bci, op int) instruction {
	in := instruction{size: 1, fallsThrough: true}
	indexAt, indexSize := bci+1, 1
	if op == opWide {
		op, indexAt, indexSize = operand(code, bci+1, 1), bci+2, 2
	}
	indexed := func() { in.slot, in.size = operand(code, indexAt, indexSize), 2*indexSize }
	among := func(first, count int) bool { return first <= op && op < first+count }
	switch {
	case among(opILoad, len(opKinds)):
		indexed()
		in.loads = true
	case among(opILoad0, 4*len(opKinds)):
		in.slot, in.loads = (op-opILoad0)%4, true
	case among(opIStore, len(opKinds)):
		indexed()
		in.stores = Kind(opKinds[op-opIStore])
	case among(opIStore0, 4*len(opKinds)):
		in.slot, in.stores = (op-opIStore0)%4, Kind(opKinds[(op-opIStore0)/4])
	case op == opIinc:
		indexed()
		in.size, in.loads = 3*indexSize, true
	case opIfEq <= op && op <= opGoto, op == opIfNull, op == opIfNonNull:
		in.size, in.targets, in.fallsThrough = 3, []int{bci + int(int16(operand(code, bci+1, 2)))}, op != opGoto
	case op == opGotoW:
		return instruction{size: 5, targets: []int{bci + operand(code, bci+1, 4)}}
	case op == opTableSwitch, op == opLookupSwitch:
		return decodeSwitch(code, bci, op)
	case opIReturn <= op && op <= opReturn, op == opAThrow:
		in.fallsThrough = false
	default:
		in.size = plainSize(op)
	}
	return in
}

// plainSize is for an opcode that neither jumps nor touches a local variable.
func plainSize(op int) int {
	switch op {
	case opJsr, opRet, opJsrW:
		return 0
	case opBipush, opLdc, opNewArray:
		return 2
	case opSipush, opLdcW, opLdc2W, opNew, opANewArray, opCheckCast, opInstanceOf:
		return 3
	case opMultiANewArray:
		return 4
	case opInvokeInterface, opInvokeDynamic:
		return 5
	}
	switch {
	case op >= opBreakpoint:
		return 0
	case opGetStatic <= op && op < opInvokeInterface:
		return 3
	}
	return 1
}

func decodeSwitch(code []byte, bci, op int) instruction {
	table := (bci + 4) &^ 3
	// In both forms, the first case's offset is the fourth word.
	cases, stride, end := operand(code, table+4, 4), 8, table+8
	if op == opTableSwitch {
		cases, stride, end = operand(code, table+8, 4)-cases+1, 4, table+12
	}
	if cases < 0 || cases > len(code)/stride {
		return instruction{}
	}
	in := instruction{size: end + cases*stride - bci, targets: []int{bci + operand(code, table, 4)}}
	for i := range cases {
		in.targets = append(in.targets, bci+operand(code, table+12+i*stride, 4))
	}
	return in
}

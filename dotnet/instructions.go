package dotnet

import (
	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// The instructions that have rules of their own.
const (
	opCall        metadata.Opcode = 0x28
	opCallvirt    metadata.Opcode = 0x6f
	opNewobj      metadata.Opcode = 0x73
	opLdsfld      metadata.Opcode = 0x7e
	opLdsflda     metadata.Opcode = 0x7f
	opStsfld      metadata.Opcode = 0x80
	opLdtoken     metadata.Opcode = 0xd0
	opInitobj     metadata.Opcode = 0xfe15
	opConstrained metadata.Opcode = 0xfe16
	opSizeof      metadata.Opcode = 0xfe1c
)

// doubtsAt returns those that matter to an instruction.
func doubtsAt(op metadata.Opcode) doubt {
	switch op {
	case opCall:
		return doubtAlways | doubtCall
	case opCallvirt:
		return doubtAlways | doubtCallvirt
	case opNewobj:
		return doubtAlways | doubtNewobj
	case opLdsfld, opLdsflda, opStsfld: // the other way round is allowed: ldfld may name a static field
		return doubtAlways | doubtStaticField
	}
	return doubtAlways
}

func (k *linker) checkBody(typ, method metadata.Token) {
	body, _ := k.from.body(method) // a fault is for whoever looks for uses to report
	at := site{typ: typ, user: method, inBody: true}
	var previous metadata.Opcode
	for next := metadata.SkipPlain(body.Code, 0); ; next = metadata.SkipPlain(body.Code, next) {
		in, ok := metadata.DecodeInstruction(body.Code[next:])
		if !ok {
			break
		}
		if in.Opcode.Operand() == metadata.OperandToken {
			if doubts := k.doubtsOf(in.Token()) & doubtsAt(in.Opcode); doubts != 0 {
				if at.offset = uint32(next); previous == opConstrained { // which finds the method itself
					doubts &= doubtAlways
				}
				k.checkInstruction(at, in, doubts)
			}
		}
		previous, next = in.Opcode, next+in.Len
	}
	for _, c := range body.Clauses {
		at.offset = c.HandlerStart
		k.checkConstraints(at, c.Class)
	}
	k.checkConstraints(site{typ: typ, user: method}, body.Locals)
}

func (k *linker) checkInstruction(at site, in metadata.Instruction, doubts doubt) {
	r := k.from.Metadata
	var member definition
	for t := in.Token(); !t.IsNil() && k.doubtsOf(t) != 0; t = r.Parent(t) { // a MethodSpec, its MemberRef, and that one's type
		if t.Table() == metadata.MemberRef {
			if k.members != nil {
				member = k.members[t.Row()]
			}
			continue
		}
		k.checkConstraints(at, t)
		if checksAccess(in.Opcode) {
			k.checkTypeAccess(at, t)
		}
		if t.Table() != metadata.MethodSpec {
			break
		}
	}
	if member.in == nil {
		return
	}
	if checksAccess(in.Opcode) {
		k.checkAccess(at, member)
	}
	switch path := member.in.Path; doubts &^ doubtAlways {
	case doubtCall:
		k.report(at, Abstract, member.String(), "it is abstract in %s, and has no body to call", path)
	case doubtNewobj:
		k.report(at, Abstract, member.parent().String(), "it is abstract in %s, and cannot be created", path)
	case doubtCallvirt:
		k.report(at, KindMismatch, member.parent().String(), structForClass, path)
	case doubtStaticField:
		k.report(at, StaticMismatch, member.String(), "it is an instance field in %s, and is used as a static one", path)
	}
}

// checksAccess reports whether the JIT asks if an instruction may use its token.
func checksAccess(op metadata.Opcode) bool {
	const ldobj, stobj, ldelema, ldelem, stelem = 0x71, 0x81, 0x8f, 0xa3, 0xa4
	switch op {
	case opLdtoken, opInitobj, opConstrained, opSizeof, ldobj, stobj, ldelema, ldelem, stelem:
		return false
	}
	return true
}

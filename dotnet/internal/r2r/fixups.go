package r2r

import (
	"encoding/hex"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// An operand is one part of a fixup's signature.
type operand uint8

const (
	aType operand = iota
	aMethod
	aField
	aMethodDef
	aMethodRef
	aNumber
	aHelper
	aLiteral
	aFixup
	aLayout
	instructionSets
	anOverride
	anILBody
)

// fixupKinds has ReadyToRunFixupKind. Kinds that differ only in how they encode a
// method share a name, since a compiler picks whichever is shortest.
var fixupKinds = [...]struct {
	name     string
	operands []operand
}{
	0x07: {"lookup in this", []operand{aType, aFixup}},
	0x08: {"lookup in type", []operand{aFixup}},
	0x09: {"lookup in method", []operand{aFixup}},
	0x10: {"type", []operand{aType}},
	0x11: {"method", []operand{aMethod}},
	0x12: {"field", []operand{aField}},
	0x13: {"entry", []operand{aMethod}},
	0x14: {"entry", []operand{aMethodDef}},
	0x15: {"entry", []operand{aMethodRef}},
	0x16: {"virtual", []operand{aMethod}},
	0x17: {"virtual", []operand{aMethodDef}},
	0x18: {"virtual", []operand{aMethodRef}},
	0x19: {"virtual slot", []operand{aNumber, aType}},
	0x1a: {"helper", []operand{aHelper}},
	0x1b: {"string", []operand{aLiteral}},
	0x1c: {"new", []operand{aType}},
	0x1d: {"new array", []operand{aType}},
	0x1e: {"isinst", []operand{aType}},
	0x1f: {"cast", []operand{aType}},
	0x20: {"address of", []operand{aField}},
	0x21: {"initialise", []operand{aType}},
	0x22: {"plain statics", []operand{aType}},
	0x23: {"GC statics", []operand{aType}},
	0x24: {"plain thread statics", []operand{aType}},
	0x25: {"GC thread statics", []operand{aType}},
	0x26: {"base offset", []operand{aType}},
	0x27: {"offset of", []operand{aField}},
	0x28: {"type dictionary", []operand{aType}},
	0x29: {"method dictionary", []operand{aMethod}},
	0x2a: {"check layout", []operand{aType, aLayout}},
	0x2b: {"check offset", []operand{aNumber, aField}},
	0x2c: {"delegate", []operand{aMethod, aType}},
	0x2d: {"declaring type", []operand{aType}},
	0x2e: {"indirect P/Invoke", []operand{aMethod}},
	0x2f: {"P/Invoke", []operand{aMethod}},
	0x30: {"check instruction sets", []operand{instructionSets}},
	0x31: {"verify offset", []operand{aNumber, aNumber, aField}},
	0x32: {"verify layout", []operand{aType, aLayout}},
	0x33: {"check override", []operand{anOverride}},
	0x34: {"verify override", []operand{anOverride}},
	0x35: {"check IL", []operand{anILBody, aMethod}},
	0x36: {"verify IL", []operand{anILBody, aMethod}},
}

func (s *scan) fixup(module uint32) {
	const moduleOverride = 0x80
	if !s.enter() {
		return
	}
	kind := int(s.U8())
	if s.module = module; kind&moduleOverride != 0 {
		kind, s.module = kind&^moduleOverride, s.uint()
	}
	if kind >= len(fixupKinds) || fixupKinds[kind].name == "" {
		s.Failf("%#x is no kind of fixup that sonde knows", kind)
		return
	}
	s.text(fixupKinds[kind].name)
	for _, o := range fixupKinds[kind].operands {
		s.text(" ")
		s.operand(o)
	}
	s.depth--
}

func (s *scan) operand(o operand) {
	switch o {
	case aType:
		s.typ(s.module)
	case aMethod:
		s.methodText()
	case aField:
		s.field()
	case aMethodDef:
		s.reference(Reference{Module: s.module, Token: metadata.MethodDef.Token(s.uint())})
	case aMethodRef:
		s.reference(Reference{Module: s.module, Token: metadata.MemberRef.Token(s.uint())})
	case aLiteral:
		s.reference(Reference{Module: s.module, Token: metadata.UserString.Token(s.uint())})
	case aNumber:
		s.number("")
	case aHelper:
		s.helper()
	case aFixup:
		s.fixup(s.module)
	case aLayout:
		s.layout()
	case instructionSets:
		for n := s.number(""); n > 0 && s.Err() == nil; n-- {
			s.number(" ")
		}
	case anOverride:
		overridden := s.number("")&1 != 0
		s.text(" ")
		s.methodText()
		s.types(" in ", 1, s.module, " ")
		if overridden {
			s.methodText()
		}
	case anILBody:
		s.bytes(s.uint())
		s.types(" with (", s.uint(), s.module, ")")
	}
}

func (s *scan) bytes(n uint32) {
	if b := s.Bytes(uint64(n)); s.Append != nil {
		s.out = hex.AppendEncode(s.out, b)
	}
}

func (s *scan) layout() {
	const hfa, aligned, nativelyAligned, hasMap, emptyMap = 0x01, 0x02, 0x04, 0x08, 0x10
	flags, size := s.number("flags "), s.number(" size ")
	if flags&hfa != 0 {
		s.number(" HFA ")
	}
	if flags&(aligned|nativelyAligned) == aligned {
		s.number(" alignment ")
	}
	if flags&(hasMap|emptyMap) == hasMap {
		s.text(" references ")
		s.bytes((size/s.Image.pointerSize() + 7) / 8)
	}
}

func (s *scan) helper() {
	start := s.cursor
	if id := s.uint(); int(id) < len(helpers) && helpers[id] != "" {
		s.text(helpers[id])
		return
	}
	s.cursor = start
	s.number("#")
}

// helpers has ReadyToRunHelper.
var helpers = [...]string{
	0x01: "Module", "GSCookie", "IndirectTrapThreads",
	0x08: "DelayLoad_MethodCall",
	0x10: "DelayLoad_Helper", "DelayLoad_Helper_Obj", "DelayLoad_Helper_ObjObj",
	0x20: "Throw", "Rethrow", "Overflow", "RngChkFail", "FailFast", "ThrowNullRef", "ThrowDivZero",
	0x30: "WriteBarrier", "CheckedWriteBarrier", "ByRefWriteBarrier", "BulkWriteBarrier",
	0x38: "Stelem_Ref", "Ldelema_Ref",
	0x3e: "MemZero", "MemSet", "NativeMemSet", "MemCpy",
	0x42: "PInvokeBegin", "PInvokeEnd", "GCPoll", "ReversePInvokeEnter", "ReversePInvokeExit",
	0x50: "GetString", "LogMethodEnter",
	0x54: "GetRuntimeTypeHandle", "GetRuntimeMethodHandle", "GetRuntimeFieldHandle",
	0x58: "Box", "Box_Nullable", "Unbox", "Unbox_Nullable", "NewMultiDimArr", "Unbox_TypeTest",
	0x60: "NewObject", "NewArray", "CheckCastAny", "CheckInstanceAny", "GenericGcStaticBase",
	0x65: "GenericNonGcStaticBase", "GenericGcTlsBase", "GenericNonGcTlsBase", "VirtualFuncPtr",
	0x69: "IsInstanceOfException", "NewMaybeFrozenArray", "NewMaybeFrozenObject",
	0xc0: "LMul", "LMulOvf", "ULMulOvf", "LDiv", "LMod", "ULDiv", "ULMod", "LLsh", "LRsh", "LRsz",
	0xca: "Lng2Dbl", "ULng2Dbl", "Div", "Mod", "UDiv", "UMod",
	0xd0: "Dbl2Int", "Dbl2IntOvf", "Dbl2Lng", "Dbl2LngOvf", "Dbl2UInt", "Dbl2UIntOvf",
	0xd6: "Dbl2ULng", "Dbl2ULngOvf", "Lng2Flt", "ULng2Flt",
	0xe0: "DblRem", "FltRem", "DblRound", "FltRound",
	0xf0: "PersonalityRoutine", "PersonalityRoutineFilterFunclet",
	0xf8: "MonitorEnter", "MonitorExit",
	0x110: "EndCatch", "StackProbe", "GetCurrentManagedThreadId",
}

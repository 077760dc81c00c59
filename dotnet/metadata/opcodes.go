package metadata

// opcodes is ECMA-335 Partition III. Those of two bytes, which start with 0xfe,
// are at 0x100 and up.
var opcodes = [0x200]struct {
	name    string
	operand OperandKind
}{
	0x00: {"nop", OperandNone}, {"break", OperandNone}, {"ldarg.0", OperandNone},
	{"ldarg.1", OperandNone}, {"ldarg.2", OperandNone}, {"ldarg.3", OperandNone},
	{"ldloc.0", OperandNone}, {"ldloc.1", OperandNone}, {"ldloc.2", OperandNone},
	{"ldloc.3", OperandNone}, {"stloc.0", OperandNone}, {"stloc.1", OperandNone},
	{"stloc.2", OperandNone}, {"stloc.3", OperandNone},

	0x0e: {"ldarg.s", OperandUint8}, {"ldarga.s", OperandUint8}, {"starg.s", OperandUint8},
	{"ldloc.s", OperandUint8}, {"ldloca.s", OperandUint8}, {"stloc.s", OperandUint8},

	0x14: {"ldnull", OperandNone}, {"ldc.i4.m1", OperandNone}, {"ldc.i4.0", OperandNone},
	{"ldc.i4.1", OperandNone}, {"ldc.i4.2", OperandNone}, {"ldc.i4.3", OperandNone},
	{"ldc.i4.4", OperandNone}, {"ldc.i4.5", OperandNone}, {"ldc.i4.6", OperandNone},
	{"ldc.i4.7", OperandNone}, {"ldc.i4.8", OperandNone},

	0x1f: {"ldc.i4.s", OperandInt8}, {"ldc.i4", OperandInt32}, {"ldc.i8", OperandInt64},
	{"ldc.r4", OperandFloat32}, {"ldc.r8", OperandFloat64},

	0x25: {"dup", OperandNone}, {"pop", OperandNone}, {"jmp", OperandToken},
	{"call", OperandToken}, {"calli", OperandToken}, {"ret", OperandNone},

	0x2b: {"br.s", OperandBranch8}, {"brfalse.s", OperandBranch8}, {"brtrue.s", OperandBranch8},
	{"beq.s", OperandBranch8}, {"bge.s", OperandBranch8}, {"bgt.s", OperandBranch8},
	{"ble.s", OperandBranch8}, {"blt.s", OperandBranch8}, {"bne.un.s", OperandBranch8},
	{"bge.un.s", OperandBranch8}, {"bgt.un.s", OperandBranch8}, {"ble.un.s", OperandBranch8},
	{"blt.un.s", OperandBranch8},

	0x38: {"br", OperandBranch32}, {"brfalse", OperandBranch32}, {"brtrue", OperandBranch32},
	{"beq", OperandBranch32}, {"bge", OperandBranch32}, {"bgt", OperandBranch32},
	{"ble", OperandBranch32}, {"blt", OperandBranch32}, {"bne.un", OperandBranch32},
	{"bge.un", OperandBranch32}, {"bgt.un", OperandBranch32}, {"ble.un", OperandBranch32},
	{"blt.un", OperandBranch32}, {"switch", OperandSwitch},

	0x46: {"ldind.i1", OperandNone}, {"ldind.u1", OperandNone}, {"ldind.i2", OperandNone},
	{"ldind.u2", OperandNone}, {"ldind.i4", OperandNone}, {"ldind.u4", OperandNone},
	{"ldind.i8", OperandNone}, {"ldind.i", OperandNone}, {"ldind.r4", OperandNone},
	{"ldind.r8", OperandNone}, {"ldind.ref", OperandNone},

	0x51: {"stind.ref", OperandNone}, {"stind.i1", OperandNone}, {"stind.i2", OperandNone},
	{"stind.i4", OperandNone}, {"stind.i8", OperandNone}, {"stind.r4", OperandNone},
	{"stind.r8", OperandNone},

	0x58: {"add", OperandNone}, {"sub", OperandNone}, {"mul", OperandNone},
	{"div", OperandNone}, {"div.un", OperandNone}, {"rem", OperandNone},
	{"rem.un", OperandNone}, {"and", OperandNone}, {"or", OperandNone},
	{"xor", OperandNone}, {"shl", OperandNone}, {"shr", OperandNone},
	{"shr.un", OperandNone}, {"neg", OperandNone}, {"not", OperandNone},

	0x67: {"conv.i1", OperandNone}, {"conv.i2", OperandNone}, {"conv.i4", OperandNone},
	{"conv.i8", OperandNone}, {"conv.r4", OperandNone}, {"conv.r8", OperandNone},
	{"conv.u4", OperandNone}, {"conv.u8", OperandNone},

	0x6f: {"callvirt", OperandToken}, {"cpobj", OperandToken}, {"ldobj", OperandToken},
	{"ldstr", OperandToken}, {"newobj", OperandToken}, {"castclass", OperandToken},
	{"isinst", OperandToken}, {"conv.r.un", OperandNone},

	0x79: {"unbox", OperandToken}, {"throw", OperandNone}, {"ldfld", OperandToken},
	{"ldflda", OperandToken}, {"stfld", OperandToken}, {"ldsfld", OperandToken},
	{"ldsflda", OperandToken}, {"stsfld", OperandToken}, {"stobj", OperandToken},

	0x82: {"conv.ovf.i1.un", OperandNone}, {"conv.ovf.i2.un", OperandNone}, {"conv.ovf.i4.un", OperandNone},
	{"conv.ovf.i8.un", OperandNone}, {"conv.ovf.u1.un", OperandNone}, {"conv.ovf.u2.un", OperandNone},
	{"conv.ovf.u4.un", OperandNone}, {"conv.ovf.u8.un", OperandNone}, {"conv.ovf.i.un", OperandNone},
	{"conv.ovf.u.un", OperandNone},

	0x8c: {"box", OperandToken}, {"newarr", OperandToken}, {"ldlen", OperandNone},
	{"ldelema", OperandToken},

	0x90: {"ldelem.i1", OperandNone}, {"ldelem.u1", OperandNone}, {"ldelem.i2", OperandNone},
	{"ldelem.u2", OperandNone}, {"ldelem.i4", OperandNone}, {"ldelem.u4", OperandNone},
	{"ldelem.i8", OperandNone}, {"ldelem.i", OperandNone}, {"ldelem.r4", OperandNone},
	{"ldelem.r8", OperandNone}, {"ldelem.ref", OperandNone},

	0x9b: {"stelem.i", OperandNone}, {"stelem.i1", OperandNone}, {"stelem.i2", OperandNone},
	{"stelem.i4", OperandNone}, {"stelem.i8", OperandNone}, {"stelem.r4", OperandNone},
	{"stelem.r8", OperandNone}, {"stelem.ref", OperandNone}, {"ldelem", OperandToken},
	{"stelem", OperandToken}, {"unbox.any", OperandToken},

	0xb3: {"conv.ovf.i1", OperandNone}, {"conv.ovf.u1", OperandNone}, {"conv.ovf.i2", OperandNone},
	{"conv.ovf.u2", OperandNone}, {"conv.ovf.i4", OperandNone}, {"conv.ovf.u4", OperandNone},
	{"conv.ovf.i8", OperandNone}, {"conv.ovf.u8", OperandNone},

	0xc2: {"refanyval", OperandToken}, {"ckfinite", OperandNone},

	0xc6: {"mkrefany", OperandToken},

	0xd0: {"ldtoken", OperandToken}, {"conv.u2", OperandNone}, {"conv.u1", OperandNone},
	{"conv.i", OperandNone}, {"conv.ovf.i", OperandNone}, {"conv.ovf.u", OperandNone},
	{"add.ovf", OperandNone}, {"add.ovf.un", OperandNone}, {"mul.ovf", OperandNone},
	{"mul.ovf.un", OperandNone}, {"sub.ovf", OperandNone}, {"sub.ovf.un", OperandNone},

	0xdc: {"endfinally", OperandNone}, {"leave", OperandBranch32}, {"leave.s", OperandBranch8},
	{"stind.i", OperandNone}, {"conv.u", OperandNone},

	0x100: {"arglist", OperandNone}, {"ceq", OperandNone}, {"cgt", OperandNone},
	{"cgt.un", OperandNone}, {"clt", OperandNone}, {"clt.un", OperandNone},
	{"ldftn", OperandToken}, {"ldvirtftn", OperandToken},

	0x109: {"ldarg", OperandUint16}, {"ldarga", OperandUint16}, {"starg", OperandUint16},
	{"ldloc", OperandUint16}, {"ldloca", OperandUint16}, {"stloc", OperandUint16},
	{"localloc", OperandNone},

	0x111: {"endfilter", OperandNone}, {"unaligned.", OperandUint8}, {"volatile.", OperandNone},
	{"tail.", OperandNone}, {"initobj", OperandToken}, {"constrained.", OperandToken},
	{"cpblk", OperandNone}, {"initblk", OperandNone}, {"no.", OperandUint8},
	{"rethrow", OperandNone},

	0x11c: {"sizeof", OperandToken}, {"refanytype", OperandNone}, {"readonly.", OperandNone},
}

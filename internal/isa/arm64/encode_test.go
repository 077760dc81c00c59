package arm64

import (
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// assemble gives each line to the GNU assembler.
func assemble(t *testing.T, lines []string) (insts []Inst) {
	source := testbed.Write(t, t.TempDir(), "in.s", strings.Join(lines, "\n")+"\n")
	object := testbed.Compile(t, "aarch64-linux-gnu-as", "in.o", "-march=armv8.8-a", source)
	testbed.Run(t, "aarch64-linux-gnu-objcopy", "-O", "binary", "-j", ".text", object)
	for code := testbed.Read(t, object); len(code) > 0; code = code[Len:] {
		insts = append(insts, At(code))
	}
	return insts
}

func TestEncodingsAreTheAssemblers(t *testing.T) {
	aimed := func(in Inst, offset int64) Inst {
		in, ok := in.WithOffset(offset)
		if !ok {
			t.Errorf("%#x does not reach %d", in, offset)
		}
		return in
	}
	cases := map[string]Inst{
		"nop": Nop, "yield": Yield, "svc #0": SystemCall, "br x16": JumpTo(16),
		"b .-0x8000000": aimed(Jump26, -128<<20), "adr x3, .-5": aimed(Address(3), -5), "ldr x4, .+0xffffc": aimed(LoadLiteral(4), 1<<20-4),
		"cbz x1, .+8": aimed(IfZero(1), 8), "cbnz x2, .-8": aimed(IfNotZero(2), -8), "tbnz x3, #63, .-0x8000": aimed(IfNegative(3), -32<<10),
		"mov x17, #65534": Set(17, 65534), "movk x17, #9, lsl 16": SetSecondHalfword(17, 9),
		"add x1, sp, #64": AddSmall(1, SP, 64), "sub x1, x2, #1": AddSmall(1, 2, -1), "add x1, x2, x3, lsl 6": AddShifted(1, 2, 3, 6),
		"sub x1, x2, x3": Subtract(1, 2, 3), "bic x1, x2, x2, asr 63": AtLeastZero(1, 2), "orr x1, x2, #1": SetLowBit(1, 2),
		"clz x1, x2": LeadingZeros(1, 2), "madd x1, x2, x3, x4": MultiplyAdd(1, 2, 3, 4), "umulh x1, x2, x3": MultiplyHigh(1, 2, 3),
		"ubfx x1, x2, #4, #15": Field(1, 2, 4, 15), "extr x1, x2, x3, #24": ShiftPair(1, 2, 3, 24),
		"mrs x1, tpidr_el0": ThreadPointer(1), "mrs x1, cntvct_el0": VirtualCount(1),
		"ldr x1, [x2, #16]": LoadWord(1, 2, 16), "str xzr, [x2, #8]": StoreWord(ZR, 2, 8), "stlr x1, [x2]": StoreRelease(1, 2),
		"ldp x1, x2, [x3, #8]": LoadPair(1, 2, 3, 8), "stp x1, x2, [sp, #48]": StorePair(1, 2, SP, 48),
		"stp x16, x17, [sp, #-64]!": PushPair(16, 17, 64), "ldp x16, x17, [sp], #64": PopPair(16, 17, 64),
		"ldxr x1, [x2]": LoadExclusive(1, 2), "stxr w1, x2, [x3]": StoreExclusive(1, 2, 3),
		"ldadd x1, x2, [x3]": FetchAdd(1, 2, 3), "cas x1, x2, [x3]": CompareAndSwap(1, 2, 3),
	}
	loads := []string{"ldr w1", "ldr x1", "ldrsw x1", "prfm pldl2keep", "ldr s1", "ldr d1", "ldr q1"}
	var lines []string
	for _, load := range loads {
		lines = append(lines, load+", .+8")
	}
	for i, in := range assemble(t, lines) {
		cases[loads[i]+", [x16]"] = in.FromRegister(16)
	}
	lines = nil
	for line := range cases {
		lines = append(lines, line)
	}
	for i, want := range assemble(t, lines) {
		if got := cases[lines[i]]; got != want {
			t.Errorf("%s is %#x, want %#x", lines[i], got, want)
		}
	}
	for in, offset := range map[Inst]int64{Jump26: 128 << 20, IfZero(0): -1<<20 - 4, IfNegative(0): 32 << 10, LoadLiteral(0): 2} {
		if _, ok := in.WithOffset(offset); ok {
			t.Errorf("%#x is said to reach %d", in, offset)
		}
	}
}

func TestWhatDecidesAMove(t *testing.T) {
	kinds := []struct {
		is    func(Inst) bool
		lines string
	}{
		{Inst.IsLandingPad, "bti c; bti j; bti jc; paciasp; pacibsp"},
		{Inst.RaisesException, "svc #0; brk #1000"},
		{func(in Inst) bool { return in.Exclusive() == Load }, "ldxr x0, [x1]; ldaxrb w0, [x1]; ldaxp x0, x1, [x2]; ldxp w0, w1, [x2]"},
		{func(in Inst) bool { return in.Exclusive() == Store }, "stxr w2, x0, [x1]; stlxrh w2, w0, [x1]; stlxp w3, x0, x1, [x2]"},
		{Inst.IsMemoryCopy, "cpyfp [x0]!, [x1]!, x2!; cpyfm [x0]!, [x1]!, x2!; cpyfe [x0]!, [x1]!, x2!; setp [x0]!, x1!, x2; setm [x0]!, x1!, x2; sete [x0]!, x1!, x2"},
		{Inst.RaisesSP, "add sp, sp, #16; add sp, sp, #1, lsl 12; ldp x29, x30, [sp], #32; ldr x30, [sp], #16; ldp d8, d9, [sp], #16; ldr d8, [sp], #16"},
		{Inst.AddsRegisters, "add x1, x2, w1, sxtb #2; add x10, x10, x11, lsl #2"},
		{func(Inst) bool { return false }, "autiasp; paciaz; nop; ldar x0, [x1]; stlr x0, [x1]; casp x0, x1, x2, x3, [x4]; cas x0, x1, [x2]; " +
			"stlurb w0, [x1]; add x29, sp, #0; sub sp, sp, #16; ldp x0, x1, [sp, #16]; stp x29, x30, [sp, #-16]!; ldr x0, [x1], #8"},
	}
	for k, kind := range kinds {
		lines := strings.Split(kind.lines, "; ")
		for i, in := range assemble(t, lines) {
			for other := range kinds[:len(kinds)-1] {
				if got := kinds[other].is(in); got != (other == k) {
					t.Errorf("%s: test %d gives %v", lines[i], other, got)
				}
			}
		}
	}
}

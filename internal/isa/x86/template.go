package x86

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/arch/x86/x86asm"
)

// Marks for the two fields, while a template is put together.
const (
	immMark  = "\x01"
	dispMark = "\x02"
)

// newTemplate takes the mnemonic and the registers from x86asm, and the memory
// operand from the scanner: x86asm drops the base of a RIP-relative AVX operand
// and a displacement of zero, and misplaces AVX-512 masks.
func newTemplate(in Inst, code []byte) *template {
	// A displacement of 1 comes back multiplied by EVEX's scale. An immediate of
	// 1 would turn a shift into its short form.
	code = slices.Clone(code)
	fillField(code[in.DispOff:][:in.DispLen], 1)
	if !in.immediateIsOpaque() {
		fillField(code[in.ImmOff:], 2)
	}
	b := builder{in: in, code: code, t: &template{dispScale: 1, immMask: in.immediateMask()}}
	mnemonic, operands := b.describeNewer()
	if mnemonic == "" {
		mnemonic, operands = b.describe()
	}
	if mnemonic == "" {
		return &unprintable
	}
	text := b.prefixText() + mnemonic
	if len(operands) > 0 {
		text = fmt.Sprintf("%-6s %s", text, strings.Join(operands, ","))
	}
	b.t.immAt, text = cutMark(text, immMark)
	b.t.dispAt, b.t.text = cutMark(text, dispMark)
	if in.DispLen > 0 && b.t.dispAt == 0 || in.ImmLen > 0 && b.t.immAt == 0 && !in.immediateIsOpaque() {
		return &unprintable // the text would hide a field
	}
	return b.t
}

func fillField(field []byte, value byte) {
	if clear(field); len(field) > 0 {
		field[0] = value
	}
}

func cutMark(text, mark string) (int, string) {
	before, after, found := strings.Cut(text, mark)
	if !found {
		return 0, text
	}
	return len(before), before + after
}

func (in *Inst) immediateMask() uint64 {
	size := int(in.ImmLen)
	if in.Map == Map1Byte {
		switch {
		case in.Opcode == 0x68 || in.Opcode == 0x6a: // push
			if size = 8; in.Width() == 2 {
				size = 2
			}
		case in.Opcode == 0x83 || in.Opcode == 0x6b || size == 4:
			size = in.Width()
		}
	}
	return 1<<(8*size) - 1
}

// A builder holds what is known of one shape while its template is made.
type builder struct {
	in      Inst
	code    []byte
	t       *template
	decoded x86asm.Inst
	used    Prefix // the prefixes that the mnemonic and operands account for
}

// describe returns the mnemonic and the operands in AT&T order, or nothing if
// x86asm does not know the instruction or would mistake it for another.
func (b *builder) describe() (string, []string) {
	in := &b.in
	if in.REX >= rexB4 && in.Encoding != EVEX || in.Encoding == XOP || in.Map > Map0F3A || in.Prefixes&(FS|GS) == FS|GS {
		return "", nil
	}
	d, err := x86asm.Decode(b.code, 64)
	if err != nil || d.Op == 0 || d.Len != len(b.code) {
		return "", nil
	}
	b.decoded = d
	if in.Encoding != Legacy {
		return b.describeVector()
	}
	for _, p := range d.Prefix {
		if p&x86asm.PrefixImplicit != 0 && !p.IsREX() {
			b.used |= legacyPrefix[byte(p)] & (OperandSize | Rep | RepNE)
		}
	}
	// Outside the one-byte map a prefix selects the instruction, and x86asm
	// ignores one that it does not know.
	unused := in.Prefixes &^ b.used & (OperandSize | Rep | RepNE)
	if in.Map != Map1Byte && in.Flow == Next && in.Prefixes&Lock == 0 && unused != 0 && !in.IsNop() {
		return "", nil
	}
	mnemonic, args := b.mnemonic()
	if mnemonic == "" {
		return "", nil
	}
	return mnemonic, b.operands(args)
}

// mnemonic returns the GNU name and the arguments that are left to print.
func (b *builder) mnemonic() (string, []x86asm.Arg) {
	d := b.decoded
	var args []x86asm.Arg
	for _, a := range d.Args {
		if a != nil {
			args = append(args, a)
		}
	}
	words := strings.Fields(x86asm.GNUSyntax(d, 0, nil))
	for len(words) > 1 && !isOperandText(words[1]) {
		words = words[1:] // a prefix
	}
	name, _, _ := strings.Cut(words[0], ",") // a branch hint
	hasImmediate := strings.Contains(strings.Join(words, ""), "$")
	if n := len(args); n > 0 && !hasImmediate {
		if _, ok := args[n-1].(x86asm.Imm); ok { // spelled in the name, or implied
			args = args[:n-1]
		}
	}
	return b.modernize(name, args)
}

func isOperandText(word string) bool { return word[0] < 'a' || word[0] > 'z' }

func (b *builder) operands(args []x86asm.Arg) []string {
	var out []string
	for _, a := range args {
		out = append(out, b.operand(a))
	}
	if b.in.Map == Map1Byte && b.in.Opcode&0xf8 == 0xd8 && b.in.ModRM&0xc7 == 0xc0 && len(out) > 0 {
		// x87's explicit operand is numbered even when it is the top of the stack.
		explicit := len(out) - 1
		if b.in.Opcode&0xfd == 0xdc {
			explicit = 0
		}
		out[explicit] = strings.Replace(out[explicit], "%st", "%st(0)", 1)
	}
	if b.in.Flow == IndirectCall || b.in.Flow == IndirectJump {
		out[0] = "*" + out[0]
	}
	if b.decoded.Op != x86asm.ENTER {
		slices.Reverse(out)
	}
	return out
}

func (b *builder) operand(a x86asm.Arg) string {
	switch a := a.(type) {
	case x86asm.Reg:
		if op := b.in.Opcode &^ 3; a == x86asm.DX && b.in.Map == Map1Byte && (op == 0x6c || op == 0xec) {
			return "(%dx)" // a port
		}
		return registerName(a)
	case x86asm.Mem:
		return b.memory(a)
	case x86asm.Imm:
		if b.in.immediateIsOpaque() {
			return fmt.Sprintf("$%#x", uint16(a))
		}
		return "$" + immMark
	}
	return immMark
}

// registerName has x86asm spell a register, which it does only within an instruction.
func registerName(r x86asm.Reg) string {
	text := x86asm.GNUSyntax(x86asm.Inst{Op: x86asm.MOV, Mode: 64, Args: x86asm.Args{r}}, 0, nil)
	return text[strings.IndexByte(text, ' ')+1:]
}

func generalRegister(r Reg, width int) string {
	if width == 8 {
		return registerName(x86asm.RAX + x86asm.Reg(r))
	}
	return registerName(x86asm.EAX + x86asm.Reg(r))
}

func (b *builder) memory(decoded x86asm.Mem) string {
	in := &b.in
	b.used |= AddressSize
	m, explicit := in.Memory()
	if !explicit { // a string instruction
		segment := "%es:"
		if decoded.Segment != x86asm.ES {
			segment = b.segment("%ds:")
		}
		return segment + "(" + registerName(decoded.Base) + ")"
	}
	width := 8
	if in.Prefixes&AddressSize != 0 {
		width = 4
	}
	text := b.segment("")
	if in.DispLen > 0 {
		text += dispMark
	}
	if in.Encoding == EVEX && in.DispLen == 1 {
		b.t.dispScale = decoded.Disp
	}
	var base, index string
	switch m.Base {
	case NoReg:
	case RIP:
		base = map[int]string{4: "%eip", 8: "%rip"}[width]
	default:
		base = generalRegister(m.Base, width)
	}
	switch {
	case decoded.Index >= x86asm.X0: // a gather or scatter
		index = "," + registerName(decoded.Index) + "," + strconv.Itoa(int(decoded.Scale))
	case m.Index != NoReg:
		index = "," + generalRegister(m.Index, width) + "," + strconv.Itoa(int(m.Scale))
	}
	if b.t.absolute = base == "" && index == ""; b.t.absolute {
		return text
	}
	return text + "(" + base + index + ")"
}

func (b *builder) segment(otherwise string) string {
	switch b.in.Prefixes & (FS | GS) {
	case FS:
		b.used |= FS
		return "%fs:"
	case GS:
		b.used |= GS
		return "%gs:"
	}
	return otherwise
}

// prefixText names, in order, the legacy prefixes that nothing else shows.
func (b *builder) prefixText() string {
	end := slices.IndexFunc(b.code, func(c byte) bool { return oneByte[c] != pf })
	var text string
	for i, c := range b.code[:end] {
		isLast := !slices.Contains(b.code[i+1:end], c)
		if legacyPrefix[c] != 0 && (b.used&legacyPrefix[c] == 0 || !isLast) {
			text += b.prefixName(c) + " "
		}
	}
	return text
}

func (b *builder) prefixName(c byte) string {
	in := &b.in
	switch {
	case c == 0xf2 && in.isNearBranch():
		return "bnd"
	case c == 0x3e && in.isNearBranch() && (in.Flow == IndirectJump || in.Flow == IndirectCall):
		return "notrack"
	case c == 0xf3 && in.Map == Map1Byte && strings.IndexByte("\x6c\x6e\xa4\xaa\xac", in.Opcode&^1) >= 0:
		return "rep" // a string instruction that compares nothing
	}
	return map[byte]string{
		0x26: "es", 0x2e: "cs", 0x36: "ss", 0x3e: "ds", 0x64: "fs", 0x65: "gs",
		0x66: "data16", 0x67: "addr32", 0xf0: "lock", 0xf2: "repnz", 0xf3: "repz",
	}[c]
}

func (in *Inst) isNearBranch() bool {
	switch in.Flow {
	case CondJump:
		return in.Opcode < 0x90
	case IndirectCall, IndirectJump:
		return in.Digit()&1 == 0
	case Return:
		return in.Opcode&^1 == 0xc2
	}
	return in.Relative
}

package x86

import (
	"debug/elf"
	"encoding/hex"
	"strings"
	"testing"

	"golang.org/x/arch/x86/x86asm"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func unhex(t *testing.T, digits string) []byte {
	code, err := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return code
}

func TestFields(t *testing.T) {
	none := Memory{NoReg, NoReg, 1}
	for _, c := range []struct {
		text, code string
		flow       Flow
		memory     Memory
		disp, imm  int64
	}{
		{"movq $-2,8(%r12,%r9,4)", "4b c7 44 8c 08 fe ff ff ff", Next, Memory{R12, R9, 4}, 8, -2},
		{"jmp *-8(,%rax,8)", "ff 24 c5 f8 ff ff ff", IndirectJump, Memory{NoReg, RAX, 8}, -8, 0},
		{"call *16(%rip)", "ff 15 10 00 00 00", IndirectCall, Memory{RIP, NoReg, 1}, 16, 0},
		{"vpshufd $3,(%r13),%ymm0", "c4 c1 7d 70 45 00 03", Next, Memory{R13, NoReg, 1}, 0, 3},
		{"mov (%r16,%r17),%r18", "d5 78 8b 14 08", Next, Memory{16, 17, 1}, 0, 0},
		{"add $5,%r16,%r17", "62 fc f4 10 83 c0 05", Next, none, 0, 5},
		{"jne .-2", "75 fc", CondJump, none, 0, -4},
		{"xbegin .+6", "c7 f8 00 00 00 00", CondJump, none, 0, 0},
		{"ret $8", "c2 08 00", Return, none, 0, 8},
		{"ud2", "0f 0b", Trap, none, 0, 0},
	} {
		code := unhex(t, c.code)
		var in Inst
		ok := in.Scan(code)
		memory, _ := in.Memory()
		if !ok || int(in.Len) != len(code) || in.Flow != c.flow || memory != c.memory || in.Disp(code) != c.disp || in.Imm(code) != c.imm {
			t.Errorf("%s: got %+v with %+v", c.text, in, memory)
		}
		if in.Scan(code[:len(code)-1]) || in.Len != 1 {
			t.Errorf("%s: accepted when cut short", c.text)
		}
	}
}

func TestPadding(t *testing.T) {
	for code, want := range map[string]bool{
		"90": true, "66 90": true, "cc": true, "66 66 2e 0f 1f 84 00 00 00 00 00": true,
		"41 90": false, "f3 90": false, "f3 0f 1e fa": false,
	} {
		var in Inst
		if in.Scan(unhex(t, code)); in.IsPadding() != want {
			t.Errorf("%s: padding is %v", code, !want)
		}
	}
}

func TestNames(t *testing.T) {
	var p Printer
	for _, c := range []struct {
		code  string
		names []Name
		want  string
	}{
		{"e8 00 01 00 00", nil, "call   0x1105"},
		{"e8 00 02 00 00", []Name{{1, "parse"}}, "call   parse"},
		{"c5 fd 6f 05 10 00 00 00", nil, "vmovdqa 0x10(%rip),%ymm0  # 0x1018"},
		{"c5 fd 6f 05 10 00 00 00", []Name{{4, "mask"}}, "vmovdqa mask(%rip),%ymm0"},
		{"48 c7 04 c5 00 40 40 00 00 10 40 00", []Name{{4, "table"}, {8, "f"}}, "movq   $f,table(,%rax,8)"},
		{"8f e8 78 c2 05 10 00 00 00 07", []Name{{5, "key"}}, ".byte  0x8f,0xe8,0x78,0xc2,0x05,key,0x07"},
		{"06", nil, ".byte  0x06"},
	} {
		code := unhex(t, c.code)
		if got, n := p.Append(nil, code, 0x1000, c.names...); string(got) != c.want || n != len(code) {
			t.Errorf("%s: got %q and length %d, want %q", c.code, got, n, c.want)
		}
	}
}

func FuzzScan(f *testing.F) {
	f.Add([]byte("\x62\xf1\x7c\x58\x58\x40\x01\xc4\xe2\x79\x92\x04\x88\xd5\x80\x84\xf3\x48\xab\xc8\x01\x02\x03"))
	var shared Printer
	f.Fuzz(func(t *testing.T, code []byte) {
		for len(code) > 0 {
			var in, alone Inst
			ok := in.Scan(code)
			if in.Len == 0 || in.Len > MaxLen || int(in.Len) > len(code) {
				t.Fatalf("% x: length %d", code, in.Len)
			}
			if ok && (!alone.Scan(code[:in.Len]) || alone != in) {
				t.Fatalf("% x: depends on what follows", code)
			}
			remembered, n := shared.Append(nil, code, 0)
			if fresh, _ := new(Printer).Append(nil, code, 0); string(fresh) != string(remembered) || n != int(in.Len) {
				t.Fatalf("% x: %q, but %q from a remembered shape", code, fresh, remembered)
			}
			code = code[n:]
		}
	})
}

func BenchmarkScan(b *testing.B) {
	file, err := elf.Open(testbed.NeedFile(b, libraries+"libc.so.6", "libc6"))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	text, err := file.Section(".text").Data()
	if err != nil {
		b.Fatal(err)
	}
	run := func(name string, step func(code []byte) int) {
		b.Run(name, func(b *testing.B) {
			at := 0
			for b.Loop() {
				if at += step(text[at:]); at >= len(text) {
					at = 0
				}
			}
		})
	}
	var in Inst
	run("scan", func(code []byte) int { in.Scan(code); return int(in.Len) })
	run("x86asm", func(code []byte) int { d, _ := x86asm.Decode(code, 64); return max(d.Len, 1) })
	var p Printer
	var line []byte
	run("print", func(code []byte) (n int) { line, n = p.Append(line[:0], code, 0); return n })
}

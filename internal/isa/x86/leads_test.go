package x86_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// A scan of every instruction is the oracle for both short cuts.
func TestLeadsAndStartsAgreeWithAScan(t *testing.T) {
	random, met := rand.New(rand.NewPCG(1, 2)), 0
	for range 300 {
		code := make([]byte, random.IntN(600))
		for i := range code {
			common := []byte{0x0f, 0x84, 0xe8, 0x48, 0x8d, 0x05, 0, byte(random.Uint32()), byte(random.Uint32())}
			code[i] = common[random.IntN(len(common))]
		}
		leads := x86.AppendLeads(nil, code, len(code))
		var in x86.Inst
		for at := 0; at < len(code); at += int(in.Len) {
			in.Scan(code[at:])
			for offset := at; offset < at+int(in.Len); offset++ {
				if start, ok := x86.StartOf(code, offset); start != at || !ok {
					t.Fatalf("%x: offset %d is in the instruction at %d, not %d", code, offset, at, start)
				}
			}
			want := x86.Lead{End: uint32(at) + uint32(in.DispOff) + 4, Distance: int32(in.Disp(code[at:]))}
			isPlain := in.Opcode != 0xc7 && (in.Map == x86.Map1Byte || code[at+int(in.ImmOff)-2] == 0x0f) // not xbegin, nor a jcc after REX2, which faults
			if in.Relative && in.ImmLen == 4 && isPlain {
				want = x86.Lead{End: uint32(at) + uint32(in.Len), Distance: int32(in.Imm(code[at:]))}
			} else if !in.RIPRelative {
				continue
			}
			if target := int(want.End) + int(want.Distance); target < 0 || target >= len(code) {
				met++
				if !slices.Contains(leads, want) || in.Relative && want.Flow(code) != in.Flow {
					t.Fatalf("%x: no lead for the instruction at %d", code, at)
				}
			}
		}
	}
	if met < 1000 {
		t.Errorf("only %d operands were tried", met)
	}
}

// Scans of zeros from an odd and an even offset never meet.
func TestStartOfLooksBackOnlySoFar(t *testing.T) {
	if start, ok := x86.StartOf(make([]byte, 1<<20), 1<<19); ok {
		t.Errorf("it found %d", start)
	}
}

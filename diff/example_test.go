package diff_test

import (
	"fmt"
	"log"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
)

// A compiler's test compares what two of its versions made of one function.
func ExampleFunctions() {
	// Each has a hot block that branches to a cold one, at addresses of its own.
	compile := func(hot, cold uint64, status byte, frame string) *code.Function {
		distance := uint32(cold - (hot + 8))
		return &code.Function{
			Arch: code.AMD64,
			Blocks: []code.Block{
				{Address: hot, Bytes: []byte{
					0x85, 0xff, // test %edi,%edi
					0x0f, 0x88, byte(distance), byte(distance >> 8), byte(distance >> 16), byte(distance >> 24), // js cold
					0xc3, // ret
				}},
				{Name: "cold", Address: cold, Bytes: []byte{
					0xbf, status, 0, 0, 0, // mov $status,%edi
					0xe9, 0, 0, 0, 0, // jmp exit
				}, Refs: []code.Ref{{Offset: 6, Width: 4, Target: code.Name("exit")}}},
			},
			Facts: []code.Fact{{Facet: code.GC, Name: "live", Value: frame, Targets: []code.Target{code.At(1, 5)}}},
		}
	}
	before := compile(0x1000, 0x9000, 1, "rbx")

	for _, after := range []*code.Function{
		compile(0x52000, 0x40000, 1, "rbx"),
		compile(0x52000, 0x40000, 2, "rbx r12"),
	} {
		verdict, err := diff.Functions(before, after, code.Behaviour)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(verdict.Status)
		for _, d := range verdict.Differences {
			fmt.Printf("  %s: %q became %q\n", d.Facet, d.A.Text, d.B.Text)
		}
	}
	// Output:
	// same
	// changed
	//   code: "mov    $0x1,%edi" became "mov    $0x2,%edi"
	//   gc: "live cold+0x5: rbx" became "live cold+0x5: rbx r12"
}

func ExampleSources() {
	function := func(name string, bytes ...byte) *code.Function {
		return &code.Function{Name: name, Arch: code.AMD64, Blocks: []code.Block{{Bytes: bytes}}}
	}
	a := code.NewSource("old", code.AMD64, function("zero", 0x31, 0xc0, 0xc3), function("stop", 0x0f, 0x0b))
	b := code.NewSource("new", code.AMD64, function("zero", 0x48, 0x31, 0xc0, 0xc3), function("trap", 0x0f, 0x0b))
	result, err := diff.Sources(a, b, diff.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range result.Functions {
		fmt.Printf("%s %s %+d\n", c.Status, c.Name, c.Growth())
	}
	// Output:
	// changed zero +1
	// renamed stop +0
}

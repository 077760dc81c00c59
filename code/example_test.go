package code_test

import (
	"fmt"

	"github.com/sonde-tools/sonde/code"
)

// A JIT knows what is at each address, and lets the instruction set find the operands.
func ExampleFunction_Resolve() {
	f := &code.Function{Name: "greet", Arch: code.AMD64}
	f.AddBlock("", 0x1000, []byte{
		0x48, 0x8d, 0x3d, 0xf9, 0x0f, 0x00, 0x00, // lea 0x2000(%rip),%rdi
		0xe9, 0xf4, 0x1f, 0x00, 0x00, // jmp 0x3000
	})
	f.AddConstant("string", 0x2000, []byte("hello"))
	f.Resolve(func(address uint64) (code.Target, bool) { return code.Name("puts"), address == 0x3000 })

	refs := f.Blocks[0].Refs
	fmt.Printf("at %d: %s\n", refs[0].Offset, f.Constants[refs[0].Target.Index].Bytes)
	fmt.Printf("at %d: %s\n", refs[1].Offset, refs[1].Target.Name)
	fmt.Println(f.Facets())
	// Output:
	// at 3: hello
	// at 8: puts
	// code,data
}

func ExampleParseFacets() {
	fmt.Println(code.ParseFacets("eh, Code"))
	_, err := code.ParseFacets("text")
	fmt.Println(err)
	// Output:
	// code,eh <nil>
	// unknown facet "text": use all, or some of code,data,abi,eh,gc,vars,boundaries
}

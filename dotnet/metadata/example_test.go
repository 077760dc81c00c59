package metadata_test

import (
	"fmt"
	"log"

	"github.com/sonde-tools/sonde/dotnet"
	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// List each type's methods, of the App.dll in the working directory.
func Example() {
	module, err := dotnet.Load("App.dll", dotnet.Options{})
	if err != nil {
		log.Fatal(err)
	}
	r := module.Metadata
	for row := uint32(1); row <= r.Rows(metadata.TypeDef); row++ {
		fmt.Println(r.String(metadata.TypeDefName, row))
		for method := range r.List(metadata.TypeDefMethods, row) {
			description, _ := r.Describe(metadata.MethodDef.Token(method))
			fmt.Println("  ", description)
		}
	}
}

func ExampleDecodeInstruction() {
	body, err := metadata.ParseBody([]byte{7<<2 | 2, 0x02, 0x28, 0x0c, 0, 0, 0x0a, 0x2a}, 0)
	if err != nil {
		log.Fatal(err)
	}
	for code := body.Code; len(code) > 0; {
		in, ok := metadata.DecodeInstruction(code)
		if !ok {
			log.Fatal("not IL")
		}
		if in.Opcode.Operand() == metadata.OperandToken {
			fmt.Println(in.Opcode, in.Token().Table(), in.Token().Row())
		} else {
			fmt.Println(in.Opcode)
		}
		code = code[in.Len:]
	}
	// Output:
	// ldarg.0
	// call MemberRef 12
	// ret
}

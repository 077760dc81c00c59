package elfcode_test

import (
	"fmt"
	"log"
	"os"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/native/elfcode"
)

// List what each function of a library imports.
func ExampleOpen() {
	data, err := os.ReadFile("libfoo.so")
	if err != nil {
		log.Fatal(err)
	}
	source, err := elfcode.Open("libfoo.so", data, elfcode.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer source.Close()
	var f code.Function
	for i := range source.Symbols {
		if err := source.Load(i, code.Code.Set(), &f); err != nil {
			log.Fatal(err)
		}
		for _, block := range f.Blocks {
			for _, ref := range block.Refs {
				if ref.Target.Kind == code.Named {
					fmt.Println(f.Name, "uses", ref.Target.Name)
				}
			}
		}
	}
}

package zecode_test

import (
	"fmt"
	"log"
	"os"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/zebin/zecode"
)

func Example() {
	open := func(name string) *code.Source {
		data, err := os.ReadFile("../../internal/testbed/testdata/zebin/igc2/" + name)
		if err != nil {
			log.Fatal(err)
		}
		source, err := zecode.Open(data)
		if err != nil {
			log.Fatal(err)
		}
		return source
	}
	result, err := diff.Sources(open("saxpy.tgllp.zebin"), open("saxpy.tgllp.gain.zebin"), diff.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, kernel := range result.Functions {
		fmt.Println(kernel.Name, kernel.Status, kernel.Facets)
	}
	fmt.Println(result.Same, "same")
	// Output:
	// saxpy changed code
	// 1 same
}

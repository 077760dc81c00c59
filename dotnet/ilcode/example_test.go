package ilcode_test

import (
	"fmt"
	"log"
	"os"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/dotnet/ilcode"
)

// Compare an assembly before and after a tool has rewritten it.
func Example() {
	var sources [2]*code.Source
	for i, path := range []string{"App.dll", "App.rewritten.dll"} {
		data, err := os.ReadFile(path)
		if err == nil {
			sources[i], err = ilcode.Open(data, path)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	result, err := diff.Sources(sources[0], sources[1], diff.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range result.Functions {
		fmt.Println(change.Status, change.Name, change.Facets)
	}
}

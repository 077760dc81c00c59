package snapshot_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/snapshot"
)

func Example() {
	build := func(answer byte) *code.Source {
		f := &code.Function{Name: "answer", Arch: code.AMD64}
		f.AddBlock("", 0x1000, []byte{0xb8, answer, 0, 0, 0, 0xc3}) // mov eax, answer; ret
		return code.NewSource("build", code.AMD64, f)
	}

	taken, err := snapshot.Take(build(41))
	if err != nil {
		log.Fatal(err)
	}
	var file bytes.Buffer
	if _, err := taken.WriteTo(&file); err != nil {
		log.Fatal(err)
	}

	baseline, err := snapshot.Open("baseline", file.Bytes())
	if err != nil {
		log.Fatal(err)
	}
	result, err := diff.Sources(baseline, build(42), diff.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Functions[0].Name, result.Functions[0].Status)
	// Output: answer changed
}

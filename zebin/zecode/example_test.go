package zecode_test

import (
	"bytes"
	"debug/elf"
	"fmt"
	"log"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/zecode"
)

// tiny returns a zebin with one kernel. A real one comes from os.ReadFile.
func tiny(instruction byte) []byte {
	f := zebin.New(elf.ELFCLASS64)
	f.Sections = append(f.Sections,
		&zebin.Section{Name: ".text.saxpy", Type: elf.SHT_PROGBITS, Data: bytes.Repeat([]byte{instruction}, 32)},
		&zebin.Section{Name: ".ze_info", Type: zebin.SectionZeInfo, Data: []byte(`version: '1.39'
kernels:
  - name: saxpy
    execution_env:
      simd_size: 32
      grf_count: 128
`)},
	)
	data, err := f.Bytes()
	if err != nil {
		log.Fatal(err)
	}
	return data
}

func Example() {
	open := func(data []byte) *code.Source {
		source, err := zecode.Open(data)
		if err != nil {
			log.Fatal(err)
		}
		return source
	}
	result, err := diff.Sources(open(tiny(1)), open(tiny(2)), diff.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, kernel := range result.Functions {
		fmt.Println(kernel.Name, kernel.Status, kernel.Facets)
	}
	// Output: saxpy changed code
}

package zebin_test

import (
	"bytes"
	"debug/elf"
	"fmt"
	"log"

	"github.com/sonde-tools/sonde/zebin"
)

// tiny returns a zebin with one kernel. A real one comes from os.ReadFile.
func tiny() []byte {
	f := zebin.New(elf.ELFCLASS64)
	f.Sections = append(f.Sections,
		&zebin.Section{Name: ".text.saxpy", Type: elf.SHT_PROGBITS, Data: bytes.Repeat([]byte{1}, 32)},
		&zebin.Section{Name: ".ze_info", Type: zebin.SectionZeInfo, Data: []byte(`version: '1.39'
kernels:
  - name: saxpy
    execution_env:
      simd_size: 32
      grf_count: 128
`)},
		&zebin.Section{Name: ".spv", Type: zebin.SectionSPIRV, Data: make([]byte, 400)},
	)
	data, err := f.Bytes()
	if err != nil {
		log.Fatal(err)
	}
	return data
}

func Example() {
	data := tiny()
	f, err := zebin.Parse(data)
	if err != nil {
		log.Fatal(err)
	}
	kernels, err := f.Kernels()
	if err != nil {
		log.Fatal(err)
	}
	device, err := zebin.LookupDevice("tgllp") // for a file whose notes name none
	if err != nil {
		log.Fatal(err)
	}
	for _, k := range kernels {
		fmt.Printf("%s on %s: SIMD%d, %d registers\n", k.Name, f.Device(device).Name, k.SIMD, k.GRF)
	}

	// Leave out the SPIR-V that the kernels were compiled from.
	f.SectionOfType(zebin.SectionSPIRV).Data = nil
	smaller, err := f.Bytes()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("smaller:", len(smaller) < len(data))
	// Output:
	// saxpy on tgllp: SIMD32, 128 registers
	// smaller: true
}

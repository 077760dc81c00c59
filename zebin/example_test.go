package zebin_test

import (
	"fmt"
	"log"
	"os"

	"github.com/sonde-tools/sonde/zebin"
)

func Example() {
	data, err := os.ReadFile("../internal/testbed/testdata/zebin/igc2/saxpy.tgllp.zebin")
	if err != nil {
		log.Fatal(err)
	}
	f, err := zebin.Parse(data)
	if err != nil {
		log.Fatal(err)
	}
	kernels, err := f.Kernels()
	if err != nil {
		log.Fatal(err)
	}
	for _, k := range kernels {
		fmt.Printf("%s on %s: SIMD%d, %d registers\n", k.Name, f.Device(zebin.Device{}).Name, k.SIMD, k.GRF)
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
	// scale on tgllp: SIMD32, 128 registers
	// smaller: true
}

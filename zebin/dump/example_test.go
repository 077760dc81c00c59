package dump_test

import (
	"bytes"
	"context"
	"debug/elf"
	"fmt"
	"log"
	"os"

	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/dump"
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
	)
	data, err := f.Bytes()
	if err != nil {
		log.Fatal(err)
	}
	return data
}

func Example() {
	original := tiny()
	dir, err := os.MkdirTemp("", "saxpy")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	if _, err := dump.Unpack(context.Background(), original, dir, dump.Options{}); err != nil {
		log.Fatal(err)
	}
	// This is the time to edit the files in dir.
	packed, _, err := dump.Pack(context.Background(), dir, dump.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the same bytes:", bytes.Equal(packed, original))
	// Output: the same bytes: true
}

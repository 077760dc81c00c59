package dump_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/sonde-tools/sonde/zebin/dump"
)

func Example() {
	original, err := os.ReadFile("../../internal/testbed/testdata/zebin/igc2/saxpy.tgllp.zebin")
	if err != nil {
		log.Fatal(err)
	}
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

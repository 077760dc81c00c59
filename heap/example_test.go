package heap_test

import (
	"context"
	"fmt"
	"log"

	"github.com/sonde-tools/sonde"
)

// Print what holds the memory of a heap dump. A core is opened the same way, and a PID with HeapOptions.Pause.
func Example() {
	report, err := sonde.Heap(context.Background(), "java_pid4121.hprof", sonde.Options{}, sonde.HeapOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, owner := range report.Owners {
		fmt.Println(owner.Retained, owner.Class, owner.Path)
	}
}

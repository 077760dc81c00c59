package probe_test

import (
	"context"
	"fmt"
	"log"
	"os/exec"

	"github.com/sonde-tools/sonde/probe"
)

// This counts the allocations of a command, from its first instruction to its last.
func ExampleStart() {
	cmd := exec.Command("ls", "/")
	trace, err := probe.Start(cmd, probe.Options{Functions: []string{"malloc", "free"}})
	if err != nil {
		log.Fatal(err)
	}
	trace.Wait(context.Background())
	result, err := trace.Detach()
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range result.Functions {
		fmt.Println(f.Name, f.Calls, f.Total)
	}
	if err := cmd.Wait(); err != nil {
		log.Fatal(err)
	}
}

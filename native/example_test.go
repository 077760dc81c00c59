//go:build linux

package native_test

import (
	"fmt"
	"log"
	"os/exec"

	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Walk native frames alone. A program with a runtime of its own would list that before this one.
func Example() {
	sleeper := exec.Command("sleep", "10")
	if err := sleeper.Start(); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = sleeper.Process.Kill() }()

	live, err := process.OpenLive(sleeper.Process.Pid)
	if err != nil {
		log.Fatal(err)
	}
	defer live.Close()
	runtime := native.New(live.Target, native.Options{})
	defer runtime.Close()
	dump, err := stack.NewWalker(live.Target, runtime).Dump(0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(dump.Threads[0].Name, dump.Threads[0].Frames[0].Runtime)
	// Output: sleep native
}

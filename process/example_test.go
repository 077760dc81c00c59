//go:build linux

package process_test

import (
	"fmt"
	"log"
	"os/exec"

	"github.com/sonde-tools/sonde/process"
)

// Read the first bytes of a running program, and list its threads.
func Example() {
	sleeper := exec.Command("sleep", "10")
	if err := sleeper.Start(); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = sleeper.Process.Kill() }()

	live, err := process.OpenLive(sleeper.Process.Pid) // or process.OpenCore
	if err != nil {
		log.Fatal(err)
	}
	defer live.Close()
	snapshot, err := live.Capture(process.Plan{})
	if err != nil {
		log.Fatal(err)
	}
	thread := snapshot.Threads[0]
	memory := process.Reader{Memory: snapshot.Memory}
	fmt.Printf("%s runs in a module that starts with %q\n", thread.Name, memory.Bytes(live.ModuleAt(thread.PC).Start, 4))
	// Output: sleep runs in a module that starts with "\x7fELF"
}

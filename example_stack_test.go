//go:build linux

package sonde_test

import (
	"fmt"
	"log"
	"os/exec"

	"github.com/sonde-tools/sonde"
)

// Open a PID, walk it, and print the frames.
func ExampleProcess_Stack() {
	sleeper := exec.Command("sleep", "10")
	if err := sleeper.Start(); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = sleeper.Process.Kill() }()

	target, err := sonde.OpenPID(sleeper.Process.Pid, sonde.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer target.Close()
	dump, err := target.Stack(0)
	if err != nil {
		log.Fatal(err)
	}
	for _, thread := range dump.Threads {
		fmt.Println("thread", thread.Name)
		for _, frame := range thread.Frames {
			log.Printf("%v %s %s:%d", frame.PC.Addr(), frame.Function, frame.File, frame.Line)
		}
	}
	// Output: thread sleep
}

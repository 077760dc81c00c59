package coreclr_test

import (
	"fmt"
	"log"

	"github.com/sonde-tools/sonde/dotnet/coreclr"
	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Print the managed frames in a core. Package sonde does this wiring for any process.
func Example() {
	core, err := process.OpenCore("core.4121", process.CoreOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer core.Close()
	managed, machine := coreclr.NewRuntime(core), native.New(core, native.Options{})
	defer managed.Close()
	defer machine.Close()

	dump, err := stack.NewWalker(core, managed, machine).Dump(0)
	if err != nil {
		log.Fatal(err)
	}
	for _, thread := range dump.Threads {
		fmt.Println(thread.Name, thread.Exception)
		for _, frame := range thread.Frames {
			if frame.Runtime == "dotnet" {
				fmt.Printf("\t%s%s %s:%d\n", frame.Function, frame.Signature, frame.File, frame.Line)
			}
		}
	}
}

// List what the JIT has compiled in a running process.
func ExampleCode() {
	live, err := process.OpenLive(4121)
	if err != nil {
		log.Fatal(err)
	}
	defer live.Close()
	source, err := coreclr.Code(live.Target)
	if err != nil || source == nil {
		log.Fatal("no .NET code: ", err)
	}
	defer source.Close()
	for _, symbol := range source.Symbols {
		fmt.Println(symbol.Size, symbol.Name)
	}
}

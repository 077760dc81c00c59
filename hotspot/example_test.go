package hotspot_test

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/sonde-tools/sonde/hotspot"
	"github.com/sonde-tools/sonde/process"
)

// Print the flags that a JVM has changed. Give OpenLive a JVM's PID to see some.
func ExampleOpen() {
	live, err := process.OpenLive(os.Getpid())
	if err != nil { // as on a system other than Linux
		fmt.Println("no JVM here")
		return
	}
	defer live.Close()
	jvm, err := hotspot.Open(live.Target)
	if errors.Is(err, hotspot.ErrNoJVM) {
		fmt.Println("no JVM here")
		return
	} else if err != nil {
		log.Fatal(err)
	}
	flags, err := jvm.Flags()
	if err != nil {
		log.Fatal(err)
	}
	for _, flag := range flags {
		if flag.Origin != "default" {
			fmt.Printf("%s=%s (%s)\n", flag.Name, flag.Value, flag.Origin)
		}
	}
	// Output: no JVM here
}

package typedb_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/sonde-tools/sonde/hotspot/typedb"
)

// Print the layout of one of the VM's types, from the JDK in JAVA_HOME. For a
// process or a core, hotspot.Types gives the same.
func ExampleReadFile() {
	home := os.Getenv("JAVA_HOME")
	if home == "" {
		fmt.Println("set JAVA_HOME to a Linux JDK, 9 or later")
		return
	}
	db, err := typedb.ReadFile(filepath.Join(home, "lib", "server", "libjvm.so"))
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range db.Type("JavaFrameAnchor").Fields {
		fmt.Println(f, "is", f.Kind(), "at offset", f.In(0))
	}
}

package typedb_test

import (
	"fmt"
	"log"

	"github.com/sonde-tools/sonde/hotspot/typedb"
)

// The target here is a small made-up VM. Package hotspot makes one from a
// process or a core, and ReadFile from a libjvm.so.
func ExampleRead() {
	var target typedb.Target = newFake(8).build()
	db, err := typedb.Read(target)
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range db.Type("Derived").Fields {
		fmt.Println(f, "is", f.Kind())
	}
	first, err := db.Field("Derived", "_first").Pointer(target, 0)
	fmt.Printf("%#x %v\n", first, err)
	// Output:
	// Derived::_list is address
	// Derived::_object is oop
	// Derived::_blob is opaque
	// Derived::_first is address
	// 0x1234 <nil>
}

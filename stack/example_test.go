package stack_test

import (
	"fmt"

	"github.com/sonde-tools/sonde/stack"
)

// A return address belongs to the call before it, which may be in another function.
func ExamplePC() {
	fmt.Println(stack.Exact(0x1200).Lookup(), stack.Return(0x1200).Lookup())
	// Output: 0x1200 0x11ff
}

// This program allocates for ever, which the runtime does on its system stack.
package main

import "os"

var kept []byte

func grow(size int) { kept = make([]byte, size) }

func main() {
	_, _ = os.Stdout.WriteString("ready\n")
	for i := 0; ; i++ {
		grow(40000 + i%8)
	}
}

// This program prints what the Go runtime itself says of its own addresses: a
// line for each, with its distance from main.main and then its frames.
package main

import (
	"bufio"
	"fmt"
	"os"
	"reflect"
	"runtime"
)

func main() {
	out := bufio.NewWriter(os.Stdout)
	defer out.Flush()
	origin := reflect.ValueOf(main).Pointer()
	for pc := reflect.ValueOf(runtime.GC).Pointer(); pc < origin; pc += 61 {
		if function := runtime.FuncForPC(pc + 1); function != nil && function.Entry() <= pc {
			// The runtime takes each for a return address. Without a second one
			// it would not add the callers of an inlined function.
			frames := runtime.CallersFrames([]uintptr{pc + 1, 0})
			fmt.Fprint(out, int64(pc)-int64(origin))
			for more := true; more; {
				var frame runtime.Frame
				frame, more = frames.Next()
				fmt.Fprintf(out, "\t%s|%s|%d", frame.Function, frame.File, frame.Line)
			}
			fmt.Fprintln(out)
		}
	}
}

// Go calls C calls Go calls C, and blocks there.
package main

// void c_outer(void);
// void c_inner(void);
import "C"

//export goMiddle
func goMiddle() { C.c_inner() }

//go:noinline
func goOuter() { C.c_outer() }

func main() { goOuter() }

// A Go server with a thread in each kind of place: a system call, a loop, and the scheduler.
package main

import (
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

var sink atomic.Int64

//go:noinline
func blockOnPipe() {
	var ends [2]int
	if syscall.Pipe(ends[:]) == nil {
		readOne(ends[0])
	}
}

func readOne(fd int) { // inlined
	_, _ = syscall.Read(fd, make([]byte, 1))
}

//go:noinline
func work(depth int) []byte {
	if depth > 0 {
		return append(work(depth-1), byte(time.Now().UnixNano()))
	}
	return make([]byte, 4096)
}

//go:noinline
func crash(p *int) int { return *p }

func main() {
	go blockOnPipe()
	switch mode := os.Args[len(os.Args)-1]; mode {
	case "busy":
		go func() {
			for i := 0; ; i++ {
				done := make(chan int)
				go func() { done <- len(work(i % 200)) }()
				sink.Add(int64(<-done))
				runtime.Gosched()
			}
		}()
	case "crash":
		time.Sleep(50 * time.Millisecond)
		fmt.Println("ready")
		crash(nil)
	}
	fmt.Println("ready")
	time.Sleep(time.Hour)
}

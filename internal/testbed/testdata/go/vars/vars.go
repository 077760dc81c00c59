// Goroutines whose variables are known in advance. It prints "ready" once they are about to block for good.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"time"
)

type request struct {
	ID       int
	Path     string
	Password string
}

type padded struct {
	flag bool
	n    int64
}

var (
	started sync.WaitGroup
	never   = make(chan int, 3)
	escaped *int
)

//go:noinline
func park() {
	started.Done()
	<-never
}

//go:noinline
func handle(r *request, user string, sizes []int, err error, extra any, p padded) {
	park()
	fmt.Fprintln(os.Stderr, r.ID, user, sizes[0], cap(sizes), err, extra, p.flag, p.n)
}

//go:noinline
func worker(id int) {
	r := &request{id, "/index.html", "hunter2"}
	handle(r, fmt.Sprint("user-", id), []int{1, 2, id}, errors.New("boom"), 1000+id, padded{true, 77})
	runtime.KeepAlive(r)
}

//go:noinline
func kinds(body []byte, table map[string]int, wrapped, opening, none error, value any, then func(), wait time.Duration, ratio float64) {
	counter := len(body)
	escaped = &counter
	park()
	fmt.Fprintln(os.Stderr, body, table, wrapped, opening, none, value, then == nil, wait, ratio, counter)
}

//go:noinline
func forgets(text string) {
	started.Add(len(text) - len(text))
	os.Setenv("A", "b")
	os.Setenv("B", text)
	park()
}

func main() {
	const workers = 3
	started.Add(workers + 2)
	for id := 0; id < workers; id++ {
		go worker(id)
	}
	go kinds([]byte("a\x00b"), map[string]int{"a": 1, "b": 2}, fmt.Errorf("saving: %w", fs.ErrClosed),
		&fs.PathError{Op: "open", Path: "/x", Err: fs.ErrNotExist}, nil, request{7, "/y", "hunter2"}, park, time.Second, 0.25)
	go forgets(fmt.Sprint("dead-", os.Getpid() > 0))
	started.Wait()
	fmt.Println("ready")
	time.Sleep(time.Hour)
}

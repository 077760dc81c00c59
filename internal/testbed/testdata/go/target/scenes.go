package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"sync"
	"syscall"
	"time"
)

// A scene sets goroutines going, or crashes.
var scenes = map[string]func(){
	"waits": waits, "busy": busy, "idle": idle, "grow": grow, "stored": stored, "leak": leak, "ladder": ladder,
	"nil":      func() { dereference(nil) },
	"repanic":  repanic,
	"unlock":   func() { new(sync.Mutex).Unlock() },
	"overflow": func() { debug.SetMaxStack(64 << 10); deepen(1 << 30) },
}

//go:noinline
func dereference(p *[4]int) int { return p[2] }

// stored is small, and crashes at SIGUSR1.
func stored() {
	arrived.Add(5)
	for i := 0; i < 4; i++ {
		go descend(2, 1)
	}
	go labelled()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		<-signals
		dereference(nil)
	}()
	arrived.Wait()
}

func repanic() {
	defer func() { panic(42) }()
	panic(errors.New("the ledger is out of balance"))
}

//go:noinline
func deepen(depth int) int {
	if depth == 0 {
		return 0
	}
	return deepen(depth-1) + 1
}

type job struct{ id int }

var registry sync.RWMutex

//go:noinline
func sendGeneric[T any](c chan T, value T) { c <- value }

// waits prints "wait NAME ADDRESS" for each goroutine that it labels with wait=NAME.
func waits() {
	start := func(name string, thing interface{}, count int, wait func()) {
		fmt.Printf("wait %s %p\n", name, thing)
		pprof.Do(context.Background(), pprof.Labels("wait", name), func(context.Context) {
			for i := 0; i < count; i++ {
				go wait()
			}
		})
	}
	full, empty, unread := make(chan job, 2), make(chan string), make(chan *job)
	full <- job{1}
	full <- job{2}
	start("full", full, 5, func() { sendGeneric(full, job{3}) })
	start("empty", empty, 5, func() { <-empty })
	start("select", unread, 1, func() {
		select {
		case <-empty:
		case unread <- nil:
		}
	})
	mutex, once, group, cond := new(sync.Mutex), new(sync.Once), new(sync.WaitGroup), sync.NewCond(new(sync.Mutex))
	mutex.Lock()
	start("mutex", mutex, 3, func() { mutex.Lock() })
	group.Add(1)
	start("group", group, 1, func() { group.Wait() })
	start("cond", cond, 1, func() { cond.L.Lock(); cond.Wait() })
	entered := make(chan bool)
	go once.Do(func() { close(entered); select {} })
	<-entered
	start("once", once, 1, func() { once.Do(nil) })
	registry.RLock()
	start("writer", &registry, 2, func() { registry.Lock() })
	for registry.TryRLock() {
		registry.RUnlock()
		runtime.Gosched()
	}
	start("reader", &registry, 1, func() { registry.RLock() })
	for i := 0; i < 120; i++ {
		go abandoned(make(chan error))
	}
	many := []string{"password", "hunter2"}
	for i := 10; i < 37; i++ {
		many = append(many, fmt.Sprint("tag", i), fmt.Sprint("value", i))
	}
	go pprof.Do(context.Background(), pprof.Labels(many...), func(context.Context) { select {} })
}

//go:noinline
func abandoned(reply chan error) { reply <- nil }

// idle is a healthy server with nothing to do.
func idle() {
	jobs, signals := make(chan job), make(chan os.Signal, 1)
	var workers sync.WaitGroup
	signal.Notify(signals, syscall.SIGHUP)
	ready := sync.NewCond(new(sync.Mutex))
	for i := 0; i < 200; i++ {
		workers.Add(1)
		go func() {
			for range jobs {
			}
		}()
		go func() {
			select {
			case <-signals:
			case <-time.After(time.Hour):
			}
		}()
		go func() { ready.L.Lock(); ready.Wait() }()
	}
	go workers.Wait()
	arrived.Add(2)
	go inPoller()
	go inSyscall()
	arrived.Wait()
}

// grow leaks goroutines in one place, beside a steady crowd in another.
func grow() {
	for i := 0; i < 50; i++ {
		go time.Sleep(time.Hour)
	}
	go func() {
		for range time.Tick(2 * time.Millisecond) {
			go leaked()
		}
	}()
}

//go:noinline
func leaked() { <-silent }

// busy has two families of calls with frames of the same sizes, so that a torn stack can mix them.
// Each goroutine has the label family=left or family=right, or none if it takes turns in both.
func busy() {
	ball := make(chan int)
	for i := 0; i < 4; i++ {
		go func() {
			for n := 0; ; n++ {
				left(n%40, ball)
				right(n%40, ball)
			}
		}()
	}
	go func() {
		for n := 0; ; n++ {
			done := make(chan int)
			pprof.Do(context.Background(), pprof.Labels("family", "left"), func(context.Context) { go left(n%300, done) })
			<-done
			pprof.Do(context.Background(), pprof.Labels("family", "right"), func(context.Context) { go right(n%300, done) })
			<-done
			<-ball
		}
	}()
	go func() {
		for {
			<-ball
		}
	}()
}

var garbage []byte

//go:noinline
func left(depth int, c chan int) {
	if depth > 0 {
		left(depth-1, c)
		return
	}
	leftLeaf(c)
}

//go:noinline
func right(depth int, c chan int) {
	if depth > 0 {
		right(depth-1, c)
		return
	}
	rightLeaf(c)
}

//go:noinline
func leftLeaf(c chan int) { garbage = make([]byte, 2048); c <- time.Now().Second() }

//go:noinline
func rightLeaf(c chan int) { garbage = make([]byte, 2048); c <- syscall.Getppid() }

// leak leaves 100,000 goroutines waiting, each on a channel of its own.
func leak() {
	for i := 0; i < 100000; i++ {
		arrived.Add(1)
		go func(own chan int) {
			arrived.Done()
			<-own
		}(make(chan int))
	}
	arrived.Wait()
}

// ladder has 200 deep stacks, no two of them alike.
func ladder() {
	const count, depth = 200, 20000
	arrived.Add(count)
	for i := 0; i < count; i++ {
		go descend(depth+i, 0)
	}
	arrived.Wait()
}

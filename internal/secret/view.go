package secret

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

// A view is where a target's paths are looked up. In the zero view none exists.
type view struct{ root, working string }

// In returns the policy for a target whose root and working directory are there. The latter may be unknown.
func (p Policy) In(root, working string) Policy {
	p.view = view{root, working}
	return p
}

// OfProcess is In for a live process. One that has ended, as a command has when its profile is written, gets the caller's view.
func (p Policy) OfProcess(pid int) Policy {
	dir := fmt.Sprintf("/proc/%d/", pid)
	if _, err := os.Readlink(dir + "root"); err != nil {
		return p.In("/", ".")
	}
	return p.In(dir+"root", dir+"cwd")
}

// stalled is set once a file system has not answered. It may be the very reason why the target hangs.
var stalled atomic.Bool

func (v view) has(path string) bool {
	const patience = 2 * time.Second
	dir := v.working
	if strings.HasPrefix(path, "/") {
		dir = v.root
	}
	if dir == "" || path == "" || stalled.Load() {
		return false
	}
	found := make(chan bool, 1)
	go func() {
		_, err := os.Lstat(dir + "/" + path)
		found <- err == nil
	}()
	select {
	case exists := <-found:
		return exists
	case <-time.After(patience):
		stalled.Store(true)
		return false
	}
}

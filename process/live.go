package process

import (
	"errors"
	"os"
	"strconv"
)

// ErrExited is wrapped by the error for a process that has ended.
var ErrExited = errors.New("has exited")

// Live is a running process: a Target whose address space changes.
type Live struct {
	*Target
	proc *proc
}

// A Summary is what the kernel shows of a process to anyone.
type Summary struct {
	PID, Parent int
	Threads     int
	Command     []string
}

// Gone reports whether there is no longer a process with a number.
func Gone(pid int) bool {
	_, err := os.Stat("/proc/" + strconv.Itoa(pid))
	return err != nil
}

// Descendants returns pid and every process below it, parents first.
func Descendants(pid int) ([]int, error) {
	all, err := List()
	if err != nil {
		return nil, err
	}
	children := map[int][]int{}
	for _, p := range all {
		children[p.Parent] = append(children[p.Parent], p.PID)
	}
	tree := []int{pid}
	for i := 0; i < len(tree); i++ {
		parent := tree[i]
		tree = append(tree, children[parent]...)
		delete(children, parent) // a list read over time can hold a cycle
	}
	return tree, nil
}

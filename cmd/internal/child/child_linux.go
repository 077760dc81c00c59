package child

import (
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/ptrace"
)

// start starts a command where sonde's helper may trace it and its descendants.
func start(cmd *exec.Cmd) (*Child, error) {
	if !ptrace.NeedsParent() {
		if err := cmd.Start(); err != nil {
			return nil, err
		}
		return Adopt(cmd), nil
	}
	parent, err := ptrace.StartBelowHelper(cmd)
	if err != nil {
		return nil, err
	}
	process, _ := os.FindProcess(parent.PID) // which never fails here
	return watch(process, parent.Wait, parent.Close), nil
}

// awaitExit returns once the child has exited, and leaves it to be collected.
func awaitExit(pid int) int { return ptrace.AwaitExit(pid) }

// KillTree ends the child and everything below it, which list finds. It stops
// them all first, so that none starts another or loses its parent meanwhile.
func (c *Child) KillTree(list func(pid int) ([]int, error)) {
	stopped := map[int]bool{}
	for grew := true; grew; {
		grew = false
		tree, _ := list(c.PID)
		for _, pid := range append(tree, c.PID) {
			if !stopped[pid] {
				stopped[pid], grew = true, unix.Kill(pid, unix.SIGSTOP) == nil || grew
			}
		}
	}
	for pid := range stopped {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}

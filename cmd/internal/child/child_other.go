//go:build !linux

package child

import (
	"errors"
	"os/exec"
)

func start(*exec.Cmd) (*Child, error) {
	return nil, errors.New("a command can be watched only on Linux")
}

func awaitExit(int) int { return 0 }

// KillTree is never reached, since no command starts.
func (c *Child) KillTree(func(int) ([]int, error)) {}

//go:build !linux

package child

import "errors"

func supported() error { return errors.New("a command can be watched only on Linux") }

func awaitExit(int) {}

// KillTree is never reached, since no command starts.
func (c *Child) KillTree(func(int) ([]int, error)) {}

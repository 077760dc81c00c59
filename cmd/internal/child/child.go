// Package child runs the command that follows "--", so that sonde can look at
// it meanwhile and then exit as it does.
package child

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// A Child is a running command. Its PID stays its own until Wait.
type Child struct {
	PID int
	// Exited is closed once the command has exited.
	Exited <-chan struct{}

	process *os.Process
	code    int // once it has exited
	collect func()
}

// Command prepares a command that shares sonde's standard input and error.
func Command(argv []string, stdout *os.File) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, stdout, os.Stderr
	return cmd
}

// Start starts a command.
func Start(cmd *exec.Cmd) (*Child, error) {
	c, err := start(cmd)
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", cmd.Args[0], cmp.Or(errors.Unwrap(err), err))
	}
	return c, nil
}

// Adopt takes over a command that the caller has started in a way of its own.
func Adopt(cmd *exec.Cmd) *Child {
	return watch(cmd.Process, func() int { return awaitExit(cmd.Process.Pid) }, func() { _ = cmd.Wait() })
}

func watch(process *os.Process, await func() (code int), collect func()) *Child {
	exited := make(chan struct{})
	c := &Child{PID: process.Pid, Exited: exited, process: process, collect: collect}
	go func() {
		c.code = await()
		close(exited)
	}()
	return c
}

// Signal passes a signal on.
func (c *Child) Signal(signal os.Signal) { _ = c.process.Signal(signal) }

// Wait returns the exit code as a shell gives it: 128 plus the number of a fatal signal.
func (c *Child) Wait() int {
	<-c.Exited
	c.collect()
	return c.code
}

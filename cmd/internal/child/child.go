// Package child runs the command that follows "--", so that sonde can look at
// it meanwhile and then exit as it does.
package child

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// A Child is a running command. Its PID stays its own until Wait.
type Child struct {
	PID int
	// Exited is closed once the command has exited.
	Exited <-chan struct{}

	cmd *exec.Cmd
}

// Command prepares a command that shares sonde's standard input and error.
func Command(argv []string, stdout *os.File) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, stdout, os.Stderr
	return cmd
}

// Start starts a command.
func Start(cmd *exec.Cmd) (*Child, error) {
	if err := supported(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", cmd.Args[0], cmp.Or(errors.Unwrap(err), err))
	}
	return Adopt(cmd), nil
}

// Adopt takes over a command that the caller has started in a way of its own.
func Adopt(cmd *exec.Cmd) *Child {
	exited := make(chan struct{})
	go func() {
		awaitExit(cmd.Process.Pid)
		close(exited)
	}()
	return &Child{PID: cmd.Process.Pid, Exited: exited, cmd: cmd}
}

// Signal passes a signal on.
func (c *Child) Signal(signal os.Signal) { _ = c.cmd.Process.Signal(signal) }

// Wait returns the exit code as a shell gives it: 128 plus the number of a fatal signal.
func (c *Child) Wait() int {
	<-c.Exited
	_ = c.cmd.Wait()
	if status, ok := c.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return c.cmd.ProcessState.ExitCode()
}

package child

import "os/exec"

// Adopt takes over a command that has been started. A ptrace stop may close
// Exited early; Wait is right all the same, once the tracer has let go.
func Adopt(cmd *exec.Cmd) *Child {
	exited := make(chan struct{})
	go func() {
		awaitExit(cmd.Process.Pid)
		close(exited)
	}()
	return &Child{PID: cmd.Process.Pid, Exited: exited, cmd: cmd}
}

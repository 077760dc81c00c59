package cli

import (
	"context"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde/cmd/internal/child"
)

// splitCommand separates a command's own arguments from the COMMAND after "--".
func splitCommand(cmd *cobra.Command, args []string) (own, command []string) {
	if at := cmd.ArgsLenAtDash(); at >= 0 {
		return args[:at], args[at:]
	}
	return args, nil
}

// childCommand prepares a COMMAND. It writes to standard error if sonde's
// standard output is for another program to read.
func childCommand(argv []string, stdoutIsTaken bool) *exec.Cmd {
	if stdoutIsTaken {
		return child.Command(argv, os.Stderr)
	}
	return child.Command(argv, os.Stdout)
}

// printsJSON reports whether standard output is to hold one JSON document.
func (e *env) printsJSON() bool { return e.json && e.outputPath == "" }

// beside runs watch while a COMMAND runs, and then exits as that did. A signal
// that would end sonde goes to the command instead, and cancels watch's context.
func (e *env) beside(ctx context.Context, c *child.Child, watch func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e.onInterrupt.Store(new(func(s os.Signal) {
		if s != os.Interrupt || !e.interactive { // a terminal sends Ctrl-C to both
			c.Signal(s)
		}
		cancel()
	}))
	e.watching.Wait()
	err := watch(ctx)
	if code := c.Wait(); err == nil {
		return exit{code: code}
	}
	return err
}

// runsCommand annotates the commands that take a COMMAND.
const runsCommand = "runs a command"

// troubleCode is the exit code for an error. Beside a COMMAND, it is one that the command's own cannot be taken for.
func troubleCode(cmd *cobra.Command) int {
	if _, command := splitCommand(cmd, cmd.Flags().Args()); len(command) > 0 && cmd.Annotations[runsCommand] != "" {
		return exitOwnTrouble
	}
	return exitTrouble
}

//go:build amd64 || arm64

package inject

import (
	stdelf "debug/elf"
	"errors"
	"fmt"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/process"
)

// Start starts a command and calls fn when its libraries are mapped, and none of
// their code or its own has run. If fn fails, the command is killed, never
// having begun. The result is open even then, if the command could be started.
func Start(cmd *exec.Cmd, fn func(*Halt) error) (live *process.Live, err error) {
	err = ptrace.Start(cmd, func(command *ptrace.Command) (err error) {
		if live, err = process.OpenLive(cmd.Process.Pid); err != nil {
			return err
		}
		if err := runLoader(live, command); errors.Is(err, ptrace.ErrGone) {
			return fmt.Errorf("%s exited while it was being loaded", cmd.Path)
		} else if err != nil {
			return err
		}
		return with(live, command.Hold, []ptrace.Thread{command.Thread()}, fn)
	})
	if err != nil && cmd.Process != nil {
		_ = cmd.Wait()
	}
	return live, err
}

// runLoader follows the dynamic loader by its system calls. It maps every library,
// and then relocates and protects each in turn, as a rule the C library first.
// Constructors run after that.
func runLoader(live *process.Live, t *ptrace.Command) error {
	loader := live.ModuleAt(process.Addr(t.Thread().PC))
	if loader == nil || loader.Path == live.Exe && !isLoader(loader) {
		return nil // a static program
	}
	for {
		if err := t.NextSyscall(); err != nil {
			return err
		}
		regs := t.Thread().Regs
		name, protection := live.Arch.SyscallName(callNumber(regs)), regs.Get(live.Arch.SyscallArgs[2])
		late := !loader.Contains(process.Addr(t.Thread().PC))
		switch name {
		case "clone", "clone3", "fork", "vfork", "execve", "ioctl":
			late = true // musl's loader is also its C library
		}
		if late {
			return advice.Errorf("the command began to run before sonde could tell that it was loaded; start it first, and trace it by its PID")
		}
		if err := t.NextSyscall(); err != nil {
			return err
		}
		if name == "mprotect" && protection == unix.PROT_READ {
			return live.Refresh()
		}
	}
}

// isLoader tells a loader that was run by name from a static program.
func isLoader(m *process.Module) bool {
	file, err := modulefile.Of(m)
	if err != nil || file.Segment(stdelf.PT_INTERP) != nil {
		return false
	}
	exports := file.DynamicSymbols()
	_, ok := exports.Find("_dl_debug_state")
	return ok
}

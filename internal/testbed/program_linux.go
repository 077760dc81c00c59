package testbed

import (
	"os/exec"
	"sync"
	"syscall"
)

var allowCores = sync.OnceFunc(func() {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_CORE, &limit) == nil {
		limit.Cur = limit.Max
		_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &limit)
	}
})

func ownGroup(cmd *exec.Cmd) {
	allowCores()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setpgid = true
}

func killGroup(leader int) { _ = syscall.Kill(-leader, syscall.SIGKILL) }

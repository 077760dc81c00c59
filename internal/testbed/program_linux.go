package testbed

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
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

// avoidWrap uses up the last process IDs before they wrap round, so that a program's threads are numbered in the order that they start.
func avoidWrap() {
	lastNumber := func(file string) (n int) {
		text, _ := os.ReadFile(file)
		if words := strings.Fields(string(text)); len(words) > 0 {
			n, _ = strconv.Atoi(words[len(words)-1])
		}
		return n
	}
	const room = 2000 // for its own threads, and those that other tests start meanwhile
	most := lastNumber("/proc/sys/kernel/pid_max")
	for tries := room; tries > 0 && most > 2*room && lastNumber("/proc/loadavg") > most-room; tries-- {
		_, _ = syscall.ForkExec("/", nil, nil) // which takes an ID, and fails
	}
}

func killGroup(leader int) { _ = syscall.Kill(-leader, syscall.SIGKILL) }

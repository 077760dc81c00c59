package child

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// awaitExit returns once the child has exited, and leaves it to be collected.
// A plain wait would also return for, and swallow, the stops of sonde's own ptrace.
func awaitExit(pid int) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGCHLD)
	defer signal.Stop(signals)
	for {
		const cldExited, cldDumped = 1, 3
		var info unix.Siginfo
		err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
		if err != nil || info.Code >= cldExited && info.Code <= cldDumped {
			return
		}
		<-signals
	}
}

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

func supported() error { return nil }

package process

import (
	"bytes"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/procfs"
	"github.com/sonde-tools/sonde/internal/ptrace"
)

// This file says why a process cannot be read, and what to do about it.

func explainMissing(pid int) error {
	if _, err := os.Stat("/proc/self"); err != nil {
		return fmt.Errorf("cannot inspect %d: /proc is not mounted", pid)
	}
	if pid > 0 && unix.Kill(pid, 0) == unix.EPERM {
		return advice.Errorf("cannot inspect %d: it belongs to another user, and /proc hides it; run sonde with sudo", pid)
	}
	return advice.Errorf("there is no process %d; 'sonde ps' lists those there are", pid)
}

func (p *proc) explainEmpty() error {
	pid := p.target.PID
	text, _ := p.readFile(pid, "stat", nil)
	switch s, ok := procfs.ParseStat(text); {
	case ok && s.Flags&procfs.KernelThread != 0:
		return advice.Errorf("cannot inspect %d: it is a kernel thread; its stack is in /proc/%d/stack", pid, pid)
	case ok && parseState(s.State) == Zombie:
		return fmt.Errorf("process %d %w, and its parent (%d) has not yet collected it", pid, ErrExited, s.Parent)
	}
	return fmt.Errorf("process %d %w", pid, ErrExited)
}

// access is what decides whether one process may trace another (ptrace(2), "Ptrace access mode checking").
type access struct {
	tracer     string // who traces the target already
	owner      string // the target's user, if it is not ours
	privileged bool   // we have CAP_SYS_PTRACE
	undumpable bool
	yamaScope  int
	seccomp    bool // we run under a filter
}

func (p *proc) explainRefusal(tid int) error {
	status, _ := p.readFile(tid, "status", nil)
	own, _ := os.ReadFile("/proc/self/status")
	a := access{tracer: tracerOf(status), seccomp: statusNumber(own, "Seccomp") != 0}
	if words := procfs.Words(own, "CapEff"); len(words) == 1 {
		capabilities, _ := strconv.ParseUint(words[0], 16, 64)
		a.privileged = capabilities&(1<<unix.CAP_SYS_PTRACE) != 0
	}
	for _, uid := range procfs.Words(status, "Uid") {
		if uid != strconv.Itoa(os.Getuid()) {
			a.owner = "user " + uid
			if account, err := user.LookupId(uid); err == nil {
				a.owner = account.Username
			}
		}
	}
	// The files of a process that may not be dumped belong to root.
	var file unix.Stat_t
	a.undumpable = unix.Stat(p.path("status"), &file) == nil && int(file.Uid) != os.Getuid()
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	a.yamaScope, _ = strconv.Atoi(string(bytes.TrimSpace(scope)))
	return advice.Errorf("cannot attach to %d: %s", p.target.PID, a.refusal())
}

func (a access) refusal() string {
	const asRoot = "run sonde with sudo, or give it CAP_SYS_PTRACE (in a container: --cap-add SYS_PTRACE)"
	switch {
	case a.yamaScope == 3:
		return "Yama forbids all tracing until the next boot (kernel.yama.ptrace_scope is 3); take a core file instead"
	case !a.privileged && a.owner != "":
		return "it belongs to " + a.owner + "; " + asRoot
	case !a.privileged && a.undumpable:
		return "it changed its privileges or asked not to be dumped; " + asRoot
	case a.tracer != "":
		return "it is already traced by " + a.tracer + "; detach that first"
	case !a.privileged && a.yamaScope > 0:
		return fmt.Sprintf("Yama restricts tracing (kernel.yama.ptrace_scope is %d); set that to 0, %s", a.yamaScope, asRoot)
	case !a.privileged:
		return "it has capabilities or a group that sonde lacks, or a security policy forbids it; " + asRoot
	case a.seccomp:
		return "sonde runs under a seccomp filter that may forbid ptrace; run it unconfined"
	}
	return "a security policy (SELinux or AppArmor) or a user namespace forbids it; see the kernel's audit log, or run sonde on the host"
}

// tracerOf names the process that traces a thread, if one does.
func tracerOf(status []byte) string {
	tid := statusNumber(status, "TracerPid")
	if tid == 0 {
		return ""
	}
	tracer, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	name := strings.Join(procfs.Words(tracer, "Name"), " ")
	if ptrace.IsHelper(tid) {
		name = "the helper of another sonde"
	}
	return fmt.Sprintf("%s (%d)", name, max(statusNumber(tracer, "Tgid"), 0))
}

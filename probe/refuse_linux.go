//go:build amd64 || arm64

package probe

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/probe/internal/inject"
	"github.com/sonde-tools/sonde/process"
)

// checkTraceable refuses, before any thread is touched, a process that probes could harm.
func checkTraceable(live *process.Live) error {
	if err := ptrace.CheckThawed(live.PID); err != nil {
		return err
	}
	if strings.Contains(inject.Status(live.PID, "x86_Thread_features"), "shstk") {
		return fmt.Errorf("process %d runs with a shadow stack, which trampolines would upset", live.PID)
	}
	signal := caughtTimerSignal(live.PID)
	if signal == 0 {
		return nil
	}
	for _, m := range live.Modules() {
		if file, err := modulefile.Of(m); err == nil && switchesContextsOnTimer(file) {
			return fmt.Errorf("process %d seems to preempt coroutines: it catches the timer signal %d, and %s sets timers and switches contexts. "+
				"A coroutine that is parked in a signal handler could resume in the middle of a probe", live.PID, signal, m.Path)
		}
	}
	return nil
}

// caughtTimerSignal returns a signal that a timer can send and the process has a handler for, or 0.
func caughtTimerSignal(pid int) int {
	caught, _ := strconv.ParseUint(inject.Status(pid, "SigCgt"), 16, 64)
	signals := []int{int(unix.SIGALRM), int(unix.SIGVTALRM), int(unix.SIGPROF)}
	timers, _ := os.ReadFile(fmt.Sprintf("/proc/%d/timers", pid))
	for line := range strings.Lines(string(timers)) {
		var signal int
		if _, err := fmt.Sscanf(line, "signal: %d/", &signal); err == nil && signal > 0 {
			signals = append(signals, signal)
		}
	}
	for _, signal := range signals {
		if caught>>(signal-1)&1 != 0 {
			return signal
		}
	}
	return 0
}

// switchesContextsOnTimer wants both of one module, since OpenSSL switches contexts and many a server sets a timer.
func switchesContextsOnTimer(file *elf.File) bool {
	symbols, linked := file.DynamicSymbols(), true
	if symbols.Len() <= 1 { // a static program has only what it uses
		symbols, linked = file.Symbols(), false
	}
	switches, timer := false, false
	for i := range symbols.Len() {
		if symbol := symbols.At(i); !linked || !symbol.Defined() {
			switch string(symbols.Name(symbol)) {
			case "swapcontext", "setcontext", "jump_fcontext":
				switches = true
			case "setitimer", "timer_settime", "ualarm":
				timer = true
			}
		}
	}
	return switches && timer
}

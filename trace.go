package sonde

import (
	"fmt"
	"os"
	"os/exec"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/probe"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Trace puts probes in a live process, as probe.Attach does, with every runtime
// to walk the stacks. Detach the trace before closing the Process.
func (p *Process) Trace(what probe.Options) (*probe.Trace, error) {
	if p.Live == nil {
		return nil, advice.Errorf("a core cannot be traced; give the PID of a running process")
	}
	return probe.Attach(p.Live, p.options.forProbes(what))
}

// TraceCommand starts a command with probes in place, as probe.Start does, with every runtime to walk the stacks.
func TraceCommand(cmd *exec.Cmd, options Options, what probe.Options) (*probe.Trace, error) {
	for _, dir := range options.DebugDirs {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("%v: %s is not a directory; for a package, call Options.UnpackDebugPackages first", advice.DebugDirs, dir)
		}
	}
	return probe.Start(cmd, options.forProbes(what))
}

func (o *Options) forProbes(what probe.Options) probe.Options {
	what.DebugDirs, what.Debuginfod, what.Worlds = o.DebugDirs, o.Debuginfod, o.worlds()
	what.Runtimes = func(live *process.Live) []stack.Runtime {
		return (&Process{Target: live.Target, Live: live, options: o}).runtimes()
	}
	return what
}

package sonde

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/probe"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/world"
)

// Options say where to find what a target refers to. The zero value suits most.
type Options struct {
	// DebugDirs are searched for separate debug files, besides the usual places. A debug package may stand for a directory.
	DebugDirs []string
	// Debuginfod holds the URLs of servers to ask for debug files, and for a core's missing ELF files.
	Debuginfod []string
	// CacheDir, if set, keeps what large debug files said of each address, so that a later look need not read them.
	CacheDir string
	// Exe and Sysroot say where a core's executable and libraries are.
	Exe, Sysroot string
	// NamesOnly names native frames from symbol tables, without reading DWARF.
	// That is quicker, and gives them no lines or inlined calls.
	NamesOnly bool
	// PlumbingNamesOnly does so for the libraries whose frames are all plumbing, such as the C library.
	PlumbingNamesOnly bool
	// Worlds are your own, such as one for an in-house interpreter. They are asked before sonde's.
	Worlds []*world.World

	listOnly bool // see ListSource
}

// A Process is a live process or a core, with the runtimes that it has. Use it from one goroutine at a time.
type Process struct {
	*process.Target
	// Live is nil for a core.
	Live *process.Live

	options *Options
	opened  map[*world.World]stack.Runtime
	probes  stack.Runtime
	dumped  bool
	release func() // of unpacked debug packages
}

// Open opens a live process ("4121" or "pid:4121") or a core file. It stops nothing. Close it when done.
func Open(name string, options Options) (*Process, error) {
	pid, isProcess, err := ParsePID(name)
	switch {
	case err != nil:
		return nil, err
	case isProcess:
		return OpenPID(pid, options)
	}
	return openCore(name, options)
}

func openCore(name string, options Options) (*Process, error) {
	core, err := process.OpenCore(name, process.CoreOptions{Exe: options.Exe, Sysroot: options.Sysroot, Debuginfod: options.Debuginfod})
	if err != nil {
		return nil, err
	}
	return newProcess(core, nil, options)
}

// OpenPID opens a live process. It stops nothing. Close it when done.
func OpenPID(pid int, options Options) (*Process, error) {
	if options.Exe != "" || options.Sysroot != "" {
		return nil, advice.Errorf("%v and %v are for a core; a live process's own files are found without them", advice.Exe, advice.Sysroot)
	}
	live, err := process.OpenLive(pid)
	if err != nil {
		return nil, err
	}
	return newProcess(live.Target, live, options)
}

func newProcess(target *process.Target, live *process.Live, options Options) (*Process, error) {
	release, err := options.UnpackDebugPackages()
	if err != nil {
		return nil, errors.Join(err, target.Close())
	}
	return &Process{Target: target, Live: live, options: &options, release: release}, nil
}

// runtimes returns the runtimes that the process has by now, in the order to ask them.
func (p *Process) runtimes() []stack.Runtime {
	if p.opened == nil {
		p.opened, p.probes = map[*world.World]stack.Runtime{}, probe.NewRuntime(p.Target)
	}
	warnOfUnreadRuntimes(p.Target)
	var all []stack.Runtime
	if probe.Present(p.Target) {
		all = append(all, p.probes)
	}
	// Native code is opened first, since it starts to read debug files in the background.
	for _, w := range slices.Backward(p.options.worlds()) {
		if p.opened[w] == nil && w.Runtime != nil && w.Detect(p.Target) {
			p.opened[w] = w.Runtime(p.Target, p.options.forWorlds())
		}
	}
	for _, w := range p.options.worlds() {
		if runtime := p.opened[w]; runtime != nil {
			all = append(all, runtime)
			if w.Plumbing != nil {
				all = append(all, marker(w.Plumbing))
			}
		}
	}
	return all
}

// Stack returns every thread with its frames. A running thread is read from a perf sample, or
// where those are denied, in a short stop if that is harmless. maxPause bounds the wait for one
// that gets no processor, and 0 means process.DefaultMaxPause. The dump outlives the Process.
func (p *Process) Stack(maxPause time.Duration) (*stack.Dump, error) {
	dump, err := p.collect(StackOptions{MaxPause: maxPause})
	if err != nil {
		return nil, err
	}
	return dump, diagnose(dump)
}

func (p *Process) collect(how StackOptions) (dump *stack.Dump, err error) {
	if p.Live != nil && p.dumped {
		if err := p.Live.Refresh(); err != nil {
			return nil, err
		}
	}
	p.dumped = true
	err = mapfile.Guard(func() error {
		walker := stack.NewWalker(p.Target, p.runtimes()...)
		walker.ShareFrames = how.ShareFrames
		walker.Vars = how.Vars
		if how.Pause {
			walker.Pause = p.Live
		}
		dump, err = walker.Collect(how.MaxPause)
		return err
	})
	return dump, err
}

// Close releases the process's files.
func (p *Process) Close() error {
	for _, runtime := range p.opened {
		if closer, ok := runtime.(io.Closer); ok {
			closer.Close()
		}
	}
	if p.release != nil {
		p.release()
	}
	return p.Target.Close()
}

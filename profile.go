package sonde

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/inputs"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/profile"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/world"
)

// Profile samples the stacks of a live process ("4121" or "pid:4121"), in every
// runtime that it has. Ending the context ends it early, and still gives a profile.
func Profile(ctx context.Context, name string, options Options, how profile.Options) (*profile.Profile, error) {
	pid, isProcess, err := ParsePID(name)
	if err != nil {
		return nil, err
	}
	if !isProcess {
		if process.IsCore(name) {
			return nil, errCoreProfiled(name)
		}
		return nil, errors.New(name + " is not a PID; to run and profile a command, put -- before it")
	}
	return profile.Record(ctx, pid, func(pid int) (profile.Target, error) {
		p, err := OpenPID(pid, options)
		if err != nil {
			return profile.Target{}, err
		}
		return profile.Target{Live: p.Live, Runtimes: p.runtimes, Close: p.Close}, nil
	}, how)
}

// ReadProfile reads a file of pprof or folded stacks, as [profile.Read] does, and marks the frames that are plumbing.
func ReadProfile(path string, options Options, rate int) (*profile.Profile, error) {
	if process.IsCore(path) {
		return nil, errCoreProfiled(path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", path, errors.Unwrap(err))
	}
	defer file.Close()
	inputs.AddPath(path)
	p, err := profile.Read(file, rate)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	worlds, marked := options.worlds(), map[*profile.Frame]bool{}
	for _, s := range p.Stacks {
		for _, f := range s.Frames {
			if f.Runtime != "" && !marked[f] {
				frame := &stack.Frame{Function: f.Function, Runtime: f.Runtime, File: f.File, Module: &process.Module{Path: f.Module}}
				marked[f], f.Plumbing = true, f.Runtime == "kernel" || slices.ContainsFunc(worlds, func(w *world.World) bool { return w.Plumbing != nil && w.Plumbing(frame) })
			}
		}
	}
	return p, nil
}

func errCoreProfiled(name string) error {
	return advice.Errorf("%s is a core, which holds one moment; a profile needs a live process (see 'sonde stack')", name)
}

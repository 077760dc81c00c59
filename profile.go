package sonde

import (
	"context"
	"errors"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/profile"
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
			return nil, advice.Errorf("%s is a core, which holds one moment; a profile needs a live process (see 'sonde stack')", name)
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

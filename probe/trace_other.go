//go:build !linux || !(amd64 || arm64)

package probe

import (
	"context"
	"errors"
	"os/exec"

	"github.com/sonde-tools/sonde/process"
)

var errUnsupported = errors.New("tracing needs Linux on x86-64 or arm64")

// A Trace is a set of probes in a process. There are none on this system.
type Trace struct{}

// Attach puts probes in a running process.
func Attach(*process.Live, Options) (*Trace, error) { return nil, errUnsupported }

// Start starts a command with probes in place.
func Start(*exec.Cmd, Options) (*Trace, error) { return nil, errUnsupported }

// Clean removes from a process whatever any trace has left there.
func Clean(*process.Live) (int, error) { return 0, errUnsupported }

// Wait returns true when the process has exited or lost its probes.
func (*Trace) Wait(context.Context) bool { return true }

// Result returns what has been seen so far.
func (*Trace) Result() *Result { return new(Result) }

// Detach puts the original code back, and returns the final result.
func (*Trace) Detach() (*Result, error) { return new(Result), errUnsupported }

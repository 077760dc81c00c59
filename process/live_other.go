//go:build !linux

package process

import (
	"time"

	"github.com/sonde-tools/sonde/internal/advice"
)

type proc struct{}

var errNotLinux = advice.Errorf("a live process can be read only on Linux; a core file opens anywhere")

// OpenLive opens a running process, which needs Linux.
func OpenLive(int) (*Live, error) { return nil, errNotLinux }

// List returns the running processes, which needs Linux.
func List() ([]Summary, error) { return nil, errNotLinux }

// Refresh reads the address space again.
func (l *Live) Refresh() error { return errNotLinux }

// Refusal says why the kernel does not let the caller trace a thread.
func (l *Live) Refusal(int) error { return errNotLinux }

// Freeze stops every thread while fn runs.
func (l *Live) Freeze(time.Duration, func() error) (time.Duration, error) { return 0, errNotLinux }

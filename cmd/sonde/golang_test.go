//go:build linux

package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// TestGo gives its scripts a stripped program with 400 workers, as $PID, and its scene "waits", as $WAITS.
func TestGo(t *testing.T) {
	exe := testbed.GoTarget(t, testbed.ThisGo, nil, "-ldflags=-s -w")
	workers, waits := testbed.Start(t, exe, "400", "3").Settle(), testbed.Start(t, exe, "waits").Settle()
	runScripts(t, "go", nil, func(env *testscript.Env) error {
		env.Setenv("PID", workers.Arg())
		env.Setenv("WAITS", waits.Arg())
		return nil
	})
}

package coreclr_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/internal/testbed/capture"
)

// walkCapture returns all that a dump of a capture says.
func walkCapture(c *capture.Capture) string {
	p, err := sonde.Open(c.Core, sonde.Options{Sysroot: c.Sysroot})
	if err != nil {
		return err.Error()
	}
	defer p.Close()
	d, err := p.Stack(0)
	if err != nil {
		return err.Error()
	}
	text := fmt.Sprintln(d.Warnings, d.Deadlocks)
	for _, thread := range d.Threads {
		text += fmt.Sprintln(describe(thread), thread.ManagedState, thread.Exception, thread.WaitingOn, thread.Holds)
		for _, f := range thread.Frames {
			text += f.File + "\n"
		}
	}
	return text
}

func TestCapture(t *testing.T) {
	for _, major := range testbed.DotnetVersions {
		name := fmt.Sprint("net", major)
		t.Run(name, func(t *testing.T) {
			c := capture.Open(t, name, func() capture.Recording {
				assembly := workload(t, "Target", "-pathmap:"+testbed.Root(t)+"=/src")
				p, oracle := startTarget(t, testbed.NeedDotnet(t, major), assembly)
				testbed.Write(t, "testdata", name+".oracle", string(testbed.Read(t, oracle)))
				return capture.Recording{
					Core:  p.Crash(syscall.SIGSYS),
					Extra: []string{strings.TrimSuffix(assembly, ".dll") + ".pdb"},
					Walk:  walkCapture,
				}
			})
			d := dump(t, c.Core, sonde.Options{Sysroot: c.Sysroot})
			checkOracle(t, d, filepath.Join("testdata", name+".oracle"), true)
			checkTarget(t, d)
		})
	}
}

func FuzzCapture8(f *testing.F) { capture.Fuzz(f, "net8", func(c *capture.Capture) { walkCapture(c) }) }
func FuzzCapture10(f *testing.F) {
	capture.Fuzz(f, "net10", func(c *capture.Capture) { walkCapture(c) })
}

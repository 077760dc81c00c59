package process_test

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
)

// TestStopsCutNoCall stops the threads of one scene at a time, as fast as it can, so that many stops land inside a call.
func TestStopsCutNoCall(t *testing.T) {
	exe := testbed.CallsTarget(t)
	for line := range strings.Lines(testbed.Run(t, exe, "list")) {
		scenes := strings.Fields(line)
		t.Run(scenes[0], func(t *testing.T) {
			p := testbed.LaunchCalls(t, exec.Command(exe, append([]string{"0"}, scenes...)...))
			live, err := process.OpenLive(p.PID)
			check(t, err)
			defer live.Close()
			for round := range testbed.Rounds(40*min(len(scenes), 3), 1000*min(len(scenes), 10)) {
				_, err := live.Freeze(time.Minute, func() error { return nil })
				check(t, err)
				if round%8 == 0 {
					_, err = live.Capture(process.Plan{NoPerf: true, Stop: process.StopHarmless, MaxPause: 2 * time.Millisecond})
					check(t, err)
				}
				time.Sleep(time.Duration(round%7) * 50 * time.Microsecond)
			}
			p.WantUnharmed()
		})
	}
}

package sonde

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestProgramsOfOneSizeAndTimeDiffer(t *testing.T) {
	shell := testbed.Read(t, testbed.Need(t, "sh"))
	var programs []string
	for range 2 {
		exe := filepath.Join(t.TempDir(), "sh")
		if err := os.WriteFile(exe, shell, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(exe, time.Unix(1, 0), time.Unix(1, 0)); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			programs = append(programs, programOf(testbed.Start(t, exe, "-c", "echo ready; read line").PID))
		}
	}
	if programs[0] == "" || programs[0] != programs[1] || programs[1] == programs[2] || programs[2] != programs[3] {
		t.Errorf("two runs of each of two files are %q", programs)
	}
}

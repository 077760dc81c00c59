package procfs

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestProgramsDifferByTheirFiles(t *testing.T) {
	shell, library := testbed.Need(t, "sh"), testbed.Compile(t, "gcc", "lib.so", "-shared", testbed.Write(t, t.TempDir(), "lib.c", "void f(void) {}"))
	// The copies are of one size and time.
	copyOf := func(file string) string {
		copied := filepath.Join(t.TempDir(), filepath.Base(file))
		if err := os.WriteFile(copied, testbed.Read(t, file), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(copied, time.Unix(1, 0), time.Unix(1, 0)); err != nil {
			t.Fatal(err)
		}
		return copied
	}
	var pids []int
	for _, files := range [][2]string{{copyOf(shell)}, {copyOf(shell)}, {shell}, {shell, copyOf(library)}, {shell, copyOf(library)}} {
		for range 2 {
			cmd := exec.Command(files[0], "-c", "echo ready; read line")
			cmd.Env = []string{"LD_PRELOAD=" + files[1]}
			p := testbed.Launch(t, cmd)
			p.Await("ready")
			pids = append(pids, p.PID)
		}
	}
	onOldKernel := func(pid int) string {
		return program(pid, func([]byte, int) ([]byte, error) { return nil, unix.ENOTTY })
	}
	for _, of := range []func(int) string{Program, onOldKernel} {
		for i, a := range pids {
			for j, b := range pids {
				if of(a) == "" || (of(a) == of(b)) != (i/2 == j/2) {
					t.Errorf("run %d is %q, and run %d is %q", i, of(a), j, of(b))
				}
			}
		}
	}
}

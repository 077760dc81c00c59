package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
)

// GuestRoot returns the files of the emulated arm64 system, which are the sysroot of its cores.
func GuestRoot(t T) string {
	t.Helper()
	return filepath.Join(Toolchain(t, "arm64"), "root")
}

// GuestCore runs a command on the emulated arm64 system until it prints "ready", and
// returns a core of it. It starts in a copy of dir, and takes a minute or so.
func GuestCore(t T, dir string, command ...string) string {
	t.Helper()
	const script = `cp -r "$SONDE_SHARE" /tmp/work && cd /tmp/work && ulimit -c unlimited
		env -i MALLOC_ARENA_MAX=1 "$@" >out &
		until grep -qs ready out; do kill -0 $! && sleep 1 || exit; done
		kill -ABRT $!; wait; cp core "$SONDE_SHARE"`
	cmd := exec.Command(filepath.Join(Root(t), ".ci", "guest"), append([]string{"bash", "-c", script, "bash"}, command...)...)
	cmd.Env = append(os.Environ(), "SONDE_SHARE="+dir)
	Output(t, cmd)
	return filepath.Join(dir, "core")
}

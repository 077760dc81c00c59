package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
)

// Releases of Go. Debian's is also the oldest whose goroutines sonde reads.
const (
	OldestGo = "1.19"
	NewestGo = "1.27.3"
	// ThisGo is whichever is on PATH.
	ThisGo = ""
)

// GoReleases lists those to test: the oldest, this one and the newest, or all in a soak.
func GoReleases() []string {
	if Emulated() {
		return []string{ThisGo}
	}
	if soaking() {
		return []string{OldestGo, "1.20", "1.21.13", "1.22.12", "1.23.12", "1.24.13", "1.25.10", ThisGo, NewestGo}
	}
	return []string{OldestGo, ThisGo, NewestGo}
}

// GoTarget builds go/target, whose goroutines are known in advance. It has no cgo, unless env says so.
func GoTarget(t T, release string, env []string, flags ...string) string {
	t.Helper()
	tool, toolchain := Need(t, "go"), "local"
	switch release {
	case ThisGo:
		toolchain = os.Getenv("GOTOOLCHAIN")
	case OldestGo:
		tool = NeedFile(t, "/usr/lib/go-1.19/bin/go", "golang-1.19-go")
	case "1.20": // the last that is not a module
		tool = filepath.Join(Toolchain(t, "go1.20"), "bin", "go")
	default:
		toolchain = "go" + release
	}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(tool, args...)
		cmd.Dir, cmd.Env = Workload(t, "go", "target"), append(os.Environ(), "GOTOOLCHAIN="+toolchain, "GOROOT=", "GOPROXY=off", "CGO_ENABLED=0", "CC=gcc")
		cmd.Env = append(cmd.Env, env...)
		return cmd
	}
	if command("version").Run() != nil {
		Missing(t, "go"+release+" (see .ci/install)")
	}
	out := filepath.Join(t.TempDir(), "target")
	Output(t, command(append(append([]string{"build", "-buildvcs=false", "-o", out}, flags...), ".")...))
	return out
}

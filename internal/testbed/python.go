package testbed

import (
	"os/exec"
	"path/filepath"
)

// PythonBuilds names the builds of CPython that tests run on: the oldest, the newest and
// Debian's, or under SONDE_SOAK all. A "t" marks one that is free-threaded.
func PythonBuilds() []string {
	if Emulated() {
		return []string{"debian"}
	}
	builds := []string{"3.8", "3.15", "debian", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"}
	return builds[:Rounds(3, len(builds))]
}

// Python returns the path of one of PythonBuilds, or of "-servers", which has gunicorn, aiohttp and gevent.
func Python(t T, build string) string {
	t.Helper()
	if build == "debian" {
		return NeedFile(t, "/usr/bin/python3", "python3")
	}
	return filepath.Join(Toolchain(t, "python"+build), "bin", "python3")
}

// StartPython runs one of the Python workloads until it prints "ready".
func StartPython(t T, build, script string, args ...string) *Program {
	t.Helper()
	p := Launch(t, exec.Command(Python(t, build), append([]string{"-B", Workload(t, "python", script)}, args...)...))
	p.Await("ready")
	return p
}

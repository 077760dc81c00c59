package testbed

import (
	"os"
	"path/filepath"
)

// NodeVersions names the builds of Node.js to test: the oldest, the newest and the machine's own, or in a soak all.
// $SONDE_NODE adds the path of one more, such as a script that starts a distribution's unpacked build.
func NodeVersions() []string {
	if Emulated() {
		return []string{"system"}
	}
	versions := []string{"18", "26", "system"}
	if soaking() {
		versions = append(versions, "20", "22", "24", "25")
	}
	if os.Getenv("SONDE_NODE") != "" {
		versions = append(versions, "other")
	}
	return versions
}

// Node returns the program of one of NodeVersions.
func Node(t T, version string) string {
	t.Helper()
	switch version {
	case "system":
		return Need(t, "node")
	case "other":
		return os.Getenv("SONDE_NODE")
	}
	return filepath.Join(Toolchain(t, "node"+version), "bin", "node")
}

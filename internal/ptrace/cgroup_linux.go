package ptrace

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
)

// CheckThawed returns an error if a process is in a frozen cgroup, of either version, that sonde can see.
func CheckThawed(pid int) error {
	groups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(groups)) {
		parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(parts) < 3 || parts[1] != "" && !hasOption(parts[1], "freezer") {
			continue
		}
		dir := findCgroup(string(mounts), parts[2], parts[1] == "")
		events, _ := os.ReadFile(dir + "/cgroup.events")
		state, _ := os.ReadFile(dir + "/freezer.state")
		if dir != "" && (strings.Contains(string(events), "frozen 1") || len(state) > 0 && string(state) != "THAWED\n") {
			return advice.Errorf("process %d is frozen by its cgroup (%s), as a paused container is; thaw it first", pid, parts[2])
		}
	}
	return nil
}

func hasOption(list, option string) bool { return slices.Contains(strings.Split(list, ","), option) }

// findCgroup finds a cgroup's directory in a mountinfo file (proc_pid_mountinfo(5)).
func findCgroup(mounts, path string, unified bool) string {
	const root, mountPoint, fsType, fsOptions = 3, 4, 0, 2
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		mount, fs := strings.Fields(before), strings.Fields(after)
		if len(mount) <= mountPoint || len(fs) <= fsOptions {
			continue
		}
		wanted := unified && fs[fsType] == "cgroup2" || !unified && fs[fsType] == "cgroup" && hasOption(fs[fsOptions], "freezer")
		if below, err := filepath.Rel(mount[root], path); wanted && err == nil && filepath.IsLocal(below) {
			return filepath.Join(mount[mountPoint], below)
		}
	}
	return ""
}

// Package cgroup finds a process's control groups, of either version, and says how much memory they leave.
// Where there is no /proc, it finds nothing.
package cgroup

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// A Group is one control group of a process.
type Group struct {
	// Name is as /proc/PID/cgroup has it.
	Name string
	// Dir is its directory, and Mount that of the highest group that can be seen. Both
	// are paths in the file system that was given, and empty if the group is not mounted there.
	Dir, Mount string
}

// Of returns the groups of a process, or of "self", that may have a controller. root is the whole file system.
func Of(root fs.FS, pid, controller string) (groups []Group) {
	mounts := read(root, "proc/self/mountinfo")
	for line := range strings.Lines(read(root, "proc/"+pid+"/cgroup")) {
		parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(parts) == 3 && parts[1] == "" {
			groups = append(groups, locate(mounts, parts[2], "cgroup2", ""))
		} else if len(parts) == 3 && hasOption(parts[1], controller) {
			groups = append(groups, locate(mounts, parts[2], "cgroup", controller))
		}
	}
	return groups
}

func read(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return string(data)
}

func hasOption(list, option string) bool { return slices.Contains(strings.Split(list, ","), option) }

// locate finds a group in a mountinfo file (proc_pid_mountinfo(5)).
func locate(mounts, name, kind, option string) Group {
	const root, mountPoint, fsType, fsOptions = 3, 4, 0, 2
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) <= mountPoint || len(system) <= fsOptions || system[fsType] != kind || option != "" && !hasOption(system[fsOptions], option) {
			continue
		}
		if below, ok := strings.CutPrefix(name+"/", strings.TrimSuffix(mount[root], "/")+"/"); ok && !strings.HasPrefix(below, "../") {
			top := path.Join(".", mount[mountPoint])
			return Group{name, path.Join(top, below), top}
		}
	}
	return Group{Name: name}
}

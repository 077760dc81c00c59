package cgroup

import (
	"io/fs"
	"math"
	"path"
	"strconv"
	"strings"
)

// A Room is how much more memory this process can take without endangering another.
type Room struct {
	Bytes uint64
	// Of names what sets the bound, such as "the machine".
	Of string
}

// FreeMemory returns the least room that the machine and this process's groups leave. Those include
// any that it shares with a target. Swap does not count. pid is the target's, or 0.
func FreeMemory(root fs.FS, pid int) Room {
	room := Room{Bytes: math.MaxUint64}
	bound := func(of string, limit, used uint64) {
		// The others go on allocating.
		reserve := min(limit/16, 256<<20)
		if free := limit - min(used+reserve, limit); free < room.Bytes {
			room = Room{free, of}
		}
	}
	machine := read(root, "proc/meminfo")
	if available, ok := value(machine, "MemAvailable:"); ok {
		total, _ := value(machine, "MemTotal:")
		bound("the machine", total<<10, (total-min(available, total))<<10)
	}
	for _, g := range Of(root, "self", "memory") {
		for dir := g.Dir; dir != "" && len(dir) >= len(g.Mount); dir = path.Dir(dir) {
			if limit, used, ok := usage(root, dir); ok {
				bound("the cgroup /"+dir, limit, used)
			}
			if dir == g.Mount {
				break
			}
		}
	}
	// A container that is added to a pod cannot see the pod's limit, which is the sum of the others'.
	if pid != 0 && inOnePod(root, strconv.Itoa(pid)) {
		for _, dir := range []string{"", "/memory"} {
			if limit, used, ok := usage(root, "proc/"+strconv.Itoa(pid)+"/root/sys/fs/cgroup"+dir); ok {
				bound("the target's container", limit, used)
			}
		}
	}
	return room
}

// inOnePod goes by the hosts file, which the kubelet mounts from the pod's directory into each container.
func inOnePod(root fs.FS, pid string) bool {
	hosts := func(pid string) string {
		for field := range strings.FieldsSeq(read(root, "proc/"+pid+"/mountinfo")) {
			if strings.Contains(field, "/pods/") && strings.HasSuffix(field, "/etc-hosts") {
				return field
			}
		}
		return ""
	}
	own := hosts("self")
	return own != "" && own == hosts(pid)
}

// usage leaves out the files that the kernel would drop first, as the kubelet does.
func usage(root fs.FS, dir string) (limit, used uint64, limited bool) {
	const none = 1 << 62
	limit = none
	for _, name := range []string{"memory.max", "memory.high", "memory.limit_in_bytes"} {
		if n, ok := value(read(root, dir+"/"+name), ""); ok {
			limit = min(limit, n)
		}
	}
	stat := read(root, dir+"/memory.stat")
	if above, ok := value(stat, "hierarchical_memory_limit "); ok {
		limit = min(limit, above)
	}
	used, _ = value(read(root, dir+"/memory.current")+read(root, dir+"/memory.usage_in_bytes"), "")
	droppable, ok := value(stat, "total_inactive_file ")
	if !ok {
		droppable, _ = value(stat, "inactive_file ")
	}
	return limit, used - min(droppable, used), limit < none
}

// value returns the number on the first line that starts with a key.
func value(text, key string) (uint64, bool) {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, key); ok {
			n, err := strconv.ParseUint(strings.Trim(rest, " kB\n"), 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}

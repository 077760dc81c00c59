package cgroup

import (
	"maps"
	"math"
	"testing"
	"testing/fstest"
)

func TestFreeMemory(t *testing.T) {
	const mb = 1 << 20
	const unified = "30 20 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
	const pod = "31 20 8:1 /var/lib/kubelet/pods/7f/etc-hosts /etc/hosts rw - ext4 /dev/sda1 rw\n"
	type files = map[string]string
	for name, c := range map[string]struct {
		files files
		want  Room
	}{
		"no limit": {files{"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": unified}, Room{(4096 - 256) * mb, "the machine"}},
		"a limit further up": {files{
			"proc/self/cgroup": "0::/app/shell\n", "proc/self/mountinfo": unified, "sys/fs/cgroup/app/shell/memory.max": "max\n",
			"sys/fs/cgroup/app/memory.max": "1073741824\n", "sys/fs/cgroup/app/memory.current": "943718400\n", "sys/fs/cgroup/app/memory.stat": "anon 1\ninactive_file 104857600\n",
		}, Room{(1024 - 800 - 64) * mb, "the cgroup /sys/fs/cgroup/app"}},
		"version 1, in a container that is full": {files{
			"proc/self/cgroup": "4:memory:/docker/ab\n", "proc/self/mountinfo": "30 20 0:26 /docker/ab /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "1073741824\n", "sys/fs/cgroup/memory/memory.usage_in_bytes": "1073000000\n",
		}, Room{0, "the cgroup /sys/fs/cgroup/memory"}},
		"added to a pod": {files{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": unified + pod, "proc/7/mountinfo": pod,
			"proc/7/root/sys/fs/cgroup/memory.max": "1073741824\n", "proc/7/root/sys/fs/cgroup/memory.current": "536870912\n",
		}, Room{(512 - 64) * mb, "the target's container"}},
		"outside the target's container": {files{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": unified, "proc/7/mountinfo": pod, "proc/7/root/sys/fs/cgroup/memory.max": "1073741824\n",
		}, Room{(4096 - 256) * mb, "the machine"}},
	} {
		all, root := files{"proc/meminfo": "MemTotal:  8388608 kB\nMemAvailable:  4194304 kB\n"}, fstest.MapFS{}
		maps.Copy(all, c.files)
		for path, text := range all {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := FreeMemory(root, 7); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
	if got := FreeMemory(fstest.MapFS{}, 0); got.Bytes != math.MaxUint64 {
		t.Errorf("with no /proc: %+v", got)
	}
}

package ptrace

import (
	"os"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/cgroup"
)

// CheckThawed returns an error if a process is in a frozen cgroup, of either version, that sonde can see.
func CheckThawed(pid int) error {
	for _, g := range cgroup.Of(os.DirFS("/"), strconv.Itoa(pid), "freezer") {
		events, _ := os.ReadFile("/" + g.Dir + "/cgroup.events")
		state, _ := os.ReadFile("/" + g.Dir + "/freezer.state")
		if g.Dir != "" && (strings.Contains(string(events), "frozen 1") || len(state) > 0 && string(state) != "THAWED\n") {
			return advice.Errorf("process %d is frozen by its cgroup (%s), as a paused container is; thaw it first", pid, g.Name)
		}
	}
	return nil
}

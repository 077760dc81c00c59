package process

import (
	"strings"
	"testing"
)

// Yama cannot be switched on for a test, so its wording is checked from the facts alone.
func TestRefusalNamesTheCause(t *testing.T) {
	for want, a := range map[string]access{
		"belongs to postgres; run sonde with sudo": {owner: "postgres", yamaScope: 1},
		"already traced by gdb (4377)":             {tracer: "gdb (4377)", privileged: true},
		"ptrace_scope is 1); set that to 0":        {yamaScope: 1},
		"ptrace_scope is 3":                        {yamaScope: 3, privileged: true},
		"asked not to be dumped":                   {undumpable: true},
		"--cap-add SYS_PTRACE":                     {},
		"seccomp":                                  {privileged: true, seccomp: true},
		"SELinux":                                  {privileged: true, yamaScope: 1, owner: "postgres"},
	} {
		if got := a.refusal(); !strings.Contains(got, want) {
			t.Errorf("%+v: got %q, want %q", a, got, want)
		}
	}
}

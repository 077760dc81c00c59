package main

import (
	"encoding/json"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestDiff(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		testbed.Inapplicable(t, "the scripts expect gcc to make x86-64 ELF files")
	}
	runScripts(t, "diff", nil, nil)
}

func TestSize(t *testing.T) {
	if runtime.GOOS != "linux" {
		testbed.Inapplicable(t, "the script expects compilers to make ELF files")
	}
	runScripts(t, "size", scriptCommands{
		// first-named PATTERN checks the largest row that is not in brackets.
		"first-named": func(ts *testscript.TestScript, _ bool, args []string) {
			var table struct{ Rows []struct{ Name string } }
			ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &table))
			i := slices.IndexFunc(table.Rows, func(row struct{ Name string }) bool { return !strings.HasPrefix(row.Name, "[") })
			if i < 0 || !regexp.MustCompile(args[0]).MatchString(table.Rows[i].Name) {
				ts.Fatalf("the rows begin %v", table.Rows[:min(len(table.Rows), 20)])
			}
		},
	}, func(env *testscript.Env) error {
		cache, err := exec.Command("go", "env", "GOCACHE").Output()
		env.Setenv("GOCACHE", strings.TrimSpace(string(cache)))
		return err
	})
}

package main

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// TestMain puts sonde on the PATH of every test in this package.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"sonde": main})
}

type scriptCommands = map[string]func(ts *testscript.TestScript, negated bool, args []string)

// runScripts runs testdata/DIR/*.txtar. Besides testscript's commands and the caller's, a script has:
//
//	need PROGRAM...          skip (fail, in CI) unless these are on PATH
//	status CODE COMMAND...   exec, expecting exactly that exit code
//
// and $WORKLOADS, the folder of test programs.
func runScripts(t *testing.T, dir string, commands scriptCommands, setup func(*testscript.Env) error) {
	t.Helper()
	all := scriptCommands{
		"need": func(ts *testscript.TestScript, _ bool, programs []string) {
			for _, program := range programs {
				if _, err := exec.LookPath(program); err != nil {
					if testbed.Strict() {
						ts.Fatalf("needs %s", program)
					}
					ts.Value("T").(testscript.T).Skip("needs " + program)
				}
			}
		},
		"status": func(ts *testscript.TestScript, _ bool, args []string) {
			if got := exitCode(ts.Exec(args[1], args[2:]...)); strconv.Itoa(got) != args[0] {
				ts.Fatalf("exit code %d, want %s", got, args[0])
			}
		},
	}
	for name, command := range commands {
		all[name] = command
	}
	cache := t.TempDir()
	testscript.Run(t, testscript.Params{
		Dir:  filepath.Join("testdata", dir),
		Cmds: all,
		Setup: func(env *testscript.Env) error {
			env.Values["T"] = env.T()
			env.Setenv("SONDE_CACHE", filepath.Join(cache, "frames"))
			env.Setenv("WORKLOADS", testbed.Workload(t))
			env.Setenv("RUSTUP_HOME", cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(os.Getenv("HOME"), ".rustup"))) // a script has no home
			if setup == nil {
				return nil
			}
			return setup(env)
		},
	})
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		return -1
	}
	return 0
}

// runSonde runs the command line, for a test whose checks are beyond a script.
func runSonde(t *testing.T, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "sonde", args...)
	cmd.Stdout, cmd.Stderr, cmd.Env = &out, &errOut, os.Environ()
	code = exitCode(cmd.Run())
	return out.String(), errOut.String(), code
}

func TestCommandLine(t *testing.T) { runScripts(t, "cli", nil, nil) }

package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestRunningDotnet(t *testing.T) {
	_, dotnet := testbed.DotnetSDK(t)
	assembly := dotnet.Program(t, filepath.Join(t.TempDir(), "Target.dll"), testbed.Workload(t, "coreclr", "Target.cs"))
	start := func(setting string) string {
		cmd := dotnet.Command(assembly, "2", "3")
		cmd.Env = append(cmd.Env, "DOTNET_TieredCompilation=0", setting)
		p := testbed.Launch(t, cmd)
		p.Await("ready")
		return p.Arg()
	}
	first, second, unoptimised := start("DOTNET_JITMinOpts=0"), start("DOTNET_JITMinOpts=0"), start("DOTNET_JITMinOpts=1")
	runScripts(t, "coreclr", nil, func(env *testscript.Env) error {
		env.Setenv("FIRST", first)
		env.Setenv("SECOND", second)
		env.Setenv("UNOPTIMISED", unoptimised)
		return nil
	})
}

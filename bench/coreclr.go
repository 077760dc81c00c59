package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func init() {
	register("coreclr", func(b *bench) {
		b.part(coreclrStacks)
		b.part(coreclrCode)
	})
}

func startDotnet(b *bench, name string, env []string, args ...string) (*testbed.Program, testbed.Dotnet) {
	_, dotnet := testbed.DotnetSDK(b)
	cmd := dotnet.Command(dotnet.Program(b, filepath.Join(b.TempDir(), name+".dll"), testbed.Workload(b, "coreclr", name+".cs")), args...)
	cmd.Env = append(cmd.Env, env...)
	p := testbed.Launch(b, cmd)
	p.Await("ready")
	return p, dotnet
}

func coreclrStacks(b *bench) {
	p, dotnet := startDotnet(b, "Target", nil, "200", "30")
	dump := filepath.Join(b.TempDir(), "dump")
	stack := b.self("stack", p.Arg())
	stack.pause = func() time.Duration {
		var result struct {
			Processes []struct {
				Pause float64 `json:"pause_ms"`
			}
		}
		if err := json.Unmarshal([]byte(testbed.Run(b, b.sonde, "stack", "--json", p.Arg())), &result); err != nil {
			b.Fatalf("%v", err)
		}
		return time.Duration(result.Processes[0].Pause * float64(time.Millisecond))
	}
	b.compare(fmt.Sprintf("stack, .NET %d, 200 threads 30 deep", dotnet.Major), stack,
		runner{name: "createdump -n (writes a dump only)", argv: []string{filepath.Join(dotnet.Framework, "createdump"), "-n", "-f", dump, p.Arg()}, goal: 20},
		runner{name: "eu-stack (no managed names)", argv: []string{"eu-stack", "-p", p.Arg()}, goal: 2})
}

func coreclrCode(b *bench) {
	// The manual's repeatable settings. The JIT compiles the framework too: some 2,000 methods.
	p, dotnet := startDotnet(b, "Jit", []string{"DOTNET_TieredCompilation=0", "DOTNET_ReadyToRun=0"})
	dir := b.TempDir()
	b.compare(fmt.Sprintf("snapshot, .NET %d JIT code", dotnet.Major), b.self("snapshot", p.Arg(), "-o", filepath.Join(dir, "snapshot")),
		runner{name: "gcore (writes a core only)", argv: []string{"gcore", "-o", filepath.Join(dir, "core"), p.Arg()}, goal: 2},
		runner{name: "createdump (writes a dump only)", argv: []string{filepath.Join(dotnet.Framework, "createdump"), "-f", filepath.Join(dir, "dump"), p.Arg()}, goal: 2})
}

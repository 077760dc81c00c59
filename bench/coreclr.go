package main

import (
	"fmt"
	"path/filepath"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func init() {
	register("coreclr", func(b *bench) {
		for _, threads := range []int{20, 200, 2000} {
			b.part(func(b *bench) { coreclrStacks(b, threads) })
		}
		b.part(func(b *bench) {
			p, _ := startDotnet(b, "Target", nil, "200", "20000")
			b.stackMemory("200 .NET threads, 20,000 calls deep", p)
		})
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

func coreclrStacks(b *bench, threads int) {
	p, dotnet := startDotnet(b, "Target", nil, fmt.Sprint(threads), "30")
	peers := []runner{{name: "eu-stack (no managed names)", argv: []string{"eu-stack", "-p", p.Arg()}, goal: 2}}
	if threads == 200 {
		dump := []string{filepath.Join(dotnet.Framework, "createdump"), "-n", "-f", filepath.Join(b.TempDir(), "dump"), p.Arg()}
		peers = append(peers, runner{name: "createdump -n (writes a dump only)", argv: dump, goal: 20})
	}
	b.compare(fmt.Sprintf("stack, .NET %d, %d threads", dotnet.Major, threads), b.stacks(p.Arg(), false), peers...)
	if threads == 20 { // where libc's debug file is most of the job
		b.compare(fmt.Sprintf("stack --names-only, .NET %d, %d threads", dotnet.Major, threads), b.stacks(p.Arg(), true), peers...)
	}
}

func coreclrCode(b *bench) {
	// The manual's repeatable settings, with which the JIT compiles the framework too.
	p, dotnet := startDotnet(b, "Jit", []string{"DOTNET_TieredCompilation=0", "DOTNET_ReadyToRun=0"})
	dump := []string{filepath.Join(dotnet.Framework, "createdump"), "-f", filepath.Join(b.TempDir(), "dump"), p.Arg()}
	b.jitCode(".NET", p.Arg(), runner{name: "createdump (writes a dump only)", argv: dump, goal: 2})
}

package testbed

import (
	"path/filepath"
	"strings"
)

// A Batch is C# to compile and run, all in one process.
type Batch struct{ commands strings.Builder }

// Compile queues making dir/NAME.dll of some source, and returns that path.
func (b *Batch) Compile(t T, dir, name, source string, references ...string) string {
	t.Helper()
	out := filepath.Join(dir, name+".dll")
	b.commands.WriteString(strings.Join(append([]string{"compile", out, Write(t, dir, name+".cs", source)}, references...), "\t") + "\n")
	return out
}

// Run queues running an assembly with the libraries beside it, and returns the
// file that will hold what it prints.
func (b *Batch) Run(assembly string) string {
	b.commands.WriteString("run\t" + assembly + "\n")
	return assembly + ".out"
}

// Do carries out what was queued, on the installation that has the SDK.
func (b *Batch) Do(t T) {
	t.Helper()
	sdk, d := DotnetSDK(t)
	dir, args := t.TempDir(), []string{Workload(t, "dotnet", "Batch.cs")}
	for _, name := range []string{"Microsoft.CodeAnalysis.dll", "Microsoft.CodeAnalysis.CSharp.dll"} {
		args = append(args, "-r:"+Write(t, dir, name, string(Read(t, filepath.Join(sdk, "Roslyn", "bincore", name)))))
	}
	var framework []string
	for _, name := range strings.Fields("Runtime Console Collections Linq Memory Runtime.InteropServices Text.Json") {
		framework = append(framework, onlyMatch(t, d.Root, "packs", "Microsoft.NETCore.App.Ref", "*", "ref", "*", "System."+name+".dll"))
	}
	cmd := d.Command(d.Program(t, filepath.Join(dir, "Batch.dll"), args...), framework...)
	cmd.Env = append(cmd.Env, "DOTNET_TieredPGO=0", "DOTNET_TC_CallCountThreshold=ffff")
	cmd.Stdin = strings.NewReader(b.commands.String())
	Output(t, cmd)
}

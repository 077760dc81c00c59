package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Dotnet is an installation of one major version of .NET.
type Dotnet struct {
	Major     int
	Root      string // holds dotnet and shared
	Framework string // the folder of Microsoft.NETCore.App
}

// DotnetVersions are the major versions that sonde is tested with. The last has the SDK.
var DotnetVersions = []int{8, 9, 10}

// NeedDotnet returns the installation of a major version.
func NeedDotnet(t T, major int) Dotnet {
	t.Helper()
	d, ok := findDotnet(major)
	if !ok {
		Missing(t, fmt.Sprintf(".NET %d, on PATH or from .ci/install", major))
	}
	return d
}

// OldestDotnet returns the oldest version that is installed. What is compiled for it runs on the others.
func OldestDotnet(t T) Dotnet {
	t.Helper()
	for _, major := range DotnetVersions {
		if d, ok := findDotnet(major); ok {
			return d
		}
	}
	return NeedDotnet(t, DotnetVersions[0])
}

// FirstDotnet returns the earliest servicing release of a major version that conda-forge has.
func FirstDotnet(t T, major int) Dotnet {
	t.Helper()
	root := filepath.Join(Toolchain(t, fmt.Sprint("dotnet", major, "-first")), "lib", "dotnet")
	return Dotnet{major, root, onlyMatch(t, root, "shared", "Microsoft.NETCore.App", "*")}
}

// findDotnet looks among the toolchains, and then beside the dotnet on PATH.
func findDotnet(major int) (Dotnet, bool) {
	onPath, _ := exec.LookPath("dotnet")
	for _, host := range []string{filepath.Join(ToolchainDir(), fmt.Sprint("dotnet", major), "lib", "dotnet", "dotnet"), onPath} {
		host, err := filepath.EvalSymlinks(host)
		root := filepath.Dir(host)
		if framework := newest(root, "shared", "Microsoft.NETCore.App", fmt.Sprint(major, ".*")); err == nil && framework != "" {
			return Dotnet{major, root, framework}, true
		}
	}
	return Dotnet{}, false
}

// anySDK is [DotnetSDK] for a test that needs only the compiler, which an older SDK has too.
func anySDK(t T) (string, Dotnet) {
	t.Helper()
	for _, major := range slices.Backward(DotnetVersions) {
		if d, ok := findDotnet(major); ok {
			if sdk := newest(d.Root, "sdk", fmt.Sprint(major, ".*")); sdk != "" {
				return sdk, d
			}
		}
	}
	return DotnetSDK(t)
}

// DotnetSDK returns the folder of the SDK, and the installation that it runs on.
func DotnetSDK(t T) (string, Dotnet) {
	t.Helper()
	d := NeedDotnet(t, DotnetVersions[len(DotnetVersions)-1])
	return onlyMatch(t, d.Root, "sdk", "*"), d
}

func onlyMatch(t T, pattern ...string) string {
	t.Helper()
	match := newest(pattern...)
	if match == "" {
		Missing(t, filepath.Join(pattern...))
	}
	return match
}

// newest returns the match with the highest version in its name, or "".
func newest(pattern ...string) (best string) {
	matches, _ := filepath.Glob(filepath.Join(pattern...))
	for _, match := range matches { // they are sorted as text, in which 8.0.15 is before 8.0.4
		if len(match) >= len(best) {
			best = match
		}
	}
	return best
}

// Command returns the command that runs an assembly on this installation.
func (d Dotnet) Command(assembly string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(d.Root, "dotnet"), append([]string{assembly}, args...)...)
	cmd.Env = append(os.Environ(), "DOTNET_ROOT="+d.Root, "DOTNET_CLI_TELEMETRY_OPTOUT=1")
	return cmd
}

// Program compiles C# to the assembly out, with its PDB and runtimeconfig.json
// beside it, and returns out. Each of args is a source file, or a flag for the
// compiler that overrides the defaults, such as -optimize- or -r:Lib.dll.
func (d Dotnet) Program(t T, out string, args ...string) string {
	t.Helper()
	d.compile(t, out, "exe", args)
	Write(t, filepath.Dir(out), strings.TrimSuffix(filepath.Base(out), ".dll")+".runtimeconfig.json", fmt.Sprintf(`{
  "runtimeOptions": {
    "tfm": "net%[1]d.0",
    "framework": { "name": "Microsoft.NETCore.App", "version": "%[1]d.0.0" },
    "configProperties": { "System.Globalization.Invariant": true }
  }
}
`, d.Major))
	return out
}

// Library is [Dotnet.Program] for an assembly with no entry point.
func (d Dotnet) Library(t T, out string, args ...string) string {
	t.Helper()
	d.compile(t, out, "library", args)
	return out
}

// compile runs the SDK's compiler directly, which needs no project and no NuGet.
func (d Dotnet) compile(t T, out, target string, args []string) {
	t.Helper()
	sdk, host := anySDK(t)
	// A real build uses the reference pack. Without one, the output names
	// System.Private.CoreLib directly.
	pack := newest(d.Root, "packs", "Microsoft.NETCore.App.Ref", fmt.Sprint(d.Major, ".*"))
	references, _ := filepath.Glob(filepath.Join(pack, "ref", "*", "*.dll"))
	if len(references) == 0 {
		references, _ = filepath.Glob(filepath.Join(d.Framework, "*.dll"))
	}
	flags := []string{
		"-nologo", "-noconfig", "-nostdlib", "-deterministic", "-optimize+", "-debug:portable", "-unsafe",
		"-target:" + target, "-out:" + out, "-r:" + strings.Join(references, ","),
	}
	if err := os.MkdirAll(filepath.Dir(out), 0o777); err != nil {
		t.Fatalf("%v", err)
	}
	cmd := host.Command(filepath.Join(sdk, "Roslyn", "bincore", "csc.dll"), append(flags, args...)...)
	// A short run gains nothing from compiling the compiler again in the background.
	cmd.Env = append(cmd.Env, "DOTNET_TC_BackgroundWorkerTimeoutMs=0", "DOTNET_TC_CallCountThreshold=ffff", "DOTNET_TieredPGO=0", "DOTNET_gcServer=0")
	Output(t, cmd)
}

// Bundle makes a single-file application of an assembly and the rest of its
// folder, and returns its path. A self-contained one holds the runtime, and so
// its folder must hold the framework. Only the SDK's version has the hosts.
func Bundle(t T, assembly string, selfContained, compressed bool) string {
	t.Helper()
	sdk, d := DotnetSDK(t)
	dir := t.TempDir()
	library := Write(t, dir, "Microsoft.NET.HostModel.dll", string(Read(t, filepath.Join(sdk, "Microsoft.NET.HostModel.dll"))))
	bundler := d.Program(t, filepath.Join(dir, "Bundle.dll"), "-r:"+library, Workload(t, "dotnet", "Bundle.cs"))
	host, mode := "apphost", "plain"
	if selfContained {
		host = "singlefilehost"
	}
	if compressed {
		mode = "compressed"
	}
	template := onlyMatch(t, d.Root, "packs", "Microsoft.NETCore.App.Host.*", "*", "runtimes", "*", "native", host)
	name := strings.TrimSuffix(filepath.Base(assembly), ".dll")
	return strings.TrimSpace(Output(t, d.Command(bundler, template, filepath.Dir(assembly), name, t.TempDir(), mode)))
}

// CecilOracle builds the program that resolves references and lists sequence
// points with Mono.Cecil. Run it on the installation that [DotnetSDK] returns.
func CecilOracle(t T) string {
	t.Helper()
	_, d := DotnetSDK(t)
	dir := t.TempDir()
	installed := NeedFile(t, "/usr/lib/mono/gac/Mono.Cecil/0.11.0.0__0738eb9f132ed756/Mono.Cecil.dll", "libmono-cecil-private-cil")
	cecil := Write(t, dir, "Mono.Cecil.dll", string(Read(t, installed)))
	return d.Program(t, filepath.Join(dir, "CecilOracle.dll"), "-r:"+cecil, Workload(t, "dotnet", "CecilOracle.cs"))
}

// BrokenApp builds one application into two folders under dir, "works" and
// "broken". The second has another version of each library, or none. The
// application prints what each of its cases throws.
func BrokenApp(t T, dir string) (works, broken string) {
	t.Helper()
	_, d := DotnetSDK(t)
	works, broken = filepath.Join(dir, "works"), filepath.Join(dir, "broken")
	library := func(dir, name string, flags ...string) string {
		return d.Library(t, filepath.Join(dir, name+".dll"), append(flags, Workload(t, "dotnet", "broken", name+".cs"))...)
	}
	first, gone, old := library(works, "Lib"), library(works, "Gone", "-debug:embedded"), library(works, "Old")
	d.Program(t, filepath.Join(works, "App.dll"), "-r:"+first, "-r:"+gone, "-r:"+old, Workload(t, "dotnet", "broken", "App.cs"))
	library(broken, "Lib", "-d:SECOND", "-r:"+library(t.TempDir(), "Moved"))
	library(broken, "Moved", "-d:RING", "-r:"+first)
	for _, name := range []string{"App.dll", "App.pdb", "App.runtimeconfig.json"} {
		Write(t, broken, name, string(Read(t, filepath.Join(works, name))))
	}
	// The manifest has SHA-1's number and then the version, which becomes 1.0.0.0.
	Write(t, broken, "Old.dll", strings.Replace(string(Read(t, old)), "\x04\x80\x00\x00\x02\x00", "\x04\x80\x00\x00\x01\x00", 1))
	return works, broken
}

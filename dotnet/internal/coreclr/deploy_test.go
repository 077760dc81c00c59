package coreclr_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// copyFiles copies the files that match a pattern, by links where it can.
func copyFiles(t *testing.T, pattern, dir string) {
	t.Helper()
	if err := os.MkdirAll(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	for _, from := range must(filepath.Glob(pattern))(t) {
		if os.Link(from, filepath.Join(dir, filepath.Base(from))) != nil {
			testbed.Write(t, dir, filepath.Base(from), string(testbed.Read(t, from)))
		}
	}
}

// replace writes a file anew, so that no link to it changes.
func replace(t *testing.T, path string, content []byte) {
	t.Helper()
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	testbed.Write(t, filepath.Dir(path), filepath.Base(path), string(content))
}

// install makes a copy of an installation under a root, without the libraries that debuggers need.
func install(t *testing.T, dotnet testbed.Dotnet, root string) testbed.Dotnet {
	t.Helper()
	version := filepath.Base(dotnet.Framework)
	own := testbed.Dotnet{Major: dotnet.Major, Root: root, Framework: filepath.Join(root, "shared", "Microsoft.NETCore.App", version)}
	copyFiles(t, filepath.Join(dotnet.Root, "dotnet"), root)
	copyFiles(t, filepath.Join(dotnet.Root, "host", "fxr", "*", "*"), filepath.Join(root, "host", "fxr", version))
	copyFiles(t, filepath.Join(dotnet.Framework, "*"), own.Framework)
	for _, name := range []string{"libmscordaccore.so", "libmscordbi.so"} {
		if err := os.Remove(filepath.Join(own.Framework, name)); err != nil {
			t.Fatal(err)
		}
	}
	return own
}

func copyWorkload(t *testing.T, name, dir string) string {
	t.Helper()
	copyFiles(t, filepath.Join(filepath.Dir(workload(t, name)), "*"), dir)
	return filepath.Join(dir, name+".dll")
}

// A container has its own thread numbers and its own files. Its runtime here has no DAC library either.
func TestContainerDumpedFromTheHost(t *testing.T) {
	unshare := []string{"--map-root-user", "--pid", "--fork", "--mount", "--mount-proc"}
	if exec.Command(testbed.Need(t, "unshare"), append(unshare, "true")...).Run() != nil {
		testbed.Missing(t, "user namespaces")
	}
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		// The container mounts its image on a folder that is empty on the host.
		sysroot, mounted := t.TempDir(), t.TempDir()
		image := filepath.Join(sysroot, mounted)
		install(t, dotnet, image)
		copyWorkload(t, "Target", filepath.Join(image, "app"))
		oracle := filepath.Join(t.TempDir(), "oracle")
		cmd := command(testbed.Dotnet{Root: mounted}, filepath.Join(mounted, "app", "Target.dll"), "2", "3", oracle)
		cmd.Args = slices.Concat([]string{"unshare"}, unshare, []string{"sh", "-c", `mount --bind "$0" "$1" && shift && exec "$@"`, image, mounted}, cmd.Args)
		cmd.Path = testbed.Need(t, "unshare")
		p := *start(t, cmd)
		p.PID = must(process.Descendants(p.PID))(t)[1]

		live := settled(t, &p, "lock-a", "lock-b")
		checkOracle(t, live, oracle, true)
		checkDeadlock(t, live)

		core := p.Gcore()
		for _, module := range live.Target.Modules() {
			if strings.HasPrefix(module.Path, "/") && !strings.HasPrefix(module.Path, mounted) {
				copyFiles(t, module.Path, filepath.Join(sysroot, filepath.Dir(module.Path)))
			}
		}
		d := dump(t, core, sonde.Options{Sysroot: sysroot})
		checkOracle(t, d, oracle, true)
		checkDeadlock(t, d)
		if warnings := strings.Join(dump(t, core, sonde.Options{}).Warnings, "\n"); !strings.Contains(warnings, "Options.Sysroot") {
			t.Errorf("without its files: %s", warnings)
		}
	})
}

func TestSingleFile(t *testing.T) {
	_, dotnet := testbed.DotnetSDK(t)
	for _, kind := range []struct {
		name                      string
		selfContained, compressed bool
	}{{"framework-dependent", false, false}, {"self-contained", true, false}, {"compressed", true, true}} {
		t.Run(kind.name, func(t *testing.T) {
			if kind.compressed {
				testbed.Soak(t)
			}
			dir := t.TempDir()
			assembly := copyWorkload(t, "Corners", dir)
			if kind.selfContained {
				copyFiles(t, filepath.Join(dotnet.Framework, "*.dll"), dir)
				replace(t, filepath.Join(dir, "Corners.runtimeconfig.json"), []byte(`{"runtimeOptions": {"configProperties": {"System.Globalization.Invariant": true}}}`))
			}
			exe := testbed.Bundle(t, assembly, kind.selfContained, kind.compressed)
			copyFiles(t, filepath.Join(dir, "Corners.pdb"), filepath.Dir(exe))
			cmd := command(dotnet, "")
			cmd.Path, cmd.Args = exe, []string{exe}
			p := start(t, cmd)
			checkCorners(t, settled(t, p, "waiter"))
			checkHelpersAreNamed(t, openCode(t, p.Arg()))
			checkCorners(t, dump(t, p.Crash(syscall.SIGSYS), sonde.Options{}))
		})
	}
}

func checkHelpersAreNamed(t *testing.T, source *code.Source) {
	t.Helper()
	i := slices.IndexFunc(source.Symbols, func(s code.Symbol) bool { return strings.HasPrefix(s.Name, "Workload.Corners.Throw(") })
	var f code.Function
	if i < 0 || source.Load(i, code.AllFacets, &f) != nil || !slices.ContainsFunc(targetNames(&f), func(s string) bool { return strings.HasPrefix(s, "CORINFO_HELP_THROW") }) {
		t.Errorf("Throw refers to %q", targetNames(&f))
	}
}

func TestSelfContained(t *testing.T) {
	sdk, dotnet := testbed.DotnetSDK(t)
	dir := t.TempDir()
	copyWorkload(t, "Corners", dir)
	copyFiles(t, filepath.Join(dotnet.Framework, "*.[ds][lo]*"), dir)
	copyFiles(t, filepath.Join(dotnet.Root, "host", "fxr", "*", "*"), dir)
	replace(t, filepath.Join(dir, "Corners.runtimeconfig.json"), []byte(`{"runtimeOptions": {"configProperties": {"System.Globalization.Invariant": true}}}`))
	// The SDK makes an application's host by writing its assembly's name over this mark.
	mark := "c3ab8ff13720e8ad9047dd39466b3c8974e592c2fa383d4a3960714caef0c4f2"
	host := bytes.Replace(testbed.Read(t, filepath.Join(sdk, "AppHostTemplate", "apphost")), []byte(mark), append([]byte("Corners.dll"), make([]byte, len(mark)-11)...), 1)
	checkCorners(t, settled(t, start(t, exec.Command(testbed.Write(t, dir, "Corners", string(host)))), "waiter"))
}

func TestUnknownRuntimeGivesNativeStacks(t *testing.T) {
	_, dotnet := testbed.DotnetSDK(t)
	for name, c := range map[string]struct{ from, to, want string }{
		"version":  {"@(#)Version 10.", "@(#)Version 99.", "sonde knows versions 8 to 10"},
		"contract": {`"ExecutionManager":2`, `"ExecutionManager":7`, "version 7 of the ExecutionManager contract"},
		"field":    {`"MTFlags2"`, `"MTFlags9"`, "lacks MethodTable.MTFlags2"},
		"layout":   {`"EEClassOrCanonMT":40`, `"EEClassOrCanonMT":32`, "cannot read .NET"},
	} {
		own := install(t, dotnet, t.TempDir())
		library := filepath.Join(own.Framework, "libcoreclr.so")
		replace(t, library, bytes.ReplaceAll(testbed.Read(t, library), []byte(c.from), []byte(c.to)))
		p := start(t, command(own, workload(t, "Churn")))
		d := dump(t, p.Arg(), sonde.Options{})
		if len(d.Warnings) != 1 || !strings.Contains(d.Warnings[0], c.want) || !strings.HasSuffix(d.Warnings[0], "only native frames are shown") {
			t.Errorf("%s: warnings %q", name, d.Warnings)
		}
		if slices.ContainsFunc(d.Threads, func(t *stack.Thread) bool { return len(managed(t)) > 0 }) || len(d.Threads[0].Frames) == 0 {
			t.Errorf("%s: %s", name, describe(d.Threads[0]))
		}
		if _, err := sonde.OpenSource(p.Arg(), sonde.Options{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: as code: %v", name, err)
		}
		p.Kill()
	}
}

func TestAssemblyReplacedAfterItWasLoaded(t *testing.T) {
	dotnet := testbed.NeedDotnet(t, testbed.DotnetVersions[0])
	assembly := copyWorkload(t, "Corners", t.TempDir())
	p := start(t, command(dotnet, assembly))
	settled(t, p, "waiter")
	other := testbed.Read(t, workload(t, "Target"))
	size := len(testbed.Read(t, assembly))
	original := testbed.Read(t, assembly)
	core := p.Crash(syscall.SIGSYS)

	// The second has the right size, so only the runtime's own record tells it from the first.
	for _, content := range [][]byte{other, append(other, make([]byte, size)...)[:size]} {
		replace(t, assembly, content)
		d := dump(t, core, sonde.Options{})
		if len(d.Warnings) != 1 || !strings.Contains(d.Warnings[0], "is not the file that the process had loaded") {
			t.Errorf("warnings: %q", d.Warnings)
		}
		checkFrames(t, d, "optimized", "System.Threading.Thread.Sleep", "dotnet  [tier0] method 0x06", "dotnet  [untiered] method 0x06")
	}

	// A live process still has the file that it mapped.
	replace(t, assembly, original)
	p = start(t, command(dotnet, assembly))
	replace(t, assembly, other)
	checkCorners(t, settled(t, p, "waiter"))
}

// Whatever is overwritten in the runtime's structures, sonde neither panics nor hangs.
func TestCorruptCore(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		p := start(t, command(dotnet, workload(t, "Corners")))
		core := p.Crash(syscall.SIGSYS)
		var used []uint64 // the addresses of the runtime's heaps that hold something
		target := must(process.OpenCore(core, process.CoreOptions{}))(t)
		for _, m := range target.Mappings() {
			if data := make([]byte, min(m.Size(), 1<<22)); strings.Contains(m.Path, "doublemapper") && target.Read(data, m.Start) == nil {
				for at := 0; at < len(data); at += 8 {
					if string(data[at:at+8]) != "\x00\x00\x00\x00\x00\x00\x00\x00" {
						used = append(used, uint64(m.Start)+uint64(at))
					}
				}
			}
		}
		target.Close()
		edit := editor(t, core)
		random := rand.New(rand.NewPCG(3, uint64(dotnet.Major)))
		frames := 0
		for range testbed.Rounds(4, 200) {
			var undos []func()
			for range 1500 {
				undos = append(undos, edit(used[random.IntN(len(used))]+random.Uint64N(3), byte(1+random.IntN(255))))
			}
			for _, thread := range dump(t, core, sonde.Options{}).Threads {
				frames += len(thread.Frames)
			}
			if source, err := sonde.OpenSource(core, sonde.Options{}); err == nil {
				for i := range source.Symbols {
					_ = source.Load(i, code.AllFacets, new(code.Function))
				}
				source.Close()
			}
			for _, undo := range undos {
				undo()
			}
		}
		if frames == 0 {
			t.Error("not even native frames are left")
		}
	})
}

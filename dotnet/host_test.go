package dotnet

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/dotnet/internal/host"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// Each case edits the two files of an application that runs. sonde must find a
// problem exactly if the real host then fails to run it.
func TestHostFilesAreReadAsTheHostDoes(t *testing.T) {
	f := newFixture(t)
	const config = `{"runtimeOptions": {"configProperties": {"System.Globalization.Invariant": true},
		"framework": {"name": "Microsoft.NETCore.App", "version": "10.0.0"}}}`
	const deps = `{"runtimeTarget": {"name": "t"}, "targets": {"t": {"App/1": {"runtime": {"App.dll": {}, "Lib.dll": {}, "Moved.dll": {}, "Gone.dll": {}}},
		"Old/1": {"runtime": {"Old.dll": {}}}}},
		"libraries": {"App/1": {"type": "project", "serviceable": false, "sha512": ""}, "Old/1": {"type": "package", "serviceable": false, "sha512": ""}}}`
	option := func(text string) [2]string { return [2]string{`"framework":`, text + `, "framework":`} }
	onlyFor := func(rid string) [2]string {
		return [2]string{`{"runtime": {"Old.dll": {}}}`, fmt.Sprintf(`{"runtimeTargets": {"Old.dll": {"rid": %q, "assetType": "runtime"}}}`, rid)}
	}
	useGraph, older := [2]string{`"configProperties": {`, `"configProperties": {"System.Runtime.Loader.UseRidGraph": true, `}, [2]string{"10.0.0", "9.0.0"}
	distribution := strings.TrimSpace(testbed.Run(t, "sh", "-c", ". /etc/os-release; echo $ID"))
	failures := 0
	for _, c := range []struct {
		config, deps [2]string
		dev, env     string
	}{
		{},
		{config: [2]string{`"10.0.0"}`, `"10.0.0",}`}},
		{config: [2]string{`}}}`, `}}} trailing text`}},
		{config: [2]string{`{"runtimeOptions":`, "\ufeff// why\r\n{/* a */\"runtime\\u004fptions\" /* b */ :"}},
		{config: [2]string{`runtimeOptions`, `RuntimeOptions`}},
		{config: [2]string{`"framework"`, `"Framework"`}},
		{config: [2]string{`"name"`, `"Name"`}},
		{config: [2]string{`"version"`, `"Version"`}},
		{config: [2]string{`10.0.0`, `10.0`}},
		{config: [2]string{`10.0.0`, `10.00.0`}},
		{config: [2]string{`"10.0.0"`, `"10.0.0", "version": "99.0.0"`}},
		{config: [2]string{`"10.0.0"`, `"9.0.0", "RollForward": "Major"`}},
		{config: [2]string{`"10.0.0"`, `"9.0.0", "rollForward": "MAJOR"`}},
		{config: [2]string{`true`, `True`}},
		{config: option(`"rollForward": "Major", "applyPatches": true`)},
		{config: option(`"rollForward": "Major", "rollForwardOnNoCandidateFx": 1`)},
		{config: option(`"rollForward": "Always"`)},
		{config: option(`"applyPatches": true, "rollForwardOnNoCandidateFx": 2`)},
		{config: option(`"RollForward": 3, "Frameworks": 1, "other": [1e3, null, {}]`)},
		{config: option(`"additionalProbingPaths": "/nowhere"`)},
		{config: option(`"additionalProbingPaths": 1`)},
		{config: option(`"includedFrameworks": []`)},
		{config: option(`"frameworks": [{"name": "Microsoft.NETCore.App", "version": "10.0.0"}]`)},
		{config: option(`"frameworks": [{"name": "Microsoft.AspNetCore.App", "version": "10.0.0"}]`)},
		{config: older},
		{config: older, env: "DOTNET_ROLL_FORWARD_ON_NO_CANDIDATE_FX=2"},
		{config: [2]string{`"10.0.0"`, `"9.0.0", "rollForward": "Minor"`}, env: "DOTNET_ROLL_FORWARD_ON_NO_CANDIDATE_FX=2"},
		{config: older, env: "DOTNET_ROLL_FORWARD=Major"},
		{env: "DOTNET_ROLL_FORWARD=Sideways"},
		{config: older, dev: `{"runtimeOptions": {"rollForward": "Major"}}`},
		{dev: `{"runtimeOptions": {,}}`},
		{deps: [2]string{`"Old.dll": {}`, `"Old.dll": {},`}},
		{deps: [2]string{`"Old/1": {"type"`, `"Other/1": {"type"`}},
		{deps: [2]string{`"libraries"`, `"Libraries"`}},
		{deps: [2]string{`"targets"`, `"Targets"`}},
		{deps: [2]string{`"runtimeTarget"`, `"RuntimeTarget"`}},
		{deps: [2]string{`{"runtime": {"Old`, `{"Runtime": {"Old`}},
		{deps: [2]string{`{"name": "t"}`, `"t"`}},
		{deps: [2]string{`"package", "serviceable": false, `, `"package", `}},
		{deps: [2]string{`"package", "serviceable": false, "sha512": ""`, `"package", "serviceable": false`}},
		{deps: [2]string{`"type": "package", `, ``}},
		{deps: [2]string{`"Old.dll": {}`, `"Old.dll": {"assemblyVersion": 2}`}},
		{deps: [2]string{`"Old.dll": {}`, `"Old.dll": {}, "Unused.dll": {}`}},
		{deps: onlyFor("unix")},
		{deps: onlyFor("win")},
		{deps: onlyFor(distribution)},
		{deps: onlyFor(distribution), config: useGraph},
		{deps: onlyFor("linux"), config: useGraph},
		{deps: onlyFor("base"), config: useGraph},
		{deps: onlyFor("mine"), env: "DOTNET_RUNTIME_ID=mine"},
	} {
		t.Run("", func(t *testing.T) {
			if name, value, ok := strings.Cut(c.env, "="); ok {
				t.Setenv(name, value)
			}
			testbed.Write(t, f.works, "App.runtimeconfig.json", strings.Replace(config, c.config[0], c.config[1], 1))
			testbed.Write(t, f.works, "App.deps.json", strings.Replace(deps, c.deps[0], c.deps[1], 1))
			testbed.Write(t, f.works, "App.runtimeconfig.dev.json", cmp.Or(c.dev, "{}"))
			output, err := f.Command(filepath.Join(f.works, "App.dll")).CombinedOutput()
			runs := err == nil && !strings.Contains(string(output), "Exception")
			if !runs {
				failures++
			}
			if r := f.check(t, filepath.Join(f.works, "App.dll")); runs != (len(r.Problems) == 0) || len(r.Errors) > 0 {
				t.Errorf("%q: sonde says %q, and the host %v: %.300s", c, summary(r), err, output)
			}
		})
	}
	if failures < 20 || failures > 35 {
		t.Errorf("the host failed %d times, so the cases no longer test both sides", failures)
	}
}

func TestEmptyFrameworkFolderIsPassedOver(t *testing.T) {
	f := newFixture(t)
	root := t.TempDir()
	versions := filepath.Join(root, "shared", host.CoreFramework)
	succeed(t, os.MkdirAll(filepath.Join(versions, "10.0.999"), 0o777))
	succeed(t, os.Symlink(f.Framework, filepath.Join(versions, filepath.Base(f.Framework))))
	if got := summary(must(Check([]string{f.works}, Environment{DotnetRoot: root}))); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestFacadeBesideALibraryIsNoFramework(t *testing.T) {
	f := newFixture(t)
	for _, from := range []string{testbed.NeedDotnet(t, 8).Framework, f.Framework} {
		dir := t.TempDir()
		library := copyFile(t, filepath.Join(f.works, "Gone.dll"), dir, "Gone.dll")
		copyFile(t, filepath.Join(from, "System.Runtime.dll"), dir, "System.Runtime.dll")
		for _, path := range []string{library, dir} {
			if got := summary(f.check(t, path)); got != "" {
				t.Errorf("with the facade of %s: got %q", from, got)
			}
		}
	}
}

func TestSDKApplicationsHaveNoProblem(t *testing.T) {
	testbed.Soak(t)
	sdk, d := testbed.DotnetSDK(t)
	for _, name := range []string{"dotnet", "MSBuild", "NuGet.CommandLine.XPlat", "vstest.console", "FSharp/fsc", "FSharp/fsi", "Roslyn/bincore/csc", "Roslyn/bincore/vbc"} {
		for _, p := range must(Check([]string{filepath.Join(sdk, name+".dll")}, Environment{DotnetRoot: d.Root})).Problems {
			t.Errorf("%s: %s %s in %s", name, p.Kind, p.Reference, p.From)
		}
	}
}

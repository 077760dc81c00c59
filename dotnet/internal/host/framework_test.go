package host

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/dotnet/internal/store"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// rollForwardCases give the settings, the version asked for, and the one chosen.
var rollForwardCases = []struct{ settings, asked, want string }{
	{``, "6.0.0", "6.0.12"},
	{``, "6.0.13", "6.2.1"},
	{``, "7.0.0", ""},
	{``, "9.0.0-preview.2", "9.0.0-preview.10"},
	{`"rollForward": "Disable",`, "6.0.2", "6.0.2"},
	{`"rollForward": "Disable",`, "6.0.1", ""},
	{`"rollForward": "latestpatch",`, "6.1.0", ""},
	{`"rollForward": "LatestMinor",`, "6.0.0", "6.3.0"},
	{`"rollForward": "Major",`, "5.0.0", "6.0.12"},
	{`"rollForward": "Major",`, "8.1.0", "9.0.0-preview.10"},
	{`"rollForward": "LatestMajor",`, "6.0.0", "8.0.3"},
	{`"rollForwardOnNoCandidateFx": 2,`, "7.0.0", "8.0.3"},
	{`"applyPatches": false,`, "6.0.0", "6.0.2"},
}

// eachRollForwardCase makes an installation whose frameworks are empty, and an
// application for each case.
func eachRollForwardCase(t *testing.T, choose func(root, entry string) string) {
	t.Setenv("DOTNET_ROLL_FORWARD", "")
	root := t.TempDir()
	for _, version := range []string{"6.0.2", "6.0.12", "6.2.0", "6.2.1", "6.3.0", "8.0.3", "9.0.0-preview.10", "backup"} {
		testbed.Write(t, filepath.Join(root, "shared", CoreFramework, version), CoreFramework+".deps.json", "{}")
	}
	for _, c := range rollForwardCases {
		testbed.Write(t, root, "App"+configSuffix, fmt.Sprintf(`{"runtimeOptions": {%s "framework": {"name": %q, "version": %q}}}`, c.settings, CoreFramework, c.asked))
		if got := choose(root, testbed.Write(t, root, "App.dll", "")); got != c.want {
			t.Errorf("%s %s: got %q, want %q", c.settings, c.asked, got, c.want)
		}
	}
}

func TestRollForward(t *testing.T) {
	eachRollForwardCase(t, func(root, entry string) string {
		app, err := (&Host{Files: new(store.Store), Installations: []string{root}}).Start(entry)
		if err != nil {
			t.Fatal(err)
		}
		return app.Frameworks[0].Version
	})
}

// The real host says which framework it chose before it finds that one empty.
func TestRollForwardCasesHoldForTheRealHost(t *testing.T) {
	_, d := testbed.DotnetSDK(t)
	chosen := regexp.MustCompile(`Chose FX version \[.*/(.*)\]`)
	eachRollForwardCase(t, func(root, entry string) string {
		if _, err := os.Stat(filepath.Join(root, "dotnet")); err != nil {
			testbed.Write(t, root, "dotnet", string(testbed.Read(t, filepath.Join(d.Root, "dotnet"))))
			if err := os.CopyFS(filepath.Join(root, "host"), os.DirFS(filepath.Join(d.Root, "host"))); err != nil {
				t.Fatal(err)
			}
		}
		cmd := testbed.Dotnet{Root: root}.Command(entry)
		cmd.Env = append(cmd.Env, "COREHOST_TRACE=1", "LD_LIBRARY_PATH="+filepath.Dir(d.Root))
		trace, _ := cmd.CombinedOutput()
		if match := chosen.FindSubmatch(trace); match != nil {
			return string(match[1])
		}
		return ""
	})
}

func TestFrameworksRestOnOthers(t *testing.T) {
	t.Setenv("DOTNET_ROLL_FORWARD", "")
	root := t.TempDir()
	asks := func(name, version string) string {
		return fmt.Sprintf(`{"runtimeOptions": {"frameworks": [{"name": %q, "version": %q}]}}`, name, version)
	}
	testbed.Write(t, root, "shared/Web/8.0.1/Web"+configSuffix, asks(CoreFramework, "8.0.1"))
	testbed.Write(t, root, "shared/"+CoreFramework+"/8.0.4/"+CoreFramework+".deps.json", "{}")
	testbed.Write(t, root, "shared/Web/8.0.1/Web.deps.json", "{}")
	start := func(config string) (*App, error) {
		testbed.Write(t, root, "App"+configSuffix, config)
		return (&Host{Files: new(store.Store), Installations: []string{root}}).Start(filepath.Join(root, "App.dll"))
	}
	app, err := start(asks("Web", "8.0.0"))
	if err != nil || len(app.Frameworks) != 2 || app.Frameworks[1].Version != "8.0.4" {
		t.Errorf("got %+v, %v", app, err)
	}
	for config, want := range map[string]string{
		`{"runtimeOptions": {"frameworks": [{"name": "Web", "version": "8.0.0"}, {"name": "Microsoft.NETCore.App", "version": "7.0.0"}]}}`: "may not roll forward",
		asks("Web", "eight"): "such as 8.0.0", "{\x00}\x00": "not UTF-8",
		`{"runtimeOptions": {"rollForward": "Always", "framework": {}}}`: "must be one of Disable",
	} {
		if _, err := start(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", config, err, want)
		}
	}
}

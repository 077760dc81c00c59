package host

import (
	"path/filepath"
	"testing"

	"github.com/sonde-tools/sonde/dotnet/internal/store"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func FuzzStart(f *testing.F) {
	f.Add(`{"runtimeOptions": {"rollForward": "Major", "frameworks": [{"name": "Microsoft.NETCore.App", "version": "5.0.0-rc.1"}]}} // why`,
		`{"runtimeTarget": {"name": "t"}, "libraries": {"A/1": {"path": "a/1", "type": "", "sha512": ""}}, "targets": {"t": {"A/1": {
			"runtime": {"lib/A.dll": {"assemblyVersion": "1.0.0.0", "fileVersion": "1.2"}}, "runtimeTargets": {"r/A.dll": {"rid": "unix", "assetType": "runtime"}}}}}}`)
	root := f.TempDir()
	entry := testbed.Write(f, root, "App.dll", "")
	testbed.Write(f, filepath.Join(root, "shared", CoreFramework, "6.0.2"), CoreFramework+".deps.json", "{}")
	f.Fuzz(func(t *testing.T, config, deps string) {
		testbed.Write(t, root, "App"+configSuffix, config)
		testbed.Write(t, root, "App.deps.json", deps)
		h := &Host{Files: new(store.Store), RID: "linux-x64", Installations: []string{root}}
		if app, err := h.Start(entry); err == nil && app.Assemblies["app"] != entry {
			t.Errorf("the application's own assembly is %q", app.Assemblies["app"])
		}
	})
}

// Package host decides which files an application runs with, by the rules of
// .NET's own host (hostfxr and hostpolicy): its runtimeconfig.json selects the
// frameworks, and its deps.json the assemblies.
package host

import (
	"path/filepath"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/dotnet/internal/store"
)

// A Host is a machine on which applications would run.
type Host struct {
	Files *store.Store
	RID   string // empty for this machine's

	// Installations hold "shared/NAME/VERSION". Frameworks are such folders
	// themselves, and are preferred.
	Installations, Frameworks []string

	listings sync.Map // the path of a framework's deps.json to what reads it
}

// An App is an application as the host would start it.
type App struct {
	Entry      string // the main assembly
	Config     string // runtimeconfig.json
	Deps       string // deps.json, if there is one
	Frameworks []Framework

	// Assemblies has the path of each of the application's own assemblies that
	// the runtime is told of, by its simple name in lower case. The file may be
	// missing.
	Assemblies map[string]string

	// ForRID are the files chosen for this platform. Unused are those passed
	// over, for them or for the framework's own.
	ForRID, Unused []string
}

const configSuffix = ".runtimeconfig.json"

// Entries returns the main assembly of each application in a folder.
func (h *Host) Entries(dir string) []string {
	var entries []string
	folder := h.Files.Folder(dir)
	for _, name := range folder.Files {
		if stem := len(name) - len(configSuffix); stem > 0 && strings.EqualFold(name[stem:], configSuffix) {
			if found := append(folder.Matches(name[:stem]+".dll"), folder.Matches(name[:stem]+".exe")...); len(found) > 0 {
				entries = append(entries, found[0])
			}
		}
	}
	return entries
}

// Start reads the files that go with a main assembly. The error is a [*Refusal] if
// the host would not start it.
func (h *Host) Start(entry string) (*App, error) {
	stem := strings.TrimSuffix(entry, filepath.Ext(entry))
	app := &App{Entry: entry, Assemblies: map[string]string{}}
	app.Config, _ = h.Files.Find(stem + configSuffix)
	config, err := h.readConfig(app.Config)
	if err != nil {
		return nil, err
	}
	core, hasCore := h.Files.Find(filepath.Join(filepath.Dir(entry), "System.Private.CoreLib.dll"))
	if len(config.frameworks) == 0 && !config.selfContained && !hasCore {
		return nil, refuse(app.Config, `it names no "framework", in just that letter case, and the runtime is not in its folder`)
	}
	if app.Frameworks, err = h.selectFrameworks(app.Config, config.frameworks); err != nil {
		return nil, err
	}

	var assets map[string]asset
	if deps, ok := h.Files.Find(stem + ".deps.json"); ok {
		app.Deps = deps
		if assets, err = h.readDeps(app, config); err != nil {
			return nil, err
		}
	} else {
		assets = h.wholeFolder(filepath.Dir(entry))
	}
	if hasCore && len(app.Frameworks) == 0 {
		assets[simpleName(core)] = asset{path: core}
	}
	for name, a := range assets {
		replaced, err := h.frameworkReplaces(app.Frameworks, name, a)
		if err != nil {
			return nil, err
		}
		if replaced {
			app.Unused = append(app.Unused, a.path)
		} else {
			app.Assemblies[name] = a.path
		}
	}
	app.Assemblies[simpleName(entry)] = entry
	return app, nil
}

func simpleName(path string) string {
	return strings.ToLower(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
}

// IsAssemblyName reports whether the host would take a file for an assembly.
func IsAssemblyName(name string) bool {
	extension := filepath.Ext(name)
	return strings.EqualFold(extension, ".dll") || strings.EqualFold(extension, ".exe")
}

// wholeFolder is what an application with no deps.json gets.
func (h *Host) wholeFolder(dir string) map[string]asset {
	assets := map[string]asset{}
	for _, name := range h.Files.Folder(dir).Files {
		// A .dll sorts before, and is preferred to, the .exe of the same name.
		if _, taken := assets[simpleName(name)]; IsAssemblyName(name) && !taken {
			assets[simpleName(name)] = asset{path: filepath.Join(dir, name)}
		}
	}
	return assets
}

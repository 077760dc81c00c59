// Package host decides which files an application runs with, by the rules of
// .NET's own host (hostfxr and hostpolicy): its runtimeconfig.json selects the
// frameworks, and its deps.json the assemblies.
package host

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/sonde-tools/sonde/dotnet/internal/store"
	"github.com/sonde-tools/sonde/internal/advice"
)

// A Host is a machine on which applications would run.
type Host struct {
	Files *store.Store
	RID   string

	// Installations hold "shared/NAME/VERSION". Frameworks are such folders
	// themselves, and are preferred.
	Installations, Frameworks []string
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

// Start reads the files that go with a main assembly.
func (h *Host) Start(entry string) (*App, error) {
	stem := strings.TrimSuffix(entry, filepath.Ext(entry))
	app := &App{Entry: entry, Assemblies: map[string]string{}}
	app.Config, _ = h.Files.Find(stem + configSuffix)
	config, err := h.readConfig(app.Config)
	if err != nil {
		return nil, err
	}
	if app.Frameworks, err = h.selectFrameworks(config); err != nil {
		return nil, fmt.Errorf("%s: %w", app.Config, err)
	}
	if dev, ok := h.Files.Find(stem + ".runtimeconfig.dev.json"); ok {
		more, err := h.readConfig(dev)
		if err != nil {
			return nil, err
		}
		config.AdditionalProbingPaths = append(config.AdditionalProbingPaths, more.AdditionalProbingPaths...)
	}

	var assets map[string]asset
	if deps, ok := h.Files.Find(stem + ".deps.json"); ok {
		app.Deps = deps
		if assets, err = h.readDeps(app, config.AdditionalProbingPaths); err != nil {
			return nil, err
		}
	} else {
		assets = h.wholeFolder(filepath.Dir(entry))
	}
	if core, ok := h.Files.Find(filepath.Join(filepath.Dir(entry), "System.Private.CoreLib.dll")); ok && len(app.Frameworks) == 0 {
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

// readJSON accepts what the host does: a BOM, and comments.
func (h *Host) readJSON(path string, value any) error {
	data, err := h.Files.Read(path)
	if err != nil {
		return err
	}
	// A large application's deps.json has 2 MB. Comments come only in what people
	// write, and their parser takes 200 bytes for a value and 2 KB for a level.
	const mostPlain, mostCommented, mostLevels = 32 << 20, 512 << 10, 20_000
	if len(data) > mostPlain {
		return fmt.Errorf("%s is over the limit of 32 MiB", path)
	}
	data = bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))
	switch err = json.Unmarshal(data, value); {
	case err == nil: // most are plain, and this is much the quicker
	case bytes.IndexByte(data, 0) >= 0:
		return advice.Errorf("%s is not UTF-8 text, which .NET requires; save it as UTF-8", path)
	case len(data) > mostCommented || bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > mostLevels:
		err = fmt.Errorf("%w (comments and trailing commas are read only in a file of up to 512 KiB and 20,000 objects)", err)
	default:
		if data, err = hujson.Standardize(append(bytes.Clone(data), '\n')); err == nil {
			err = json.Unmarshal(data, value)
		}
	}
	if err != nil {
		return fmt.Errorf("%s is not valid: %w", path, err)
	}
	return nil
}

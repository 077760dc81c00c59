package host

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

type depsFile struct {
	RuntimeTarget struct{ Name string }
	Targets       map[string]map[string]library
	Libraries     map[string]struct{ Path string }
}

type library struct {
	Runtime        map[string]asset
	RuntimeTargets map[string]asset
}

type asset struct {
	AssemblyVersion, FileVersion string
	LocalPath                    string
	RID, AssetType               string

	path string
}

func (a asset) compare(b asset) int {
	return cmp.Or(compareDotted(a.AssemblyVersion, b.AssemblyVersion), compareDotted(a.FileVersion, b.FileVersion))
}

// CurrentRID returns the runtime identifier of this machine.
func CurrentRID() string {
	names := map[string]string{"windows": "win", "darwin": "osx", "amd64": "x64"}
	return cmp.Or(names[runtime.GOOS], runtime.GOOS) + "-" + cmp.Or(names[runtime.GOARCH], runtime.GOARCH)
}

// fallbacks lists the identifiers that serve a platform, the most specific first.
func fallbacks(rid string) []string {
	system, processor := rid, ""
	if i := strings.LastIndexByte(rid, '-'); i >= 0 {
		system, processor = rid[:i], rid[i:]
	}
	rids := []string{rid, system}
	if strings.HasPrefix(system, "linux-") {
		rids = append(rids, "linux"+processor, "linux")
	}
	if system != "win" {
		rids = append(rids, "unix"+processor, "unix")
	}
	return append(rids, "any")
}

// readDeps returns the assemblies that a deps.json lists for this platform.
func (h *Host) readDeps(app *App, probes []string) (map[string]asset, error) {
	var deps depsFile
	if err := h.readJSON(app.Deps, &deps); err != nil {
		return nil, err
	}
	dirs := []string{filepath.Dir(app.Entry)}
	if h.Files.InBundle(app.Entry) { // what was left out of a bundle lies beside it
		dirs = append(dirs, filepath.Dir(dirs[0]))
	}
	assets := map[string]asset{}
	libraries := deps.Targets[deps.RuntimeTarget.Name]
	for _, id := range slices.Sorted(maps.Keys(libraries)) {
		chosen, others := libraries[id].choose(fallbacks(h.RID))
		for file, a := range others {
			app.Unused = append(app.Unused, filepath.Join(dirs[0], a.local(file)))
		}
		for file, a := range chosen {
			var places []string
			for _, dir := range dirs {
				places = append(places, filepath.Join(dir, a.local(file)))
			}
			for _, probe := range probes {
				places = append(places, filepath.Join(probe, cmp.Or(deps.Libraries[id].Path, id), file))
			}
			a.path = h.firstPresent(places)
			if _, taken := assets[simpleName(file)]; taken || !IsAssemblyName(file) {
				continue
			}
			if assets[simpleName(file)] = a; a.RID != "" {
				app.ForRID = append(app.ForRID, a.path)
			}
		}
	}
	slices.Sort(app.ForRID)
	return assets, nil
}

func (h *Host) firstPresent(places []string) string {
	for _, place := range places {
		if found, ok := h.Files.Find(place); ok {
			return found
		}
	}
	return places[0]
}

// local returns where a published application keeps an asset. Those for one
// platform keep their folders, and the rest lie side by side.
func (a asset) local(file string) string {
	if a.RID == "" {
		file = path.Base(file)
	}
	return cmp.Or(a.LocalPath, file)
}

// choose splits a library's assemblies. Those of the best platform replace all
// the portable ones.
func (l library) choose(rids []string) (chosen, others map[string]asset) {
	best := len(rids)
	for _, a := range l.RuntimeTargets {
		if rank := slices.Index(rids, a.RID); rank >= 0 && strings.EqualFold(a.AssetType, "runtime") {
			best = min(best, rank)
		}
	}
	chosen, others = l.Runtime, map[string]asset{}
	if best < len(rids) {
		maps.Copy(others, l.Runtime)
		chosen = map[string]asset{}
	}
	for file, a := range l.RuntimeTargets {
		if best < len(rids) && a.RID == rids[best] && strings.EqualFold(a.AssetType, "runtime") {
			chosen[file] = a
		} else {
			others[file] = a
		}
	}
	return chosen, others
}

// frameworkReplaces reports whether a framework has the same assembly in a
// version that is at least as high. An application with no deps.json states no
// versions, and so always loses.
func (h *Host) frameworkReplaces(frameworks []Framework, name string, own asset) (bool, error) {
	for _, f := range frameworks {
		if f.Dir == "" || len(h.Files.Folder(f.Dir).Matches(name+".dll")) == 0 {
			continue
		}
		listed, ok := h.Files.Find(filepath.Join(f.Dir, f.Name+".deps.json"))
		if !ok || own.AssemblyVersion == "" {
			return own.AssemblyVersion == "", nil
		}
		var deps depsFile
		if err := h.readJSON(listed, &deps); err != nil {
			return false, err
		}
		for _, l := range deps.Targets[deps.RuntimeTarget.Name] {
			for file, a := range l.Runtime {
				if simpleName(file) == name && a.compare(own) >= 0 {
					return true, nil
				}
			}
		}
	}
	return false, nil
}

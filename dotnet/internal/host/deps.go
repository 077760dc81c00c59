package host

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

type asset struct {
	file                         string // as the deps.json has it
	assemblyVersion, fileVersion string
	localPath                    string
	rid, assetType               string

	path string
}

func (a asset) compare(b asset) int {
	return cmp.Or(compareDotted(a.assemblyVersion, b.assemblyVersion), compareDotted(a.fileVersion, b.fileVersion))
}

// assets reads the "runtime" or the "runtimeTargets" of a library.
func assets(list value) (all []asset) {
	for file, properties := range list.members() {
		a := asset{file: file}
		for key, v := range properties.members() {
			switch key {
			case "assemblyVersion":
				a.assemblyVersion = v.text()
			case "fileVersion":
				a.fileVersion = v.text()
			case "localPath":
				a.localPath = v.text()
			case "rid":
				a.rid = v.text()
			case "assetType":
				a.assetType = v.text()
			}
		}
		all = append(all, a)
	}
	return all
}

// A depsFile lists libraries twice, and the host takes only those that are in both lists.
type depsFile struct {
	targets   map[string]value // the assets of each library
	libraries value
}

func (h *Host) readDepsFile(path string) (depsFile, error) {
	root, err := h.readJSON(path)
	if err != nil {
		return depsFile{}, err
	}
	var name, targets value
	deps := depsFile{targets: map[string]value{}}
	for key, member := range root.members() {
		switch key {
		case "runtimeTarget":
			name = cmp.Or(name, member.get("name"), member)
		case "targets":
			targets = cmp.Or(targets, member)
		case "libraries":
			deps.libraries = cmp.Or(deps.libraries, member)
		}
	}
	for id, library := range targets.get(name.text()).members() {
		deps.targets[id] = library
	}
	return deps, nil
}

// readDeps returns the assemblies that an application's deps.json lists for this platform.
func (h *Host) readDeps(app *App, c config) (map[string]asset, error) {
	deps, err := h.readDepsFile(app.Deps)
	if err != nil {
		return nil, err
	}
	rids, err := h.rids(app, c.useRIDGraph)
	if err != nil {
		return nil, err
	}
	dirs := []string{filepath.Dir(app.Entry)}
	if h.Files.InBundle(app.Entry) { // what was left out of a bundle lies beside it
		dirs = append(dirs, filepath.Dir(dirs[0]))
	}
	found := map[string]asset{}
	for id, library := range deps.libraries.members() {
		chosen, others := choose(deps.targets[id], rids)
		if len(chosen) > 0 && (!library.get("type").isString() || !library.get("sha512").isString()) {
			return nil, refuse(app.Deps, `the library %s needs a "type" and a "sha512", which may be empty`, id)
		}
		for _, a := range others {
			app.Unused = append(app.Unused, filepath.Join(dirs[0], a.local()))
		}
		for _, a := range chosen {
			if _, taken := found[simpleName(a.file)]; taken || !IsAssemblyName(a.file) {
				continue
			}
			var places []string
			for _, dir := range dirs {
				places = append(places, filepath.Join(dir, a.local()))
			}
			for _, probe := range c.probes {
				places = append(places, filepath.Join(probe, cmp.Or(library.get("path").text(), id), a.file))
			}
			a.path = h.firstPresent(places)
			if found[simpleName(a.file)] = a; a.rid != "" {
				app.ForRID = append(app.ForRID, a.path)
			}
		}
	}
	slices.Sort(app.ForRID)
	return found, nil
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
func (a asset) local() string {
	if a.rid == "" {
		return cmp.Or(a.localPath, path.Base(a.file))
	}
	return cmp.Or(a.localPath, a.file)
}

// choose splits a library's assemblies. Those of the best platform replace all
// the portable ones.
func choose(library value, rids []string) (chosen, others []asset) {
	var portable, specific []asset
	for key, list := range library.members() {
		switch key {
		case "runtime":
			portable = assets(list)
		case "runtimeTargets":
			specific = assets(list)
		}
	}
	best := len(rids)
	for _, a := range specific {
		if rank := slices.Index(rids, a.rid); rank >= 0 && strings.EqualFold(a.assetType, "runtime") {
			best = min(best, rank)
		}
	}
	if best == len(rids) {
		return portable, specific
	}
	others = portable
	for _, a := range specific {
		if a.rid == rids[best] && strings.EqualFold(a.assetType, "runtime") {
			chosen = append(chosen, a)
		} else {
			others = append(others, a)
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
		listed, ok := h.Files.Find(f.depsFile())
		if !ok || own.assemblyVersion == "" {
			return own.assemblyVersion == "", nil
		}
		theirs, err := h.frameworkAssets(listed)
		if a, ok := theirs[name]; err != nil || ok && a.compare(own) >= 0 {
			return err == nil, err
		}
	}
	return false, nil
}

// frameworkAssets reads a framework's deps.json once for all applications.
func (h *Host) frameworkAssets(path string) (map[string]asset, error) {
	read, _ := h.listings.LoadOrStore(path, sync.OnceValues(func() (map[string]asset, error) {
		deps, err := h.readDepsFile(path)
		byName := map[string]asset{}
		for _, library := range deps.targets {
			for _, a := range assets(library.get("runtime")) {
				byName[simpleName(a.file)] = a
			}
		}
		return byName, err
	}))
	return read.(func() (map[string]asset, error))()
}

package dotnet

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/dotnet/internal/host"
	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// appScope searches what the host would give the runtime, and then the
// directories that the user added.
func (s *surveyor) appScope(app *host.App) *scope {
	sc := &scope{Resolver: &Resolver{library: s.library}, isApp: true}
	sc.places = []place{{filepath.Dir(app.Entry), app}}
	sc.runUnder(app)
	sc.add(s.search...)
	described := Application{Path: app.Entry, Config: app.Config, Deps: app.Deps, RID: cmp.Or(s.host.RID, host.CurrentRID()), RIDFiles: app.ForRID}
	for _, f := range app.Frameworks {
		described.Frameworks = append(described.Frameworks, describeFramework(f))
	}
	if !slices.ContainsFunc(s.Applications, func(a Application) bool { return a.Path == app.Entry }) {
		s.Applications = append(s.Applications, described)
	}
	return sc
}

// runUnder adds an application's frameworks.
func (sc *scope) runUnder(app *host.App) {
	sc.app = app
	for _, f := range app.Frameworks {
		if sc.add(f.Dir); f.Dir == "" {
			sc.missing = append(sc.missing, f)
		}
	}
}

// folderScope is for assemblies that no application lists: libraries, plug-ins
// and satellites. They see the frameworks of the nearest application above them,
// their own folder, those above it, and all that the user named.
func (s *surveyor) folderScope(chain []string) *scope {
	sc := &scope{Resolver: &Resolver{library: s.library}}
	if i := slices.IndexFunc(chain, func(dir string) bool { return len(s.apps[dir]) > 0 }); i >= 0 {
		sc.runUnder(s.apps[chain[i]][0].app)
		sc.add(chain[:max(i, 1)]...)
		sc.places = append(sc.places, place{chain[i], sc.app})
	}
	sc.add(slices.Concat(chain, s.roots, s.search)...)
	return sc
}

// reach returns the application's own assemblies that its main one leads to.
func (sc *scope) reach() []string {
	paths := []string{sc.app.Entry}
	seen := map[string]bool{sc.app.Entry: true}
	for i := 0; i < len(paths); i++ {
		m, err := sc.library.load(paths[i])
		if err != nil {
			continue // it is reported when its turn comes
		}
		for row := range m.Metadata.Rows(metadata.AssemblyRef) {
			path, listed := sc.app.Assemblies[strings.ToLower(m.Metadata.String(metadata.AssemblyRefName, row+1))]
			if listed && !seen[path] {
				seen[path] = true
				if _, present := sc.library.files.Find(path); present {
					paths = append(paths, path)
				}
			}
		}
	}
	return paths
}

// netFramework is the name of the .NET that is part of Windows.
const netFramework = ".NETFramework"

// settle returns the scope in which to resolve m's references, which for a lone
// library may add an installed framework, and the framework that m lacks, if any.
func (s *surveyor) settle(sc *scope, m *Module) (*scope, *host.Framework) {
	if len(sc.missing) > 0 {
		return sc, &sc.missing[0]
	}
	row := coreLibrary(m.Metadata)
	if row == 0 || sc.isApp {
		return sc, nil
	}
	core := referencedName(m.Metadata, row)
	want := host.Framework{Name: host.CoreFramework, Requested: fmt.Sprintf("%d.0.0", core.Version[0]), RollForward: "Major"}
	found := sc.bind(core)
	switch {
	case core.Name == "mscorlib":
		// Modern .NET has a facade of this name, which counts only if the user asked for it.
		if found.err == nil && (found.module.Metadata.Rows(metadata.AssemblyRef) == 0 || s.wasNamed(found.module)) {
			return sc, nil
		}
		return sc, &host.Framework{Name: netFramework, Requested: fmt.Sprintf("%d.%d", core.Version[0], core.Version[1])}
	case found.err == nil && sc.leadsToObject(found.module):
		return sc, nil
	case core.Name == "netstandard" || core.Version[0] < 5: // versions that are not the framework's
		want.Requested, want.RollForward = "3.0.0", "LatestMajor"
	}
	if found.err != nil && len(found.err.Rejected) > 0 {
		// A lone facade is no framework, and the installed one takes its place.
		dir := filepath.Dir(found.err.Rejected[0].Path)
		if _, isRuntime := s.library.files.Find(filepath.Join(dir, "System.Private.CoreLib.dll")); isRuntime {
			want.Rejected = []string{dir}
			return sc, &want
		}
	}
	wider, _ := sc.withFramework.LoadOrStore(want.Requested, sync.OnceValues(func() (*scope, *host.Framework) { return s.widen(sc, want) }))
	return wider.(func() (*scope, *host.Framework))()
}

// leadsToObject tells a core library from a facade whose forwarders lead nowhere.
func (sc *scope) leadsToObject(core *Module) bool {
	w := walk{resolver: sc.Resolver}
	return w.topLevel(sc.linksOf(core), typeKey{namespace: "System", name: "Object"}).in != nil
}

func (s *surveyor) wasNamed(m *Module) bool {
	dir := filepath.Dir(m.Path)
	return slices.Contains(s.search, dir) || slices.Contains(s.roots, dir)
}

// widen adds the installed framework that a library was built for.
func (s *surveyor) widen(sc *scope, want host.Framework) (*scope, *host.Framework) {
	core := s.host.Select(want)
	if core.Dir == "" {
		return sc, &core
	}
	wider := &scope{Resolver: &Resolver{library: s.library, places: slices.Clone(sc.places)}, app: sc.app}
	major, _, _ := strings.Cut(core.Version, ".")
	frameworks := []host.Framework{core}
	for _, name := range []string{"Microsoft.AspNetCore.App", "Microsoft.WindowsDesktop.App"} {
		frameworks = append(frameworks, s.host.Select(host.Framework{Name: name, Requested: major + ".0.0", RollForward: "Minor"}))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range frameworks {
		if f.Dir == "" {
			continue
		}
		wider.add(f.Dir)
		wider.frameworks = append(wider.frameworks, f.Dir)
		if !slices.Contains(s.Frameworks, describeFramework(f)) {
			s.Frameworks = append(s.Frameworks, describeFramework(f))
		}
	}
	slices.SortFunc(s.Frameworks, func(a, b Framework) int { return strings.Compare(a.Dir+a.Requested, b.Dir+b.Requested) })
	return wider, nil
}

// isPlatform reports whether an assembly is signed with a key of the frameworks.
func isPlatform(name AssemblyName) bool {
	switch name.PublicKeyToken {
	case "b03f5f7f11d50a3a", "b77a5c561934e089", "cc7b13ffcd2ddd51", "7cec85d7bea7798e", "31bf3856ad364e35", "adb9793829ddae60":
		return true
	}
	return false
}

// visit calls fn with the assembly at path. One that nothing refers to is mapped
// only meanwhile, so memory follows the libraries in use and not the tree.
func (s *surveyor) visit(path string, fn func(m *Module, shared bool) error) error {
	if _, shared := s.library.modules.Load(path); shared {
		m, err := s.library.load(path)
		if err != nil {
			return err
		}
		return fn(m, true)
	}
	return s.library.files.Lend(path, func(data []byte) error {
		m, err := s.library.parse(path, data, Options{})
		if err != nil {
			return err
		}
		return fn(m, false)
	})
}

package dotnet

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/dotnet/internal/bundle"
	"github.com/sonde-tools/sonde/dotnet/internal/host"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// Environment says where the assemblies would run. The zero value is this machine.
type Environment struct {
	// Search is looked in after an assembly's own folder and its framework. A
	// .NET installation, or a framework's folder in one, also offers its
	// frameworks to the applications.
	Search []string

	// DotnetRoot is the installation whose frameworks are used. The default is
	// the one that holds the first path, if any, and otherwise this machine's.
	DotnetRoot string

	// RID is the platform whose files are chosen, such as "win-x64". One that
	// .NET does not know is an error.
	RID string
}

// A Survey says what was found under some paths, and what was chosen to run it.
type Survey struct {
	Applications []Application

	// Frameworks are the installed ones used for libraries of no application.
	Frameworks []Framework

	Skipped int // files that are not assemblies
	Unused  int // assemblies that the host passes over: another platform's, or the framework has a newer one

	Warnings []string

	// Errors name the assemblies and settings that could not be read.
	Errors []string
}

// An Application is an assembly that has a runtimeconfig.json.
type Application struct {
	Path       string
	Config     string
	Deps       string      // its deps.json, if it has one
	Frameworks []Framework // none if it is self-contained
	RID        string
	RIDFiles   []string // the assemblies that are particular to RID
}

// A Framework is a shared framework that was asked for.
type Framework struct {
	Name, Requested string
	Version, Dir    string // empty if it was not found
}

func describeFramework(f host.Framework) Framework {
	return Framework{f.Name, f.Requested, f.Version, f.Dir}
}

// A surveyor finds the assemblies under some paths, and gives each its scope.
type surveyor struct {
	Survey
	library *library
	host    *host.Host
	roots   []string // the folders given, or those of the files given
	search  []string
	units   []unit
	copies  copies

	refusals []host.Refusal // why the host would not start some applications

	apps   map[string][]*scope // by folder
	owners map[string]*owners  // by an assembly's path
	mu     sync.Mutex          // guards Frameworks
}

// A unit is an assembly in a scope. One that several applications use has several.
type unit struct {
	path  string
	scope *scope
	named bool // it is one of the paths given
}

// A scope is how references are resolved for some assemblies.
type scope struct {
	*Resolver
	app     *host.App // the application that it is, or lies under
	isApp   bool
	missing []host.Framework

	withFramework sync.Map // the version of a framework to func() *scope
}

// owners are the applications that the host gives one file to.
type owners struct {
	reaching []*scope // whose main assembly leads to it
	listing  *scope   // the first that has it at all; nil if all pass it over
}

func newSurveyor(paths []string, env Environment) (*surveyor, error) {
	s := &surveyor{library: newLibrary(Options{}), apps: map[string][]*scope{}, owners: map[string]*owners{}}
	s.library.files.Mapped = true
	if len(paths) == 0 {
		return nil, errors.New("no path was given")
	}
	var err error
	if s.search, err = normaliseDirectories(env.Search); err != nil {
		return nil, err
	}
	s.host = &host.Host{Files: s.library.files, RID: strings.ToLower(env.RID)}
	if _, err := host.Fallbacks(s.host.RID); err != nil && env.RID != "" {
		return nil, err
	}
	for _, given := range paths {
		path, err := normalisePath(given)
		if err != nil {
			return nil, err
		}
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("cannot open %s: %w", given, cause(err))
		}
		if !slices.Contains(s.roots, path) {
			s.roots = append(s.roots, path)
		}
	}
	s.host.Frameworks = slices.Concat(s.search, s.roots)
	s.host.Installations, err = s.installations(env.DotnetRoot)
	return s, err
}

func (s *surveyor) installations(given string) ([]string, error) {
	if given != "" {
		root, err := normalisePath(given)
		if err == nil && !host.IsInstallation(root) {
			err = fmt.Errorf("%s is not a .NET installation: it has no shared/%s", given, host.CoreFramework)
		}
		return []string{root}, err
	}
	found := slices.DeleteFunc(slices.Clone(s.search), func(dir string) bool { return !host.IsInstallation(dir) })
	root, ok := host.Installed()
	for dir := s.roots[0]; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if host.IsInstallation(dir) {
			root, ok = dir, true
		}
	}
	if ok && !slices.Contains(found, root) {
		found = append(found, root)
	}
	return found, nil
}

// run fills in the units. It touches mapped files.
func (s *surveyor) run() error {
	paths := slices.Clone(s.roots)
	var isFile []bool
	for i, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if isFile = append(isFile, !info.IsDir()); info.IsDir() {
			continue
		}
		if err := s.library.files.Mount(path); err == nil {
			isFile[i] = false
		} else if errors.Is(err, bundle.ErrNotBundle) {
			s.roots[i] = filepath.Dir(path)
		} else {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	for i, path := range paths {
		add := s.addTree
		if isFile[i] {
			add = s.addFile
		}
		if err := add(path); err != nil {
			return err
		}
	}
	slices.SortStableFunc(s.units, func(a, b unit) int { return strings.Compare(a.path, b.path) })
	s.units = slices.CompactFunc(s.units, func(a, b unit) bool { return a.path == b.path && (a.scope == b.scope || !a.scope.isApp) })
	return nil
}

// addFile adds one assembly and, if it is an application, those it leads to.
func (s *surveyor) addFile(path string) error {
	if _, err := s.library.load(path); err != nil {
		return err
	}
	dir := filepath.Dir(path)
	if !slices.Contains(s.host.Entries(dir), path) {
		if err := s.startApps(dir); err != nil {
			return err
		}
		scope := s.folderScope([]string{dir})
		if o := s.owners[path]; o != nil && o.listing != nil {
			scope = append(o.reaching, o.listing)[0]
		}
		s.units = append(s.units, unit{path, scope, true})
		return nil
	}
	app, err := s.host.Start(path)
	if s.noteRefusal(err) {
		s.units = append(s.units, unit{path, s.folderScope([]string{dir}), true})
		return nil
	} else if err != nil {
		return err
	}
	scope := s.appScope(app)
	for _, reached := range scope.reach() {
		s.units = append(s.units, unit{reached, scope, reached == path})
	}
	return nil
}

func (s *surveyor) addTree(root string) error {
	if err := s.library.files.Folder(root).Err; err != nil {
		return err
	}
	// Each entry is a folder, and then those above it up to the root.
	for level := [][]string{{root}}; len(level) > 0; {
		bundles := make([][]string, len(level))
		faults := make([][]string, len(level))
		err := parallel.For(len(level), func(i int) error {
			bundles[i], faults[i] = s.mountBundles(level[i][0])
			return nil
		})
		var next [][]string
		for i, chain := range level {
			err = cmp.Or(err, s.addFolder(chain, bundles[i]))
			s.Errors = append(s.Errors, faults[i]...)
			for _, name := range slices.Concat(s.library.files.Folder(chain[0]).Folders, bundles[i]) {
				next = append(next, append([]string{filepath.Join(chain[0], name)}, chain...))
			}
		}
		if level = next; err != nil {
			return err
		}
	}
	return nil
}

// mountBundles returns the names of a folder's single-file applications.
func (s *surveyor) mountBundles(dir string) (names, faults []string) {
	const smallestHost = 32 << 10
	folder := s.library.files.Folder(dir)
	if folder.Err != nil {
		faults = append(faults, folder.Err.Error())
	}
	for _, name := range folder.Files {
		switch strings.ToLower(filepath.Ext(name)) {
		case ".dll", ".so", ".dylib", ".pdb", ".json", ".xml": // an application has its own name, or ends in .exe
			continue
		}
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() < smallestHost {
			continue
		}
		if err := s.library.files.Mount(path); err == nil {
			names = append(names, name)
		} else if !errors.Is(err, bundle.ErrNotBundle) && !errors.Is(err, os.ErrPermission) {
			faults = append(faults, fmt.Sprintf("%s: %v", path, err))
		}
	}
	return names, faults
}

func (s *surveyor) addFolder(chain, bundles []string) error {
	dir := chain[0]
	if err := s.startApps(dir); err != nil {
		return err
	}
	own := sync.OnceValue(func() *scope { return s.folderScope(chain) })
	for _, name := range s.library.files.Folder(dir).Files {
		path := filepath.Join(dir, name)
		switch o := s.owners[path]; {
		case slices.Contains(bundles, name):
		case !host.IsAssemblyName(name):
			s.Skipped++
		case o == nil:
			s.units = append(s.units, unit{path: path, scope: own()})
		case o.listing == nil:
			s.Unused++
		case len(o.reaching) == 0:
			s.units = append(s.units, unit{path: path, scope: o.listing})
		default:
			for _, app := range o.reaching {
				s.units = append(s.units, unit{path: path, scope: app})
			}
		}
	}
	return nil
}

// noteRefusal reports whether an error is the host's refusal to start.
func (s *surveyor) noteRefusal(err error) bool {
	refusal, ok := errors.AsType[*host.Refusal](err)
	if ok && !slices.Contains(s.refusals, *refusal) {
		s.refusals = append(s.refusals, *refusal)
	}
	return ok
}

// startApps does what the host would for each application in a folder, and notes
// which files belong to which.
func (s *surveyor) startApps(dir string) error {
	if _, done := s.apps[dir]; done {
		return nil
	}
	entries := s.host.Entries(dir)
	apps, faults := make([]*host.App, len(entries)), make([]error, len(entries))
	err := parallel.For(len(entries), func(i int) error {
		apps[i], faults[i] = s.host.Start(entries[i])
		return nil
	})
	s.apps[dir] = nil
	owned := func(path string) *owners {
		s.owners[path] = cmp.Or(s.owners[path], &owners{})
		return s.owners[path]
	}
	for i, app := range apps {
		if s.noteRefusal(faults[i]) {
			continue
		}
		if faults[i] != nil || err != nil {
			s.Errors = append(s.Errors, cmp.Or(err, faults[i]).Error())
			continue
		}
		scope := s.appScope(app)
		s.apps[dir] = append(s.apps[dir], scope)
		for _, path := range app.Unused {
			owned(path)
		}
		for _, path := range app.Assemblies {
			owned(path).listing = cmp.Or(owned(path).listing, scope)
		}
		for _, path := range scope.reach() {
			owned(path).reaching = append(owned(path).reaching, scope)
		}
	}
	return err
}

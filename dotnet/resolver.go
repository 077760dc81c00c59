package dotnet

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/dotnet/internal/host"
)

// A Resolver finds assemblies in the directories it was given, and nowhere else.
// It lists each directory and loads each file once.
type Resolver struct {
	library *library
	places  []place

	// frameworks replace what is found elsewhere, unless that has a higher version.
	frameworks []string

	bound sync.Map // AssemblyName to binding
	links sync.Map // *Module to *links
}

// A place is one step of a search: a directory, or the assemblies that the host
// lists for the application in it.
type place struct {
	dir string
	app *host.App
}

type binding struct {
	module *Module
	err    *ResolveError
}

// NewResolver returns a resolver that searches dirs in order, and loads what it
// finds with the given options. Each is a path or a file:// URL.
func NewResolver(dirs []string, options Options) (*Resolver, error) {
	dirs, err := normaliseDirectories(dirs)
	if err != nil {
		return nil, err
	}
	r := &Resolver{library: newLibrary(options)}
	r.add(dirs...)
	return r, nil
}

func (r *Resolver) add(dirs ...string) {
	for _, dir := range dirs {
		if dir != "" && !slices.Contains(r.places, place{dir: dir}) {
			r.places = append(r.places, place{dir: dir})
		}
	}
}

// Directories returns the directories that are searched, in order.
func (r *Resolver) Directories() []string {
	dirs := []string{}
	for _, p := range r.places {
		if !slices.Contains(dirs, p.dir) {
			dirs = append(dirs, p.dir)
		}
	}
	return dirs
}

// A ResolveError says that no file will do for an assembly.
type ResolveError struct {
	Name     AssemblyName
	Searched []string
	Rejected []Rejection
}

// A Rejection is a file that has the right name but will not do.
type Rejection struct {
	Path   string
	Reason string
	TooLow bool // it is the right assembly, in too low a version
}

func (e *ResolveError) Error() string {
	text := fmt.Sprintf("cannot find %v: no directory was given to search", e.Name)
	if len(e.Searched) > 0 {
		text = fmt.Sprintf("cannot find %v in %s", e.Name, strings.Join(e.Searched, ", "))
	}
	for _, r := range e.Rejected {
		text += fmt.Sprintf("; rejected %s: %s", r.Path, r.Reason)
	}
	return text
}

// Resolve returns the first NAME.dll or NAME.exe, in any letter case, that has the
// name and culture asked for and at least the version. A failure is a
// [*ResolveError].
func (r *Resolver) Resolve(name AssemblyName) (*Module, error) {
	b := r.bind(name)
	if b.err != nil {
		return nil, b.err
	}
	return b.module, nil
}

// TryResolve is [Resolver.Resolve] for a caller that needs no reasons.
func (r *Resolver) TryResolve(name AssemblyName) (*Module, bool) {
	b := r.bind(name)
	return b.module, b.err == nil
}

func (r *Resolver) bind(name AssemblyName) binding {
	b, ok := r.bound.Load(name)
	if !ok {
		b, _ = r.bound.LoadOrStore(name, r.search(name))
	}
	return b.(binding)
}

func (r *Resolver) search(name AssemblyName) binding {
	failure := &ResolveError{Name: name}
	reject := func(rejection Rejection) {
		if !slices.ContainsFunc(failure.Rejected, func(r Rejection) bool { return r.Path == rejection.Path }) {
			failure.Rejected = append(failure.Rejected, rejection)
		}
	}
	for _, p := range r.places {
		folder := r.library.files.Folder(p.dir)
		if folder.Err != nil {
			reject(Rejection{Path: p.dir, Reason: "it cannot be listed: " + cause(folder.Err).Error()})
		}
		candidates := append(folder.Matches(name.Name+".dll"), folder.Matches(name.Name+".exe")...)
		var unlisted []string
		if p.app != nil {
			candidates, unlisted = nil, candidates
			if listed, ok := p.app.Assemblies[strings.ToLower(name.Name)]; ok {
				candidates, unlisted = []string{listed}, nil
			}
		}
		for _, path := range candidates {
			m, err := r.library.load(path)
			rejection := judge(name, path, m, err)
			if rejection.Reason == "" {
				return binding{module: r.newest(m)}
			}
			reject(rejection)
		}
		for _, path := range unlisted {
			reject(Rejection{Path: path, Reason: whyUnlisted(p.app)})
		}
	}
	failure.Searched = r.Directories()
	return binding{err: failure}
}

func (r *Resolver) newest(m *Module) *Module {
	for _, dir := range r.frameworks {
		for _, path := range r.library.files.Folder(dir).Matches(m.Assembly.Name + ".dll") {
			if theirs, err := r.library.load(path); judge(m.Assembly, path, theirs, err).Reason == "" {
				return theirs
			}
		}
	}
	return m
}

func whyUnlisted(app *host.App) string {
	if app.Deps == "" {
		return "the framework has the same assembly, and the host prefers it"
	}
	return filepath.Base(app.Deps) + " does not list it, under both targets and libraries, for this platform, or not in a higher version than the framework's"
}

// judge leaves Reason empty for a file that will do.
func judge(want AssemblyName, path string, m *Module, err error) Rejection {
	r := Rejection{Path: path}
	switch {
	case err != nil:
		_, r.Reason, _ = strings.Cut(err.Error(), path)
		if r.Reason = strings.TrimPrefix(r.Reason, ": "); strings.HasPrefix(r.Reason, " ") {
			r.Reason = "it" + r.Reason
		} else if r.Reason == "" {
			r.Reason = err.Error()
		}
	case m.Assembly.Name == "":
		r.Reason = "it is a module with no assembly manifest"
	case !strings.EqualFold(m.Assembly.Name, want.Name):
		r.Reason = "it holds the assembly " + m.Assembly.Name
	case !strings.EqualFold(m.Assembly.Culture, want.Culture):
		r.Reason = fmt.Sprintf("its culture is %q, not %q", m.Assembly.Culture, want.Culture)
	case !m.Assembly.Version.Satisfies(want.Version):
		r.Reason, r.TooLow = fmt.Sprintf("its version, %v, is lower than %v", m.Assembly.Version, want.Version), true
	}
	return r
}

package dotnet

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/host"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// A ProblemKind says how a reference fails.
type ProblemKind string

// The kinds of problem, with what the runtime throws for each.
const (
	MissingAssembly  ProblemKind = "missing-assembly"  // FileNotFoundException
	VersionTooLow    ProblemKind = "version-too-low"   // FileNotFoundException or FileLoadException
	MissingType      ProblemKind = "missing-type"      // TypeLoadException
	MissingMethod    ProblemKind = "missing-method"    // MissingMethodException
	MissingField     ProblemKind = "missing-field"     // MissingFieldException
	ModifierMismatch ProblemKind = "modifier-mismatch" // MissingMethodException

	Inaccessible   ProblemKind = "inaccessible"    // MethodAccessException, FieldAccessException, TypeAccessException or TypeLoadException
	Unimplemented  ProblemKind = "unimplemented"   // TypeLoadException
	Sealed         ProblemKind = "sealed"          // TypeLoadException
	Abstract       ProblemKind = "abstract"        // InvalidOperationException or BadImageFormatException
	KindMismatch   ProblemKind = "kind-mismatch"   // TypeLoadException
	StaticMismatch ProblemKind = "static-mismatch" // InvalidProgramException
	Constraint     ProblemKind = "constraint"      // TypeLoadException or VerificationException

	InvalidConfig ProblemKind = "invalid-config" // nothing: the host does not start
)

// A Problem is a reference that will fail when it is used.
type Problem struct {
	Kind      ProblemKind
	From      string // the file that has the reference
	Reference string
	Notes     []string // what was found instead
	Searched  []string
	UsedBy    []Use
}

// A Use is one place that needs a reference.
type Use struct {
	Method string // empty if it is not in a method

	// Declaration is otherwise the type, field or assembly whose base, signature or
	// attribute needs it.
	Declaration string

	File string // empty if there are no symbols
	Line int
}

// A Report is the result of [Check].
type Report struct {
	Survey
	Assemblies int
	Problems   []Problem
}

// Check finds the references that will fail at run time in the given assemblies,
// single-file applications and folders. The main assembly of an application
// brings those it leads to. An assembly in a folder that cannot be read is listed
// in the report's Errors.
func Check(paths []string, env Environment) (*Report, error) {
	s, err := newSurveyor(paths, env)
	if err != nil {
		return nil, err
	}
	defer s.library.files.Close()
	if err := mapfile.Guard(s.run); err != nil {
		return nil, err
	}
	var starts []int // of each file's units
	for i, u := range s.units {
		if i == 0 || u.path != s.units[i-1].path {
			starts = append(starts, i)
		}
	}
	starts = append(starts, len(s.units))
	results := make([]checker, len(s.units))
	err = parallel.ForWith(len(starts)-1, func(w *walk, i int) error {
		return s.checkFile(w, s.units[starts[i]:starts[i+1]], results[starts[i]:starts[i+1]])
	})
	if err != nil {
		return nil, err
	}
	report := s.gather(results)
	return report, s.refuseNothing(report.Assemblies)
}

// checkFile checks one assembly in each of its scopes. Applications that share a
// folder mostly bind alike, and a check that would only repeat another is left out.
func (s *surveyor) checkFile(w *walk, units []unit, results []checker) error {
	err := s.visit(units[0].path, func(m *Module, shared bool) error {
		for i := range results {
			c := &results[i]
			c.scope, c.lacks = s.settle(units[i].scope, m)
			if shared && slices.ContainsFunc(results[:i], func(earlier checker) bool {
				return earlier.ran && earlier.lacks == nil && s.copies.bindAlike(c.scope, m, earlier.scope.linksOf(m).bindings(), map[*links]bool{})
			}) {
				continue
			}
			if s.copies.cover(m, c.scope, c.lacks != nil) {
				continue
			}
			c.ran, w.resolver = true, c.scope.Resolver
			from := newLinks(m)
			if shared {
				from = c.scope.linksOf(m)
			}
			if err := c.checkAssembly(w, from); err != nil {
				return err
			}
			if c.lacks == nil && len(c.problems)+len(c.warnings) == 0 {
				s.copies.add(from, c.readIL)
			}
		}
		return nil
	})
	if results[0].err = err; units[0].named {
		return err
	}
	return nil
}

// tally counts a unit that could not be read, and reports whether it was read.
func (s *surveyor) tally(err error) bool {
	if errors.Is(err, ErrNotAssembly) {
		s.Skipped++
	} else if err != nil && !slices.Contains(s.Errors, err.Error()) {
		s.Errors = append(s.Errors, err.Error())
	}
	return err == nil
}

// refuseNothing keeps a wrong path from passing for a sound folder.
func (s *surveyor) refuseNothing(assemblies int) error {
	switch {
	case assemblies > 0:
		return nil
	case len(s.Errors) > 0:
		return errors.New(s.Errors[0])
	}
	return fmt.Errorf("there is no .NET assembly in %s", strings.Join(s.roots, ", "))
}

func (s *surveyor) gather(results []checker) *Report {
	report := &Report{}
	var absent []*absentFramework
	seen := map[[3]string]bool{}
	for i := range results {
		c, u := &results[i], s.units[i]
		if !s.tally(c.err) || c.scope == nil {
			continue
		}
		if i == 0 || u.path != s.units[i-1].path {
			report.Assemblies++
			s.Warnings = append(s.Warnings, c.warnings...)
		}
		for _, p := range c.problems {
			if key := [3]string{string(p.Kind), p.From, p.Reference}; !seen[key] {
				seen[key], report.Problems = true, append(report.Problems, p)
			}
		}
		absent = s.noteAbsent(absent, u, c)
	}
	var first []Problem
	for _, r := range s.refusals {
		first = append(first, Problem{Kind: InvalidConfig, From: r.File, Reference: filepath.Base(r.File), Notes: []string{r.Reason}, Searched: []string{}})
	}
	for _, f := range absent {
		if p := f.problem(); len(f.assemblies) > 0 || len(s.search) == 0 {
			first = append(first, p)
		} else {
			s.Warnings = append(s.Warnings, fmt.Sprintf("%s asks for %s, which was not found; the search path stood in for it", p.From, p.Reference))
		}
	}
	report.Problems = append(first, report.Problems...)
	report.Survey = s.Survey
	return report
}

// An absentFramework gathers all that fails for want of one framework.
type absentFramework struct {
	host.Framework
	from       string
	searched   []string
	users      map[string]bool
	assemblies map[string]bool
}

func (s *surveyor) noteAbsent(absent []*absentFramework, u unit, c *checker) []*absentFramework {
	var lacking []host.Framework
	if u.scope.isApp && u.path == u.scope.app.Entry { // it would not even start
		lacking = u.scope.missing
	} else if len(c.folded) > 0 {
		lacking = []host.Framework{*c.lacks}
	}
	for _, f := range lacking {
		i := slices.IndexFunc(absent, func(a *absentFramework) bool { return a.Name == f.Name })
		if i < 0 {
			from, searched := u.path, c.scope.Directories()
			if f.Name != netFramework {
				searched = append(searched, s.host.Searched(f.Name)...)
			}
			if len(u.scope.missing) > 0 {
				from = u.scope.app.Entry
			}
			i, absent = len(absent), append(absent, &absentFramework{f, from, searched, map[string]bool{}, map[string]bool{}})
		}
		absent[i].users[u.path] = true
		for _, name := range c.folded {
			absent[i].assemblies[name] = true
		}
	}
	return absent
}

func (f *absentFramework) problem() Problem {
	p := Problem{Kind: MissingAssembly, From: f.from, Reference: f.Name + " " + f.Requested, Searched: f.searched}
	p.Notes = []string{fmt.Sprintf("the framework was not found, so references from %d assemblies into it were not checked", len(f.users))}
	if len(f.users) == 1 {
		p.Notes[0] = "the framework was not found, so references into it were not checked"
	}
	for _, dir := range f.Rejected {
		p.Notes = append(p.Notes, fmt.Sprintf("rejected %s: not a version that rollForward %s allows", dir, f.RollForward))
	}
	return p
}

// A checker checks one assembly in one scope.
type checker struct {
	scope *scope
	lacks *host.Framework // into which failures are folded

	ran      bool
	readIL   bool
	problems []Problem
	folded   []string // the names of framework assemblies that were not found
	warnings []string
	err      error
}

func (c *checker) checkAssembly(w *walk, from *links) error {
	m := from.Module
	modules, err := m.Modules()
	if e, ok := errors.AsType[*ResolveError](err); ok {
		p, _ := c.classify(m, 0, Definition{}, e)
		p.From, p.Searched = m.Path, c.scope.Directories()
		c.problems = append(c.problems, p)
	}
	for _, module := range modules {
		if module != m {
			from = w.resolver.linksOf(module)
		}
		if err := c.checkModule(w, from); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) checkModule(w *walk, from *links) error {
	r := from.Metadata
	if err := r.ValidateNesting(); err != nil {
		return explain(from.name(), err)
	}
	if w.recent == nil {
		w.recent = new(recent)
	}
	uses := &useFinder{Module: from.Module}
	linker := newLinker(w, from, uses, c.lacks != nil)
	for _, table := range []metadata.Table{metadata.TypeRef, metadata.MemberRef} {
		for row := range r.Rows(table) {
			t := table.Token(row + 1)
			definition, err := w.token(from, t)
			if err == nil && !willNotBind(definition) {
				linker.resolved(t, definition)
			} else if !c.fold(err) {
				p, err := c.classify(from.Module, t, definition, err)
				if err != nil {
					return err
				}
				uses.fail(t, p)
			}
		}
	}
	linker.run()
	uses.run()
	c.readIL = c.readIL || linker.doubtful != 0 || len(uses.failed) > 0
	c.warnings = append(c.warnings, uses.warnings...)
	var hints []string
	for _, p := range uses.problems {
		switch {
		case len(p.UsedBy) == 0 && uses.complete: // trimmers leave such references behind
		case p.Kind == MissingType && isCompilerHint(p.Reference):
			hints = append(hints, p.Reference)
		default:
			p.From, p.Searched = from.Path, c.scope.Directories()
			c.problems = append(c.problems, p)
		}
	}
	if len(hints) > 0 {
		c.warnings = append(c.warnings, fmt.Sprintf("%s has attributes for the compiler that are missing, and fail only if reflection reads them: %s",
			from.Path, strings.Join(hints, ", ")))
	}
	if err := r.Err(); err != nil {
		return explain(from.name(), err)
	}
	return nil
}

// isCompilerHint reports a type such as NotNullWhenAttribute. Libraries carry
// private copies of these for old frameworks, and working programs mix them up.
func isCompilerHint(typ string) bool {
	return strings.HasPrefix(typ, "System.Diagnostics.CodeAnalysis.") && strings.HasSuffix(typ, "Attribute")
}

// willNotBind reports a definition that the runtime would not accept. It looks
// for a field only in the type named, and a constant has no storage.
func willNotBind(d Definition) bool {
	return d.ModifiersIgnored ||
		d.Token.Table() == metadata.Field && (d.Inherited || d.Module.Metadata.Uint(metadata.FieldFlags, d.Token.Row())&fieldLiteral != 0)
}

// fold reports whether a failure is only the absence of the framework.
func (c *checker) fold(err error) bool {
	if c.lacks == nil {
		return false
	}
	var name AssemblyName
	if e, ok := errors.AsType[*ResolveError](err); ok {
		name = e.Name
	} else if e, ok := errors.AsType[*MissingError](err); ok && c.lacks.Name == netFramework {
		name = e.assembly
	}
	if isPlatform(name) && !slices.Contains(c.folded, name.Name) {
		c.folded = append(c.folded, name.Name)
	}
	return isPlatform(name)
}

// classify returns an error for a failure that is corruption, and no problem.
func (c *checker) classify(m *Module, t metadata.Token, d Definition, failure error) (Problem, error) {
	var p Problem
	if e, ok := errors.AsType[*ResolveError](failure); ok {
		p.Kind, p.Reference = MissingAssembly, e.Name.String()
		for _, r := range e.Rejected {
			if p.Notes = append(p.Notes, "rejected "+r.Path+": "+r.Reason); r.TooLow {
				p.Kind = VersionTooLow
			}
		}
		return p, nil
	}
	if e, ok := errors.AsType[*MissingError](failure); ok {
		kinds := map[metadata.Table]ProblemKind{metadata.TypeDef: MissingType, metadata.MethodDef: MissingMethod, metadata.Field: MissingField}
		p.Kind, p.Reference, p.Notes = kinds[e.Table], e.Reference, []string{"not in " + e.In}
		if len(e.Cycle) > 0 {
			p.Notes[0] = e.Error()
		}
		for _, similar := range e.Similar {
			if similar == e.Reference {
				similar += ", but a type in that signature is defined by another assembly"
			}
			p.Notes = append(p.Notes, "there is "+similar)
		}
		return p, nil
	}
	if failure != nil {
		return p, failure
	}
	reference, err := m.Metadata.Describe(t)
	defined, otherErr := d.Module.Metadata.Describe(d.Token)
	switch p.Reference = reference; {
	case d.ModifiersIgnored:
		p.Kind = ModifierMismatch
		p.Notes = []string{d.Module.Path + " has " + defined}
	case d.Inherited:
		p.Kind = MissingField
		p.Notes = []string{d.Module.Path + " has " + defined + ", but the runtime does not look for a field in base types"}
	default:
		p.Kind = MissingField
		p.Notes = []string{"it is now a constant in " + d.Module.Path}
	}
	return p, cmp.Or(err, otherErr)
}

package dotnet

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/mapfile"
)

// A Graph is the result of [Dependencies].
type Graph struct {
	Survey

	// Assemblies are those that were asked about, and then those they lead to.
	Assemblies []*Node

	// Roots are assemblies from which all others are reached.
	Roots []*Node
}

// A Node is one assembly.
type Node struct {
	Name AssemblyName
	Path string

	// Framework marks part of a framework, whose references are not followed.
	Framework bool

	References []Edge // by name
}

// An Edge is one assembly's reference to another.
type Edge struct {
	Wanted  AssemblyName
	Found   *Node // nil if there is a Failure
	Failure *ResolveError
}

// Dependencies finds which assembly refers to which, for the same paths and by
// the same rules as [Check].
func Dependencies(paths []string, env Environment) (*Graph, error) {
	s, err := newSurveyor(paths, env)
	if err != nil {
		return nil, err
	}
	defer s.library.files.Close()
	g := new(Graph)
	err = mapfile.Guard(func() error {
		if err := s.run(); err != nil {
			return err
		}
		for _, refusal := range s.refusals {
			s.Errors = append(s.Errors, refusal.Error())
		}
		s.buildGraph(g)
		return s.refuseNothing(len(g.Assemblies))
	})
	if err != nil {
		return nil, err
	}
	g.Survey = s.Survey
	g.findRoots()
	return g, nil
}

func (s *surveyor) buildGraph(g *Graph) {
	type pending struct {
		*Module
		scope *scope
	}
	var queue []pending
	nodes := map[string]*Node{}
	add := func(m *Module, sc *scope, framework bool) *Node {
		if nodes[m.Path] == nil {
			name := cmp.Or(m.Assembly, AssemblyName{Name: filepath.Base(m.Path)})
			nodes[m.Path] = &Node{Name: name, Path: m.Path, Framework: framework}
			if g.Assemblies = append(g.Assemblies, nodes[m.Path]); !framework {
				queue = append(queue, pending{m, sc})
			}
		}
		return nodes[m.Path]
	}
	for _, u := range s.units {
		if m, err := s.library.load(u.path); s.tally(err) {
			add(m, u.scope, false)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		sc, _ := s.settle(from.scope, from.Module)
		node := nodes[from.Path]
		for _, wanted := range from.References() {
			b := sc.bind(wanted)
			edge := Edge{Wanted: wanted, Failure: b.err}
			if b.err == nil {
				edge.Found = add(b.module, sc, s.isFramework(filepath.Dir(b.module.Path)))
			}
			node.References = append(node.References, edge)
		}
		slices.SortStableFunc(node.References, func(a, b Edge) int { return strings.Compare(a.Wanted.Name, b.Wanted.Name) })
	}
}

func (s *surveyor) isFramework(dir string) bool {
	folder := s.library.files.Folder(dir)
	return filepath.Base(filepath.Dir(filepath.Dir(dir))) == "shared" ||
		len(folder.Matches("System.Private.CoreLib.dll"))+len(folder.Matches("mscorlib.dll")) > 0
}

// findRoots takes what nothing refers to, and then one assembly of each cycle.
func (g *Graph) findRoots() {
	referred, reached := map[*Node]bool{}, map[*Node]bool{}
	for _, n := range g.Assemblies {
		for _, e := range n.References {
			referred[e.Found] = true
		}
	}
	var reach func(n *Node)
	reach = func(n *Node) {
		if n != nil && !reached[n] {
			reached[n] = true
			for _, e := range n.References {
				reach(e.Found)
			}
		}
	}
	for _, inCycle := range []bool{false, true} {
		for _, n := range g.Assemblies {
			if !reached[n] && referred[n] == inCycle {
				g.Roots = append(g.Roots, n)
				reach(n)
			}
		}
	}
}

// A Demand is one assembly that is asked for in more than one version.
type Demand struct {
	Name     string
	Versions []VersionDemand // from the lowest
}

// A VersionDemand lists who asks for one version.
type VersionDemand struct {
	Version Version
	By      []*Node
}

// Demands says who pulls in which version, where they disagree. It leaves out the
// framework, which every library asks for in the version it was built for.
func (g *Graph) Demands() []Demand {
	byName := map[string]*Demand{}
	for _, n := range g.Assemblies {
		for _, e := range n.References {
			if e.Found != nil && e.Found.Framework {
				continue
			}
			key := strings.ToLower(e.Wanted.Name)
			d := cmp.Or(byName[key], &Demand{Name: e.Wanted.Name})
			at, known := slices.BinarySearchFunc(d.Versions, e.Wanted.Version, func(d VersionDemand, v Version) int {
				return slices.Compare(d.Version[:], v[:])
			})
			if !known {
				d.Versions = slices.Insert(d.Versions, at, VersionDemand{Version: e.Wanted.Version})
			}
			byName[key], d.Versions[at].By = d, append(d.Versions[at].By, n)
		}
	}
	var demands []Demand
	for _, d := range byName {
		if len(d.Versions) > 1 {
			demands = append(demands, *d)
		}
	}
	slices.SortFunc(demands, func(a, b Demand) int { return strings.Compare(a.Name, b.Name) })
	return demands
}

package report

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/dotnet"
	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// DotnetDepsText writes a tree for each root, and who asks for which version.
// References that a framework satisfies are only counted, unless all is set.
func DotnetDepsText(w *bufio.Writer, g *dotnet.Graph, style Style, all bool) {
	dotnetChoices(w, &g.Survey, style)
	t := assemblyTree{w, style, all, map[*dotnet.Node]bool{}}
	for _, root := range g.Roots {
		fmt.Fprintf(w, "%s %v  %s\n", style.bold(Safe(root.Name.Name)), root.Name.Version, style.dim(Safe(root.Path)))
		t.branches(root, "")
	}
	for _, d := range g.Demands() {
		fmt.Fprintf(w, "\n%s is asked for in %d versions:\n", style.bold(Safe(d.Name)), len(d.Versions))
		for _, v := range d.Versions {
			names := make([]string, len(v.By))
			for i, n := range v.By {
				names[i] = Safe(n.Name.Name)
			}
			fmt.Fprintf(w, "  %v by %s\n", v.Version, strings.Join(names, ", "))
		}
	}
}

type assemblyTree struct {
	w     *bufio.Writer
	style Style
	all   bool
	shown map[*dotnet.Node]bool
}

func (t assemblyTree) branches(n *dotnet.Node, indent string) {
	t.shown[n] = true
	var edges []dotnet.Edge
	for _, e := range n.References {
		if t.all || e.Found == nil || !e.Found.Framework {
			edges = append(edges, e)
		}
	}
	folded := len(n.References) - len(edges)
	for i, e := range edges {
		branch, below := "├─ ", "│  "
		if i == len(edges)-1 && folded == 0 {
			branch, below = "└─ ", "   "
		}
		fmt.Fprintf(t.w, "%s%s%s %v%s\n", indent, branch, Safe(e.Wanted.Name), e.Wanted.Version, t.outcome(e))
		if e.Found != nil && !t.shown[e.Found] {
			t.branches(e.Found, indent+below)
		}
	}
	if folded > 0 {
		fmt.Fprintf(t.w, "%s└─ %s\n", indent, t.style.dim(countAssemblies(folded)+" of the framework"))
	}
}

func (t assemblyTree) outcome(e dotnet.Edge) (text string) {
	if e.Found == nil {
		text = "not found"
		if rejected := e.Failure.Rejected; len(rejected) > 0 {
			text = "rejected " + rejected[0].Path + ": " + rejected[0].Reason
		}
		return "  " + t.style.red(Safe(text))
	}
	if found := e.Found.Name.Version; found != e.Wanted.Version {
		text = t.style.yellow(" -> " + found.String())
	}
	if t.shown[e.Found] && len(e.Found.References) > 0 {
		text += t.style.dim("  (see above)")
	}
	return text
}

// DotnetDepsDot writes the graph for Graphviz, without the framework unless all is set.
func DotnetDepsDot(w *bufio.Writer, g *dotnet.Graph, all bool) {
	quote := func(text string) string {
		return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(Safe(text)) + `"`
	}
	fmt.Fprintln(w, "digraph assemblies {\n  rankdir=LR;\n  node [shape=box];")
	for _, n := range g.Assemblies {
		if n.Framework && !all {
			continue
		}
		fmt.Fprintf(w, "  %s [label=%s];\n", quote(n.Path), quote(n.Name.Name+" "+n.Name.Version.String()))
		for _, e := range n.References {
			wanted := strconv.Quote(e.Wanted.Version.String())
			if e.Found == nil {
				fmt.Fprintf(w, "  %s [color=red, style=dashed];\n  %s -> %[1]s [label=%[3]s, color=red];\n", quote(e.Wanted.Name), quote(n.Path), wanted)
			} else if all || !e.Found.Framework {
				fmt.Fprintf(w, "  %s -> %s [label=%s];\n", quote(n.Path), quote(e.Found.Path), wanted)
			}
		}
	}
	fmt.Fprintln(w, "}")
}

type dotnetRejectionJSON struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
	TooLow bool   `json:"too_low,omitempty"`
}

func dotnetRejections(e *dotnet.ResolveError) (out []dotnetRejectionJSON) {
	for _, r := range e.Rejected {
		out = append(out, dotnetRejectionJSON(r))
	}
	return out
}

// DotnetDepsJSON writes the document of `dotnet deps`.
func DotnetDepsJSON(w io.Writer, g *dotnet.Graph) error {
	type reference struct {
		Name         string                `json:"name"`
		Version      string                `json:"version"`
		Found        bool                  `json:"found"`
		Path         string                `json:"path,omitempty"`
		FoundVersion string                `json:"found_version,omitempty"`
		Rejected     []dotnetRejectionJSON `json:"rejected,omitempty"`
	}
	type assembly struct {
		Name       string      `json:"name"`
		Version    string      `json:"version"`
		Path       string      `json:"path"`
		Framework  bool        `json:"framework,omitempty"`
		References []reference `json:"references,omitempty"`
	}
	var roots []string
	for _, n := range g.Roots {
		roots = append(roots, n.Path)
	}
	assemblies := make([]assembly, len(g.Assemblies))
	for i, n := range g.Assemblies {
		assemblies[i] = assembly{Name: n.Name.Name, Version: n.Name.Version.String(), Path: n.Path, Framework: n.Framework}
		for _, e := range n.References {
			r := reference{Name: e.Wanted.Name, Version: e.Wanted.Version.String(), Found: e.Found != nil}
			if r.Found {
				r.Path, r.FoundVersion = e.Found.Path, e.Found.Name.Version.String()
			} else {
				r.Rejected = dotnetRejections(e.Failure)
			}
			assemblies[i].References = append(assemblies[i].References, r)
		}
	}
	return JSON(w, struct {
		Schema     int        `json:"schema"`
		Roots      []string   `json:"roots"`
		Assemblies []assembly `json:"assemblies"`
		dotnetSurveyJSON
	}{Schema, roots, assemblies, dotnetSurvey(&g.Survey)})
}

// DotnetResolveJSON writes the document of `dotnet resolve`, for which either the
// module or the failure is nil.
func DotnetResolveJSON(w io.Writer, searched []string, m *dotnet.Module, failure *dotnet.ResolveError) error {
	document := struct {
		Schema   int                   `json:"schema"`
		Found    bool                  `json:"found"`
		Name     string                `json:"name"`
		Version  string                `json:"version,omitempty"`
		Path     string                `json:"path,omitempty"`
		Searched []string              `json:"searched"`
		Rejected []dotnetRejectionJSON `json:"rejected,omitempty"`
	}{Schema: Schema, Found: m != nil, Searched: searched}
	if m != nil {
		document.Name, document.Version, document.Path = m.Assembly.Name, m.Assembly.Version.String(), m.Path
	} else {
		document.Name, document.Rejected = failure.Name.Name, dotnetRejections(failure)
	}
	return JSON(w, document)
}

// DotnetResolveText writes the path that was found, or where it was looked for.
func DotnetResolveText(w *bufio.Writer, m *dotnet.Module, failure *dotnet.ResolveError) {
	if m != nil {
		fmt.Fprintln(w, Safe(m.Path))
		return
	}
	fmt.Fprintf(w, "%s was not found\n", Safe(strings.TrimSuffix(failure.Name.String(), ", Version=0.0.0.0")))
	for _, dir := range failure.Searched {
		fmt.Fprintln(w, "  searched ", Safe(dir))
	}
	for _, r := range failure.Rejected {
		fmt.Fprintf(w, "  rejected  %s: %s\n", Safe(r.Path), Safe(r.Reason))
	}
}

// DotnetLineJSON writes the document of `dotnet line`. A zero point has nothing to say.
func DotnetLineJSON(w io.Writer, p metadata.SequencePoint) error {
	return JSON(w, struct {
		Schema int    `json:"schema"`
		File   string `json:"file,omitempty"`
		Line   int    `json:"line,omitempty"`
		Column int    `json:"column,omitempty"`
	}{Schema, p.File, p.Line, p.Column})
}

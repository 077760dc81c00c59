package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/sonde-tools/sonde/dotnet"
)

type dotnetSurveyJSON struct {
	Applications []dotnetApplicationJSON `json:"applications,omitempty"`
	Frameworks   []dotnetFrameworkJSON   `json:"frameworks,omitempty"`
	Skipped      int                     `json:"skipped"`
	Unused       int                     `json:"unused,omitempty"`
	Warnings     []string                `json:"warnings,omitempty"`
	Errors       []string                `json:"errors,omitempty"`
}

type dotnetApplicationJSON struct {
	Path       string                `json:"path"`
	Config     string                `json:"runtimeconfig"`
	Deps       string                `json:"deps,omitempty"`
	Frameworks []dotnetFrameworkJSON `json:"frameworks,omitempty"`
	RID        string                `json:"rid"`
	RIDFiles   []string              `json:"rid_files,omitempty"`
}

type dotnetFrameworkJSON struct {
	Name      string `json:"name"`
	Requested string `json:"requested"`
	Version   string `json:"version,omitempty"`
	Dir       string `json:"dir,omitempty"`
}

func dotnetSurvey(s *dotnet.Survey) dotnetSurveyJSON {
	frameworks := func(list []dotnet.Framework) (out []dotnetFrameworkJSON) {
		for _, f := range list {
			out = append(out, dotnetFrameworkJSON(f))
		}
		return out
	}
	out := dotnetSurveyJSON{Frameworks: frameworks(s.Frameworks), Skipped: s.Skipped, Unused: s.Unused, Warnings: s.Warnings, Errors: s.Errors}
	for _, a := range s.Applications {
		out.Applications = append(out.Applications, dotnetApplicationJSON{a.Path, a.Config, a.Deps, frameworks(a.Frameworks), a.RID, a.RIDFiles})
	}
	return out
}

// DotnetCheckJSON writes the document of `dotnet check`.
func DotnetCheckJSON(w io.Writer, r *dotnet.Report) error {
	type use struct {
		Method      string `json:"method,omitempty"`
		Declaration string `json:"declaration,omitempty"`
		File        string `json:"file,omitempty"`
		Line        int    `json:"line,omitempty"`
	}
	type problem struct {
		Kind      dotnet.ProblemKind `json:"kind"`
		From      string             `json:"from"`
		Reference string             `json:"reference"`
		Notes     []string           `json:"notes,omitempty"`
		Searched  []string           `json:"searched"`
		UsedBy    []use              `json:"used_by"`
	}
	problems := make([]problem, len(r.Problems))
	for i, p := range r.Problems {
		problems[i] = problem{p.Kind, p.From, p.Reference, p.Notes, p.Searched, make([]use, len(p.UsedBy))}
		for j, u := range p.UsedBy {
			problems[i].UsedBy[j] = use(u)
		}
	}
	return JSON(w, struct {
		Schema     int       `json:"schema"`
		Assemblies int       `json:"assemblies"`
		Problems   []problem `json:"problems"`
		dotnetSurveyJSON
	}{Schema, r.Assemblies, problems, dotnetSurvey(&r.Survey)})
}

// dotnetChoices says what the host would run each application with.
func dotnetChoices(w *bufio.Writer, s *dotnet.Survey, style Style) {
	framework := func(f dotnet.Framework) {
		if f.Dir == "" {
			fmt.Fprintf(w, "  framework  %s %s: %s\n", Safe(f.Name), Safe(f.Requested), style.red("not found"))
		} else {
			fmt.Fprintf(w, "  framework  %s %s in %s\n", Safe(f.Name), Safe(f.Version), Safe(f.Dir))
		}
	}
	for _, a := range s.Applications {
		fmt.Fprintln(w, style.bold("Application "+Safe(a.Path)))
		for _, f := range a.Frameworks {
			framework(f)
		}
		if len(a.Frameworks) == 0 {
			fmt.Fprintln(w, "  framework  self-contained")
		}
		if a.Deps == "" {
			fmt.Fprintln(w, "  files      all in its folder (it has no deps.json)")
		} else {
			fmt.Fprintf(w, "  files      those in %s, for %s\n", Safe(a.Deps), Safe(a.RID))
		}
		for _, file := range a.RIDFiles {
			fmt.Fprintln(w, "            ", Safe(file))
		}
	}
	if len(s.Frameworks) > 0 {
		fmt.Fprintln(w, style.bold("Libraries"))
	}
	for i, f := range s.Frameworks {
		if i == 0 || f.Dir != s.Frameworks[i-1].Dir {
			framework(f)
		}
	}
	if len(s.Applications)+len(s.Frameworks) > 0 {
		fmt.Fprintln(w)
	}
}

// DotnetCheckText writes each problem with its users, and a summary.
func DotnetCheckText(w *bufio.Writer, r *dotnet.Report, style Style) {
	const usesShown = 10
	dotnetChoices(w, &r.Survey, style)
	for _, p := range r.Problems {
		fmt.Fprintf(w, "%s %s\n  from      %s\n", style.red(string(p.Kind)), style.bold(Safe(p.Reference)), Safe(p.From))
		for _, note := range p.Notes {
			fmt.Fprintln(w, "  note     ", Safe(note))
		}
		for _, u := range p.UsedBy[:min(len(p.UsedBy), usesShown)] {
			text := Safe(u.Method)
			if u.Method == "" {
				text = "the declaration of " + Safe(u.Declaration)
			}
			if u.File != "" {
				text += "  " + style.cyan(fmt.Sprintf("%s:%d", Safe(u.File), u.Line))
			}
			fmt.Fprintln(w, "  used by  ", text)
		}
		if more := len(p.UsedBy) - usesShown; more > 0 {
			fmt.Fprintf(w, "            and %d more; --json lists them all\n", more)
		}
		if len(p.Searched) > 0 {
			fmt.Fprintf(w, "  searched  %s\n", style.dim(Safe(strings.Join(p.Searched, ", "))))
		}
		fmt.Fprintln(w)
	}
	verdict := style.green("No problems")
	if len(r.Problems) > 0 {
		verdict = style.red(Plural(len(r.Problems), "problem"))
	}
	fmt.Fprintf(w, "%s in %s", verdict, countAssemblies(r.Assemblies))
	if r.Skipped > 0 {
		fmt.Fprintf(w, "; skipped %s", Plural(r.Skipped, "other file"))
	}
	if r.Unused > 0 {
		fmt.Fprintf(w, "; left out %s that the host would not load", countAssemblies(r.Unused))
	}
	fmt.Fprintln(w, ".")
}

func countAssemblies(n int) string {
	return strings.Replace(Plural(n, "assembly"), "ys", "ies", 1)
}

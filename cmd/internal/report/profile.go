package report

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/secret"
	"github.com/sonde-tools/sonde/profile"
)

// A ProfileView says how to show a profile.
type ProfileView struct {
	Style   Style
	Secrets secret.Policy
	// Top is how many functions the text and the JSON list; 0 means all.
	Top int
	// Threads puts each folded stack under its thread.
	Threads bool
}

func (v ProfileView) top(p *profile.Profile) (shown []profile.Function, more int) {
	all := p.Functions()
	if v.Top == 0 || v.Top >= len(all) {
		return all, 0
	}
	return all[:v.Top], len(all) - v.Top
}

func (v ProfileView) command(p *profile.Profile) string {
	const widest = 200
	return commandLine(v.Secrets.OfProcess(p.PID).Args(p.Command), widest)
}

func clockOf(p *profile.Profile) string {
	if p.Wall {
		return "wall"
	}
	return "cpu"
}

func rateOf(p *profile.Profile) int { return int((time.Second + p.Period/2) / p.Period) }

// ProfileSummary says in one line what was sampled, how, and what was missed.
func ProfileSummary(p *profile.Profile) string {
	clock, method := "CPU", "perf events"
	if p.Wall {
		clock = "wall"
	}
	if p.Method == profile.Pause {
		method = "short pauses"
	}
	if p.Pause > 0 {
		method += fmt.Sprintf(" (longest pause %.2f ms)", milliseconds(p.Pause))
	}
	return fmt.Sprintf("%s of %s time in %.1f s at %d Hz, by %s; %d lost, %d truncated",
		Plural(p.Samples, "sample"), clock, p.Duration.Seconds(), rateOf(p), method, p.Lost, p.Truncated)
}

// ProfileText lists the functions that took the most time.
func ProfileText(w io.Writer, p *profile.Profile, view ProfileView) error {
	out, style := bufio.NewWriter(w), view.Style
	fmt.Fprintf(out, "%s %s\n%s\n\n", style.bold(fmt.Sprintf("Process %d:", p.PID)), view.command(p), ProfileSummary(p))
	functions, more := view.top(p)
	switch {
	case len(functions) > 0:
		fmt.Fprintln(out, style.bold("  Self   Total  Function"))
	case p.Lost > 0:
		fmt.Fprintln(out, "Every sample was lost.")
	case p.Wall || p.Duration < 10*p.Period:
		fmt.Fprintln(out, "It was over before the first sample.")
	default:
		fmt.Fprintln(out, "It used next to no CPU time. To see where it waits, add --wall.")
	}
	percent := func(n int) float64 { return 100 * float64(n) / float64(p.Samples) }
	for _, f := range functions {
		fmt.Fprintf(out, "%5.1f%%  %5.1f%%  %s", percent(f.Self), percent(f.Total), Safe(f.Name))
		if where := placeName(f.Runtime, f.Module); !strings.Contains(f.Name, where) {
			fmt.Fprint(out, "  ", style.dim(Safe(where)))
		}
		fmt.Fprintln(out)
	}
	if more > 0 {
		fmt.Fprintln(out, style.dim(fmt.Sprintf("and %d more; --top 0 lists all, and -o FILE.html shows who calls them", more)))
	}
	return out.Flush()
}

// placeName says where code is from: its module, or else its managed runtime.
func placeName(runtime, module string) string {
	switch {
	case module != "":
		return path.Base(module)
	case runtime == "native":
		return ""
	}
	return runtime
}

// ProfileJSON writes the summary and the functions.
func ProfileJSON(w io.Writer, p *profile.Profile, view ProfileView) error {
	type function struct {
		Name    string `json:"name"`
		Runtime string `json:"runtime,omitempty"`
		Module  string `json:"module,omitempty"`
		Self    int    `json:"self"`
		Total   int    `json:"total"`
	}
	top, _ := view.top(p)
	functions := make([]function, len(top))
	for i, f := range top {
		functions[i] = function(f)
	}
	return JSON(w, struct {
		Schema    int            `json:"schema"`
		PID       int            `json:"pid"`
		Command   []string       `json:"command"`
		Clock     string         `json:"clock"`
		Method    profile.Method `json:"method"`
		Rate      int            `json:"rate_hz"`
		Duration  float64        `json:"duration_ms"`
		Pause     float64        `json:"pause_ms"`
		Samples   int            `json:"samples"`
		Lost      int            `json:"lost"`
		Truncated int            `json:"truncated"`
		Functions []function     `json:"functions"`
		Warnings  []string       `json:"warnings"`
	}{
		Schema, p.PID, view.Secrets.OfProcess(p.PID).Args(p.Command), clockOf(p), p.Method, rateOf(p), milliseconds(p.Duration), milliseconds(p.Pause),
		p.Samples, p.Lost, p.Truncated, functions, append([]string{}, p.Warnings...),
	})
}

func threadLabel(t profile.Thread) string {
	if t.TID == 0 {
		return Safe(t.Name)
	}
	return strings.TrimSpace(fmt.Sprintf("%s (%d)", Safe(t.Name), t.TID))
}

// ProfileFolded writes a line for each stack: its functions from the outermost
// inward, with semicolons between, and then its count.
func ProfileFolded(w io.Writer, p *profile.Profile, view ProfileView) error {
	field := func(name string) string { return strings.ReplaceAll(name, ";", ":") }
	names, counts := map[*profile.Frame]string{}, map[string]int{}
	var fields []string
	for _, stack := range p.Stacks {
		if fields = fields[:0]; view.Threads {
			fields = append(fields, field(threadLabel(stack.Thread)))
		}
		for _, frame := range slices.Backward(stack.Frames) {
			if names[frame] == "" {
				names[frame] = field(Safe(frame.Function))
			}
			fields = append(fields, names[frame])
		}
		counts[strings.Join(fields, ";")] += stack.Count
	}
	out := bufio.NewWriter(w)
	for _, line := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintln(out, line, counts[line])
	}
	return out.Flush()
}

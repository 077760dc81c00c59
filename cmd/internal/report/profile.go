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
	// Base, if set, is an earlier profile to compare with.
	Base *profile.Profile
}

func (v ProfileView) command(p *profile.Profile) string {
	const widest = 200
	return commandLine(v.Secrets.OfProcess(p.PID).Args(p.Command), widest)
}

func shareOf(p *profile.Profile, samples int) float64 {
	return 100 * float64(samples) / float64(max(p.Samples, 1))
}

func seconds(d time.Duration) string {
	if d.Abs() < time.Second {
		return fmt.Sprintf("%.3g ms", min(max(milliseconds(d), -999), 999))
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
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
	if p.Method == profile.Stored {
		summary := fmt.Sprintf("%s of %s time", seconds(p.Time(p.Samples)), clock)
		if p.Duration > 0 {
			summary += fmt.Sprintf(" in %.1f s", p.Duration.Seconds())
		}
		return fmt.Sprintf("%s, from a file; %.1f%% truncated", summary, shareOf(p, p.Truncated))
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
	type caller struct {
		Name    string `json:"name"`
		Samples int    `json:"samples"`
	}
	type function struct {
		Name      string   `json:"name"`
		Runtime   string   `json:"runtime,omitempty"`
		Module    string   `json:"module,omitempty"`
		Self      int      `json:"self"`
		Total     int      `json:"total"`
		BaseSelf  *int     `json:"base_self,omitempty"`
		BaseTotal *int     `json:"base_total,omitempty"`
		Noise     bool     `json:"noise,omitempty"`
		Callers   []caller `json:"callers,omitempty"`
	}
	type wait struct {
		Caller string `json:"function"`
		Callee string `json:"in,omitempty"`
		Count  int    `json:"samples"`
	}
	functions, callers := []function{}, p.Callers()
	add := func(f profile.Function) *function {
		row := function{Name: f.Name, Runtime: f.Runtime, Module: f.Module, Self: f.Self, Total: f.Total}
		for _, call := range top(callers[f.Name], mainCallers) {
			row.Callers = append(row.Callers, caller{call.Caller, call.Count})
		}
		functions = append(functions, row)
		return &functions[len(functions)-1]
	}
	if view.Base == nil {
		for _, f := range top(p.Functions(), view.Top) {
			add(f)
		}
	} else {
		samples := func(d time.Duration) *int { return new(int((d + p.Period/2) / p.Period)) }
		for _, c := range top(profile.Compare(view.Base, p), view.Top) {
			row := add(c.Function)
			row.BaseSelf, row.BaseTotal, row.Noise = samples(c.BaseTime), samples(c.BaseTotalTime), c.Noise
		}
	}
	var waits []wait
	if p.Wall {
		calls, _ := p.Waits()
		for _, call := range top(calls, view.Top) {
			waits = append(waits, wait(call))
		}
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
		Waits     []wait         `json:"waits,omitempty"`
		Warnings  []string       `json:"warnings"`
	}{
		Schema, p.PID, view.Secrets.OfProcess(p.PID).Args(p.Command), clockOf(p), p.Method, rateOf(p), milliseconds(p.Duration), milliseconds(p.Pause),
		p.Samples, p.Lost, p.Truncated, functions, waits, append([]string{}, p.Warnings...),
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

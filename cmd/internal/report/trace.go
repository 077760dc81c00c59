package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/probe"
)

// TraceJSON writes a trace's result, with the functions in order of name.
func TraceJSON(w io.Writer, r *probe.Result) error {
	type bucket struct {
		From  time.Duration `json:"from_ns"`
		To    time.Duration `json:"to_ns"`
		Calls uint64        `json:"calls"`
	}
	type function struct {
		Name      string         `json:"name"`
		Module    string         `json:"module"`
		Address   Hex            `json:"address"`
		Calls     uint64         `json:"calls"`
		Total     *time.Duration `json:"total_ns,omitempty"`
		Timed     *uint64        `json:"timed_calls,omitempty"`
		Histogram []bucket       `json:"histogram,omitempty"`
		Untimed   string         `json:"untimed,omitempty"`
	}
	type refusal struct {
		Name   string `json:"name"`
		Module string `json:"module,omitempty"`
		Reason string `json:"reason"`
	}
	functions, refused := []function{}, []refusal{}
	for _, f := range withoutIdleNamesakes(r.Functions) {
		out := function{Name: f.Name, Module: f.Module, Address: Hex(f.Address), Calls: f.Calls, Untimed: f.Untimed}
		if !r.CountOnly && f.Untimed == "" {
			out.Total, out.Timed = &f.Total, &f.Timed
		}
		for _, b := range f.Histogram {
			out.Histogram = append(out.Histogram, bucket(b))
		}
		functions = append(functions, out)
	}
	slices.SortStableFunc(functions, func(a, b function) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Module, b.Module)) })
	for _, f := range r.Refused {
		refused = append(refused, refusal(f))
	}
	slices.SortStableFunc(refused, func(a, b refusal) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Module, b.Module)) })
	return JSON(w, struct {
		Schema    int               `json:"schema"`
		PID       int               `json:"pid"`
		Elapsed   time.Duration     `json:"elapsed_ns"`
		Pause     float64           `json:"pause_ms"`
		Functions []function        `json:"functions"`
		Refused   []refusal         `json:"refused"`
		Stacks    []json.RawMessage `json:"stacks"`
		Warnings  []string          `json:"warnings"`
	}{Schema, r.PID, r.Elapsed, milliseconds(r.Pause), functions, refused, threadsJSON(r.Stacks), append([]string{}, r.Warnings...)})
}

// withoutIdleNamesakes keeps, of the functions that share a name, those that
// were called, or else the first. The C library alone defines step, advance and error.
func withoutIdleNamesakes(functions []probe.Function) []probe.Function {
	shown := make(map[string]bool, len(functions))
	for _, f := range functions {
		shown[f.Name] = shown[f.Name] || f.Calls > 0
	}
	kept := make([]probe.Function, 0, len(functions))
	for _, f := range functions {
		if f.Calls > 0 || !shown[f.Name] {
			kept, shown[f.Name] = append(kept, f), true
		}
	}
	return kept
}

// TraceDoubts words the functions that are refused or only counted: all of a few, or the first of many.
func TraceDoubts(r *probe.Result) []string {
	const most = 20
	var refused, untimed []string
	for _, f := range r.Refused {
		refused = append(refused, fmt.Sprintf("refused %s: %s", f.Name, f.Reason))
	}
	for _, f := range r.Functions {
		if f.Untimed != "" {
			untimed = append(untimed, fmt.Sprintf("%s is counted but not timed: %s", f.Name, f.Untimed))
		}
	}
	shorten := func(lines []string, what string) []string {
		if len(lines) <= most {
			return lines
		}
		return append(lines[:most], fmt.Sprintf("%d more are %s; --json lists them", len(lines)-most, what))
	}
	return append(shorten(refused, "refused"), shorten(untimed, "not timed")...)
}

// TraceText writes a trace's result for a person, the dearest function first.
func TraceText(w io.Writer, r *probe.Result, view StackView) error {
	const mostIdle, mostHistograms = 20, 10
	functions := withoutIdleNamesakes(r.Functions)
	isIdle := func(f probe.Function) bool { return f.Calls == 0 }
	idle := 0
	for _, f := range functions {
		if isIdle(f) {
			idle++
		}
	}
	if idle > mostIdle {
		functions = slices.DeleteFunc(functions, isIdle)
	}
	slices.SortStableFunc(functions, func(a, b probe.Function) int {
		return cmp.Or(cmp.Compare(b.Total, a.Total), cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Name, b.Name))
	})
	var out strings.Builder
	fmt.Fprintf(&out, "%s %s traced for %s", view.bold(fmt.Sprintf("Process %d:", r.PID)), Plural(len(r.Functions), "function"), latency(r.Elapsed))
	if refused := len(r.Refused); refused > 0 {
		fmt.Fprintf(&out, "; %d refused (%.1f%%)", refused, 100*float64(refused)/float64(refused+len(r.Functions)))
	}
	row := func(calls, total, mean, name string) string {
		if r.CountOnly {
			return fmt.Sprintf("%15s  %s", calls, name)
		}
		return fmt.Sprintf("%15s %9s %9s  %s", calls, total, mean, name)
	}
	fmt.Fprintf(&out, "\n\n%s\n", view.bold(row("CALLS", "TOTAL", "PER CALL", "FUNCTION")))
	for _, f := range functions {
		total, mean, name := "-", "-", Safe(f.Name)+"  "+view.dim(Safe(path.Base(f.Module)))
		if f.Timed > 0 {
			total, mean = latency(f.Total), latency(f.Total/time.Duration(f.Timed))
		}
		switch {
		case f.Untimed != "":
			name += view.yellow("  (not timed)")
		case !r.CountOnly && f.Timed < f.Calls:
			name += view.yellow(fmt.Sprintf("  (%s not seen to return)", grouped(f.Calls-f.Timed)))
		}
		fmt.Fprintln(&out, row(grouped(f.Calls), total, mean, name))
	}
	if idle > mostIdle {
		fmt.Fprintln(&out, view.dim(row("0", "", "", fmt.Sprintf("each of %d more", idle))))
	}
	for _, f := range functions[:min(len(functions), mostHistograms)] {
		writeHistogram(&out, &f, view.Style)
	}
	if _, err := io.WriteString(w, out.String()); err != nil {
		return err
	}
	return threadsText(w, r.Stacks, view)
}

func writeHistogram(out *strings.Builder, f *probe.Function, style Style) {
	const width = 40
	if len(f.Histogram) == 0 {
		return
	}
	fmt.Fprintf(out, "\n%s\n", style.bold(Safe(f.Name)))
	tallest := slices.MaxFunc(f.Histogram, func(a, b probe.Bucket) int { return cmp.Compare(a.Calls, b.Calls) }).Calls
	for _, b := range f.Histogram {
		bar := strings.Repeat("█", int(width*float64(b.Calls)/float64(tallest)))
		if bar == "" && b.Calls > 0 {
			bar = "▏"
		}
		fmt.Fprintln(out, strings.TrimRight(fmt.Sprintf("%9s to %-7s %15s  %s", latency(b.From), latency(b.To), grouped(b.Calls), style.cyan(bar)), " "))
	}
}

// latency writes three significant digits.
func latency(d time.Duration) string {
	if d < time.Microsecond {
		return fmt.Sprintf("%d ns", d)
	}
	value, units := float64(d)/1e3, []string{"µs", "ms", "s"}
	for value >= 999.5 && len(units) > 1 {
		value, units = value/1e3, units[1:]
	}
	if value >= 99.95 {
		return fmt.Sprintf("%.0f %s", value, units[0])
	}
	return fmt.Sprintf("%#.3g %s", value, units[0])
}

// grouped writes a number with commas.
func grouped(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// TraceCleaned reports what --clean has done.
func TraceCleaned(w io.Writer, pid, traces int, asJSON bool) error {
	if asJSON {
		return JSON(w, struct {
			Schema  int `json:"schema"`
			PID     int `json:"pid"`
			Removed int `json:"removed"`
		}{Schema, pid, traces})
	}
	text := fmt.Sprintf("Removed the probes of %s from process %d.", Plural(traces, "trace"), pid)
	if traces == 0 {
		text = fmt.Sprintf("Process %d has no probes.", pid)
	}
	_, err := fmt.Fprintln(w, text)
	return err
}

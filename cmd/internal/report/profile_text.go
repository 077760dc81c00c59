package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/profile"
)

// mainCallers is how many callers of a function are listed.
const mainCallers = 3

// ProfileText lists the functions that took the most time, or whose time changed most.
func ProfileText(w io.Writer, p *profile.Profile, view ProfileView) error {
	out, style := bufio.NewWriter(w), view.Style
	title := "Profile:"
	if p.PID != 0 {
		title = fmt.Sprintf("Process %d:", p.PID)
	}
	fmt.Fprintf(out, "%s %s\n%s\n\n", style.bold(title), view.command(p), ProfileSummary(p))
	rows := 0
	switch {
	case view.Base != nil:
		rows = writeProfileChanges(out, p, view)
	case p.Samples > 0 && p.Wall:
		rows = writeWaits(out, p, view)
	case p.Samples > 0:
		rows = writeHotFunctions(out, p, view)
	case p.Method == profile.Stored:
		fmt.Fprintln(out, "The file has no samples.")
	case p.Lost > 0:
		fmt.Fprintln(out, "Every sample was lost.")
	case p.Wall || p.Duration < 10*p.Period:
		fmt.Fprintln(out, "It was over before the first sample.")
	default:
		fmt.Fprintln(out, "It used next to no CPU time. To see where it waits, add --wall.")
	}
	if view.Top > 0 && rows > view.Top {
		fmt.Fprintln(out, style.dim(fmt.Sprintf("and %d more; --top 0 lists all, and -o FILE.html shows who calls them", rows-view.Top)))
	}
	return out.Flush()
}

// functionText names a function with its place and, if it takes 1% of the time itself, its main callers.
func functionText(p *profile.Profile, f profile.Function, callers []profile.Call, style Style) string {
	text := Safe(f.Name)
	if where := placeName(f.Runtime, f.Module); !strings.Contains(f.Name, where) {
		text += "  " + style.dim(Safe(where))
	}
	var names []string
	all := 0
	for _, call := range callers {
		all += call.Count
	}
	for _, call := range top(callers, mainCallers) {
		switch share := 100 * call.Count / all; {
		case shareOf(p, f.Self) < 1 || share < 10:
		case share == 100:
			names = append(names, Safe(call.Caller))
		default:
			names = append(names, fmt.Sprintf("%s %d%%", Safe(call.Caller), share))
		}
	}
	if len(names) > 0 {
		text += style.dim("  ← " + strings.Join(names, ", "))
	}
	return text
}

func writeHotFunctions(out io.Writer, p *profile.Profile, view ProfileView) int {
	functions, callers := p.Functions(), p.Callers()
	fmt.Fprintln(out, view.Style.bold("  Self   Total  Function"))
	for _, f := range top(functions, view.Top) {
		fmt.Fprintf(out, "%5.1f%%  %5.1f%%  %s\n", shareOf(p, f.Self), shareOf(p, f.Total), functionText(p, f, callers[f.Name], view.Style))
	}
	return len(functions)
}

func writeWaits(out io.Writer, p *profile.Profile, view ProfileView) int {
	waits, idle := p.Waits()
	if len(waits) == 0 {
		return writeHotFunctions(out, p, view)
	}
	if idle > 0 {
		fmt.Fprintf(out, "Left out: %.1f%% of the time, in threads that had none of the program's own code.\n", shareOf(p, idle))
	}
	fmt.Fprintln(out, view.Style.bold(" Share       Time  The program's function, and what it had called"))
	for _, wait := range top(waits, view.Top) {
		text := Safe(wait.Caller)
		if wait.Callee != "" {
			text += "  " + view.Style.dim("in") + " " + Safe(wait.Callee)
		}
		fmt.Fprintf(out, "%5.1f%%  %9s  %s\n", 100*float64(wait.Count)/float64(p.Samples-idle), seconds(p.Time(wait.Count)), text)
	}
	return len(waits)
}

func signedSeconds(d time.Duration) string {
	if d > 0 {
		return "+" + seconds(d)
	}
	return seconds(d)
}

// baseSummary says how the whole differs from the base.
func baseSummary(base, p *profile.Profile) string {
	before, after := base.Time(base.Samples), p.Time(p.Samples)
	text := fmt.Sprintf("In all %s, against %s", seconds(after), seconds(before))
	if base.Duration > 0 {
		text += fmt.Sprintf(" in %.1f s", base.Duration.Seconds())
	}
	return fmt.Sprintf("%s before (%s).", text, cmp.Or(percentChange(uint64(before), uint64(after)), "no change"))
}

func writeProfileChanges(out io.Writer, p *profile.Profile, view ProfileView) int {
	changes, callers := profile.Compare(view.Base, p), p.Callers()
	fmt.Fprintf(out, "%s ~ marks a change within sampling noise.\n", baseSummary(view.Base, p))
	fmt.Fprintln(out, view.Style.bold("     Change               Self  With calls  Function"))
	for _, c := range top(changes, view.Top) {
		mark := " "
		if c.Noise {
			mark = "~"
		}
		fmt.Fprintf(out, "%s%10s %8s %9s  %10s  %s\n", mark, signedSeconds(c.Growth()), percentChange(uint64(c.BaseTime), uint64(c.Time)), seconds(c.Time),
			signedSeconds(c.TotalTime-c.BaseTotalTime), functionText(p, c.Function, callers[c.Name], view.Style))
	}
	return len(changes)
}

package report

import (
	"bufio"
	"fmt"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/internal/secret"
)

// A HeapView says how much of a heap's report is shown.
type HeapView struct {
	Style
	// Top bounds the rows of each table, unless it is 0.
	Top     int
	Secrets secret.Policy
}

func top[T any](rows []T, n int) []T {
	if n > 0 && n < len(rows) {
		return rows[:n]
	}
	return rows
}

// amount writes a size with three figures, in powers of ten.
func amount(bytes uint64) string {
	value, unit := float64(bytes), 0
	for value >= 999.5 && unit < 4 {
		value, unit = value/1000, unit+1
	}
	decimals := 0
	if unit > 0 && value < 99.95 {
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64) + " " + [...]string{"B", "kB", "MB", "GB", "TB"}[unit]
}

func growth(bytes int64) string {
	if bytes < 0 {
		return "-" + amount(uint64(-bytes))
	}
	return "+" + amount(uint64(bytes))
}

func heapPath(steps []string) string { return Safe(strings.Join(steps, " → ")) }

func heapSummary(r *heap.Report) string {
	summary := fmt.Sprintf("%s in %s objects is reachable", amount(r.Bytes), grouped(r.Objects))
	if r.Compared {
		summary += " (" + growth(r.Growth) + ")"
	}
	if r.UnreachableBytes > 0 {
		summary += ", and " + amount(r.UnreachableBytes) + " is garbage or only weakly held"
	}
	if r.Pause > 0 {
		summary += "; the process stood still for " + shortDuration(r.Pause)
	}
	return summary
}

// heapEntries gives the size of a collection or an array, to follow its class.
func heapEntries(class string, entries *uint64) string {
	if entries == nil {
		return ""
	}
	one, many := "entry", "entries"
	if strings.HasSuffix(class, "]") {
		one, many = "element", "elements"
	}
	if *entries == 1 {
		return " of 1 " + one
	}
	return " of " + grouped(*entries) + " " + many
}

// ownerEntries is heapEntries for all of an owner's objects, with their growth.
func ownerEntries(o *heap.Owner) string {
	text := heapEntries(o.Class, o.Entries)
	if text != "" && o.Count > 1 {
		text += " in all"
	}
	switch grown := o.EntriesGrowth; {
	case grown == nil:
		return text
	case *grown < 0:
		return text + " (-" + grouped(uint64(-*grown)) + ")"
	default:
		return text + " (+" + grouped(uint64(*grown)) + ")"
	}
}

// heapContents says what an owner mostly retains, to follow its class.
func heapContents(o *heap.Owner) string {
	var contents []string
	for _, c := range o.Contents {
		if o.Objects > o.Count && c.Bytes >= o.Retained/10 {
			contents = append(contents, fmt.Sprintf("%s %s (%s)", grouped(c.Instances), Safe(c.Class), amount(c.Bytes)))
		}
	}
	if len(contents) == 0 {
		return ""
	}
	return ": mostly " + strings.Join(contents, ", ")
}

// HeapText writes one screen: the owners, and then the classes.
func HeapText(w *bufio.Writer, r *heap.Report, view HeapView) {
	if r.Object != nil {
		heapObject(w, r.Object, view)
		return
	}
	fmt.Fprintln(w, heapSummary(r))
	if r.Holdings != nil {
		heapHoldings(w, r, view)
	} else {
		heapOwners(w, r, view)
	}
	heapClasses(w, r, view)
}

func heapOwners(w *bufio.Writer, r *heap.Report, view HeapView) {
	w.WriteString("\n")
	const indent = "                "
	shown := 0
	for _, o := range top(r.Owners, view.Top) {
		size := fmt.Sprintf("%9s %4.0f%%", amount(o.Retained), 100*float64(o.Retained)/float64(r.Bytes))
		if r.Compared && o.Growth <= 0 {
			break
		} else if r.Compared {
			size = fmt.Sprintf("%9s grown", growth(o.Growth))
		}
		shown++
		fmt.Fprintf(w, "%s %s\n", view.bold(size), view.yellow(heapPath(o.Path)))
		what := Safe(o.Class) + " " + o.Address.String() + ownerEntries(&o)
		if o.Count > 1 {
			what = fmt.Sprintf("%s × %s%s, such as %v", grouped(o.Count), Safe(o.Class), ownerEntries(&o), o.Address)
		}
		if r.Compared && o.New {
			what += ", new"
		} else if r.Compared {
			what += ", now " + amount(o.Retained)
		}
		fmt.Fprintln(w, indent+what+heapContents(&o))
		for _, path := range o.SharedWith {
			fmt.Fprintln(w, indent+view.dim("shared with "+heapPath(path)))
		}
	}
	if shown == 0 && r.Compared {
		w.WriteString("No owner has grown.\n")
	} else if shown == 0 {
		w.WriteString("Memory accumulates nowhere.\n")
	}
}

func heapHoldings(w *bufio.Writer, r *heap.Report, view HeapView) {
	const row = "%13s %9s  %s"
	fmt.Fprintf(w, "\n%s\n", view.bold(fmt.Sprintf(row, "instances", "size", "held by")))
	for _, h := range top(r.Holdings, view.Top) {
		fmt.Fprintf(w, row+"  %s\n", grouped(h.Instances), amount(h.Bytes), view.yellow(heapPath(h.Path)), view.dim(Safe(h.Class)+" "+h.Example.String()))
	}
}

func heapClasses(w *bufio.Writer, r *heap.Report, view HeapView) {
	const row = "%13s %9s %9s %9s  %s"
	last := "garbage"
	if r.Compared {
		last = "growth"
	}
	fmt.Fprintf(w, "\n%s\n", view.bold(fmt.Sprintf(row, "instances", "size", "retained", last, "class")))
	for _, c := range top(r.Classes, view.Top) {
		if last = amount(c.UnreachableBytes); r.Compared {
			last = growth(c.Growth)
		}
		fmt.Fprintf(w, row+"\n", grouped(c.Instances), amount(c.Bytes), amount(c.Retained), last, Safe(c.Name))
	}
}

func heapObject(w *bufio.Writer, o *heap.Object, view HeapView) {
	fmt.Fprintf(w, "%s %v%s: %s", view.bold(Safe(o.Class)), o.Address, heapEntries(o.Class, o.Entries), amount(o.Bytes))
	if len(o.Paths) == 0 {
		w.WriteString("\n\nIt is garbage, or only weakly held.\n")
	} else {
		fmt.Fprintf(w, ", retains %s\n\nIt is kept alive by\n", amount(o.Retained))
	}
	for _, path := range o.Paths {
		fmt.Fprintf(w, "  %s\n", view.yellow(heapPath(path)))
	}
	w.WriteString("\n")
	for _, f := range o.Fields {
		value := Safe(fieldValue(f, view.Secrets))
		if f.Target != 0 {
			value = strings.TrimSpace(Safe(f.Type) + " " + f.Target.String() + " " + value)
		}
		fmt.Fprintf(w, "  %s = %s\n", Safe(f.Name), value)
	}
}

// fieldValue masks a value that its field's name or its own form shows to be secret.
func fieldValue(f heap.Field, secrets secret.Policy) string {
	if f.Value == "" || f.Value == "null" {
		return f.Value
	}
	return secrets.Value(f.Name, f.Value)
}

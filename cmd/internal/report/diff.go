package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
)

// listedChanges returns so many functions, then the data, and last what is only line numbers, unless that is ignored.
func listedChanges(r *diff.Result) (changes []*diff.Change, functions int) {
	var onlyLines []*diff.Change
	for _, list := range [2][]diff.Change{r.Functions, r.Data} {
		functions = len(changes)
		for i := range list {
			if !list[i].OnlyLines {
				changes = append(changes, &list[i])
			} else if !r.Options.IgnoreLineNumbers {
				onlyLines = append(onlyLines, &list[i])
			}
		}
	}
	return append(changes, onlyLines...), functions
}

// DiffText writes the summary of a comparison and, if details is set, the
// aligned listing of everything that changed.
func DiffText(w io.Writer, r *diff.Result, style Style, details bool) error {
	changes, functions := listedChanges(r)
	count, change := len(changes), func(i int) *diff.Change { return changes[i] }
	err := writeInOrder(w, count, func(dst []byte, _ *struct{}, i int) ([]byte, error) {
		switch c := change(i); {
		case c.OnlyLines && (i == 0 || !change(i-1).OnlyLines):
			dst = append(dst, style.bold("only line numbers:")+"\n"...)
		case !c.OnlyLines && i == functions:
			dst = append(dst, style.bold("data:")+"\n"...)
		}
		return appendSummaryLine(dst, change(i), style), nil
	})
	if err != nil {
		return err
	}
	end := appendSkips(nil, r.Skipped, style)
	if count+len(r.Skipped) > 0 {
		end = append(end, '\n')
	}
	if filters := filtersText(&r.Options); filters != "" {
		end = fmt.Appendf(end, "%s %s\n", style.bold("filters:"), filters)
	}
	if _, err := w.Write(appendTotals(end, r, style)); err != nil || !details {
		return err
	}
	return writeInOrder(w, count, func(dst []byte, _ *struct{}, i int) ([]byte, error) {
		if c := change(i); hasListing(c) {
			detail, err := c.Detail()
			if err != nil {
				return dst, err
			}
			dst = appendDetail(dst, c, detail, style)
			detail.Release()
		}
		return dst, nil
	})
}

func hasListing(c *diff.Change) bool {
	return c.Status == diff.Changed && !c.OnlyLines || c.Status == diff.Unknown && !c.Unread
}

// noteOf says what more is known of a change: why it is unknown, its headlines, or what a nameless function can be recognised by.
func noteOf(c *diff.Change) string {
	notes := []string{cmp.Or(c.Reason, strings.Join(c.Headlines, ", "))}
	if h := c.Handle; h != nil {
		if len(h.ReachedFrom) > 0 {
			notes = append(notes, "from "+strings.Join(h.ReachedFrom, ", "))
		}
		if len(h.Strings) > 0 {
			notes = append(notes, "uses "+strings.Trim(fmt.Sprintf("%q", h.Strings), "[]"))
		}
		if len(h.Calls) > 0 {
			notes = append(notes, "refers to "+strings.Join(h.Calls, ", "))
		}
	}
	return Safe(strings.TrimPrefix(strings.Join(notes, "; "), "; "))
}

func appendSummaryLine(dst []byte, c *diff.Change, style Style) []byte {
	paint := style.yellow
	switch c.Status {
	case diff.Added:
		paint = style.green
	case diff.Removed:
		paint = style.red
	case diff.Changed:
		paint = style.cyan
	}
	const columns = 15
	growth := strconv.FormatInt(c.Growth(), 10)
	if c.Growth() > 0 {
		growth = "+" + growth
	}
	dst = append(append(dst, paint(string(c.Status))...), padding(columns-len(c.Status)-len(growth))...)
	dst = append(append(append(dst, growth...), "  "...), changeTitle(c)...)
	if c.Facets != 0 {
		dst = append(dst, style.dim("  ["+c.Facets.String()+"]")...)
	}
	if note := noteOf(c); note != "" {
		dst = append(dst, "  "+style.yellow(note)...)
	}
	return append(dst, '\n')
}

func changeTitle(c *diff.Change) string {
	title := c.Name
	if c.NameB != "" {
		title += " -> " + c.NameB
	}
	const mostAliases = 3
	if n := len(c.Aliases); n > mostAliases {
		title += fmt.Sprintf(" (also %s and %d more)", strings.Join(c.Aliases[:mostAliases-1], ", "), n-mostAliases+1)
	} else if n > 0 {
		title += " (also " + strings.Join(c.Aliases, ", ") + ")"
	}
	if c.File != "" {
		title = c.File + ": " + title
	}
	return Safe(title)
}

// appendSkips lists what was skipped, but counts a reason that very many share.
func appendSkips(dst []byte, skips []code.Skip, style Style) []byte {
	const most = 10
	counts := map[string]int{}
	for _, s := range skips {
		counts[s.Reason]++
	}
	for _, s := range skips {
		what := strings.Trim(s.File+": "+s.Name, ": ")
		switch n := counts[s.Reason]; {
		case n == 0:
			continue
		case n > most:
			what, counts[s.Reason] = strconv.Itoa(n)+" entries, which --json lists", 0
		}
		dst = fmt.Appendf(dst, "%s %7s  %s\n", style.yellow("skipped"), "", Safe(strings.TrimPrefix(what+": ", ": ")+s.Reason))
	}
	return dst
}

// filtersText spells the options that narrow or widen a verdict, as they would be typed.
func filtersText(o *diff.Options) string {
	var flags []string
	if o.Facets != code.Behaviour {
		flags = append(flags, "--facets "+o.Facets.String())
	}
	for _, glob := range o.Only {
		flags = append(flags, "--only '"+Safe(glob)+"'")
	}
	for _, glob := range o.Ignore {
		flags = append(flags, "--ignore '"+Safe(glob)+"'")
	}
	if o.IgnoreLineNumbers {
		flags = append(flags, "--ignore-line-numbers")
	}
	if o.MaxGrowth != nil {
		flags = append(flags, fmt.Sprintf("--max-growth %g%%", *o.MaxGrowth))
	}
	return strings.Join(flags, " ")
}

func appendTotals(dst []byte, r *diff.Result, style Style) []byte {
	tally := func(changes []diff.Change, same int) string {
		counts := map[diff.Status]int{}
		const onlyLines = "only in line numbers"
		for i := range changes {
			if changes[i].OnlyLines {
				counts[onlyLines]++
			} else {
				counts[changes[i].Status]++
			}
		}
		var text string
		for _, status := range []diff.Status{diff.Changed, diff.Added, diff.Removed, diff.Renamed, diff.Unknown, onlyLines} {
			if counts[status] > 0 {
				text += fmt.Sprintf("%d %s, ", counts[status], status)
			}
		}
		return fmt.Sprintf("%s%d same", text, same)
	}
	dst = fmt.Appendf(dst, "%s %s", style.bold("functions:"), tally(r.Functions, r.Same))
	if r.SameData+len(r.Data) > 0 {
		dst = fmt.Appendf(dst, "; %s %s", style.bold("data:"), tally(r.Data, r.SameData))
	}
	if r.SameFiles > 0 {
		dst = fmt.Appendf(dst, "; %s with equal bytes", Plural(r.SameFiles, "file"))
	}
	if r.SizeA != r.SizeB {
		dst = fmt.Appendf(dst, "; %s %d -> %d bytes", style.bold("code:"), r.SizeA, r.SizeB)
		if r.SizeA > 0 {
			dst = fmt.Appendf(dst, " (%+.2f%%)", r.Growth())
		}
	}
	return append(dst, '\n')
}

// contextRows is how many equal rows are shown on each side of a change.
const contextRows = 3

func appendDetail(dst []byte, c *diff.Change, d *diff.Detail, style Style) []byte {
	heading := fmt.Sprintf("\n%s  %s\n", style.bold(changeTitle(c)), style.dim(fmt.Sprintf("%d -> %d bytes", c.SizeA, c.SizeB)))
	if d.Note != "" {
		heading += style.yellow(Safe(d.Note)) + "\n"
	}
	for _, section := range d.Sections {
		rows := section.Rows
		for start, end := nextHunk(rows, 0); start < end; start, end = nextHunk(rows, end) {
			dst = append(append(dst, heading...), style.cyan("@@ "+section.Facet.String()+hunkPlace(rows, start))...)
			dst, heading = appendHunk(append(dst, '\n'), rows[start:end], style), ""
		}
	}
	return dst
}

// nextHunk finds the next changes at or after a row, with their context.
func nextHunk(rows []diff.Row, from int) (start, end int) {
	first := slices.IndexFunc(rows[from:], func(r diff.Row) bool { return r.Op != diff.Equal })
	if first < 0 {
		return 0, 0
	}
	last := from + first
	for i := last; i < len(rows) && i-last <= 2*contextRows+1; i++ {
		if rows[i].Op != diff.Equal {
			last = i
		}
	}
	return max(from, from+first-contextRows), min(len(rows), last+contextRows+1)
}

// hunkPlace gives the addresses at which a hunk starts, and the source line that it starts in.
func hunkPlace(rows []diff.Row, start int) string {
	if first := rows[start]; first.A.Number+first.B.Number > 0 {
		return fmt.Sprintf("  line %d", cmp.Or(first.B.Number, first.A.Number))
	}
	var a, b uint64
	for i := start; i < min(len(rows), start+2*contextRows); i++ {
		a, b = cmp.Or(a, rows[i].A.Address), cmp.Or(b, rows[i].B.Address)
	}
	if a == 0 && b == 0 {
		return ""
	}
	place := fmt.Sprintf("  -%#x +%#x", a, b)
	const farthest = 500
	for i := start; i >= max(0, start-farthest); i-- {
		if source := cmp.Or(rows[i].B.Source, rows[i].A.Source); source != "" {
			return place + "  " + Safe(source)
		}
	}
	return place
}

func appendHunk(dst []byte, rows []diff.Row, style Style) []byte {
	line := func(sign string, l *diff.Line, paint func(string) string) {
		const labelWidth, textWidth = 7, 56
		text := sign
		if l.Label != "" {
			text += l.Label + ":"
		}
		text += padding(labelWidth-len(text)) + Safe(l.Text)
		dst = append(dst, paint(text)...)
		if l.Source != "" {
			dst = append(dst, padding(textWidth-len(text))+style.dim(Safe(l.Source))...)
		}
		dst = append(dst, '\n')
	}
	for len(rows) > 0 {
		n := slices.IndexFunc(rows, func(r diff.Row) bool { return r.Op == diff.Equal })
		switch {
		case n == 0:
			line(" ", &rows[0].B, func(text string) string { return text })
			rows = rows[1:]
			continue
		case n < 0:
			n = len(rows)
		}
		for i := range rows[:n] {
			if rows[i].Op != diff.Insert {
				line("-", &rows[i].A, style.red)
			}
		}
		for i := range rows[:n] {
			if rows[i].Op != diff.Delete {
				line("+", &rows[i].B, style.green)
			}
		}
		rows = rows[n:]
	}
	return dst
}

// padding returns n spaces, but at least one.
func padding(n int) string { return strings.Repeat(" ", max(1, n)) }

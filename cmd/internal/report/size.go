package report

import (
	"bufio"
	"fmt"
	"io"
	"slices"

	"github.com/sonde-tools/sonde/size"
)

// SizeText writes the largest rows of a table, and the rest as one. With most at 0 it writes all.
func SizeText(w *bufio.Writer, t *size.Table, style Style, most int) {
	row := func(bytes uint64, name string) string {
		return fmt.Sprintf("%14s %5.1f%%  %s", grouped(bytes), 100*float64(bytes)/float64(max(t.Total, 1)), name)
	}
	shown, rest := top(t.Rows, most), t.Total
	for _, r := range shown {
		fmt.Fprintln(w, row(r.Size, Safe(r.Name)))
		rest -= r.Size
	}
	if rest > 0 {
		fmt.Fprintln(w, style.dim(row(rest, fmt.Sprintf("[%d more]", len(t.Rows)-len(shown)))))
	}
	fmt.Fprintln(w, style.bold(row(t.Total, "in all")))
}

// SizeChangeText is SizeText for the rows that differ between two tables.
func SizeChangeText(w *bufio.Writer, a, b *size.Table, style Style, most int) {
	row := func(c size.Change) string {
		return fmt.Sprintf("%+12d %8s %14s  %s", c.Growth(), percentChange(c.SizeA, c.SizeB), grouped(c.SizeB), Safe(c.Name))
	}
	changes := slices.DeleteFunc(size.Compare(a, b), func(c size.Change) bool { return c.Growth() == 0 })
	shown := top(changes, most)
	for _, c := range shown {
		fmt.Fprintln(w, row(c))
	}
	if len(shown) < len(changes) {
		rest := size.Change{Name: fmt.Sprintf("[%d more]", len(changes)-len(shown))}
		for _, c := range changes[len(shown):] {
			rest.SizeA, rest.SizeB = rest.SizeA+c.SizeA, rest.SizeB+c.SizeB
		}
		fmt.Fprintln(w, style.dim(row(rest)))
	}
	fmt.Fprintln(w, style.bold(row(size.Change{Name: "in all", SizeA: a.Total, SizeB: b.Total})))
}

// SizeJSON writes every row of one table, or of two.
func SizeJSON(w io.Writer, tables []*size.Table) error {
	warnings := []string{}
	for _, t := range tables {
		warnings = append(warnings, t.Warnings...)
	}
	if len(tables) == 1 {
		type row struct {
			Name string `json:"name"`
			Size uint64 `json:"size"`
		}
		rows := []row{}
		for _, r := range tables[0].Rows {
			rows = append(rows, row(r))
		}
		return JSON(w, struct {
			Schema   int      `json:"schema"`
			Total    uint64   `json:"total"`
			Rows     []row    `json:"rows"`
			Warnings []string `json:"warnings"`
		}{Schema, tables[0].Total, rows, warnings})
	}
	type row struct {
		Name  string `json:"name"`
		SizeA uint64 `json:"size_a"`
		SizeB uint64 `json:"size_b"`
	}
	rows := []row{}
	for _, c := range size.Compare(tables[0], tables[1]) {
		rows = append(rows, row(c))
	}
	return JSON(w, struct {
		Schema   int      `json:"schema"`
		TotalA   uint64   `json:"total_a"`
		TotalB   uint64   `json:"total_b"`
		Rows     []row    `json:"rows"`
		Warnings []string `json:"warnings"`
	}{Schema, tables[0].Total, tables[1].Total, rows, warnings})
}

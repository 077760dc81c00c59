package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/diff"
)

// markdownLimit is within what GitHub and GitLab take as a comment.
const markdownLimit = 60_000

// codeSpan keeps a name from being read as Markdown, HTML, a mention or the end of a cell.
func codeSpan(name string) string {
	const longest = 160
	if runes := []rune(name); len(runes) > longest {
		name = string(runes[:longest/2]) + "…" + string(runes[len(runes)-longest/2:])
	}
	// Within a span, only the table's own escape is undone, so a bar and a backquote are spelled otherwise.
	return "`" + strings.NewReplacer("`", `\x60`, "|", `\x7c`).Replace(Safe(cmp.Or(name, " "))) + "`"
}

func percentChange(before, after uint64) string {
	switch before {
	case after:
		return ""
	case 0:
		return "new"
	}
	return fmt.Sprintf("%+.1f%%", 100*(float64(after)-float64(before))/float64(before))
}

// DiffMarkdown writes a summary for a pull request, of at most markdownLimit bytes.
func DiffMarkdown(w io.Writer, r *diff.Result) error {
	verdict := "Changed"
	if !r.Differs() {
		verdict = "Nothing changed"
	}
	out := fmt.Appendf(nil, "### %s: %s → %s\n\n%s", verdict, codeSpan(r.NameA), codeSpan(r.NameB), appendTotals(nil, r, false))
	if filters := filtersText(&r.Options); filters != "" {
		out = fmt.Appendf(out, "\nFilters: %s\n", codeSpan(filters))
	}
	if r.Incomplete {
		out = append(out, "\n**Some files were not read, and could hide any change.**\n"...)
	}
	const mostWarnings = 5
	for _, warning := range r.Warnings[:min(len(r.Warnings), mostWarnings)] {
		out = fmt.Appendf(out, "\nWarning: %s\n", codeSpan(warning))
	}
	changes, _ := listedChanges(r)
	changes = slices.DeleteFunc(changes, func(c *diff.Change) bool { return c.OnlyLines })
	slices.SortStableFunc(changes, func(a, b *diff.Change) int {
		return cmp.Compare(max(b.Growth(), -b.Growth()), max(a.Growth(), -a.Growth()))
	})
	out = appendChangeTable(out, "Grew most", changes, 1)
	out = appendChangeTable(out, "Shrank most", changes, -1)
	out = appendChangeTable(out, "Of the same size", changes, 0)
	out, err := appendFoldedListings(appendFileTable(out, changes), changes)
	if err == nil {
		_, err = w.Write(out)
	}
	return err
}

const markdownRows = 10

func appendChangeTable(out []byte, title string, changes []*diff.Change, sign int) []byte {
	rows := slices.DeleteFunc(slices.Clone(changes), func(c *diff.Change) bool { return cmp.Compare(c.Growth(), 0) != sign })
	if len(rows) == 0 {
		return out
	}
	out = fmt.Appendf(out, "\n| %s | | Before | After | Bytes | |\n|---|---|--:|--:|--:|--:|\n", title)
	for _, c := range top(rows, markdownRows) {
		name := codeSpan(changeTitle(c))
		if note := noteOf(c); note != "" {
			name += "<br>" + codeSpan(note)
		}
		out = fmt.Appendf(out, "| %s | %s | %s | %s | %+d | %s |\n", name, c.Status, grouped(c.SizeA), grouped(c.SizeB), c.Growth(), percentChange(c.SizeA, c.SizeB))
	}
	if len(rows) > markdownRows {
		out = fmt.Appendf(out, "| and %d more | | | | | |\n", len(rows)-markdownRows)
	}
	return out
}

func appendFileTable(out []byte, changes []*diff.Change) []byte {
	type total struct {
		file    string
		changes int
		growth  int64
	}
	var files []*total
	byName := map[string]*total{}
	for _, c := range changes {
		if c.File == "" {
			continue
		}
		if byName[c.File] == nil {
			byName[c.File] = &total{file: c.File}
			files = append(files, byName[c.File])
		}
		byName[c.File].changes++
		byName[c.File].growth += c.Growth()
	}
	if len(files) == 0 {
		return out
	}
	slices.SortStableFunc(files, func(a, b *total) int { return cmp.Compare(b.changes, a.changes) })
	out = append(out, "\n| File | Changes | Bytes |\n|---|--:|--:|\n"...)
	for _, f := range top(files, 2*markdownRows) {
		out = fmt.Appendf(out, "| %s | %d | %+d |\n", codeSpan(f.file), f.changes, f.growth)
	}
	if len(files) > 2*markdownRows {
		out = fmt.Appendf(out, "| and %d more | | |\n", len(files)-2*markdownRows)
	}
	return out
}

// appendFoldedListings adds listings for as long as there is room, with no one of them taking it all.
func appendFoldedListings(out []byte, changes []*diff.Change) ([]byte, error) {
	const longest, room = 4000, 5000
	changes = slices.DeleteFunc(slices.Clone(changes), func(c *diff.Change) bool { return !hasListing(c) })
	for i, c := range changes {
		if len(out)+room > markdownLimit {
			return fmt.Appendf(out, "\n%s left out for room.\n", Plural(len(changes)-i, "more listing")), nil
		}
		detail, err := c.Detail()
		if err != nil {
			return nil, err
		}
		// Every line of a hunk starts with a sign or a space and is indented further, so none can close the fence.
		_, listing, _ := strings.Cut(strings.TrimPrefix(string(appendDetail(nil, c, detail, false)), "\n"), "\n")
		if len(listing) > longest {
			listing = listing[:strings.LastIndexByte(listing[:longest], '\n')+1] + "…\n"
		}
		out = fmt.Appendf(out, "\n<details><summary>\n\n%s\n\n</summary>\n\n```diff\n%s```\n\n</details>\n", codeSpan(changeTitle(c)), listing)
	}
	return out, nil
}

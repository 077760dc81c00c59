package report

import (
	"io"

	"github.com/sonde-tools/sonde/diff"
)

// DiffJSON writes a comparison as the document that the manual describes.
func DiffJSON(w io.Writer, r *diff.Result) error {
	type handle struct {
		Strings     []string `json:"strings,omitempty"`
		Calls       []string `json:"calls,omitempty"`
		ReachedFrom []string `json:"reached_from,omitempty"`
	}
	type change struct {
		Name      string      `json:"name"`
		NameB     string      `json:"name_b,omitempty"`
		Symbol    string      `json:"symbol,omitempty"`
		Aliases   []string    `json:"aliases,omitempty"`
		File      string      `json:"file,omitempty"`
		Status    diff.Status `json:"status"`
		Facets    []string    `json:"facets,omitempty"`
		Reason    string      `json:"reason,omitempty"`
		SizeA     uint64      `json:"size_a,omitempty"`
		SizeB     uint64      `json:"size_b,omitempty"`
		Headlines []string    `json:"headlines,omitempty"`
		Only      string      `json:"only,omitempty"`
		Handle    *handle     `json:"handle,omitempty"`
	}
	type skip struct {
		Name   string `json:"name,omitempty"`
		File   string `json:"file,omitempty"`
		Reason string `json:"reason"`
	}
	type filters struct {
		Facets            []string `json:"facets"`
		Only              []string `json:"only,omitempty"`
		Ignore            []string `json:"ignore,omitempty"`
		MaxGrowth         *float64 `json:"max_growth,omitempty"`
		IgnoreLineNumbers bool     `json:"ignore_line_numbers,omitempty"`
	}
	changes := func(list []diff.Change) []change {
		out := make([]change, len(list))
		for i, c := range list {
			out[i] = change{c.Name, c.NameB, c.Symbol, c.Aliases, c.File, c.Status, c.Facets.Names(), c.Reason, c.SizeA, c.SizeB, c.Headlines, "", (*handle)(c.Handle)}
			if c.OnlyLines {
				out[i].Only = "line-numbers"
			}
		}
		return out
	}
	skips := make([]skip, len(r.Skipped))
	for i, s := range r.Skipped {
		skips[i] = skip{s.Name, s.File, s.Reason}
	}
	return JSON(w, struct {
		Schema    int      `json:"schema"`
		Same      int      `json:"same"`
		SameData  int      `json:"same_data"`
		SameFiles int      `json:"same_files,omitempty"`
		SizeA     uint64   `json:"size_a"`
		SizeB     uint64   `json:"size_b"`
		Functions []change `json:"functions"`
		Data      []change `json:"data"`
		Skipped   []skip   `json:"skipped"`
		Warnings  []string `json:"warnings"`
		Filters   filters  `json:"filters"`
	}{
		Schema, r.Same, r.SameData, r.SameFiles, r.SizeA, r.SizeB, changes(r.Functions), changes(r.Data), skips, append([]string{}, r.Warnings...),
		filters{r.Options.Facets.Names(), r.Options.Only, r.Options.Ignore, r.Options.MaxGrowth, r.Options.IgnoreLineNumbers},
	})
}

package report

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/parallel"
)

var (
	//go:embed diffpage.html
	diffPageHTML string
	//go:embed diffpage.css
	diffPageStyle string
	//go:embed diffpage.js
	diffPageScript string
)

// Listings are compressed in batches, which the page unpacks when one is looked
// at. So it opens as fast with ten thousand changes as with ten.
const pageBatch = 32

// keptContext is how many equal rows the page keeps on each side of a change.
// Only large data has more.
const keptContext = 1000

type pageSummary struct {
	Batch    int          `json:"batch"`
	Changes  []pageChange `json:"changes"`
	Skipped  []string     `json:"skipped"`
	Warnings []string     `json:"warnings"`
}

type pageChange struct {
	Name   string `json:"name"`
	Symbol string `json:"symbol,omitempty"`
	File   string `json:"file,omitempty"`
	// Sources are the files of source that its listing names.
	Sources []string    `json:"sources,omitempty"`
	Kind    string      `json:"kind"`
	Status  diff.Status `json:"status"`
	Facets  []string    `json:"facets,omitempty"`
	Note    string      `json:"note,omitempty"`
	SizeA   uint64      `json:"a"`
	SizeB   uint64      `json:"b"`
}

// DiffHTML writes a comparison as one page that needs no other file. The
// comparison must have been made with details.
func DiffHTML(w io.Writer, r *diff.Result) error {
	all := slices.Concat(r.Functions, r.Data)
	listed := summarise(r, all)
	batches := make([][]byte, (len(all)+pageBatch-1)/pageBatch)
	err := parallel.ForWith(len(batches), func(p *listingPacker, i int) (err error) {
		batches[i], err = p.pack(all[i*pageBatch:min(len(all), (i+1)*pageBatch)], listed.Changes[i*pageBatch:])
		return err
	})
	if err != nil {
		return err
	}
	summary, err := json.Marshal(listed) // escapes < and >, so no name can end its element
	if err != nil {
		return err
	}

	verdict, class := "Nothing changed", "same"
	if slices.ContainsFunc(all, func(c diff.Change) bool { return c.Status != diff.Unknown }) {
		verdict, class = "Changed", "changed"
	} else if r.Differs() {
		verdict, class = "Cannot tell", "unknown"
	}
	text := func(s string) string { return html.EscapeString(Safe(s)) }
	return page{"sonde diff: {{a}} → {{b}}", diffPageHTML, diffPageStyle, diffPageScript}.writeWith(w, batches,
		"{{a}}", text(r.NameA),
		"{{b}}", text(r.NameB),
		"{{verdict}}", verdict,
		"{{class}}", class,
		"{{totals}}", text(strings.TrimSpace(string(appendTotals(nil, r, false)))),
		"{{filters}}", html.EscapeString(filtersText(&r.Options)),
		"{{summary}}", string(summary),
	)
}

func summarise(r *diff.Result, all []diff.Change) pageSummary {
	s := pageSummary{pageBatch, make([]pageChange, len(all)), []string{}, []string{}}
	for i := range all {
		c := &all[i]
		kind := "functions"
		if c.OnlyLines {
			kind = "line numbers"
		} else if i >= len(r.Functions) {
			kind = "data"
		}
		s.Changes[i] = pageChange{
			Name: changeTitle(c), Symbol: Safe(strings.TrimSpace(c.Symbol + " " + strings.Join(c.Aliases, " "))), File: Safe(c.File),
			Kind: kind, Status: c.Status, Facets: c.Facets.Names(), Note: noteOf(c), SizeA: c.SizeA, SizeB: c.SizeB,
		}
	}
	for _, skip := range r.Skipped {
		s.Skipped = append(s.Skipped, Safe(strings.Join(slices.DeleteFunc([]string{skip.File, skip.Name, skip.Reason}, func(s string) bool { return s == "" }), ": ")))
	}
	for _, warning := range r.Warnings {
		s.Warnings = append(s.Warnings, Safe(warning))
	}
	return s
}

// A listingPacker writes listings as lines of fields between tabs, neither of
// which survives [Safe]. The first field says what the line is:
//
//	f NOTE            starts a change
//	s FACET           starts a section
//	g COUNT           equal rows that are left out
//	0-3 SIDE SIDE     a row, by its diff.Op; a side is address, label, text, source
type listingPacker struct {
	text       []byte
	compressed bytes.Buffer
	compressor *gzip.Writer
}

// pack also gives each of listed its sources.
func (p *listingPacker) pack(changes []diff.Change, listed []pageChange) ([]byte, error) {
	if p.compressor == nil {
		p.compressor, _ = gzip.NewWriterLevel(nil, 4) // a valid level
	}
	p.compressed.Reset()
	p.compressor.Reset(&p.compressed)
	for i := range changes {
		detail, err := changes[i].Detail()
		if err != nil {
			return nil, err
		}
		p.text = fmt.Appendf(p.text[:0], "f\t%s\n", Safe(detail.Note))
		for _, section := range detail.Sections {
			p.text = fmt.Appendf(p.text, "s\t%s\n", section.Facet)
			p.addRows(section.Rows)
			listed[i].Sources = appendSourceFiles(listed[i].Sources, section.Rows)
		}
		detail.Release()
		if _, err := p.compressor.Write(p.text); err != nil {
			return nil, err
		}
	}
	err := p.compressor.Close()
	const opening, closing = `<script type="text/plain" class="listings">`, "</script>\n"
	element := make([]byte, 0, len(opening)+base64.StdEncoding.EncodedLen(p.compressed.Len())+len(closing))
	return append(base64.StdEncoding.AppendEncode(append(element, opening...), p.compressed.Bytes()), closing...), err
}

func appendSourceFiles(files []string, rows []diff.Row) []string {
	for i := range rows {
		for _, source := range [2]string{rows[i].A.Source, rows[i].B.Source} {
			if colon := strings.LastIndexByte(source, ':'); colon > 0 && !slices.Contains(files, source[:colon]) {
				files = append(files, strings.Clone(source[:colon]))
			}
		}
	}
	return files
}

func (p *listingPacker) addRows(rows []diff.Row) {
	for len(rows) > 0 {
		equal := slices.IndexFunc(rows, func(r diff.Row) bool { return r.Op != diff.Equal })
		if equal < 0 {
			equal = len(rows)
		}
		run := rows[:max(equal, 1)]
		if rows = rows[len(run):]; len(run) > 2*keptContext {
			p.addEach(run[:keptContext])
			p.text = fmt.Appendf(p.text, "g\t%d\n", len(run)-2*keptContext)
			run = run[len(run)-keptContext:]
		}
		p.addEach(run)
	}
}

func (p *listingPacker) addEach(rows []diff.Row) {
	text := p.text
	for i := range rows {
		text = append(appendSide(appendSide(append(text, '0'+byte(rows[i].Op)), &rows[i].A), &rows[i].B), '\n')
	}
	p.text = text
}

func appendSide(dst []byte, line *diff.Line) []byte {
	if dst = append(dst, '\t'); line.Address != 0 {
		dst = strconv.AppendUint(dst, line.Address, 16)
	}
	for _, field := range [3]string{line.Label, line.Text, line.Source} {
		if dst = append(dst, '\t'); field != "" {
			dst = append(dst, Safe(field)...)
		}
	}
	return dst
}

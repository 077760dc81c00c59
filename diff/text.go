package diff

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/sonde-tools/sonde/code"
)

// linesOf returns the lines of a whole file that is text. A side that lacks the file has none.
func linesOf(f *code.Function) (lines []string, ok bool) {
	const largest = 16 << 20
	if f.Name == "" {
		return nil, true
	}
	if f.Name != code.Contents || f.Arch != "" || len(f.Blocks) != 1 {
		return nil, false
	}
	text := f.Blocks[0].Bytes
	if len(text) > largest || bytes.IndexByte(text, 0) >= 0 || !utf8.Valid(text) {
		return nil, false
	}
	for line := range strings.Lines(string(text)) {
		line, ended := strings.CutSuffix(line, "\n")
		if !ended {
			line += " (no newline at the end)"
		}
		lines = append(lines, line)
	}
	return lines, true
}

// textDetail compares two text files by line. It returns nil for anything else.
func textDetail(fa, fb *code.Function) *Detail {
	a, isTextA := linesOf(fa)
	b, isTextB := linesOf(fb)
	if !isTextA || !isTextB || len(a)+len(b) == 0 {
		return nil
	}
	line := func(lines []string, at int) Line {
		if at == none {
			return Line{}
		}
		return Line{Number: at + 1, Text: strings.ReplaceAll(lines[at], "\t", "    ")}
	}
	var rows []Row
	for _, p := range align(nil, a, b) {
		row := Row{Op: Replace, A: line(a, p.a), B: line(b, p.b)}
		switch {
		case p.equal:
			row.Op = Equal
		case p.a == none:
			row.Op = Insert
		case p.b == none:
			row.Op = Delete
		}
		rows = append(rows, row)
	}
	return &Detail{Sections: []Section{{code.Data, rows}}}
}

package dump

import (
	"debug/elf"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/zebin"
)

// The headings of the three text tables.
const (
	sectionsHeading    = "Section name, Section type"
	symbolsHeading     = "Id, Name, Section, Value, Type, Visibility, Binding"
	relocationsHeading = "Offset, Type, SymbolIdx"
	addendHeading      = ", Addend"
)

func addressBits(f *zebin.File) int {
	if f.Class == elf.ELFCLASS32 {
		return 32
	}
	return 64
}

func formatSections(f *zebin.File, names []string) []byte {
	out := fmt.Appendf(nil, "ElfType %db\n%s\n", addressBits(f), sectionsHeading)
	for i, name := range names {
		if name != "" {
			out = fmt.Appendf(out, "%s, %d\n", name, uint32(f.Sections[i].Type))
		}
	}
	return out
}

// sectionOf returns the symbol's section as the table shows it.
func sectionOf(s zebin.Symbol, names []string) string {
	if s.Section < len(names) && names[s.Section] != "" {
		return names[s.Section]
	}
	return undefined
}

func formatSymbols(symbols []zebin.Symbol, names []string) []byte {
	out := []byte(symbolsHeading + "\n")
	for id, s := range symbols {
		out = fmt.Appendf(out, "%d, %s, %s, %d, %d, %d, %d\n",
			id, symbolName(s.Name), sectionOf(s, names), s.Value, int(s.Type), int(elf.ST_VISIBILITY(s.Other)), int(s.Binding))
	}
	return out
}

func headingOf(table *zebin.Section) string {
	if table.Type == elf.SHT_RELA {
		return relocationsHeading + addendHeading
	}
	return relocationsHeading
}

func formatRelocations(table *zebin.Section, relocations []zebin.Relocation) []byte {
	out := []byte(headingOf(table) + "\n")
	for _, r := range relocations {
		out = fmt.Appendf(out, "%d, %d, %d", r.Offset, r.Type, r.Symbol)
		if table.Type == elf.SHT_RELA {
			out = fmt.Appendf(out, ", %d", r.Addend)
		}
		out = append(out, '\n')
	}
	return out
}

// A row is a line of a table that is not blank.
type row struct {
	line   int
	fields []string
}

func splitRows(data []byte) []row {
	var rows []row
	number := 0
	for line := range strings.Lines(string(decode(data))) {
		if number++; strings.TrimSpace(line) == "" {
			continue
		}
		fields := strings.Split(line, ",")
		for i := range fields {
			fields[i] = strings.TrimSpace(fields[i])
		}
		rows = append(rows, row{number, fields})
	}
	return rows
}

// A table reads the rows of one file, and reports what is wrong with them.
type table struct {
	*packer
	file    string
	columns []string
}

// openTable checks the heading, and returns the rows after it.
func (p *packer) openTable(file, heading string, rows []row) (table, []row) {
	t := table{p, file, strings.Split(heading, ", ")}
	if len(rows) == 0 {
		p.problem(file, 0, "it lacks the heading %q", heading)
		return t, nil
	}
	if !strings.EqualFold(strings.Join(rows[0].fields, ", "), heading) {
		p.problem(file, rows[0].line, "expected the heading %q", heading)
	}
	return t, rows[1:]
}

func (t table) complete(r row) bool {
	if len(r.fields) != len(t.columns) {
		t.problem(t.file, r.line, "expected %d fields (%s), found %d", len(t.columns), strings.Join(t.columns, ", "), len(r.fields))
	}
	return len(r.fields) == len(t.columns)
}

// number reads a field that must fit in bits: decimal, or hexadecimal with 0x.
func (t table) number(r row, column, bits int) uint64 {
	digits, base := r.fields[column], 10
	if hex, ok := strings.CutPrefix(strings.ToLower(digits), "0x"); ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseUint(digits, base, bits)
	t.checkNumber(r, column, bits, err)
	return n
}

func (t table) signed(r row, column, bits int) int64 {
	if strings.HasPrefix(strings.ToLower(r.fields[column]), "0x") {
		return int64(t.number(r, column, bits-1))
	}
	n, err := strconv.ParseInt(r.fields[column], 10, bits)
	t.checkNumber(r, column, bits, err)
	return n
}

func (t table) checkNumber(r row, column, bits int, err error) {
	if errors.Is(err, strconv.ErrRange) {
		t.problem(t.file, r.line, "%s is %s, which does not fit in %d bits", t.columns[column], r.fields[column], bits)
	} else if err != nil {
		t.problem(t.file, r.line, "%s is %q, not a number", t.columns[column], r.fields[column])
	}
}

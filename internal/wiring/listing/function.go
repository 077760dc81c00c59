package listing

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/sonde-tools/sonde/code"
)

// A Line is one line of a function's listing. Its slices are valid until the next.
type Line struct {
	Facet   code.Facet
	Heading string // on the first line of a cold part or a constant
	Address uint64
	Bytes   []byte // nil for a fact
	Label   string
	Source  string
	Text    []byte
}

// A Lister lists one function at a time, and keeps its storage between them.
type Lister struct {
	// Assembler is for a [code.BlockPrinter].
	Assembler string

	writer  Writer
	scanned []code.Instruction // by the search for labels, so that none is scanned twice
	places  []code.Target
	marks   []uint64 // the places that have labels, in order
	labels  []string
	line    Line
}

func mark(block int, offset int64) uint64 { return uint64(block)<<32 | uint64(uint32(offset)) }

// List passes each line of f's facets to yield. The error says why an outside
// program gave no text, in which case the lines hold bytes.
func (l *Lister) List(names *Names, f *code.Function, facets code.Facets, yield func(*Line)) error {
	w := &l.writer
	if w.Label == nil {
		w.Label = l.label
	}
	w.Names, w.Assembler = names, l.Assembler
	w.start(f)
	set := code.Lookup(f.Arch)
	l.findLabels(set, f)

	own := code.Code
	if f.Arch == "" {
		own = code.Data
	}
	if facets.Has(own) {
		sources, next, scanned := SourceLines(f), 0, l.scanned
		for i := range f.Blocks {
			for c := NewCursor(set, &f.Blocks[i], i); c.Offset+c.Len < len(c.Block.Bytes); scanned = scanned[1:] {
				c.Offset, c.Instruction = c.Offset+c.Len, scanned[0]
				c.takeRefs()
				l.start(own, &c)
				if i > 0 && c.Offset == 0 {
					l.line.Heading = BlockName(f, i)
				}
				here := mark(i, int64(c.Offset))
				for ; next < len(l.marks) && l.marks[next] <= here; next++ {
					if l.marks[next] == here {
						l.line.Label = l.labels[next]
					}
				}
				if sources != nil {
					l.line.Source = sources[code.At(i, int64(c.Offset))]
				}
				yield(&l.line)
			}
		}
	}
	for i := 0; i < len(f.Constants) && facets.Has(code.Data); i++ {
		for c := NewCursor(nil, &f.Constants[i], i); c.Next(); {
			if l.start(code.Data, &c); c.Offset == 0 {
				l.line.Heading = cmp.Or(c.Block.Name, "constant")
			}
			yield(&l.line)
		}
	}
	for facet := range code.Boundaries + 1 {
		if !facets.Has(facet) || len(f.Facts) == 0 {
			continue
		}
		for _, fact := range FactsOf(f, facet) {
			if fact.Name != code.SourceLine || !facets.Has(own) {
				l.line = Line{Facet: facet, Text: w.AppendFact(l.line.Text[:0], fact)}
				yield(&l.line)
			}
		}
	}
	return w.PrintError()
}

func (l *Lister) start(facet code.Facet, c *Cursor) {
	line := &l.line
	line.Facet, line.Address, line.Bytes = facet, c.Address(), c.Bytes()
	line.Heading, line.Label, line.Source = "", "", ""
	line.Text = l.writer.AppendLine(line.Text[:0], c)
}

// findLabels numbers the lines that code and constants refer to.
func (l *Lister) findLabels(set code.InstructionSet, f *code.Function) {
	l.places, l.marks, l.scanned = l.places[:0], l.marks[:0], l.scanned[:0]
	for i := range f.Blocks {
		for c := NewCursor(set, &f.Blocks[i], i); c.Next(); {
			l.marks, l.scanned = append(l.marks, mark(i, int64(c.Offset))), append(l.scanned, c.Instruction)
			if c.Width != 0 || len(c.Refs) > 0 {
				l.places = AppendPlaces(l.places, &c)
			}
		}
	}
	for i := range f.Constants {
		for c := NewCursor(nil, &f.Constants[i], i); len(c.Block.Refs) > 0 && c.Next(); {
			l.places = AppendPlaces(l.places, &c)
		}
	}
	starts := len(l.marks)
	for _, t := range l.places {
		if _, ok := slices.BinarySearch(l.marks[:starts], mark(int(t.Index), t.Offset)); ok {
			l.marks = append(l.marks, mark(int(t.Index), t.Offset))
		}
	}
	l.marks = slices.Delete(l.marks, 0, starts)
	slices.Sort(l.marks)
	l.marks = slices.Compact(l.marks)
	for len(l.labels) < len(l.marks) {
		l.labels = append(l.labels, LabelName(len(l.labels)))
	}
}

// LabelName returns the name of a function's nth label, counting from zero.
func LabelName(n int) string { return "L" + strconv.Itoa(n+1) }

func (l *Lister) label(t code.Target) string {
	if i, ok := slices.BinarySearch(l.marks, mark(int(t.Index), t.Offset)); ok {
		return l.labels[i]
	}
	return ""
}

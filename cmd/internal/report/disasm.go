package report

import (
	"encoding/hex"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/internal/pattern"
	"github.com/sonde-tools/sonde/internal/symbols"
	"github.com/sonde-tools/sonde/internal/wiring/listing"
)

// A CodeReport lists the functions of a source, for funcs and disasm.
type CodeReport struct {
	Out   io.Writer
	Style Style
	JSON  bool
	Warn  func(...string)

	// Only selects functions, and data too. Without it, every function is listed.
	Only []string

	// Disassemble are the facets to print; with none, only names are.
	Disassemble code.Facets

	// Assembler is the path of iga64, if it is not on PATH.
	Assembler string

	entries []functionJSON
	warned  sync.Map
}

type functionJSON struct {
	Name    string     `json:"name"`
	Symbol  string     `json:"symbol,omitempty"`
	File    string     `json:"file,omitempty"`
	Address Hex        `json:"address"`
	Size    uint64     `json:"size"`
	Facets  []string   `json:"facets"`
	Unknown string     `json:"unknown,omitempty"`
	Lines   []lineJSON `json:"lines,omitempty"`
}

type lineJSON struct {
	Facet   string `json:"facet"`
	Part    string `json:"part,omitempty"`
	Address Hex    `json:"address,omitempty"`
	Bytes   string `json:"bytes,omitempty"`
	Label   string `json:"label,omitempty"`
	Text    string `json:"text"`
	Source  string `json:"source,omitempty"`
}

// A codeFile is one source of a report, and the symbols chosen from it.
type codeFile struct {
	*CodeReport
	file   string
	source *code.Source
	names  *listing.Names
	chosen []int
}

type codeScratch struct {
	function code.Function
	lister   listing.Lister
}

// Write writes the report. It is an error if a pattern of Only matches nothing.
func (r *CodeReport) Write(s *code.Source) error {
	patterns, err := pattern.Compile(r.Only)
	if err != nil {
		return err
	}
	matched := make([]bool, len(patterns))
	r.entries = []functionJSON{}
	err = listing.Walk(s, r.Warn, func(file string, s *code.Source) error {
		f := &codeFile{CodeReport: r, file: file, source: s, names: listing.NewNames(s)}
		f.choose(patterns, matched)
		switch {
		case r.JSON:
			return f.collect()
		case r.Disassemble == 0:
			return writeInOrder(r.Out, len(f.chosen), f.appendName)
		}
		return writeInOrder(r.Out, len(f.chosen), f.appendListing)
	})
	if i := slices.Index(matched, false); err == nil && i >= 0 {
		err = advice.Errorf("%s has no function that matches %q; 'sonde funcs' lists them", s.Name, r.Only[i])
	}
	if err != nil || !r.JSON {
		return err
	}
	return JSON(r.Out, struct {
		Schema    int            `json:"schema"`
		Functions []functionJSON `json:"functions"`
	}{Schema, r.entries})
}

func (f *codeFile) choose(patterns pattern.Set, matched []bool) {
	f.chosen = make([]int, 0, len(f.source.Symbols))
	for i := range f.source.Symbols {
		s := &f.source.Symbols[i]
		wanted := len(patterns) == 0 && !s.Datum
		for j := range patterns {
			if patterns[j:j+1].Match(f.file, s.Name) || patterns[j:j+1].Match("", s.Key) {
				wanted, matched[j] = true, true
			}
		}
		if wanted {
			f.chosen = append(f.chosen, i)
		}
	}
}

func (f *codeFile) title(i int) string {
	if f.file == "" {
		return Safe(f.names.Of(i))
	}
	return Safe(f.file + ": " + f.names.Of(i))
}

func (f *codeFile) appendName(dst []byte, _ *struct{}, at int) ([]byte, error) {
	s := &f.source.Symbols[f.chosen[at]]
	dst = appendAligned(append(appendAligned(dst, s.Address, 16, 12), ' '), s.Size, 10, 8)
	dst = append(dst, "  "...)
	if f.file != "" {
		dst = append(append(dst, Safe(f.file)...), ": "...)
	}
	return append(append(dst, Safe(symbols.Demangle(s.Name))...), '\n'), nil
}

// appendAligned appends a number at the right of a column, several times quicker than fmt.
func appendAligned(dst []byte, n uint64, base, width int) []byte {
	var buffer [20]byte
	digits := strconv.AppendUint(buffer[:0], n, base)
	return append(append(dst, spaces[:max(0, width-len(digits))]...), digits...)
}

const spaces = "                  "

var warnings sync.Mutex

func (f *codeFile) warnOnce(err error) {
	if err == nil {
		return
	}
	if _, seen := f.warned.LoadOrStore(err.Error(), true); !seen {
		warnings.Lock()
		defer warnings.Unlock()
		f.Warn(err.Error())
	}
}

func (f *codeFile) collect() error {
	entries := make([]functionJSON, len(f.chosen))
	want := f.Disassemble
	if want == 0 {
		want = code.AllFacets
	}
	err := parallel.ForWith(len(entries), func(scratch *codeScratch, at int) error {
		i, fn := f.chosen[at], &scratch.function
		s, e := &f.source.Symbols[i], &entries[at]
		*e = functionJSON{Name: f.names.Of(i), File: f.file, Address: Hex(s.Address), Size: s.Size, Facets: []string{}}
		if e.Name != s.Name {
			e.Symbol = s.Name
		}
		if err := f.source.Load(i, want, fn); err != nil {
			e.Unknown = err.Error()
			return nil
		}
		e.Facets, e.Unknown = append(e.Facets, (fn.Facets()&want).Names()...), fn.Unknown
		if f.Disassemble != 0 {
			scratch.lister.Assembler = f.Assembler
			f.warnOnce(scratch.lister.List(f.names, fn, f.Disassemble, func(l *listing.Line) {
				e.Lines = append(e.Lines, lineJSON{l.Facet.String(), l.Heading, Hex(l.Address), hex.EncodeToString(l.Bytes), l.Label, string(l.Text), l.Source})
			}))
		}
		return nil
	})
	f.entries = append(f.entries, entries...)
	return err
}

func (f *codeFile) appendListing(dst []byte, scratch *codeScratch, at int) ([]byte, error) {
	i, fn := f.chosen[at], &scratch.function
	if f.source.Symbols[i].Alias && at > 0 && f.chosen[at-1] == i-1 {
		return append(dst, f.Style.bold(f.title(i)+":")+" another name for the above\n\n"...), nil
	}
	dst = append(append(dst, f.Style.bold(f.title(i)+":")...), '\n')
	if err := f.source.Load(i, f.Disassemble, fn); err != nil {
		return append(dst, "  "+f.Style.yellow(Safe(err.Error()))+"\n\n"...), nil
	}
	if fn.Unknown != "" {
		dst = append(dst, "  "+f.Style.yellow(Safe(fn.Unknown))+"\n"...)
	}
	lastFacts := code.Facet(0xff)
	scratch.lister.Assembler = f.Assembler
	f.warnOnce(scratch.lister.List(f.names, fn, f.Disassemble, func(l *listing.Line) {
		if l.Bytes == nil && l.Facet != lastFacts {
			l.Heading, lastFacts = l.Facet.String(), l.Facet
		}
		dst = appendCodeLine(dst, l, f.Style)
	}))
	return append(dst, '\n'), nil
}

func appendCodeLine(dst []byte, l *listing.Line, style Style) []byte {
	const addressWidth, textColumn = 10, 18
	if l.Heading != "" {
		dst = append(dst, "  "+style.cyan("["+Safe(l.Heading)+"]")+"\n"...)
	}
	if l.Source != "" {
		dst = append(dst, spaces+style.dim(Safe(l.Source))+"\n"...)
	}
	start := len(dst)
	if l.Bytes != nil {
		dst = appendAligned(append(dst, "  "...), l.Address, 16, addressWidth-2)
		start = len(dst) - addressWidth
	}
	if l.Label != "" {
		dst = append(append(append(dst, "  "...), l.Label...), ':')
	}
	dst = append(dst, spaces[:max(1, textColumn-(len(dst)-start))]...)
	return append(append(dst, Safe(binread.View(l.Text))...), '\n')
}

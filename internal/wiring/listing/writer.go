package listing

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strconv"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/symbols"
)

// A Writer appends the text of one function's lines.
type Writer struct {
	Names    *Names
	Function *code.Function

	// Assembler is for a [code.BlockPrinter].
	Assembler string

	// Label names a place in the function, or returns "" to have its offset shown.
	Label func(place code.Target) string

	operands []code.Operand
	scratch  []byte

	printed      map[int]string // by a code.BlockPrinter
	printedBlock *code.Block
	printErr     error
}

// start readies w for another function.
func (w *Writer) start(f *code.Function) { w.Function, w.printedBlock, w.printErr = f, nil, nil }

// AppendLine appends the instruction or data at c.
func (w *Writer) AppendLine(dst []byte, c *Cursor) []byte {
	w.operands = w.operands[:0]
	for i := range c.Refs {
		r := &c.Refs[i]
		w.operands = append(w.operands, code.Operand{Offset: int(r.Offset) - c.Offset, Width: int(r.Width), Text: w.refText(r)})
	}
	if c.set == nil && elementSize(c.Block) > 0 {
		if dst = appendNumbers(dst, c.Block, c.Bytes()); c.Block.Name == code.Bits {
			dst = appendLikelyFloats(dst, c.Bytes())
		}
		return dst
	}
	if c.set == nil {
		return appendData(dst, c.Bytes(), w.operands)
	}
	if t, ok := c.Branch(); ok {
		w.operands = append(w.operands, code.Operand{Offset: int(c.Instruction.Offset), Width: int(c.Width), Text: w.targetText(&t)})
	}
	if w.printedBlock != c.Block {
		w.printedBlock, w.printed = c.Block, nil
		if printer, ok := c.set.(code.BlockPrinter); ok {
			w.printed, w.printErr = printer.PrintBlock(w.Function.Arch, c.Block, w.Assembler)
		}
	}
	if w.printed != nil {
		if text, ok := w.printed[c.Offset]; ok && w.printErr == nil {
			dst = append(dst, text...)
			for _, operand := range w.operands {
				dst = append(append(dst, "  // "...), operand.Text...)
			}
			return dst
		}
	}
	if len(c.Refs) == 0 || c.Refs[0].Kind != code.Patched {
		if dst = c.set.AppendText(dst, c.Bytes(), c.Address(), w.operands); w.Function.Arch == code.ARM64 {
			dst = appendBuiltFloat(dst, c)
		}
		return dst
	}
	return w.appendPatched(dst, c)
}

// appendPatched shows the instructions that stand at a patched site now, and what they mean.
func (w *Writer) appendPatched(dst []byte, c *Cursor) []byte {
	for bytes, pc := c.Bytes(), c.Address(); len(bytes) > 0; {
		n := c.set.Scan(bytes, pc).Len
		dst = c.set.AppendText(dst, bytes[:n], pc, nil)
		if bytes, pc = bytes[n:], pc+uint64(n); len(bytes) > 0 {
			dst = append(dst, "; "...)
		}
	}
	return append(append(dst, "  # "...), w.operands[0].Text...)
}

// PrintError returns why an outside program gave no text for the last block.
func (w *Writer) PrintError() error { return w.printErr }

// AppendFact appends a fact.
func (w *Writer) AppendFact(dst []byte, f *code.Fact) []byte {
	dst = append(dst, f.Name...)
	for i := range f.Targets {
		if dst = append(dst, ' '); f.Targets[i].Kind == code.Local {
			dst = w.appendPlace(dst, &f.Targets[i])
		} else {
			dst = append(dst, w.targetText(&f.Targets[i])...)
		}
	}
	if f.Value != "" {
		dst = append(append(dst, ": "...), f.Value...)
	}
	return dst
}

func (w *Writer) refText(r *code.Ref) string {
	text := w.targetText(&r.Target)
	switch r.Kind {
	case code.Indirect:
		return text + "@slot"
	case code.ThreadLocal:
		return text + "@tls"
	case code.Bound:
		return text + "@bound"
	case code.PageOffset:
		return ":lo12:" + text
	}
	return text
}

func (w *Writer) targetText(t *code.Target) string {
	var name string
	switch t.Kind {
	case code.Address:
		return "0x" + strconv.FormatUint(uint64(t.Offset), 16)
	case code.Local:
		if label := w.Label(*t); label != "" {
			return label
		}
		return string(w.appendPlace(w.scratch[:0], t))
	case code.Constant:
		w.scratch = appendPreview(w.scratch[:0], &w.Function.Constants[t.Index])
		name = string(w.scratch)
	case code.Defined:
		name = w.Names.Of(int(t.Index))
	default:
		name = symbols.Demangle(t.Name)
	}
	if t.Offset == 0 {
		return name
	}
	w.scratch = appendOffset(append(w.scratch[:0], name...), t.Offset)
	return string(w.scratch)
}

func (w *Writer) appendPlace(dst []byte, t *code.Target) []byte {
	if t.Index > 0 {
		dst = append(dst, BlockName(w.Function, int(t.Index))...)
	}
	return appendOffset(dst, t.Offset)
}

// BlockName returns the heading of one of f's blocks.
func BlockName(f *code.Function, i int) string {
	if name := f.Blocks[i].Name; name != "" {
		return name
	}
	return "part" + strconv.Itoa(i)
}

func appendOffset(dst []byte, offset int64) []byte {
	if offset < 0 {
		return strconv.AppendUint(append(dst, "-0x"...), uint64(-offset), 16)
	}
	return strconv.AppendUint(append(dst, "+0x"...), uint64(offset), 16)
}

// appendPreview names a constant by the start of its content.
func appendPreview(dst []byte, b *code.Block) []byte {
	const longest = 40
	n := textLen(b.Bytes)
	switch {
	case elementSize(b) > 0 && len(b.Bytes) <= rowBytes:
		return append(appendNumbers(append(dst, '<'), b, b.Bytes), '>')
	case len(b.Refs) == 0 && (n > 0 || len(b.Bytes) == 0):
		shown := min(n, longest)
		if shown > 0 && b.Bytes[shown-1] == 0 {
			shown--
		}
		if dst = strconv.AppendQuote(dst, string(b.Bytes[:shown])); shown+1 < len(b.Bytes) {
			dst = append(dst, "..."...)
		}
		return dst
	case len(b.Refs) == 0 && len(b.Bytes) <= 8:
		return append(strconv.AppendUint(append(dst, "<0x"...), bitsOf(b.Bytes), 16), '>')
	}
	return append(append(append(dst, '<'), cmp.Or(b.Name, "constant")...), '>')
}

func appendData(dst, data []byte, operands []code.Operand) []byte {
	if len(operands) > 0 {
		dst = append(dst, "-> "...)
		for i, operand := range operands {
			if i > 0 {
				dst = append(dst, ", "...)
			}
			dst = append(dst, operand.Text...)
		}
		return dst
	}
	if textLen(data) == len(data) {
		return strconv.AppendQuote(dst, string(data))
	}
	for i := range data {
		if i > 0 {
			dst = append(dst, ' ')
		}
		dst = hex.AppendEncode(dst, data[i:i+1])
	}
	return appendLikelyFloats(dst, data)
}

// SourceLines maps places to the source positions that start there.
func SourceLines(f *code.Function) map[code.Target]string {
	var lines map[code.Target]string
	for i := range f.Facts {
		if fact := &f.Facts[i]; fact.Facet == code.Boundaries && fact.Name == code.SourceLine && len(fact.Targets) > 0 {
			if lines == nil {
				lines = map[code.Target]string{}
			}
			lines[fact.Targets[0]] = fact.Value
		}
	}
	return lines
}

// AppendPlaces appends the places in its function that the line at c refers to.
func AppendPlaces(places []code.Target, c *Cursor) []code.Target {
	if t, ok := c.Branch(); ok {
		places = append(places, t)
	}
	for i := range c.Refs {
		if t := c.Refs[i].Target; t.Kind == code.Local {
			places = append(places, t)
		}
	}
	return places
}

// FactsOf returns the facts of one facet, with the headlines first.
func FactsOf(f *code.Function, facet code.Facet) []*code.Fact {
	var headlines, others []*code.Fact
	for i := range f.Facts {
		switch fact := &f.Facts[i]; {
		case fact.Facet != facet:
		case fact.Headline:
			headlines = append(headlines, fact)
		default:
			others = append(others, fact)
		}
	}
	return slices.Concat(headlines, others)
}

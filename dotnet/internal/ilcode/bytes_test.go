package ilcode

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/dotnet/internal/r2r"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/format/pe"
)

// changeEachByte changes one byte at a time, of those that docs/dotnet.md does not
// list as ignored, and requires that the diff never finds the files the same.
func changeEachByte(t *testing.T, data []byte, rounds int) {
	original, counts := must(Open(data, "")), countingBytes(data)
	random := rand.New(rand.NewPCG(5, 5))
	changed, tried := bytes.Clone(data), 0
	for _, at := range random.Perm(len(data)) {
		if counts[at] == "" {
			continue
		}
		if tried++; tried > rounds {
			break
		}
		changed[at] ^= byte(1 + random.IntN(255))
		if other, err := Open(changed, ""); err == nil {
			if r, err := diff.Sources(original, other, diff.Options{Facets: code.AllFacets}); err == nil && !r.Differs() && !sameMeaning(data, changed) {
				t.Errorf("%s: the byte at %#x went from %#x to %#x unnoticed", counts[at], at, data[at], changed[at])
			}
		}
		changed[at] = data[at]
	}
	if tried < min(rounds, len(data)/3) {
		t.Errorf("only %d of %d bytes count", tried, len(data))
	}
}

// A byteMap says what each byte of a file is part of, or "" if it is ignored.
type byteMap struct {
	*assembly
	data  []byte
	parts []string
}

// mark takes a slice of the file.
func (m *byteMap) mark(part string, b []byte) {
	if len(b) > 0 {
		at := int(uintptr(unsafe.Pointer(&b[0])) - uintptr(unsafe.Pointer(&m.data[0])))
		for i := range b {
			m.parts[at+i] = part
		}
	}
}

func (m *byteMap) markRange(part string, r pe.Range) { m.mark(part, must(m.image.Bytes(r))) }

// countingBytes starts from all that is loaded, and takes the ignored parts out.
func countingBytes(data []byte) []string {
	m := &byteMap{must(parse(data)), data, make([]string, len(data))}
	for _, s := range m.image.Sections {
		m.mark("section "+s.Name, must(m.image.From(s.RVA)))
	}
	if err := m.openCompiled(new(code.Source)); err != nil {
		panic(err)
	}
	if m.compiled != nil {
		m.markMachineCode()
	}
	for _, r := range m.knownRanges() {
		m.markRange("", r)
	}
	m.mark("PE header", m.image.OptionalHeader[68:72])
	m.markRange("CLI header", pe.Range{RVA: m.image.Directories[pe.CLIDirectory].RVA + 16, Size: 8})
	m.markMetadata()
	s := must(Open(data, ""))
	for i := range s.Symbols {
		var f code.Function
		if err := s.Load(i, code.AllFacets, &f); err != nil {
			panic(err)
		}
		for _, b := range f.Blocks {
			m.mark(f.Name, b.Bytes)
		}
	}
	return m.parts
}

func (m *byteMap) markMetadata() {
	unused := unusedRows(m.assembly)
	for _, s := range m.Streams {
		if s.Name == "#~" {
			tables := 0
			for t := range metadata.Table(64) {
				tables += int(min(m.Rows(t), 1))
			}
			const header, moduleRow, padding = 24, 12, 4
			m.mark("tables", s.Data[header+4*tables+moduleRow:len(s.Data)-padding])
		}
	}
	for t := range metadata.Table(64) {
		for _, c := range t.Columns() {
			for row := uint32(1); row <= m.Rows(t); row++ {
				switch content := c.Content(); {
				case unused[t.Token(row)]:
				case content == metadata.ContentBlob:
					m.mark(c.String(), m.Blob(c, row))
				case content == metadata.ContentString:
					text := m.String(c, row)
					m.mark(c.String(), unsafe.Slice(unsafe.StringData(text), len(text)))
				}
			}
		}
	}
	for t := range m.generated {
		name := m.Name(t)
		before, after, _ := splitCounter(name)
		m.mark("", unsafe.Slice(unsafe.StringData(name), len(name))[len(before):len(name)-len(after)])
	}
	for row := range m.Rows(metadata.MethodDef) {
		body := must(m.body(m.Reader, metadata.MethodDef.Token(row+1)))
		m.markBody(must(m.image.Bytes(pe.Range{RVA: m.BodyAddress(metadata.MethodDef.Token(row + 1)), Size: uint32(body.Size)})), body)
		for _, t := range body.Tokens() {
			if t.Table() == metadata.UserString {
				m.mark("literal", must(m.UserStringBytes(t)))
			}
		}
	}
}

// markBody leaves out the parts of a body's headers that have reserved bits.
func (m *byteMap) markBody(whole []byte, body metadata.Body) {
	m.mark("", whole)
	m.mark("method body", whole[min(2, body.HeaderSize/2):body.HeaderSize+len(body.Code)])
	size := 12
	if len(whole)-body.HeaderSize-len(body.Code) > 24*len(body.Clauses) {
		size = 24
	}
	for i, c := range body.Clauses {
		clause := whole[len(whole)-size*(len(body.Clauses)-i):][:size]
		if c.Kind >= metadata.Finally {
			clause = clause[:size-4]
		}
		m.mark("clause", clause)
	}
}

// unusedRows returns the references that no declaration or code leads to.
func unusedRows(a *assembly) map[metadata.Token]bool {
	unused := map[metadata.Token]bool{}
	for _, table := range []metadata.Table{
		metadata.TypeRef, metadata.MemberRef, metadata.TypeSpec, metadata.MethodSpec, metadata.StandAloneSig, metadata.ModuleRef,
	} {
		for row := range a.Rows(table) {
			unused[table.Token(row+1)] = true
		}
	}
	var follow func(t metadata.Token)
	use := func(t metadata.Token) {
		if unused[t] {
			delete(unused, t)
			follow(t)
		}
	}
	follow = func(t metadata.Token) {
		for _, c := range t.Table().Columns() {
			if c.Content() == metadata.ContentRef {
				use(a.Ref(c, t.Row()))
			}
		}
		signature, _ := a.Signature(nil, t)
		for _, e := range signature {
			use(e.Token())
		}
		if t.Table() == metadata.MethodDef {
			for _, used := range new(must(a.body(a.Reader, t))).Tokens() {
				use(used)
			}
		}
	}
	for table := range metadata.Table(64) {
		for row := range a.Rows(table) {
			if t := table.Token(row + 1); !unused[t] {
				follow(t)
			}
		}
	}
	return unused
}

// sameMeaning reports a change to a cell of a row that is unused, or to one that
// then leads to an equal entry of a heap.
func sameMeaning(before, after []byte) bool {
	a, b := must(parse(before)), must(parse(after))
	for table := range metadata.Table(64) {
		for _, c := range table.Columns() {
			for row := uint32(1); row <= min(a.Rows(table), b.Rows(table)); row++ {
				if a.Uint(c, row) != b.Uint(c, row) {
					return unusedRows(a)[table.Token(row)] ||
						c.Content() == metadata.ContentString && a.String(c, row) == b.String(c, row) ||
						c.Content() == metadata.ContentBlob && bytes.Equal(a.Blob(c, row), b.Blob(c, row))
				}
			}
		}
	}
	return false
}

// markMachineCode leaves out the padding of each encoding, and the import slots
// that no code uses.
func (m *byteMap) markMachineCode() {
	c := m.compiled
	clear(m.parts)
	m.markRange("runtime functions", c.Sections[r2r.RuntimeFunctions])
	butLast := func(b []byte) []byte { return b[:max(len(b)-1, 0)] }
	var slots []codeinfo.Fixup
	for i := range c.methods {
		method := &c.methods[i]
		for clause := range slices.Chunk(must(m.image.Bytes(must(c.ClauseRange(c.Function(int(method.First)).Begin)))), 24) {
			m.mark("clause", clause[:20])
		}
		slots = must(c.Fixups(slots, method))
		for block, function := range parts(method) {
			data := must(m.image.From(c.Function(function).Unwind))
			if m.mark("unwind info", data[:4+2*int(data[2])]); block == 0 {
				gc := must(codeinfo.ParseGCInfo(data[must(codeinfo.ParseUnwindInfo(data)).Size:], c.format))
				m.mark("GC info", butLast(gc.Raw))
			}
			for _, o := range c.appendOperands(nil, must(m.image.Bytes(c.extent(function))), uint64(c.extent(function).RVA)) {
				if slot, ok := c.SlotAt(uint32(o.address)); ok {
					slots = append(slots, slot)
				}
			}
		}
		if data := must(c.DebugInfo(int(method.First))); data != nil {
			info := must(codeinfo.ParseDebugInfo(data, c.format))
			m.mark("boundaries", butLast(info.RawBounds))
			m.mark("variables", butLast(info.RawVars))
		}
	}
	for _, slot := range slots {
		rva, _ := c.SlotSignature(slot)
		_, at, _ := r2r.Decoder{Image: c.Image}.AppendFixup(nil, rva)
		m.markRange("import signature", at)
	}
}

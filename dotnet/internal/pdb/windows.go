package pdb

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/pe"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// Streams with fixed numbers, and the number of one that is absent.
const (
	infoStream = 1
	dbiStream  = 3
	noStream   = 0xffff
)

// windowsPDB reads the CodeView records that managed compilers write.
type windowsPDB struct {
	file *msf
	guid [16]byte
	ages [2]uint32 // of the file, and of its DBI stream; source indexing raises the first

	names    []byte // the table of file names
	modules  []module
	rowRemap []byte // if a linker merged the metadata: the final row for each MethodDef row

	once       mapfile.Once
	procedures map[metadata.Token]*procedure
	fault      error // of the first module that could not be read
}

// A module is one compiland: for managed code, a type.
type module struct {
	stream                   uint16
	symbols, oldLines, lines uint64 // the sizes of its three parts
}

type procedure struct {
	address   address
	size      uint32
	records   []byte // the symbols within it
	lines     []byte
	checksums []byte // the module's table of files
}

type address struct {
	offset  uint32
	segment uint16
}

func parseWindows(data []byte) (*windowsPDB, error) {
	file, err := parseMSF(data)
	if err != nil {
		return nil, err
	}
	w := &windowsPDB{file: file}
	if err := w.readInfo(); err != nil {
		return nil, err
	}
	return w, w.readDBI()
}

func (w *windowsPDB) matches(v pe.CodeView) bool {
	return v.GUID == w.guid && slices.Contains(w.ages[:], v.Age)
}

func (w *windowsPDB) readInfo() error {
	in := w.file.stream("PDB info stream", infoStream)
	in.Skip(8)
	w.ages[0] = in.U32()
	copy(w.guid[:], in.Bytes(16))

	// A hash table of named streams: its size, two bit sets, and the entries present.
	streamNames := in.Bytes(uint64(in.U32()))
	in.Skip(8)
	present := 0
	for _, b := range in.Bytes(4 * uint64(in.U32())) {
		present += bits.OnesCount8(b)
	}
	in.Skip(4 * uint64(in.U32()))
	for range in.Count(uint64(present), 8) {
		name, index := binread.StringAt(streamNames, uint64(in.U32())), in.U32()
		if strings.EqualFold(string(name), "/names") {
			names := w.file.stream("PDB name stream", index)
			names.Skip(8)
			w.names = names.Bytes(uint64(names.U32()))
			return names.Err()
		}
	}
	in.Failf("there is no table of file names; a public PDB is stripped of its lines")
	return in.Err()
}

func (w *windowsPDB) readDBI() error {
	in := w.file.stream("DBI stream", dbiStream)
	if in.Err() == nil && in.Len() == 0 {
		return nil
	}
	in.Seek(8)
	w.ages[1] = in.U32()
	in.Seek(24)
	moduleSize := uint64(in.U32())
	between := uint64(in.U32()) + uint64(in.U32()) + uint64(in.U32()) + uint64(in.U32())
	in.Skip(4)
	extraSize := uint64(in.U32())
	between += uint64(in.U32())
	in.Seek(64)

	modules := in.Sub(moduleSize)
	for modules.Len() > 0 {
		modules.Skip(34)
		w.modules = append(w.modules, module{modules.U16(), uint64(modules.U32()), uint64(modules.U32()), uint64(modules.U32())})
		modules.Skip(16)
		modules.CBytes()
		modules.CBytes()
		modules.Align(4)
	}

	const remapSlot = 6 // among the numbers of the optional debug streams
	in.Skip(between)
	if extra := in.Bytes(extraSize); len(extra) >= 2*remapSlot+2 {
		if index := binary.LittleEndian.Uint16(extra[2*remapSlot:]); index != 0 && index != noStream {
			remap := w.file.stream("token map", uint32(index))
			w.rowRemap = remap.Rest()
			return cmp.Or(modules.Err(), remap.Err())
		}
	}
	return cmp.Or(modules.Err(), in.Err())
}

// The kinds of symbol record, and of debug subsection, that are read.
const (
	symEnd           = 0x0006
	symBlock         = 0x1103
	symManagedSlot   = 0x1120
	symGlobalManaged = 0x112a
	symLocalManaged  = 0x112b

	subsectionLines     = 0xf2
	subsectionChecksums = 0xf4
)

func (w *windowsPDB) procedure(method metadata.Token) *procedure {
	w.once.Do(func() {
		w.procedures = map[metadata.Token]*procedure{}
		seen := map[uint16]bool{0: true, noStream: true}
		for _, m := range w.modules {
			if !seen[m.stream] {
				seen[m.stream] = true
				w.fault = cmp.Or(w.fault, w.readModule(m))
			}
		}
	})
	return w.procedures[method]
}

func nextRecord(in *binread.Reader) (kind uint16, record binread.Reader) {
	record = in.Sub(uint64(in.U16()))
	return record.U16(), record
}

func (w *windowsPDB) readModule(m module) error {
	in := w.file.stream("module stream", uint32(m.stream))
	symbols := in.Sub(m.symbols)
	in.Skip(m.oldLines)
	subsections := in.Sub(m.lines)

	// Lines are filed by address. Empty methods share one, and take them in turn.
	var all []*procedure
	waiting := map[address][]*procedure{}
	for symbols.Skip(min(4, m.symbols)); symbols.Len() > 0; {
		kind, record := nextRecord(&symbols)
		if kind != symGlobalManaged && kind != symLocalManaged {
			continue
		}
		record.Skip(4)
		end := uint64(record.U32())
		record.Skip(4)
		p := &procedure{size: record.U32()}
		record.Skip(8)
		token := w.remap(metadata.Token(record.U32()))
		p.address = address{record.U32(), record.U16()}
		if record.Err() != nil {
			return record.Err()
		}
		p.records = symbols.Bytes(end - symbols.Offset())
		w.procedures[token], all = p, append(all, p)
		waiting[p.address] = append(waiting[p.address], p)
	}
	for subsections.Len() > 0 {
		kind := subsections.U32()
		body := subsections.Sub(uint64(subsections.U32()))
		subsections.Align(4)
		switch kind {
		case subsectionChecksums:
			for _, p := range all {
				p.checksums = body.Rest()
			}
		case subsectionLines:
			at := address{body.U32(), body.U16()}
			if queue := waiting[at]; len(queue) > 0 {
				queue[0].lines, waiting[at] = body.Rest(), queue[1:]
			}
		}
	}
	return cmp.Or(symbols.Err(), subsections.Err())
}

func (w *windowsPDB) remap(method metadata.Token) metadata.Token {
	if cell, ok := binread.Slice(w.rowRemap, 4*uint64(method.Row()), 4); ok {
		return metadata.MethodDef.Token(binary.LittleEndian.Uint32(cell))
	}
	return method
}

// SequencePoints implements [Symbols].
func (w *windowsPDB) SequencePoints(method metadata.Token) ([]metadata.SequencePoint, error) {
	p := w.procedure(method)
	if p == nil || p.lines == nil {
		return nil, w.fault // it may have been in a module that was lost
	}
	const hasColumns = 1
	in := binread.New("line table", p.lines)
	flags := in.U16()
	in.Skip(4)
	var points []metadata.SequencePoint
	for in.Len() > 0 {
		entry := binread.At("file table", p.checksums, uint64(in.U32()))
		name := binread.StringAt(w.names, uint64(entry.U32()))
		if name == nil || entry.Err() != nil {
			in.Failf("a block of lines names no file")
		}
		file := string(name) // Visual Basic leaves it empty for the code of "My"
		count := uint64(in.U32())
		in.Skip(4)
		first := len(points)
		for range in.Count(count, 8) {
			offset, span := in.U32(), in.U32()
			line := int(span & 0xffffff)
			points = append(points, metadata.SequencePoint{Offset: offset, File: file, Line: line, EndLine: line + int(span>>24&0x7f)})
		}
		for i := first; i < len(points) && flags&hasColumns != 0; i++ {
			points[i].Column, points[i].EndColumn = int(in.U16()), int(in.U16())
		}
	}
	if in.Err() != nil {
		return nil, fmt.Errorf("method %v: %w", method, in.Err())
	}
	slices.SortStableFunc(points, func(a, b metadata.SequencePoint) int { return cmp.Compare(a.Offset, b.Offset) })
	return points, nil
}

// Locals implements [Symbols].
func (w *windowsPDB) Locals(method metadata.Token) []metadata.Local {
	p := w.procedure(method)
	if p == nil {
		return nil
	}
	var locals []metadata.Local
	scopes := []metadata.Local{{End: p.size}}
	for in := binread.New("symbols", p.records); in.Len() > 0 && len(scopes) > 0; {
		switch kind, record := nextRecord(&in); kind {
		case symBlock:
			record.Skip(8)
			size, start := record.U32(), record.U32()-p.address.offset
			scopes = append(scopes, metadata.Local{Start: start, End: start + size})
		case symEnd:
			scopes = scopes[:len(scopes)-1]
		case symManagedSlot:
			local := scopes[len(scopes)-1]
			local.Index = int(record.U32())
			record.Skip(12)
			if local.Name = record.CString(); record.Err() == nil {
				locals = append(locals, local)
			}
		}
	}
	return locals
}

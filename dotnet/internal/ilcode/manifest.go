package ilcode

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/pdb"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/pe"
)

// listData adds what belongs to neither a method nor a type.
func (a *assembly) listData(s *code.Source) {
	add := func(present bool, name string, load func(*loader) error) {
		if present {
			s.Symbols, a.data = append(s.Symbols, code.Symbol{Name: name, Datum: true}), append(a.data, load)
		}
	}
	add(true, "(assembly)", (*loader).loadAssembly)
	add(true, orderName, (*loader).loadOrder)
	s.Symbols[len(s.Symbols)-1].Since = code.Version2
	add(true, "(image)", (*loader).loadImage)
	add(a.Rows(metadata.AssemblyRef)+a.Rows(metadata.File) > 0, "(references)", (*loader).loadReferences)
	add(a.Rows(metadata.ExportedType) > 0, "(forwarded types)", (*loader).loadForwarders)
	add(a.image.Directories[pe.ResourceDirectory].RVA != 0, "(Win32 resources)", (*loader).loadWin32Resources)
	add(a.compiled != nil, "(ReadyToRun)", (*loader).loadCompiledHeader)
	add(a.compiled == nil, "(other bytes)", (*loader).loadOtherBytes)
	for row := range a.Rows(metadata.ManifestResource) {
		t := metadata.ManifestResource.Token(row + 1)
		add(true, "(resource "+a.Name(t)+")", func(l *loader) error { return l.loadResource(t) })
	}
}

// rowText writes the cells of a row that holds only numbers, text and bytes.
func (l *loader) rowText(t metadata.Token) string {
	var cells []string
	for _, c := range t.Table().Columns() {
		var value string
		switch c.Content() {
		case metadata.ContentUint:
			value = fmt.Sprint(l.Uint(c, t.Row()))
		case metadata.ContentString:
			value = l.String(c, t.Row())
		case metadata.ContentBlob:
			value = fmt.Sprintf("%x", l.Blob(c, t.Row()))
		default:
		}
		if value != "" && value != "0" && c.Name() != "Name" {
			cells = append(cells, c.Name()+"="+value)
		}
	}
	return strings.Join(cells, " ")
}

func (l *loader) addRows(kind string, table metadata.Table) {
	first := len(l.f.Facts)
	for row := range l.Rows(table) {
		t := table.Token(row + 1)
		l.addFact(kind+" "+l.Name(t), l.rowText(t))
		l.addDetails(kind, t)
	}
	l.sortFacts(first)
}

func (l *loader) loadAssembly() error {
	l.addRows("assembly", metadata.Assembly)
	l.addRows("module", metadata.Module)
	l.addFact("metadata version", l.Version)
	if l.want.Has(code.Boundaries) {
		if _, err := l.findSymbols(); err != nil && !errors.Is(err, pdb.ErrNone) {
			l.f.AddFact(code.Boundaries, "the PDB was not used", err.Error())
		}
	}
	switch entry := l.header.EntryPoint; {
	case l.header.Flags&pe.NativeEntryPoint != 0:
		l.addFact("native entry point", fmt.Sprintf("%#x", entry))
	case entry != 0:
		l.addFact("entry point", l.describe(metadata.Token(entry)))
	}
	return nil
}

func (l *loader) loadReferences() error {
	l.addRows("assembly", metadata.AssemblyRef)
	l.addRows("file", metadata.File)
	return nil
}

func (l *loader) loadForwarders() error {
	for row := range l.Rows(metadata.ExportedType) {
		t := metadata.ExportedType.Token(row + 1)
		name, where := string(l.printer.AppendName(nil, t)), ""
		if l.Parent(t).IsNil() {
			where = l.scopeName(l.Ref(metadata.ExportedTypeImplementation, row+1))
		}
		l.addFact(name, factName(where, l.flags(&typeFlags, l.Uint(metadata.ExportedTypeFlags, row+1))))
		l.addDetails(name, t)
	}
	l.sortFacts(0)
	return nil
}

// loadImage keeps what the headers say of behaviour, and not of layout.
func (l *loader) loadImage() error {
	hex := func(name string, value uint64) { l.addFact(name, fmt.Sprintf("%#x", value)) }
	hex("machine", uint64(l.image.Machine))
	hex("characteristics", uint64(l.image.Characteristics))
	hex("CLI flags", uint64(l.header.Flags))
	l.addFact("CLI version", fmt.Sprint(l.header.RuntimeMajor, ".", l.header.RuntimeMinor))

	in := binread.At("PE optional header", l.image.OptionalHeader, 40)
	for _, name := range []string{"system version", "image version", "subsystem version"} {
		l.addFact(name, fmt.Sprint(in.U16(), ".", in.U16()))
	}
	in.Seek(68)
	hex("subsystem", uint64(in.U16()))
	hex("DLL characteristics", uint64(in.U16()))
	size := 4
	if l.image.Is64 {
		size = 8
	}
	for _, name := range []string{"stack reserve", "stack commit", "heap reserve", "heap commit"} {
		hex(name, in.Uint(size))
	}
	for _, s := range l.image.Sections {
		hex("section "+s.Name, uint64(s.Characteristics))
	}
	if l.header.Flags&(pe.ILOnly|pe.ILLibrary) == 0 { // native code gives addresses a meaning
		hex("entry point", uint64(l.image.EntryPoint))
		l.addFact("directories", fmt.Sprintf("%x %x", l.image.Directories, l.header.VTableFixups))
	}
	return in.Err()
}

func (l *loader) loadResource(t metadata.Token) error {
	l.addFlags("flags", &otherFlags, l.Uint(metadata.ManifestResourceFlags, t.Row()))
	l.addDetails("", t)
	offset := l.Uint(metadata.ManifestResourceOffset, t.Row())
	if elsewhere := l.Ref(metadata.ManifestResourceImplementation, t.Row()); !elsewhere.IsNil() {
		l.addFact("in", fmt.Sprintf("%s at %#x", l.Name(elsewhere), offset))
		return nil
	}
	all, err := l.image.Bytes(l.header.Resources)
	if err != nil {
		return err
	}
	in := binread.At("resources", all, uint64(offset))
	l.f.AddBlock("", 0, in.Bytes(uint64(in.U32())))
	return in.Err()
}

// loadWin32Resources walks the tree of type, name and language.
func (l *loader) loadWin32Resources() error {
	tree, err := l.image.From(l.image.Directories[pe.ResourceDirectory].RVA)
	if err != nil {
		return err
	}
	budget := len(tree) / 8 // more entries than this means that directories are shared
	return l.addWin32Directory(tree, 0, "resource", &budget)
}

func (l *loader) addWin32Directory(tree []byte, offset uint32, path string, budget *int) error {
	const indirect, levels = 1 << 31, 3
	in := binread.At("Win32 resources", tree, uint64(offset)+12)
	for range in.Count(uint64(in.U16())+uint64(in.U16()), 8) {
		id, child := in.U32(), in.U32()
		name := fmt.Sprint(path, "\t", id)
		if id&indirect != 0 {
			text := binread.At("Win32 resource name", tree, uint64(id&^indirect))
			name = fmt.Sprintf("%s\t%q", path, appendUTF16(nil, text.Bytes(2*uint64(text.U16()))))
		}
		if *budget--; *budget < 0 || strings.Count(name, "\t") > levels {
			in.Failf("the tree has a cycle")
			break
		}
		if child&indirect != 0 {
			if err := l.addWin32Directory(tree, child&^indirect, name, budget); err != nil {
				return err
			}
			continue
		}
		entry := binread.At("Win32 resource", tree, uint64(child))
		data, err := l.image.Bytes(pe.ReadRange(&entry))
		if err != nil {
			return err
		}
		name = strings.ReplaceAll(name, "\t", " ")
		l.addFact(name, fmt.Sprint("code page ", entry.U32()))
		l.f.AddBlock(name, 0, data)
		if entry.Err() != nil {
			return entry.Err()
		}
	}
	return in.Err()
}

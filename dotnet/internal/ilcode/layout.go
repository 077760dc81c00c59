package ilcode

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/format/pe"
)

// knownRanges returns the parts of an image that are described elsewhere, or are
// on the list of what is ignored, other than method bodies.
func (a *assembly) knownRanges() []pe.Range {
	dirs := &a.image.Directories
	known := []pe.Range{
		{RVA: dirs[pe.CLIDirectory].RVA, Size: pe.CLIHeaderSize}, a.header.Metadata, a.header.Resources, a.header.StrongName,
		dirs[pe.ResourceDirectory], dirs[pe.DebugDirectory],
	}
	entries, _ := a.image.DebugEntries()
	for _, e := range entries {
		known = append(known, e.Data)
	}
	for row := range a.Rows(metadata.FieldRVA) {
		at, _ := a.fieldData(a.Ref(metadata.FieldRVAField, row+1))
		known = append(known, at)
	}
	if a.header.Flags&pe.ILOnly != 0 {
		// The stub that let old versions of Windows start the runtime: one import,
		// one jump through it, and that jump's relocation.
		const jumpSize, stubLimit = 6, 0x100
		imports, entry := dirs[pe.ImportDirectory], a.image.EntryPoint
		if entry-imports.RVA < stubLimit {
			imports.Size = entry - imports.RVA
		}
		known = append(known, imports, pe.Range{RVA: entry, Size: jumpSize}, dirs[pe.AddressDirectory], dirs[pe.RelocationDirectory])
	}
	return known
}

// loadOtherBytes holds whatever else is loaded and is not padding: the native
// code of a mixed-mode image, or machine code that sonde cannot take apart.
func (l *loader) loadOtherBytes() error {
	known := l.knownRanges()
	for row := range l.Rows(metadata.MethodDef) {
		t := metadata.MethodDef.Token(row + 1)
		body, _ := l.body(l.Reader, t)
		known = append(known, pe.Range{RVA: l.BodyAddress(t), Size: uint32(body.Size)})
	}
	slices.SortFunc(known, func(a, b pe.Range) int { return cmp.Compare(a.RVA, b.RVA) })
	for _, s := range l.image.Sections {
		data, err := l.image.From(s.RVA)
		if err != nil && s.Size > 0 {
			return err
		}
		next, end := uint64(0), uint64(len(data)) // offsets into the section
		for _, r := range known {
			if start := uint64(r.RVA) - uint64(s.RVA); start < end && r.Size > 0 {
				l.addOtherBytes(s, next, data[min(next, start):start])
				next = max(next, start+uint64(r.Size))
			}
		}
		l.addOtherBytes(s, next, data[min(next, end):])
	}
	return nil
}

func (l *loader) addOtherBytes(s pe.Section, offset uint64, data []byte) {
	if len(bytes.TrimRight(data, "\x00")) > 0 {
		l.f.AddBlock(s.Name, uint64(s.RVA)+offset, data)
	}
}

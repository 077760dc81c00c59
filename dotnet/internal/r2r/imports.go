package r2r

import (
	"encoding/binary"
	"fmt"

	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/pe"
)

// An ImportSection is an array of slots that the runtime fills in: with the
// address of a method or helper, the handle of a type or string.
type ImportSection struct {
	pe.Range
	Flags      uint16
	Kind       uint8
	SlotSize   uint32
	Signatures uint32 // an array with the RVA of each slot's signature

	signatures []byte
}

// Eager flags a section whose slots are filled when the image is loaded.
const Eager = 0x1

// Slots returns the number of slots.
func (s *ImportSection) Slots() uint32 { return s.Size / s.SlotSize }

func (m *Image) readImportSections() error {
	data, err := m.File.Bytes(m.Sections[ImportSections])
	in := binread.New("import sections", data)
	m.Imports = make([]ImportSection, len(data)/20)
	for i := 0; i < len(m.Imports) && err == nil; i++ {
		s := ImportSection{
			Range: pe.ReadRange(&in), Flags: in.U16(), Kind: in.U8(), SlotSize: uint32(in.U8()),
			Signatures: in.U32(),
		}
		in.Skip(4) // the maps of each call's references
		if s.SlotSize < 4 {
			s.SlotSize = m.pointerSize()
		}
		if s.Signatures == 0 { // nothing says what its slots stand for
			s.Size = 0
		}
		s.signatures, err = m.File.Bytes(pe.Range{RVA: s.Signatures, Size: 4 * s.Slots()})
		m.Imports[i] = s
	}
	if err != nil {
		return fmt.Errorf("import sections: %w", err)
	}
	return nil
}

// SlotAt returns the import slot that starts at rva.
func (m *Image) SlotAt(rva uint32) (codeinfo.Fixup, bool) {
	for i := range m.Imports {
		if s := &m.Imports[i]; s.Contains(rva) {
			slot := (rva - s.RVA) / s.SlotSize
			return codeinfo.Fixup{Section: uint32(i), Slot: slot}, slot*s.SlotSize == rva-s.RVA && slot < s.Slots()
		}
	}
	return codeinfo.Fixup{}, false
}

// SlotSignature returns the RVA of the signature that says what a slot stands
// for; see [Decoder.AppendFixup].
func (m *Image) SlotSignature(f codeinfo.Fixup) (uint32, bool) {
	if uint64(f.Section) >= uint64(len(m.Imports)) || f.Slot >= m.Imports[f.Section].Slots() {
		return 0, false
	}
	return binary.LittleEndian.Uint32(m.Imports[f.Section].signatures[4*f.Slot:]), true
}

// ModuleName says whose metadata a module index in a signature means: the
// image's own for zero, that of the [ManifestMetadata] section, or else that of
// the assembly with the name returned.
func (m *Image) ModuleName(index uint32, own, manifest *metadata.Reader) (r *metadata.Reader, assembly string) {
	references := own.Rows(metadata.AssemblyRef)
	switch {
	case index == 0:
		return own, ""
	case index <= references:
		return nil, own.String(metadata.AssemblyRefName, index)
	case manifest == nil:
		return nil, ""
	}
	index -= references
	if m.Major > 6 || m.Major == 6 && m.Minor >= 3 { // the manifest itself became the first
		if index--; index == 0 {
			return manifest, ""
		}
	}
	return nil, manifest.String(metadata.AssemblyRefName, index)
}

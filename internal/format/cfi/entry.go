package cfi

import (
	"cmp"

	"github.com/sonde-tools/sonde/internal/binread"
)

// A CIE is what many FDEs share.
type CIE struct {
	// ReturnAddress is the column that holds the return address.
	ReturnAddress uint16
	// Signal marks a signal frame, whose caller's PC is exact.
	Signal bool
	// KeyB says that return addresses are signed with arm64's B key.
	KeyB bool
	// Personality is the address of the personality routine, or if
	// PersonalityIndirect that of a pointer to it.
	Personality         uint64
	PersonalityIndirect bool

	codeAlign                 uint64
	dataAlign                 int64
	fdeEncoding, lsdaEncoding byte
	augmented                 bool
	program                   binread.Reader
}

// An FDE describes the frames of one stretch of code.
type FDE struct {
	CIE        *CIE
	Start, End uint64
	// LSDA is the address of the language's exception table, or 0.
	LSDA uint64
	// Offset and Size place the whole entry in its section.
	Offset, Size uint64

	program     binread.Reader
	programBase uint64 // the address of the program's offset 0
}

// The pointer encodings, DW_EH_PE_*.
const (
	encodingSigned4      = 0x0b
	encodingPCRelative   = 0x10
	encodingDataRelative = 0x30
	// EncodingIndirect is the bit that says that the pointer leads to the real one.
	EncodingIndirect = 0x80
	// EncodingOmit says that there is no pointer.
	EncodingOmit = 0xff
)

// Pointer reads a pointer in a DW_EH_PE encoding, from a reader whose offset 0
// is at the address base. It does not follow an indirect one. A stored 0 stays 0.
func Pointer(r *binread.Reader, encoding byte, base uint64) (pointer uint64) {
	if encoding == EncodingOmit {
		return 0
	}
	here := base + r.Offset()
	switch format := encoding & 0x0f; format {
	case 0x0:
		pointer = r.U64()
	case 0x1:
		pointer = r.ULEB()
	case 0x9:
		pointer = uint64(r.SLEB())
	case 0x2, 0x3, 0x4:
		pointer = r.Uint(1 << (format - 1))
	case 0xa, 0xb, 0xc:
		pointer = uint64(r.Int(1 << (format - 9)))
	default:
		r.Failf("unknown pointer encoding %#x", encoding)
	}
	switch relative := encoding & 0x70; {
	case relative == 0 || pointer == 0:
	case relative == encodingPCRelative:
		pointer += here
	default:
		r.Failf("unsupported pointer encoding %#x", encoding)
	}
	return pointer
}

// An entry is a CIE or FDE, read as far as the field that tells them apart.
type entry struct {
	body         binread.Reader
	offset, size uint64
	bodyOffset   uint64
	isCIE        bool
	cieOffset    uint64 // of an FDE
}

func (t *Table) entry(r *binread.Reader) (e entry) {
	e.offset = r.Offset()
	length, idSize := uint64(r.U32()), 4
	if length == 0xffffffff {
		if length = r.U64(); t.debug {
			idSize = 8
		}
	}
	e.bodyOffset = r.Offset()
	e.body = r.Sub(length)
	if length == 0 {
		return e
	}
	e.size = r.Offset() - e.offset
	id := e.body.Int(idSize)
	if e.isCIE, e.cieOffset = id == 0, e.bodyOffset-uint64(id); t.debug {
		e.isCIE, e.cieOffset = id == -1, uint64(id)
	}
	return e
}

// next reads one entry, and reports whether it is an FDE.
func (t *Table) next(r *binread.Reader) (fde FDE, ok bool, err error) {
	e := t.entry(r)
	if e.isCIE || e.size == 0 || e.body.Err() != nil {
		return fde, false, e.body.Err()
	}
	cie, err := t.cie(e.cieOffset)
	if err != nil {
		return fde, false, err
	}
	body, base := &e.body, t.addr+e.bodyOffset
	fde = FDE{CIE: cie, Offset: e.offset, Size: e.size, programBase: base}
	fde.Start = Pointer(body, cie.fdeEncoding, base)
	fde.End = fde.Start + Pointer(body, cie.fdeEncoding&0x0f, 0)
	if cie.augmented {
		size := body.ULEB()
		start := body.Offset()
		if augmentation := body.Sub(size); cie.lsdaEncoding != EncodingOmit && size > 0 {
			fde.LSDA = Pointer(&augmentation, cie.lsdaEncoding, base+start)
			err = augmentation.Err()
		}
	}
	fde.program = *body
	return fde, true, cmp.Or(body.Err(), err)
}

func (t *Table) cie(offset uint64) (*CIE, error) {
	if cie, ok := t.cies.Load(offset); ok {
		return cie.(*CIE), nil
	}
	section := binread.At(t.name, t.data, offset)
	e := t.entry(&section)
	r := &e.body
	cie := &CIE{lsdaEncoding: EncodingOmit}
	version, augmentation := r.U8(), r.CString()
	if !e.isCIE || version != 1 && version != 3 && version != 4 {
		r.Failf("expected a CIE of version 1, 3 or 4")
	}
	if version == 4 && r.U16() != 8 {
		r.Failf("expected 8-byte addresses and no segments")
	}
	cie.codeAlign, cie.dataAlign = r.ULEB(), r.SLEB()
	if version == 1 {
		cie.ReturnAddress = uint16(r.U8())
	} else {
		cie.ReturnAddress = column(r)
	}
	var programStart uint64
	for i, letter := range augmentation {
		switch {
		case letter == 'z' && i == 0:
			programStart = r.ULEB()
			cie.augmented, programStart = true, programStart+r.Offset()
		case letter == 'L':
			cie.lsdaEncoding = r.U8()
		case letter == 'R':
			cie.fdeEncoding = r.U8()
		case letter == 'P':
			encoding := r.U8()
			cie.PersonalityIndirect = encoding&EncodingIndirect != 0
			cie.Personality = Pointer(r, encoding, t.addr+e.bodyOffset)
		case letter == 'S':
			cie.Signal = true
		case letter == 'B':
			cie.KeyB = true
		case letter == 'G': // tagged stack memory, which changes no rule
		default:
			r.Failf("unknown CIE augmentation %q", augmentation)
		}
	}
	if cie.augmented {
		r.Seek(programStart)
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	cie.program = *r
	stored, _ := t.cies.LoadOrStore(offset, cie)
	return stored.(*CIE), nil
}

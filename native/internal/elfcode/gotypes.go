package elfcode

import (
	"encoding/binary"
	"unicode/utf8"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/binread"
)

// Go's type descriptors have no symbols, and refer to names, types and methods
// by 32-bit offsets that no relocation shows. The layouts are those of
// internal/abi/type.go.
const (
	typeHeaderSize = 48
	typeFlagsAt    = 20
	typeEqualAt    = 24
	typeMaskAt     = 32
	typeNameAt     = 40
	typePointerAt  = 44

	typeHasMethods = 1 << 0
	typeExtraStar  = 1 << 1

	nameHasTag     = 1 << 1
	nameHasPackage = 1 << 2
)

// The kinds that have more than the header.
const (
	goArray = 17 + iota
	goChan
	goFunc
	goInterface
	goMap
	goPointer
	goSlice
	_
	goStruct
	goLastKind
)

// A typeFinder gathers the names and offsets of a program's types.
type typeFinder struct {
	*file
	offsets   []pointer
	seenNames map[uint64]bool
}

// findGoTypes names each type descriptor, and returns its offsets as pointers.
func (f *file) findGoTypes() []pointer {
	r := f.regionAt(f.golang.types.start)
	if r == nil || r.class != classReadOnly {
		return nil
	}
	t := typeFinder{file: f, seenNames: map[uint64]bool{}}
	f.golang.types.end = min(f.golang.types.end, r.end)
	for address, end := alignUp(f.golang.types.start, 8), f.golang.types.end; address+typeHeaderSize <= end; {
		address += max(8, alignUp(t.readType(address, r.bytes(span{address, end})), 8))
	}
	return t.offsets
}

// readType returns the size of the descriptor that starts b, or zero if none does.
func (t *typeFinder) readType(address uint64, b []byte) uint64 {
	le := binary.LittleEndian
	flags, align, fieldAlign, kind := b[typeFlagsAt], b[typeFlagsAt+1], b[typeFlagsAt+2], b[typeFlagsAt+3]&0x1f
	if align != fieldAlign || align == 0 || align > 8 || align&(align-1) != 0 || kind == 0 || kind > goLastKind || le.Uint64(b[8:]) > le.Uint64(b) {
		return 0
	}
	for _, field := range [2]uint64{typeEqualAt, typeMaskAt} {
		if to := t.pointerOrWord(address + field); to != 0 && t.regionAt(to) == nil {
			return 0
		}
	}
	text, _ := t.goName(t.golang.types.start + uint64(le.Uint32(b[typeNameAt:])))
	if text == "" || flags&typeExtraStar != 0 && text[0] != '*' {
		return 0
	}
	if flags&typeExtraStar != 0 {
		text = text[1:]
	}

	first := len(t.offsets)
	t.nameOffset(address + typeNameAt)
	t.offset(address+typePointerAt, t.golang.types.start)
	size, trailing := t.readKind(address, kind, b)
	var scope string
	if flags&typeHasMethods != 0 {
		r := binread.At("", b, size)
		scope, _ = t.goName(t.golang.types.start + uint64(r.U32()))
		count := uint64(r.U16())
		r.Skip(2)
		methods := size + uint64(r.U32())
		t.nameOffset(address + size)
		if size += 16; count > 0 && methods+16*count <= uint64(len(b)) {
			trailing = max(trailing, methods+16*count-min(size, methods))
			for method := address + methods; count > 0; count, method = count-1, method+16 {
				t.nameOffset(method)
				t.offset(method+4, t.golang.types.start)
				t.offset(method+8, t.golang.textBase)
				t.offset(method+12, t.golang.textBase)
			}
		}
	}
	if size += trailing; size > uint64(len(b)) {
		t.offsets = t.offsets[:first]
		return 0
	}
	t.addScalars(span{address, address + typeEqualAt})
	t.addMask(t.pointerOrWord(address+typeMaskAt), le.Uint64(b[8:]))
	t.names = append(t.names, name{text: "type:" + text, scope: scope, address: address, size: size})
	return size
}

// readKind returns the size of a descriptor's fixed part, and of the list that
// comes after its methods' header.
func (t *typeFinder) readKind(address uint64, kind byte, b []byte) (size, trailing uint64) {
	r := binread.At("", b, typeHeaderSize)
	switch kind {
	case goArray:
		t.addScalars(span{address + typeHeaderSize + 16, address + typeHeaderSize + 24}) // its length
		return typeHeaderSize + 24, 0
	case goChan:
		return typeHeaderSize + 16, 0
	case goPointer, goSlice:
		return typeHeaderSize + 8, 0
	case goFunc:
		const variadic = 1 << 15
		return typeHeaderSize + 8, 8 * (uint64(r.U16()) + uint64(r.U16()&^variadic))
	case goMap:
		if t.golang.hasTypeSection {
			return typeHeaderSize + 88, 0
		}
		// Since Go 1.24 the size of a group follows the hash function, and more fields.
		if t.word(address+typeHeaderSize+32) == t.word(t.pointerOrWord(address+typeHeaderSize+16)) {
			return typeHeaderSize + 64, 0
		}
		return typeHeaderSize + 40, 0
	case goInterface, goStruct:
		t.addName(t.pointerOrWord(address + typeHeaderSize))
		r.Skip(16)
		list, count := t.pointerOrWord(address+typeHeaderSize+8), uint64(r.Count(r.U64(), 8))
		if kind == goStruct {
			for i := range count {
				t.addName(t.pointerOrWord(list + 24*i))
			}
			return typeHeaderSize + 32, 24 * count
		}
		for i := uint64(0); i < count && list-address < uint64(len(b))-8*count; i++ {
			t.nameOffset(list + 8*i)
			t.offset(list+8*i+4, t.golang.types.start)
		}
		return typeHeaderSize + 32, 8 * count
	}
	return typeHeaderSize, 0
}

// offset makes a pointer of a 32-bit offset from base. Zero is none, and -1 is
// what the linker found to be unreachable.
func (t *typeFinder) offset(place, base uint64) (uint64, bool) {
	b := t.from(place)
	if len(b) < 4 {
		return 0, false
	}
	offset := int32(binary.LittleEndian.Uint32(b))
	if offset <= 0 {
		return 0, false
	}
	t.offsets = append(t.offsets, pointer{place: place, to: location{base: base + uint64(offset), form: anchored}, kind: code.Token, width: 4})
	return base + uint64(offset), true
}

func (t *typeFinder) nameOffset(place uint64) {
	if address, ok := t.offset(place, t.golang.types.start); ok {
		t.addName(address)
	}
}

// addName notes that a name may end with the offset of its package's.
func (t *typeFinder) addName(address uint64) {
	if _, size := t.goName(address); size > 0 && !t.seenNames[address] {
		if t.seenNames[address] = true; t.from(address)[0]&nameHasPackage != 0 {
			t.nameOffset(address + size)
		}
	}
}

// goName decodes an abi.Name, and returns its size up to its package's offset.
func (f *file) goName(address uint64) (text string, size uint64) {
	if !f.golang.types.has(address) {
		return "", 0
	}
	r := binread.New("", f.from(address))
	flags, b := r.U8(), r.Bytes(r.ULEB())
	if flags&nameHasTag != 0 {
		r.Skip(r.ULEB())
	}
	const allFlags, longest = 0x0f, 1 << 16
	if r.Err() != nil || flags&^allFlags != 0 || len(b) > longest || !isText(b) || !utf8.Valid(b) {
		return "", 0
	}
	return string(b), r.Offset()
}

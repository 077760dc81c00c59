package metadata

import (
	"cmp"

	"github.com/sonde-tools/sonde/dotnet/internal/compressed"
	"github.com/sonde-tools/sonde/internal/binread"
)

// A signatureDecoder keeps its own position, so that reading a byte is inlined:
// decoding signatures is most of what resolving references costs.
type signatureDecoder struct {
	r    *Reader
	blob []byte
	pos  int // past the end after any fault
	out  Signature
	err  error
}

func (d *signatureDecoder) ok() bool { return d.pos <= len(d.blob) }

func (d *signatureDecoder) reader() binread.Reader {
	in := binread.New("signature", d.blob)
	in.Skip(uint64(min(d.pos, len(d.blob))))
	if !d.ok() {
		in.U8() // which words the fault
	}
	return in
}

func (d *signatureDecoder) failf(format string, args ...any) {
	if d.err == nil {
		in := d.reader()
		in.Failf(format, args...)
		d.err = in.Err()
	}
	d.pos = len(d.blob) + 1
}

func (d *signatureDecoder) u8() uint8 {
	if d.pos++; d.ok() {
		return d.blob[d.pos-1]
	}
	return 0
}

func (d *signatureDecoder) uint() uint32 {
	if d.pos < len(d.blob) && d.blob[d.pos] < 0x80 {
		return uint32(d.u8())
	}
	if d.pos+1 < len(d.blob) && d.blob[d.pos] < 0xc0 { // as most tokens are
		return uint32(d.u8())&0x3f<<8 | uint32(d.u8())
	}
	in := d.reader()
	n := compressed.Uint(&in)
	d.resume(&in)
	return n
}

func (d *signatureDecoder) int() int32 {
	in := d.reader()
	n := compressed.Int(&in)
	d.resume(&in)
	return n
}

// resume goes on from where a copy of the position has got to.
func (d *signatureDecoder) resume(in *binread.Reader) {
	if d.pos = int(in.Offset()); in.Err() != nil {
		d.pos, d.err = len(d.blob)+1, cmp.Or(d.err, in.Err())
	}
}

// member reads a signature that starts with a calling convention.
func (d *signatureDecoder) member(depth int) {
	at := len(d.out)
	root := Element{Convention: Convention(d.u8())}
	d.out = append(d.out, root)
	parts := uint32(1)
	switch kind := root.Convention & ConventionMask; {
	case kind == fieldKind:
		root.Type = FieldSig
	case kind == localsKind:
		root.Type, parts = LocalsSig, d.uint()
	case kind == instanceKind:
		root.Type, parts = InstanceSig, d.uint()
	case kind == propertyKind:
		root.Type, parts = PropertySig, d.uint()+1
	case kind > instanceKind+1:
		d.failf("%#x is no calling convention", root.Convention)
	default:
		if root.Convention&Generic != 0 {
			root.Value = d.uint()
		}
		root.Type, parts = MethodSig, d.uint()+1
	}
	d.types(parts, depth+1)
	root.Size = uint32(len(d.out) - at)
	d.out[at] = root
}

func (d *signatureDecoder) types(count uint32, depth int) {
	for ; count > 0 && d.ok(); count-- {
		d.typ(depth)
	}
}

func (d *signatureDecoder) typ(depth int) {
	if depth > MaxDepth {
		d.failf("it nests more than %d deep", MaxDepth)
		return
	}
	at := len(d.out)
	e := Element{Type: ElementType(d.u8()), Size: 1}
	if d.out = append(d.out, e); e.Type.Keyword() != "" {
		return
	}
	switch e.Type {
	case Class, ValueType:
		e.Value = d.token()
	case Var, MVar:
		e.Value = d.uint()
	case ModReq, ModOpt:
		e.Value = d.token()
		d.typ(depth + 1)
	case Ptr, ByRef, SZArray, Pinned, Sentinel:
		d.typ(depth + 1)
	case GenericInst:
		d.typ(depth + 1)
		d.types(d.uint(), depth+1)
	case FnPtr:
		d.member(depth + 1)
	case Array:
		d.typ(depth + 1)
		e.Value = d.shape()
	default:
		d.failf("%#x is no element type", e.Type)
	}
	d.out[at].Value, d.out[at].Size = e.Value, uint32(len(d.out)-at)
}

// maxRank is far beyond the 32 dimensions that the runtime loads.
const maxRank = 256

// shape reads an ArrayShape (II.23.2.13) and returns its rank.
func (d *signatureDecoder) shape() uint32 {
	rank := d.uint()
	if rank > maxRank {
		d.failf("an array cannot have %d dimensions", rank)
	}
	for n := d.uint(); n > 0 && d.ok(); n-- {
		d.out = append(d.out, Element{Type: ArraySize, Value: d.uint(), Size: 1})
	}
	for n := d.uint(); n > 0 && d.ok(); n-- {
		d.out = append(d.out, Element{Type: ArrayLowerBound, Value: uint32(d.int()), Size: 1})
	}
	return rank
}

// token reads a TypeDefOrRefOrSpecEncoded (II.23.2.8).
func (d *signatureDecoder) token() uint32 {
	value := d.uint()
	tables := codedIndexes[typeDefOrRef].tables
	tag, row := int(value&3), value>>2
	if tag >= len(tables) || row-1 >= d.r.Rows(tables[tag]) {
		d.failf("%#x names no type", value)
		return 0
	}
	return uint32(tables[tag].Token(row))
}

package elfcode

import (
	"encoding/binary"

	"github.com/sonde-tools/sonde/code"
)

// The survey keeps the sites that it finds, so that no code is scanned twice and
// loading agrees with it. A large library has millions, so they are packed: a
// count, and for each site a tag, two distances, and only the fields that it uses.
const (
	tagUse      = 1<<3 - 1
	tagUsed     = 1 << 3 // size, element, hints and length follow
	tagUncommon = 1 << 4 // all other fields follow
)

// A siteList says where the sites of one part are kept.
type siteList struct{ chunk, offset uint32 }

// commonField is what most sites of an architecture are: an ordinary call.
func (f *file) commonField() site {
	if f.arch == code.ARM64 {
		return site{width: 4, mask: 0x03ffffff}
	}
	return site{width: 4}
}

func (f *file) packSites(b []byte, sites []site, start uint64, jumpsIndirectly bool) []byte {
	count := uint64(len(sites)) << 1
	if jumpsIndirectly {
		count |= 1
	}
	b = binary.AppendUvarint(b, count)
	common, offset := f.commonField(), uint32(0)
	for i := range sites {
		s := &sites[i]
		tag := byte(s.use)
		if s.size != 0 || s.hints != 0 || s.length != 0 || s.element != untyped {
			tag |= tagUsed
		}
		if s.kind != common.kind || s.width != common.width || s.mask != common.mask || s.reach != 0 || s.to.form != bare || s.to.addend != 0 {
			tag |= tagUncommon
		}
		b = binary.AppendUvarint(append(b, tag), uint64(s.offset-offset))
		b, offset = binary.AppendVarint(b, int64(s.to.base-start)), s.offset
		if tag&tagUsed != 0 {
			b = binary.AppendUvarint(append(b, s.size, byte(s.element)), uint64(s.hints))
			b = binary.AppendUvarint(b, uint64(s.length))
		}
		if tag&tagUncommon != 0 {
			b = append(b, s.width, byte(s.to.form))
			for _, n := range [...]int64{int64(s.kind), int64(s.mask), int64(s.reach), int64(s.to.addend)} {
				b = binary.AppendVarint(b, n)
			}
		}
	}
	return b
}

// unpackSites appends the sites of a part of a function.
func (f *file) unpackSites(sites []site, part *item) (_ []site, jumpsIndirectly bool) {
	b := f.siteChunks[part.sites.chunk][part.sites.offset:]
	unsigned := func() uint64 {
		n, size := binary.Uvarint(b)
		b = b[size:]
		return n
	}
	signed := func() int64 {
		n := unsigned()
		return int64(n>>1) ^ -int64(n&1)
	}
	count, common, offset := unsigned(), f.commonField(), uint32(0)
	for range count >> 1 {
		s, tag := common, b[0]
		b = b[1:]
		offset += uint32(unsigned())
		s.use, s.offset, s.to.base = use(tag&tagUse), offset, part.start+uint64(signed())
		if tag&tagUsed != 0 {
			s.size, s.element, b = b[0], element(b[1]), b[2:]
			s.hints, s.length = hints(unsigned()), uint16(unsigned())
		}
		if tag&tagUncommon != 0 {
			s.width, s.to.form, b = b[0], form(b[1]), b[2:]
			s.kind, s.mask, s.reach, s.to.addend = code.RefKind(signed()), uint32(signed()), int16(signed()), int32(signed())
		}
		sites = append(sites, s)
	}
	return sites, count&1 != 0
}

package cfi

import "github.com/sonde-tools/sonde/internal/binread"

// LandingPads returns the addresses at which the unwinder may resume the FDE's
// function, from the call-site table at the start of its LSDA. The layout is
// that of gcc's personality routines, which LLVM and Rust share.
func (f *FDE) LandingPads(lsda []byte) ([]uint64, error) {
	r := binread.New("LSDA", lsda)
	base := f.Start
	if encoding := r.U8(); encoding != EncodingOmit {
		base = Pointer(&r, encoding, f.LSDA)
	}
	if r.U8() != EncodingOmit {
		r.ULEB() // where the type table ends
	}
	encoding := r.U8()
	sites := r.Sub(r.ULEB())
	var pads []uint64
	for sites.Len() > 0 && sites.Err() == nil {
		Pointer(&sites, encoding, 0) // start
		Pointer(&sites, encoding, 0) // length
		if pad := Pointer(&sites, encoding, 0); pad != 0 {
			pads = append(pads, base+pad)
		}
		sites.ULEB() // action
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	return pads, sites.Err()
}

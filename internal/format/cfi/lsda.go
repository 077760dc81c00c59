package cfi

import "github.com/sonde-tools/sonde/internal/binread"

// An LSDA is the exception table of one function, as the personality routines
// of gcc, LLVM and Rust read it: call sites, then actions, then types.
type LSDA struct {
	// Whole is a reader at the table's start, which is at Address.
	Whole   binread.Reader
	Address uint64
	// Actions is the offset of the actions. Types count back from TypesEnd, and exception specifications on from it.
	Actions, TypesEnd uint64
	TypeEncoding      byte

	start, end   uint64 // of the function
	padBase      uint64
	siteEncoding byte
	sites        binread.Reader
}

// A CallSite is code that may throw, with where that lands.
type CallSite struct {
	Start, End uint64
	Pad        uint64 // zero if it unwinds further
	Action     uint64 // one more than an offset among the actions; zero for a cleanup
}

// OpenLSDA reads the header of the table in data, which is at address and belongs to the code from start to end.
func OpenLSDA(data []byte, address, start, end uint64) LSDA {
	t := LSDA{Whole: binread.New("an exception table", data), Address: address, start: start, end: end, padBase: start}
	r := t.Whole
	if encoding := r.U8(); encoding != EncodingOmit {
		t.padBase = Pointer(&r, encoding, address)
	}
	if t.TypeEncoding = r.U8(); t.TypeEncoding != EncodingOmit {
		distance := r.ULEB()
		t.TypesEnd = r.Offset() + distance
	}
	t.siteEncoding = r.U8() & 0x0f
	t.sites = r.Sub(r.ULEB())
	t.Actions = r.Offset()
	return t
}

// AppendCallSites appends the call sites, in order.
func (t *LSDA) AppendCallSites(sites []CallSite) ([]CallSite, error) {
	r := t.sites
	for r.Len() > 0 {
		s := CallSite{Start: t.start + Pointer(&r, t.siteEncoding, 0)}
		s.End = s.Start + Pointer(&r, t.siteEncoding, 0)
		if s.Pad = Pointer(&r, t.siteEncoding, 0); s.Pad != 0 {
			s.Pad += t.padBase
		}
		// With a section for each basic block, the table goes on into the next block's header.
		if s.Action = r.ULEB(); s.End > t.end || s.End < s.Start {
			if t.padBase == t.start {
				r.Failf("a call site lies outside its function")
			}
			break
		}
		sites = append(sites, s)
	}
	return sites, r.Err()
}

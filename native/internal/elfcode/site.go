package elfcode

import (
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/cfi"
)

// A site is a field of an instruction, or of data, that holds an address.
type site struct {
	to     location
	offset uint32 // in its block
	mask   uint32
	kind   code.RefKind
	width  uint8
	use    use
	size   uint8 // of an access, if that is known
	hints  hints

	element element // of an access

	// reach is where the code goes from an address that it uses as a base, if
	// that is backward: gcc's section anchors can lie past everything they serve.
	reach int16

	// length is the largest small number passed near a string's address, which may be its length.
	length uint16
}

// A use is what the code does with an address.
type use uint8

const (
	useAddress use = iota // takes it, so that anything near may be reached
	useIndexed            // adds a register to it; the element's size is in size
	useAccess             // loads or stores there, and nowhere else
	useCall
	useJump
	useBranch // jumps if a condition holds
)

func (u use) isFlow() bool { return u >= useCall }

// hints are what the instructions around a site suggest of it.
type hints uint16

const (
	hintNumber   hints = 1 << iota // it may be no address at all
	hintEnd                        // it is only compared with, or counted back from
	hintOffsets                    // it is a table of 32-bit offsets from itself
	hintDispatch                   // it is a table of functions to call
	hintPassed                     // it is passed on or stored, and not itself indexed
	hintModule                     // it asks for the module's thread-local block, not for a variable
	hintRelative                   // a relocation that counts from its own place
	hintCopy                       // a variable that the loader copies from a library
	hintStart                      // it is an entry of a table, or memory is accessed right there: it means no neighbour
	hintGOT                        // it is what the large model counts from
)

// A scanner finds the sites in one function at a time, and keeps its storage
// between them.
type scanner struct {
	*file
	parts []span
	sites [][]site // for each part, by offset

	// jumpsIndirectly says that the function may have a jump table.
	jumpsIndirectly bool
	asksForModule   bool // for its own module's thread-local block
	isGo            bool

	// uncut says that the code may be several functions, so that a call within
	// it is a site too.
	uncut bool

	far     farCode
	tracker tracker
	calls   []cfi.CallSite
}

// start turns to a function, with no sites yet.
func (s *scanner) start(f *file, hot span, cold []span) {
	s.file, s.jumpsIndirectly, s.asksForModule = f, false, false
	s.isGo = f.golang != nil && f.golang.text.has(hot.start)
	s.parts = append(append(s.parts[:0], hot), cold...)
	for len(s.sites) < len(s.parts) {
		s.sites = append(s.sites, nil)
	}
	for i := range s.parts {
		s.sites[i] = s.sites[i][:0]
	}
}

// scan finds the sites of a function. A branch within its own part is not one.
func (s *scanner) scan(f *file, hot span, cold []span) {
	if s.start(f, hot, cold); f.arch == code.ARM64 {
		s.scanARM64()
	} else {
		s.scanAMD64()
	}
	for part := range s.parts {
		s.findEnds(s.sites[part])
	}
}

// findEnds recognises the end of an array that is passed along with its start.
func (s *scanner) findEnds(sites []site) {
	const nearby = 8
	takes := func(found *site) bool { return found.use == useAddress && found.to.form == bare }
	for i := range sites {
		end := sites[i].to.base
		if !takes(&sites[i]) || sites[i].hints&hintPassed == 0 {
			continue
		}
		for j := max(0, i-nearby); j < min(len(sites), i+nearby); j++ {
			const largest = 1 << 24
			start := sites[j].to.base
			if !takes(&sites[j]) || end-start <= 8 || end-start > largest {
				continue
			}
			if it := s.named.at(start); it == nil || it.kind != kindDatum || it.span != (span{start, end}) {
				continue
			}
			if b := s.from(end); len(b) < 2 || !isText(b[:2]) || s.named.at(end) != nil {
				sites[i].hints |= hintEnd
			}
		}
	}
}

// bytesOf returns the code of one part.
func (s *scanner) bytesOf(part int) []byte { return s.from(s.parts[part].start)[:s.parts[part].size()] }

// locate returns the place in the function that an address is.
func (s *scanner) locate(address uint64) (code.Target, bool) {
	for i, part := range s.parts {
		if part.has(address) {
			return code.At(i, int64(address-part.start)), true
		}
	}
	return code.Target{}, false
}

// locateEnd returns the end of one of the function's parts, where compilers
// put the label of a case that cannot happen.
func (s *scanner) locateEnd(address uint64) (code.Target, bool) {
	for i, part := range s.parts {
		if part.end == address {
			return code.At(i, int64(part.size())), true
		}
	}
	return code.Target{}, false
}

// siteOf makes a site of a pointer in the block that starts at an address.
func siteOf(p *pointer, start uint64) site {
	return site{to: p.to, offset: uint32(p.place - start), kind: p.kind, width: p.width, hints: p.hints}
}

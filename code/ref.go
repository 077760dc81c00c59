package code

import "fmt"

// A Ref says that some bytes of a block stand for a target. Those bytes are not
// compared; the kind and the target are.
type Ref struct {
	Offset uint32 // of the field, from the start of the block
	Width  uint16 // of the field, in bytes
	Kind   RefKind

	// Mask selects the bits that stand for the target, where a four-byte
	// little-endian field also holds others, as an arm64 instruction does.
	// Zero selects the whole field.
	Mask uint32

	Target Target

	// Or lists what else the field may mean, where the bytes cannot tell: the
	// end of one array is the start of the next, and an immediate may be just a
	// number (an [Address]). Two references that share a reading are equal,
	// unless their Targets look like two variables that traded places: that is
	// unknown. So give only the readings for which there is evidence.
	Or []Target
}

// A RefKind is the way in which a field leads to its target. Snapshots store
// these numbers.
type RefKind uint16

// The kinds of reference.
const (
	Relative    RefKind = iota // a distance from the instruction, or from a table's start
	Absolute                   // the address itself
	Indirect                   // a slot that holds the address: a GOT entry, an import cell
	Page                       // the high part of an address that two instructions build
	PageOffset                 // its low part
	ThreadLocal                // an offset in thread-local storage
	Token                      // a metadata token, handle or index
	Patched                    // bytes that a runtime rewrites as it runs; may span instructions
	Bound                      // straight to an export, which no other file can then replace

	// Pair plus a register's number is two instructions that do nothing but put
	// the address in that register, and that a linker may write in several ways.
	Pair RefKind = 0x100

	// Relocation plus a relocation's type number is a field that a linker or
	// loader has yet to fill in.
	Relocation RefKind = 0x1000
)

// A TargetKind says which fields of a [Target] identify it. Snapshots store
// these numbers.
type TargetKind uint8

// The kinds of target.
const (
	// Address is a number that could not be named: Offset. If Name gives the
	// reason ("points into the Java heap"), two numbers that differ make the
	// verdict unknown rather than changed.
	Address TargetKind = iota

	// Local is a place in this function: Offset bytes into Blocks[Index]. It
	// may be the block's end.
	Local

	// Constant is Offset bytes into the function's Constants[Index]. A change
	// in that content counts under [Data], not [Code].
	Constant

	// Defined is Offset bytes from the source's Symbols[Index]. Two are equal
	// when their symbols pair, so a caller is not changed by its callee being
	// renamed, or having no name.
	Defined

	// Named is Offset bytes from whatever Name identifies: an import, a runtime
	// helper, a type or a method by its signature.
	Named
)

// A Target is what a reference means.
type Target struct {
	Kind   TargetKind
	Index  int32
	Offset int64
	Name   string
}

// At returns the [Local] target offset bytes into the given block.
func At(block int, offset int64) Target {
	return Target{Kind: Local, Index: int32(block), Offset: offset}
}

// Name returns the [Named] target of that name.
func Name(name string) Target { return Target{Kind: Named, Name: name} }

// Locate returns the [Local] target for an address in one of f's blocks.
func (f *Function) Locate(address uint64) (Target, bool) {
	for i := range f.Blocks {
		b := &f.Blocks[i]
		if offset := address - b.Address; offset < uint64(len(b.Bytes)) {
			return At(i, int64(offset)), true
		}
	}
	return Target{}, false
}

// check reports the first way in which f breaks the rules of the model, given
// the number of symbols in its source.
func (f *Function) check(symbols int) error {
	for _, blocks := range [2][]Block{f.Blocks, f.Constants} {
		for i := range blocks {
			b := &blocks[i]
			var end uint64
			for j := range b.Refs {
				r := &b.Refs[j]
				if uint64(r.Offset) < end {
					return fmt.Errorf("the reference at offset %#x is out of order or overlaps another", r.Offset)
				}
				end = uint64(r.Offset) + uint64(r.Width)
				if end > uint64(len(b.Bytes)) || r.Mask != 0 && r.Width != 4 {
					return fmt.Errorf("the reference at offset %#x does not fit its block or its mask", r.Offset)
				}
				if !f.has(&r.Target, symbols) || !f.hasAll(r.Or, symbols) {
					return fmt.Errorf("the reference at offset %#x has a target that does not exist", r.Offset)
				}
			}
		}
	}
	for i := range f.Facts {
		fact := &f.Facts[i]
		if fact.Facet > Boundaries {
			return fmt.Errorf("the fact %q has no known facet", fact.Name)
		}
		if !f.hasAll(fact.Targets, symbols) {
			return fmt.Errorf("the fact %q has a target that does not exist", fact.Name)
		}
	}
	return nil
}

func (f *Function) hasAll(targets []Target, symbols int) bool {
	for i := range targets {
		if !f.has(&targets[i], symbols) {
			return false
		}
	}
	return true
}

func (f *Function) has(t *Target, symbols int) bool {
	switch t.Kind {
	case Local:
		return uint(t.Index) < uint(len(f.Blocks))
	case Constant:
		return uint(t.Index) < uint(len(f.Constants))
	case Defined:
		return uint(t.Index) < uint(symbols)
	default:
		return t.Kind <= Named
	}
}

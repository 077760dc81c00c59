// Package code is sonde's model of compiled code: a function, its facets, and
// the references that tie it to the rest of its program.
//
// The model rests on one idea: an address is replaced by what it names. Every
// field of a function's bytes that depends on where things were put is covered
// by a [Ref], whose [Target] says what is meant. Two functions are the same
// when all other bytes are equal and all targets are equal.
//
// A [Function] is plain data. Build one by hand and compare it with package
// diff, or load one from a [Source], which package sonde opens from a file or
// a process.
package code

// A Function is a name and its facets.
//
// A datum, which is anything that belongs to no function, has the same form:
// it has no Arch, its Blocks hold its initial value, and its Facts describe it.
type Function struct {
	Name string

	// Arch names the instruction set of Blocks: [AMD64], [ARM64], or one given
	// to [Register].
	Arch string

	// Blocks are the Code facet: the hot part first, then cold parts, stubs or
	// funclets. Blocks pair by position.
	Blocks []Block

	// Constants are the Data facet: the strings, numbers and jump tables that
	// have no identity beyond their content. One counts only through the
	// references that reach it, so their order does not matter.
	Constants []Block

	// Facts hold the other facets. Those of one facet are compared in order.
	Facts []Fact

	// Unknown says why the description is incomplete, such as "cannot tell the
	// extent of the table at 0x4020". Such a function is never called the same.
	Unknown string
}

// A Block is a run of bytes and the references in it.
type Block struct {
	// Name is for display: "cold", "funclet 1", "string", "jump table", [Float64].
	Name string

	// Address is where Bytes stood. It gives PC-relative operands their
	// meaning, and is not compared.
	Address uint64

	// Bytes are never written to, so they may be part of a mapped file.
	Bytes []byte

	// Refs are sorted by offset and do not overlap. A [Source] gives one for
	// every operand that leaves the block; [Function.Resolve] finds those that
	// the instruction set can. A branch within the block needs none.
	Refs []Ref

	// AddressTaken marks a constant that the program may tell from an equal one by
	// its Address. References that share it on one side must share it on the other.
	AddressTaken bool

	// Follows is the Address of a constant that may be the start of the same array,
	// where nothing says how large they are. If both sides follow the same one, they
	// must do so at the same distance. It is zero if there is none.
	Follows uint64
}

// The names of constants that are listed as numbers: one, or several of a vector.
const (
	Float32 = "float32"
	Float64 = "float64"
	Float80 = "float80" // the x87's
	Bits    = "bits"    // an integer, or a number that is only moved
)

// A Fact is one readable statement about a function: an attribute, a row of an
// unwind or handler table, a stack map, a variable's location, a source line.
// It is shown as "Name Targets: Value", and compared by all three.
//
// Keep code offsets out of Value and give them as [Local] targets. They then
// follow their instruction when a jump changes its length, and an edit to the
// code does not read as a change in every table.
type Fact struct {
	Facet   Facet
	Name    string   // "binding", "simd", "unwind", "catch", [SourceLine]
	Value   string   // "weak", "16", "cfa=rsp+16 rbx=[cfa-16]", "parse.c:88"
	Targets []Target // the places, symbols and constants that it speaks of

	// Headline marks a fact whose change explains the rest, such as a kernel's
	// register count. The change is then given in the summary. Name must be
	// unique among a function's headline facts.
	Headline bool

	// Since is the first [Version] that has the fact. It is left out of a
	// comparison with an earlier snapshot.
	Since Version
}

// SourceLine is the Name of a [Boundaries] fact whose Value is the source
// position of the code from its first target on. Listings show it in place.
const SourceLine = "line"

// Alignment is the Name of a fact whose Value is a number of bytes: the alignment
// of its [Named] target, or without one, of the function or datum itself. Files
// record only some alignments, so one that the other side lacks is no change,
// unless it is the symbol's own and the other side's address is no multiple of it.
const Alignment = "alignment"

// Size returns the number of bytes in f's blocks.
func (f *Function) Size() uint64 {
	var n uint64
	for i := range f.Blocks {
		n += uint64(len(f.Blocks[i].Bytes))
	}
	return n
}

// Facets returns the facets in which f has something.
func (f *Function) Facets() Facets {
	var set Facets
	switch {
	case len(f.Blocks) == 0:
	case f.Arch == "":
		set = Data.Set()
	default:
		set = Code.Set()
	}
	if len(f.Constants) > 0 {
		set |= Data.Set()
	}
	for i := range f.Facts {
		set |= f.Facts[i].Facet.Set()
	}
	return set
}

// Reset empties f but keeps its storage, which the Add methods then reuse. A
// loader that builds f through these alone soon allocates nothing. Do not reset
// a function whose slices, other than Bytes, are shared with another.
func (f *Function) Reset(name, arch string) {
	*f = Function{Name: name, Arch: arch, Blocks: f.Blocks[:0], Constants: f.Constants[:0], Facts: f.Facts[:0]}
}

// AddBlock appends a block with no references, and returns its index.
func (f *Function) AddBlock(name string, address uint64, bytes []byte) int {
	f.Blocks = appendBlock(f.Blocks, name, address, bytes)
	return len(f.Blocks) - 1
}

// AddConstant appends a constant, and returns the target that is its start.
func (f *Function) AddConstant(name string, address uint64, bytes []byte) Target {
	f.Constants = appendBlock(f.Constants, name, address, bytes)
	return Target{Kind: Constant, Index: int32(len(f.Constants) - 1)}
}

// AddFact appends a fact, with a copy of targets.
func (f *Function) AddFact(facet Facet, name, value string, targets ...Target) {
	n := len(f.Facts)
	if n == cap(f.Facts) {
		f.Facts = append(f.Facts, Fact{})
	}
	f.Facts = f.Facts[:n+1]
	fact := &f.Facts[n] // filled in place, since copying it costs as much as the rest
	fact.Facet, fact.Name, fact.Value, fact.Targets = facet, name, value, append(fact.Targets[:0], targets...)
	fact.Headline, fact.Since = false, 0
}

func appendBlock(blocks []Block, name string, address uint64, bytes []byte) []Block {
	const mostKept = 512 // or every block would in time hold room for the largest
	var spare []Ref
	if n := len(blocks); n < cap(blocks) && cap(blocks[:n+1][n].Refs) <= mostKept {
		spare = blocks[:n+1][n].Refs[:0]
	}
	return append(blocks, Block{Name: name, Address: address, Bytes: bytes, Refs: spare})
}

package code

// A Version says how much of a program its description covers. A snapshot has
// the version of the release that made it, and two sources are compared on what
// the older of them recorded.
//
// So a world that learns to see more marks what it adds: a new fact with
// [Fact.Since], and a new datum with [Symbol.Since]. If it comes to describe the
// same bytes in another way, its [Source.Reread] keeps the earlier way.
type Version uint8

// The versions. In a Since field, zero means the first; anywhere else, the latest.
const (
	Version1 Version = 1 + iota
	Version2         // adds placement that a program can see, and the modes of files

	Latest = Version2
)

// Has reports whether a description of version v covers what came with since.
func (v Version) Has(since Version) bool { return v == 0 || since <= v }

// A View is a way to read a source so that it can be compared with a poorer one.
// The zero View uses all that the file has.
type View struct {
	// Version is that of the description to give.
	Version Version

	// Stripped leaves out the names that stripping would take.
	Stripped bool
}

// AddFactSince is [Function.AddFact] for a fact that versions before since lack.
func (f *Function) AddFactSince(since Version, facet Facet, name, value string, targets ...Target) {
	f.AddFact(facet, name, value, targets...)
	f.Facts[len(f.Facts)-1].Since = since
}

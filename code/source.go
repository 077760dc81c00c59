package code

import (
	"errors"
	"fmt"
)

// A Source is the code of one file or process, or a container of such sources,
// or both. It lists its symbols up front and builds each function on demand, so
// that a large library is never in memory as a whole.
//
// Everything but the callbacks is plain data, and a [Function] is too: to store
// a source, store those fields, each loaded function and each member.
type Source struct {
	// Name is what the user called it: a path, "pid:4121".
	Name string

	// Arch is what the whole was built for: [AMD64], [ARM64], or a world's own
	// word, such as "cil". Sources for which it differs are not compared, so a
	// world that can compare across devices gives one word for all of them. It
	// is empty for a container and for a file that is only bytes.
	Arch string

	// Symbols lists every function and every datum. Each loaded byte belongs to
	// one of them, or is padding, or is on the world's documented ignore list.
	Symbols []Symbol

	// Loader overwrites *f with Symbols[i]. It may leave out facts whose facet
	// is not in want, but always gives Blocks and Constants. It is called from
	// many goroutines at once, perhaps more than once for a symbol, and gives
	// the same answer each time.
	//
	// f is zero, or as this same Loader last left it. So a loader may either
	// assign a function that it keeps, or reuse f with [Function.Reset].
	//
	// An error costs only that symbol, whose verdict becomes unknown.
	Loader func(i int, want Facets, f *Function) error

	// Partial marks a source that holds only the functions that happen to have
	// been compiled, as a JIT's does. One that the other side has and this side
	// lacks is skipped rather than added or removed, and nothing is paired
	// across names.
	Partial bool

	// FromMemory marks a process, a core, or a snapshot of JIT code. What is
	// written of it may hold secrets.
	FromMemory bool

	// Unread marks a file that may hold code, but is given as one datum of bytes.
	// If those differ, no choice of facets or names shows that the code does not.
	Unread *Unread

	// Bytes, if set, are the whole of the file, as it is on disk or in its container. An older
	// snapshot may hold no more than those. Unpacked is what they hold, if they are compressed.
	Bytes, Unpacked []byte

	// Stripped marks a file whose names were taken out and cannot be found. Names
	// decide where data is cut, so its counterpart is read without them too.
	Stripped bool

	// Image, if set, returns the file as stripping would leave it. A snapshot
	// keeps that, to be compared with a stripped file later.
	Image func() (Image, error)

	// Version is that of the snapshot which the source came from. A world leaves it zero.
	Version Version

	// Reread, if set, opens the same bytes again in another view. Without it, a
	// comparison with an older snapshot only leaves out what is marked Since. The
	// caller closes the result, before it closes this source. For a view that it
	// cannot give, it returns [errors.ErrUnsupported], and what may be only a difference
	// of views is then unknown.
	Reread func(View) (*Source, error)

	// Members are the files of a directory, archive or bundle. They pair by
	// path, and are opened a few at a time.
	Members []Member

	Skipped  []Skip // what the source holds but could not describe
	Warnings []string

	// Closer, if set, releases what Loader and the members need.
	Closer func() error
}

// Unread says why a file was not read as code.
type Unread struct {
	Reason string // "it is a Mach-O file"

	// Container marks a package or an archive, whose files have names of their own.
	Container bool
}

// An Image is the bytes of a file, in parts that follow each other. They may be
// part of a mapped file.
type Image struct {
	Parts [][]byte

	// Base plus the offset of a function's bytes is their address.
	Base uint64
}

// A Symbol is what is known of a function or datum without loading it.
type Symbol struct {
	// Name is shown to the user, demangled if it is a C++ or Rust symbol. It
	// need not be unique.
	Name string

	// Key is what pairs, if that is not Name: the name without the counters and
	// hashes that change with no change in meaning. Symbols that share a key are
	// told apart by Scope, then by content and by who refers to them, and last
	// by Name and order. A pair with one key is not a rename.
	Key string

	// Scope is where a name that is not global was defined, such as the source
	// file of a static function. For an Anonymous datum it is the Name of an
	// earlier one of unknown size, of which this may be an element.
	Scope string

	Address uint64
	Size    uint64

	// Datum marks what belongs to no function: a variable, a table, a type's
	// layout, the list of needed libraries.
	Datum bool

	// Anonymous marks a Name that was made up ("sub_4010") and means nothing to
	// the other side. The symbol pairs by content and by who refers to it.
	Anonymous bool

	// Alias marks another name for the symbol before it in the list. A
	// reference to one of them is a reference to all.
	Alias bool

	// Private marks a symbol that no other file can bind to, such as a static
	// function. Adding, removing or renaming one is no change of [ABI].
	Private bool

	// Since is the first [Version] that has the symbol. It is left out of a
	// comparison with an earlier snapshot, so only what is as new may refer to it.
	Since Version
}

// PairKey returns the key by which s pairs.
func (s *Symbol) PairKey() string {
	if s.Key != "" {
		return s.Key
	}
	return s.Name
}

// A Member is one file of a container.
type Member struct {
	// Path is relative to the container, with slashes, and unique in it.
	Path string

	// Mode is the file's permissions as chmod takes them, such as "4755". It is
	// compared if both sides have one.
	Mode string
	// Owner is its user and group, as "root:adm", and is compared likewise.
	Owner string
	// Link is the text of a symbolic link.
	Link string
	// Stored, if set, is the file as its package has it. Two members whose Stored are equal are the same, and need not be opened.
	Stored []byte

	// Open may be called more than once, and beside other members' Open. The
	// caller closes the result. After an error the member is listed as skipped.
	Open func() (*Source, error)
}

// ErrUnreadable is wrapped by the error of opening a member that is cut short, damaged or encrypted. Its verdict is unknown.
var ErrUnreadable = errors.New("it cannot be read")

// Contents is the name of the one datum of a file that is not code.
const Contents = "contents"

// A Skip names something that could not be compared, and why.
type Skip struct {
	File   string // the member it is in, or is
	Name   string // the function, if it is not the whole file
	Reason string

	// Harmless says that no change can hide here, as in a separate debug file.
	// Any other skip, unless its source is Partial, keeps a diff from exiting 0.
	Harmless bool
}

// NewSource returns a source that holds the given functions. One without an
// Arch is a datum.
func NewSource(name, arch string, functions ...*Function) *Source {
	s := &Source{Name: name, Arch: arch, Symbols: make([]Symbol, len(functions))}
	for i, f := range functions {
		s.Symbols[i] = Symbol{Name: f.Name, Size: f.Size(), Datum: f.Arch == ""}
		if len(f.Blocks) > 0 {
			s.Symbols[i].Address = f.Blocks[0].Address
		}
	}
	s.Loader = func(i int, _ Facets, f *Function) error {
		*f = *functions[i]
		return nil
	}
	return s
}

// NewFile returns a source that holds a file's bytes, as one datum. unread is nil for plain data.
func NewFile(name string, data []byte, unread *Unread) *Source {
	s := NewSource(name, "", &Function{Name: Contents, Blocks: []Block{{Bytes: data}}})
	s.Unread = unread
	return s
}

// Load overwrites *f with Symbols[i], with at least the facets in want, and
// checks that it keeps the rules of the model. f must be zero or last loaded
// from s. It is valid until it is loaded again or s is closed.
func (s *Source) Load(i int, want Facets, f *Function) error {
	if err := s.Loader(i, want, f); err != nil {
		return err
	}
	if err := f.check(len(s.Symbols)); err != nil {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	return nil
}

// Close releases the source. Functions loaded from it must not be used after.
func (s *Source) Close() error {
	if s.Closer == nil {
		return nil
	}
	return s.Closer()
}

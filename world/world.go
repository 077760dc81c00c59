// Package world says what a kind of compiled code can do for sonde. Each world
// (native, hotspot, dotnet and the others) is one World value; package sonde
// has the table of them, and takes more through its options.
package world

import (
	"errors"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A World is one language runtime, or one kind of machine code. It sets only what it can do.
type World struct {
	// Name is what a listing of processes calls the runtime, such as "jvm".
	Name string
	// Detect reports whether a target has the runtime by now. It must be cheap.
	Detect func(*process.Target) bool
	// Version returns the runtime's version, or "". Only a listing asks.
	Version func(*process.Target) string
	// Runtime is called once for a target that has the runtime. A result that is
	// an io.Closer is closed before the target.
	Runtime func(*process.Target, *Options) stack.Runtime

	// Plumbing reports whether a frame, of any runtime, is this world's machinery and not the
	// program's own code. Asked of a frame that has only a Module, it answers for all of that module.
	Plumbing func(*stack.Frame) bool

	// JIT opens the code that the runtime has compiled. The target stays open until
	// the source is closed. It need not set the source's Name, nor pass on the target's warnings.
	JIT func(*process.Target) (*code.Source, error)
	// Formats are the kinds of file that it opens as code.
	Formats []Format

	// Heap lists the objects and roots of the runtime's heap. A world that needs to walk
	// stacks for that calls runtimes, which returns those of all worlds as a walker takes them.
	Heap func(target *process.Target, request *heap.Request, runtimes func() []stack.Runtime) (*heap.Graph, error)

	// KnowsByAddress reports whether the runtime depends on where a function's
	// instructions are, as a signal handler does that compares the interrupted PC with them.
	// Such a function cannot be traced. It is asked whether or not the runtime has started.
	KnowsByAddress func(module *process.Module, symbol string) bool
}

// Options are the user's choices that worlds share.
type Options struct {
	// DebugDirs are directories on the caller's side, searched for separate debug files.
	DebugDirs []string
	// Debuginfod holds the URLs of servers to ask for them. If it is empty, the network is not used.
	Debuginfod []string
	// CacheDir, if set, keeps what large debug files said of each address, so that a later look need not read them.
	CacheDir string
	// NamesOnly leaves DWARF unread.
	NamesOnly bool
	// NamesOnlyIn, if set, picks more modules whose DWARF is to be left unread.
	NamesOnlyIn func(*process.Module) bool
	// ListOnly says that only the functions among a source's Symbols are wanted.
	ListOnly bool
}

// A Format is a kind of file that holds code.
type Format struct {
	// Is tells the format by content. The first format in the table that claims a file opens it.
	Is func(data []byte) bool
	// Open need not set the source's Name. In a directory or archive, a file that
	// it cannot open is compared as bytes. Unless the error wraps ErrNotCode, that gets a
	// warning, and a difference in it passes no gate.
	Open func(File) (*code.Source, error)
}

// A File is the bytes of a file, or of a member of one. They stay valid until
// the source that is opened from them is closed.
type File struct {
	Name string // for the user
	Path string // on disk, for finding its siblings; empty inside an archive
	Data []byte
	// IsMember says that it was found in a directory or archive, and not named by the user.
	IsMember bool
	// View is how to read it. It is set only for a file that came from [code.Source.Image].
	View    code.View
	Options *Options
	// OpenMember opens a file inside this one, in whichever world reads it.
	OpenMember func(name string, data []byte) (*code.Source, error)
}

// ErrNotCode is wrapped by the error for a file that is sound, but not of a kind that sonde reads.
var ErrNotCode = errors.New("sonde reads ELF files, archives, packages, cores, .NET assemblies, zebins and its own snapshots")

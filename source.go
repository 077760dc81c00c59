package sonde

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/ar"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/snapshot"
	"github.com/sonde-tools/sonde/world"
)

// An input is the bytes of a file or an archive's member. They stay valid until
// the source that is opened from them is closed.
type input struct {
	name     string // for the user
	path     string // on disk, for finding its siblings; empty inside an archive
	data     []byte
	isMember bool // of a directory or archive
	options  *Options
}

// file gives an input to a world.
func (in input) file() world.File {
	return world.File{
		Name: in.name, Path: in.path, Data: in.data, IsMember: in.isMember, Options: in.options.forWorlds(),
		OpenMember: func(name string, data []byte) (*code.Source, error) {
			return openArchived(in, ar.Member{Name: name, Data: data})
		},
	}
}

// OpenSource opens the code of a process ("4121" or "pid:4121"), a core, an ELF
// file or archive, a .NET assembly, a zebin, a snapshot, or a directory of such
// files. Files are told apart by content. Close the source when done.
func OpenSource(name string, options Options) (*code.Source, error) {
	if name == os.DevNull { // git's stand-in for the missing side of a new file
		return &code.Source{Name: name}, nil
	}
	_, isProcess, err := ParsePID(name)
	switch err = cmp.Or(err, options.check()); {
	case err != nil:
		return nil, err
	case isProcess:
		return openRunning(name, options)
	}
	info, err := os.Stat(name)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", name, cmp.Or(errors.Unwrap(err), err))
	}
	if info.IsDir() {
		return openDirectory(name, []fs.FileInfo{info}, &options)
	}
	if process.IsCore(name) {
		return openRunning(name, options)
	}
	return openFile(name, &options, openCode)
}

// ListSource is a quicker [OpenSource], for a caller that wants only the functions
// among the Symbols. Data may be missing from them, and loading may fail.
func ListSource(name string, options Options) (*code.Source, error) {
	options.listOnly = true
	return OpenSource(name, options)
}

// ParsePID tells a process ("4121" or "pid:4121") from a file. Digits alone are
// an error if a file has that name too.
func ParsePID(name string) (pid int, ok bool, err error) {
	digits, explicit := strings.CutPrefix(name, "pid:")
	n, err := strconv.ParseUint(digits, 10, 31)
	switch {
	case err != nil && explicit:
		return 0, false, advice.Errorf("%s is not a process ID; write it as pid:4121", name)
	case err != nil:
		return 0, false, nil
	}
	if _, err := os.Lstat(name); err == nil && !explicit {
		return 0, false, advice.Errorf("%s is both a process ID and a file; write pid:%[1]s or ./%[1]s", name)
	}
	return int(n), true, nil
}

// openFile maps a file for as long as the source that open makes of it.
func openFile(path string, options *Options, open func(input) (*code.Source, error)) (s *code.Source, err error) {
	file, err := mapfile.Open(path)
	if err != nil {
		return nil, err
	}
	err = mapfile.Guard(func() (err error) {
		s, err = open(input{name: path, path: path, data: file.Data, options: options})
		return err
	})
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	file.Release() // symbol and relocation tables are not read again
	closeAfter(s, file.Close)
	return s, nil
}

// closeAfter makes closing s release something else as well.
func closeAfter(s *code.Source, release func() error) {
	first := code.Source{Closer: s.Closer}
	s.Closer = func() error { return errors.Join(first.Close(), release()) }
}

// openCode opens bytes as whatever they are.
func openCode(in input) (s *code.Source, err error) {
	switch format := formatOf(in); {
	case format != nil:
		s, err = format.Open(in.file())
	case snapshot.Is(in.data):
		s, err = snapshot.Open(in.name, in.data)
	case ar.Is(in.data):
		s, err = openArchive(in)
	default:
		err = unrecognised(in)
	}
	if err != nil {
		return nil, err
	}
	s.Name = in.name
	return s, nil
}

func formatOf(in input) *world.Format {
	for _, w := range in.options.worlds() {
		for i := range w.Formats {
			if w.Formats[i].Is(in.data) {
				return &w.Formats[i]
			}
		}
	}
	return nil
}

// unrecognised says what a file is instead.
func unrecognised(in input) error {
	starts := func(magic string) bool { return bytes.HasPrefix(in.data, []byte(magic)) }
	head := in.data[:min(len(in.data), 512)]
	what := "not a kind of file that sonde knows"
	switch {
	case starts("BC\xc0\xde"), starts("\xde\xc0\x17\x0b"):
		return advice.Errorf("%s is LLVM bitcode, which holds no machine code; build it without -flto, or compare the linked program", in.name)
	case len(head) == 0:
		what = "empty"
	case starts("\xcf\xfa\xed\xfe"):
		what = "a Mach-O file"
	case starts("\x1f\x8b"), starts("\x28\xb5\x2f\xfd"), starts("\xfd7zXZ"), starts("PK\x03\x04"):
		what = "compressed (unpack it first)"
	case starts("\xff\xfe"), starts("\xfe\xff"), !bytes.Contains(head, []byte{0}) && utf8.Valid(head[:max(0, len(head)-utf8.UTFMax)]):
		what = "a text file"
	}
	return fmt.Errorf("%s is %s; %w", in.name, what, world.ErrNotCode)
}

// Diff opens two sources and compares them. Close the comparison when done.
func Diff(nameA, nameB string, sourceOptions Options, options diff.Options) (*Comparison, error) {
	c := new(Comparison)
	var errA, errB error
	err := parallel.Do(
		func() error { c.a, errA = openBeside(nameA, nameB, sourceOptions); return nil },
		func() error {
			// A process cannot be paused twice at once.
			if _, isProcess, _ := ParsePID(nameB); !isProcess {
				c.b, errB = openBeside(nameB, nameA, sourceOptions)
			}
			return nil
		},
	)
	if err = cmp.Or(err, errA, errB); err == nil && c.b == nil {
		c.b, err = OpenSource(nameB, sourceOptions)
	}
	if err == nil {
		c.Result, err = diff.Sources(c.a, c.b, options)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// A Comparison is a result together with the sources that its details are read from.
type Comparison struct {
	*diff.Result
	a, b *code.Source
}

// Close releases the sources. The result stays valid, but for its details.
func (c *Comparison) Close() (err error) {
	if c.Result != nil {
		err = c.Result.Close()
	}
	for _, s := range [2]*code.Source{c.a, c.b} {
		if s != nil {
			err = errors.Join(err, s.Close())
		}
	}
	return err
}

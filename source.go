package sonde

import (
	"cmp"
	"errors"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/format/ar"
	"github.com/sonde-tools/sonde/internal/format/compressed"
	"github.com/sonde-tools/sonde/internal/format/container"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/snapshot"
	"github.com/sonde-tools/sonde/world"
)

// An input is the bytes of a file or an archive's member. They stay valid until
// the source that is opened from them is closed.
type input struct {
	name      string // for the user
	path      string // on disk, for finding its siblings; empty inside an archive
	data      []byte
	isMember  bool                 // of a directory or archive
	depth     int                  // of archives around it
	allowance *container.Allowance // set once something around it has been unpacked
	view      code.View
	options   *Options
}

// file gives an input to a world.
func (in input) file() world.File {
	return world.File{
		Name: in.name, Path: in.path, Data: in.data, IsMember: in.isMember, View: in.view, Options: in.options.forWorlds(),
		OpenMember: func(name string, data []byte) (*code.Source, error) {
			return openArchived(in, ar.Member{Name: name, Data: data})
		},
	}
}

// OpenSource opens the code of a process ("4121" or "pid:4121"), a core, an ELF
// file or archive, a .NET assembly, a zebin, a snapshot, or a directory or package of such
// files. "SOURCE:MEMBER" is one file inside another. Files are told apart by
// content. Close the source when done.
func OpenSource(name string, options Options) (*code.Source, error) {
	o, err := resolve(name)
	if err != nil {
		return nil, err
	}
	return o.open(options)
}

// ListSource is a quicker [OpenSource], for a caller that wants only the functions
// among the Symbols. Data may be missing from them, and loading may fail.
func ListSource(name string, options Options) (*code.Source, error) {
	options.listOnly = true
	return OpenSource(name, options)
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
		s, err = snapshot.OpenWith(in.name, in.data, func(name string, image []byte, view code.View) (*code.Source, error) {
			if !view.Stripped {
				return openMember(in.inside(name, image))
			}
			return openCode(input{name: name, data: image, view: view, options: in.options})
		})
	case container.Is(in.data):
		s, err = openPackage(in)
	case compressed.Is(in.data):
		s, err = openCompressed(in)
	case ar.Is(in.data):
		s, err = openArchive(in)
	default:
		err = unrecognised(in)
	}
	if err != nil {
		return nil, err
	}
	if s.Name = in.name; !snapshot.Is(in.data) || in.isMember {
		s.Bytes = in.data
	}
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

// Diff opens two sources and compares them. Close the comparison when done.
func Diff(nameA, nameB string, sourceOptions Options, options diff.Options) (*Comparison, error) {
	a, errA := resolve(nameA)
	b, errB := resolve(nameB)
	if err := cmp.Or(errA, errB); err != nil {
		return nil, err
	}
	release, err := sourceOptions.UnpackDebugPackages() // once for both sides
	if err != nil {
		return nil, err
	}
	c := &Comparison{release: release}
	openA := func() error { c.a, errA = a.open(sourceOptions); return nil }
	openB := func() error { c.b, errB = b.open(sourceOptions); return nil }
	if b.kind == fromProcess { // which cannot be paused twice at once
		c.a, errA = a.open(sourceOptions)
		if errA == nil {
			err = openB()
		}
	} else {
		err = parallel.Do(openA, openB)
	}
	err = cmp.Or(err, errA, errB)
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
	a, b    *code.Source
	release func()
}

// FromMemory reports whether either side is [code.Source.FromMemory].
func (c *Comparison) FromMemory() bool { return c.a.FromMemory || c.b.FromMemory }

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
	c.release()
	return err
}

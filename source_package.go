package sonde

import (
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/container"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// deepest bounds the archives, packages and compressions around a file. A thin archive can even name itself.
const deepest = 8

var errTooDeep = fmt.Errorf("archives nest more than the limit of %d deep", deepest)

// inside returns the input for a file within this one.
func (in input) inside(name string, data []byte) input {
	return input{name: name, data: data, depth: in.depth + 1, allowance: in.allowance, options: in.options}
}

func (in *input) beginUnpacking() error {
	if in.allowance == nil {
		in.allowance = container.NewAllowance(len(in.data))
	}
	if in.depth >= deepest {
		return fmt.Errorf("%s: %w", in.name, errTooDeep)
	}
	return nil
}

// openCompressed opens what a compressed file holds, as if it were not.
func openCompressed(in input) (*code.Source, error) {
	if err := in.beginUnpacking(); err != nil {
		return nil, err
	}
	blob, damage := container.Unpack(in.data, in.allowance)
	if blob == nil || damage != nil && !container.Is(blob.Data) {
		return nil, errors.Join(fmt.Errorf("cannot unpack %s: %w", in.name, damage), blob.Close())
	}
	open := openCode
	if in.isMember {
		open = openMember
	}
	s, err := open(in.inside(in.name, blob.Data))
	if err != nil {
		return nil, errors.Join(err, blob.Close())
	}
	if damage != nil {
		s.Skipped = append(s.Skipped, code.Skip{Reason: fmt.Sprintf("%s is cut short or damaged: %v", in.name, damage)})
	}
	if s.Unpacked == nil {
		s.Unpacked = s.Bytes
	}
	closeAfter(s, blob.Close)
	return s, nil
}

func openPackage(in input) (*code.Source, error) {
	if err := in.beginUnpacking(); err != nil {
		return nil, err
	}
	p, err := container.Open(in.data, in.allowance)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.name, err)
	}
	s := packageSource(in, p)
	if container.IsDeb(in.data) {
		rereadVersion1(s, func() (*code.Source, error) { return openArchive(in) })
	}
	return s, nil
}

func openImage(o origin, options *Options) (s *code.Source, err error) {
	err = mapfile.Guard(func() error {
		p, allowance, err := container.OpenImage(o.path)
		if err != nil {
			return fmt.Errorf("%s: %w", o.path, err)
		}
		s = packageSource(input{name: o.path, allowance: allowance, options: options}, p)
		s.Name = o.path
		rereadVersion1(s, func() (*code.Source, error) { return openDirectory(o.path, []fs.FileInfo{o.info}, options) })
		return nil
	})
	return s, err
}

// rereadVersion1 says how version 1 of snapshots, which knew no packages, took this one.
func rereadVersion1(s *code.Source, open func() (*code.Source, error)) {
	s.Reread = func(view code.View) (*code.Source, error) {
		if view.Version.Has(code.Version2) {
			return nil, errors.ErrUnsupported
		}
		return open()
	}
}

func packageSource(in input, p *container.Package) *code.Source {
	s := &code.Source{Closer: p.Close, Members: make([]code.Member, len(p.Files))}
	var read atomic.Uint64
	for i := range p.Files {
		f := &p.Files[i]
		name := in.name + "(" + f.Path + ")"
		s.Members[i] = code.Member{Path: f.Path, Mode: f.Mode, Owner: f.Owner, Link: f.Link, Stored: f.Stored, Open: func() (*code.Source, error) {
			const releaseEvery = 32 << 20
			if total := read.Add(f.Size); total/releaseEvery != (total-f.Size)/releaseEvery {
				p.Release()
			}
			return openPackaged(in, name, f)
		}}
	}
	return s
}

func openPackaged(pkg input, name string, f *container.File) (*code.Source, error) {
	content, err := f.Content()
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", code.ErrUnreadable, err)
	case f.IsDir:
		return &code.Source{Name: name}, content.Close()
	case f.Link != "":
		return linkSource(name, f.Link), content.Close()
	}
	s, err := openMember(pkg.inside(name, content.Data))
	if err != nil {
		return nil, errors.Join(err, content.Close())
	}
	closeAfter(s, content.Close)
	return s, nil
}

// linkSource stands for a symbolic link, by its text.
func linkSource(name, text string) *code.Source {
	return code.NewSource(name, "", &code.Function{Name: "link", Blocks: []code.Block{{Bytes: []byte(text)}}})
}

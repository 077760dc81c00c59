package sonde

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/container"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/process"
)

// An origin is what the name of a source stands for.
type origin struct {
	name string // as the user gave it
	kind originKind

	pid    int
	path   string
	info   fs.FileInfo // of path
	member string      // what follows path and a colon
}

type originKind uint8

const (
	fromNothing originKind = iota // git's stand-in for the missing side of a new file
	fromProcess
	fromCore
	fromDirectory
	fromImage // a directory in OCI's layout
	fromFile
)

// resolve finds what a name stands for: a process, a path that exists, or else
// a member of the longest such path that a colon follows.
func resolve(name string) (origin, error) {
	if name == os.DevNull {
		return origin{name: name, kind: fromNothing}, nil
	}
	if pid, ok, err := ParsePID(name); ok || err != nil {
		return origin{name: name, kind: fromProcess, pid: pid}, err
	}
	o := origin{name: name, path: name, kind: fromFile}
	var missing error
	o.info, missing = os.Stat(name)
	for err := missing; err != nil; {
		colon := strings.LastIndexByte(o.path, ':')
		if colon < 0 || colon == len(name)-1 {
			return o, fmt.Errorf("cannot open %s: %w", name, cmp.Or(errors.Unwrap(missing), missing))
		}
		o.path, o.member = name[:colon], name[colon+1:]
		o.info, err = os.Stat(o.path)
	}
	switch {
	case o.info.IsDir() && container.IsImage(o.path):
		o.kind = fromImage
	case o.info.IsDir() && o.member != "":
		return resolve(o.path + "/" + o.member)
	case o.info.IsDir():
		o.kind = fromDirectory
	case process.IsCore(o.path):
		o.kind = fromCore
	}
	return o, nil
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

func (o origin) open(options Options) (*code.Source, error) {
	release, err := options.UnpackDebugPackages()
	if err != nil {
		return nil, err
	}
	s, err := o.openWith(options)
	if err != nil {
		release()
		return nil, err
	}
	closeAfter(s, func() error { release(); return nil })
	return s, nil
}

func (o origin) openWith(options Options) (s *code.Source, err error) {
	switch o.kind {
	case fromNothing:
		s = &code.Source{Name: o.name}
	case fromProcess, fromCore:
		s, err = openRunning(o, options)
	case fromDirectory:
		s, err = openDirectory(o.path, []fs.FileInfo{o.info}, &options)
	case fromImage:
		s, err = openImage(o, &options)
	case fromFile:
		s, err = openFile(o.path, &options, openCode)
	}
	if err != nil || o.member == "" {
		return s, err
	}
	return openInside(s, o.path, o.member)
}

// openInside opens a member of a container, and then closes that with it. A
// colon or a slash leads on into the member: "lib/libm.a:sin.o".
func openInside(outer *code.Source, name, path string) (*code.Source, error) {
	var found *code.Member
	for i := range outer.Members {
		m := &outer.Members[i]
		rest, ok := strings.CutPrefix(path, m.Path)
		if ok && (rest == "" || rest[0] == ':' || rest[0] == '/') && (found == nil || len(m.Path) > len(found.Path)) {
			found = m
		}
	}
	if found == nil {
		return nil, errors.Join(noSuchMember(outer, name, path), outer.Close())
	}
	name += ":" + found.Path
	var s *code.Source
	err := mapfile.Guard(func() (err error) {
		s, err = found.Open()
		return err
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open %s: %w", name, err), outer.Close())
	}
	s.Name, s.FromMemory = name, s.FromMemory || outer.FromMemory
	closeAfter(s, outer.Close)
	switch rest := path[len(found.Path):]; {
	case s.Unread != nil:
		return nil, errors.Join(fmt.Errorf("cannot read %s as code: %s", name, s.Unread.Reason), s.Close())
	case rest != "":
		return openInside(s, name, rest[1:])
	}
	return s, nil
}

func noSuchMember(outer *code.Source, name, path string) error {
	const mostShown = 10
	if len(outer.Members) == 0 {
		return advice.Errorf("%s holds no files, so it has no member %q; name a file, or one inside an archive", name, path)
	}
	var paths []string
	for _, m := range outer.Members[:min(len(outer.Members), mostShown)] {
		paths = append(paths, m.Path)
	}
	list := strings.Join(paths, ", ")
	if more := len(outer.Members) - len(paths); more > 0 {
		list += fmt.Sprintf(" or %d more", more)
	}
	return advice.Errorf("%s has no member %q; name one of %s", name, path, list)
}

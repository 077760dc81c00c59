package sonde

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/ar"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// rustc names an object after hashes of its crate and its compiler.
var rustObjectHash = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[-.][0-9a-f]{12,16}\b`) })

func openArchive(in input) (*code.Source, error) {
	members, err := ar.Members(in.name, in.data)
	if err != nil {
		return nil, err
	}
	s := &code.Source{}
	taken := map[string]int{}
	for _, m := range members {
		path := m.Name
		if m.Origin > 0 {
			path = nestedName(in, m)
		}
		if m.Thin {
			path = filepath.Base(path)
		}
		if strings.HasSuffix(path, ".rcgu.o") {
			path = rustObjectHash().ReplaceAllString(path, "")
		}
		for base := path; taken[path] > 0; taken[base]++ { // ar keeps two objects of one name
			path = fmt.Sprintf("%s#%d", base, taken[base]+1)
		}
		taken[path]++
		s.Members = append(s.Members, code.Member{Path: path, Open: func() (*code.Source, error) { return openArchived(in, m) }})
	}
	return s, nil
}

// openArchived opens a member of an archive, or of a world's own container.
func openArchived(archive input, m ar.Member) (*code.Source, error) {
	open := func(in input) (*code.Source, error) {
		in.depth, in.allowance = archive.depth+1, archive.allowance
		if in.depth >= deepest && ar.Is(in.data) {
			return code.NewFile(in.name, in.data, &code.Unread{Reason: errTooDeep.Error(), Container: true}), nil
		}
		return openMember(in)
	}
	switch {
	case !m.Thin:
		return open(input{name: archive.name + "(" + m.Name + ")", data: m.Data, options: archive.options})
	case archive.path == "":
		return nil, fmt.Errorf("%s is a thin archive inside another file, so its members cannot be found", archive.name)
	case m.Origin == 0:
		return openFile(thinPath(archive, m), archive.options, open)
	}
	return openFile(thinPath(archive, m), archive.options, func(in input) (*code.Source, error) {
		nested, err := ar.MemberAt(in.name, in.data, m.Origin)
		if err != nil {
			return nil, err
		}
		return open(input{name: in.name + "(" + nested.Name + ")", data: nested.Data, options: in.options})
	})
}

func thinPath(archive input, m ar.Member) string {
	if filepath.IsAbs(m.Name) {
		return m.Name
	}
	return filepath.Join(filepath.Dir(archive.path), m.Name)
}

// nestedName returns the name that a thin archive's member has in the archive
// that holds it. If that cannot be read, opening the member will say why.
func nestedName(archive input, m ar.Member) string {
	file, err := mapfile.Open(thinPath(archive, m))
	if err != nil {
		return m.Name
	}
	defer file.Close()
	var nested ar.Member
	_ = mapfile.Guard(func() (err error) {
		nested, err = ar.MemberAt(m.Name, file.Data, m.Origin)
		return err
	})
	return cmp.Or(nested.Name, m.Name)
}

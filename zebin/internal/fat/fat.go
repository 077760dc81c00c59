// Package fat lists the members of a fat binary, which is an ar archive, under
// names that tell them apart.
package fat

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/ar"
)

// A Member is one file of a fat binary.
type Member struct {
	ar.Member
	Path string // as the user names it: Name, and "#2" after the second of that name
	File string // for what is made of it on disk
}

// Members leaves out those that only align the next.
func Members(archive []byte) ([]Member, error) {
	all, err := ar.Members("the archive", archive)
	var members []Member
	seen, files := map[string]int{}, make(NameSet)
	for _, m := range all {
		if strings.HasPrefix(m.Name, "pad_") && len(m.Data) < smallestFile {
			continue
		}
		path := m.Name
		if seen[m.Name]++; seen[m.Name] > 1 {
			path = fmt.Sprintf("%s#%d", path, seen[m.Name])
		}
		members = append(members, Member{m, path, files.Claim(m.Name)})
	}
	return members, err
}

// smallestFile is the size of an ELF header's identity. Padding has at most 8 bytes.
const smallestFile = 16

// A NameSet hands out the names of one directory's entries.
type NameSet map[string]int

// Claim returns a name like the one given that is safe and not yet taken.
func (s NameSet) Claim(name string) string {
	name = strings.Map(func(r rune) rune {
		if r < ' ' || r == '/' || r == '\\' || r == ':' {
			return '_'
		}
		return r
	}, name[:min(len(name), 240)])
	if name == "." || !filepath.IsLocal(name) {
		name = "_" + name
	}
	for stem := strings.ToLower(name); s[strings.ToLower(name)] > 0; s[stem]++ {
		name = fmt.Sprintf("%s~%d", stem, s[stem]+1)
	}
	s[strings.ToLower(name)]++
	return name
}

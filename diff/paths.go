package diff

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/sonde-tools/sonde/code"
)

// A memberPair is one file on both sides. Either may be nil.
type memberPair struct {
	members [2]*code.Member
	// by says what paired two different paths.
	by string
}

func (p *memberPair) path() string { return cmp.Or(p.members[1], p.members[0]).Path }

// versions matches "6.1.0-31", "3.0.17~rc1", the numbers after ".so", and hashes.
var versions = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\.so(\.\d+)+|\d+(\.\d+)+([-+~._]?(\d+|(rc|deb|el|fc|u|dev|post|[ab])\d+))*|\b[0-9a-f]{8,}\b`)
})

func withoutVersions(name string) string { return versions().ReplaceAllString(name, "\x00") }

// pairMembers pairs files by path, and then those that are left by weaker keys, where one is unique on both sides.
func pairMembers(a, b []code.Member) []memberPair {
	var pairs []memberPair
	var left [2][]*code.Member
	// A library is named by the link that has its soname.
	linkTo := [2]map[string]string{{}, {}}
	for side, members := range [2][]code.Member{a, b} {
		for i := range members {
			m := &members[i]
			if left[side] = append(left[side], m); m.Link != "" && !path.IsAbs(m.Link) {
				target := path.Join(path.Dir(m.Path), m.Link)
				linkTo[side][target] = max(linkTo[side][target], withoutVersions(m.Path))
			}
		}
	}
	for _, rule := range []struct {
		by  string
		key func(side int, m *code.Member) string
	}{
		{"", func(_ int, m *code.Member) string { return m.Path }},
		{"name", func(_ int, m *code.Member) string { return withoutVersions(path.Dir(m.Path)) + "/" + path.Base(m.Path) }},
		// A link stays apart from the file that it names, which differs from it only in a version.
		{"name", func(_ int, m *code.Member) string { return fmt.Sprint(withoutVersions(m.Path), m.Link != "") }},
		{"soname", func(side int, m *code.Member) string { return linkTo[side][m.Path] }},
		{"content", func(_ int, m *code.Member) string {
			if len(m.Stored) == 0 {
				return ""
			}
			return fmt.Sprint(xxh3.Hash128(m.Stored))
		}},
	} {
		if len(left[0]) == 0 || len(left[1]) == 0 {
			break
		}
		type candidates struct {
			memberPair
			count [2]int
		}
		byKey := map[string]*candidates{}
		var keys [2][]string
		for side := range left {
			for _, m := range left[side] {
				key := rule.key(side, m)
				if keys[side] = append(keys[side], key); byKey[key] == nil {
					byKey[key] = &candidates{memberPair: memberPair{by: rule.by}}
				}
				byKey[key].members[side] = m
				byKey[key].count[side]++
			}
		}
		for side := range left {
			var rest []*code.Member
			for i, key := range keys[side] {
				if key == "" || byKey[key].count != [2]int{1, 1} {
					rest = append(rest, left[side][i])
				} else if side == 0 {
					pairs = append(pairs, byKey[key].memberPair)
				}
			}
			left[side] = rest
		}
	}
	for side := range left {
		for _, m := range left[side] {
			var alone memberPair
			alone.members[side] = m
			pairs = append(pairs, alone)
		}
	}
	slices.SortFunc(pairs, func(x, y memberPair) int { return strings.Compare(x.path(), y.path()) })
	return pairs
}

// reportPaths has one row for each way in which paths changed, however many files went that way.
func (j *job) reportPaths(r *Result, file string, pairs []memberPair) {
	type move struct{ from, to, by string }
	var moves []move
	count := map[move]int{}
	for _, p := range pairs {
		if p.by == "" || !j.facets.Has(code.Data) || !j.filter.keeps(joinPath(file, p.path()), "(path)") {
			continue
		}
		from, to := strings.Split(p.members[0].Path, "/"), strings.Split(p.members[1].Path, "/")
		for len(from) > 1 && len(to) > 1 && from[len(from)-1] == to[len(to)-1] {
			from, to = from[:len(from)-1], to[:len(to)-1]
		}
		m := move{path.Join(from...), path.Join(to...), p.by}
		if count[m]++; count[m] == 1 {
			moves = append(moves, m)
		}
	}
	for _, m := range moves {
		c := Change{File: file, Name: m.from, NameB: m.to, Status: Renamed, Reason: "paired by " + m.by}
		if count[m] > 1 {
			c.Reason = fmt.Sprintf("%d paths %s", count[m], c.Reason)
		}
		r.Data = append(r.Data, c)
	}
}

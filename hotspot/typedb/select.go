package typedb

import (
	"fmt"
	"slices"
	"strings"
)

// Select picks types and constants by name. A type brings the constants in its
// scope along. With no names it picks everything.
func (db *DB) Select(names ...string) (*Selection, error) {
	if len(names) == 0 {
		return &db.Selection, nil
	}
	s := &Selection{IntConstants: map[string]int32{}, LongConstants: map[string]uint64{}}
	for _, name := range names {
		t := db.Type(name)
		found := t != nil
		if found && !slices.Contains(s.Types, t) {
			s.Types = append(s.Types, t)
		}
		wanted := func(constant string) bool {
			match := constant == name || strings.HasPrefix(constant, name+"::")
			found = found || match
			return match
		}
		pick(s.IntConstants, db.IntConstants, wanted)
		pick(s.LongConstants, db.LongConstants, wanted)
		for _, constant := range db.UnknownConstants {
			if wanted(constant) && !slices.Contains(s.UnknownConstants, constant) {
				s.UnknownConstants = append(s.UnknownConstants, constant)
			}
		}
		if !found {
			return nil, fmt.Errorf("the VM has no type or constant %q%s", name, db.suggest(name))
		}
	}
	return s, nil
}

func pick[V any](into, from map[string]V, wanted func(string) bool) {
	for name, value := range from {
		if wanted(name) {
			into[name] = value
		}
	}
}

func (db *DB) suggest(name string) string {
	const most = 5
	var similar []string
	for _, t := range db.Types {
		if strings.Contains(strings.ToLower(t.Name), strings.ToLower(name)) {
			similar = append(similar, t.Name)
		}
	}
	if len(similar) == 0 {
		return ""
	}
	slices.SortStableFunc(similar, func(a, b string) int { return len(a) - len(b) })
	return "; it has " + strings.Join(similar[:min(len(similar), most)], ", ")
}

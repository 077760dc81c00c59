package listing

import (
	"errors"
	"path"

	"github.com/sonde-tools/sonde/code"
)

// Walk visits a source and then its members, in order, each open only during
// its visit. It passes on their warnings, and what they skipped.
func Walk(s *code.Source, warn func(...string), visit func(file string, s *code.Source) error) error {
	return walk("", s, warn, visit)
}

func walk(file string, s *code.Source, warn func(...string), visit func(string, *code.Source) error) error {
	warn(s.Warnings...)
	for _, skip := range s.Skipped {
		what := path.Join(file, skip.File, skip.Name)
		if what == "" {
			what = s.Name
		}
		warn("skipped " + what + ": " + skip.Reason)
	}
	if err := visit(file, s); err != nil {
		return err
	}
	for _, m := range s.Members {
		inner := path.Join(file, m.Path)
		member, err := m.Open()
		if err != nil {
			warn("skipped " + inner + ": " + err.Error())
			continue
		}
		if err := errors.Join(walk(inner, member, warn, visit), member.Close()); err != nil {
			return err
		}
	}
	return nil
}

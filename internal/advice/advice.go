// Package advice lets an error say what to do next, in a way that a program can
// tell without reading the text, and without the library knowing the command line.
package advice

import (
	"errors"
	"fmt"
)

// Kinds of error, for errors.Is.
var (
	// ErrDamaged marks input that is cut short or does not follow its format.
	ErrDamaged = errors.New("truncated or corrupt")
	// ErrAdvised marks an error that says what to do next, so that nothing need be added.
	ErrAdvised = errors.New("it says what to do next")
)

// Errorf is fmt.Errorf for a message that ends with what to do next, after a semicolon.
func Errorf(format string, args ...any) error {
	return &marked{fmt.Errorf(format, args...), ErrAdvised}
}

// Damagedf is fmt.Errorf for an error of the kind ErrDamaged.
func Damagedf(format string, args ...any) error {
	return &marked{fmt.Errorf(format, args...), ErrDamaged}
}

// A marked error is of a kind that adds nothing to its text.
type marked struct{ err, kind error }

func (m *marked) Error() string        { return m.err.Error() }
func (m *marked) Unwrap() error        { return m.err }
func (m *marked) Is(target error) bool { return target == m.kind }

// Package procfs reads /proc's stat files and the "Name: value" lines of its status and fdinfo files, and tells programs apart.
package procfs

import (
	"bytes"
	"strconv"
	"strings"
)

// Field returns the value of the first line with a name, or "".
func Field(text []byte, name string) string {
	rest, found := bytes.CutPrefix(text, []byte(name+":"))
	if !found {
		_, rest, _ = bytes.Cut(text, []byte("\n"+name+":"))
	}
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(bytes.TrimSpace(value))
}

// Words returns the words of a Field.
func Words(text []byte, name string) []string { return strings.Fields(Field(text, name)) }

// Number returns the last word of a Field, or 0. Of a list of IDs, that is the innermost namespace's.
func Number(text []byte, name string, base int) uint64 {
	words := Words(text, name)
	if len(words) == 0 {
		return 0
	}
	n, _ := strconv.ParseUint(words[len(words)-1], base, 64)
	return n
}

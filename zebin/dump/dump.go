// Package dump takes a zebin apart into a directory, and puts it together again.
//
// The directory is in the format of `ocloc disasm`: sections.txt, the symbol and
// relocation tables as text, and a file for each section. One more file,
// sonde.json, holds what that format loses, so that [Unpack] followed by [Pack]
// gives the same bytes.
package dump

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/zebin"
)

// The files that stand for no section.
const (
	sectionsFile = "sections.txt"
	manifestFile = "sonde.json"
)

// textSuffix ends the name of a kernel that is assembly rather than bytes.
const textSuffix = ".asm"

// Options adjust [Unpack] and [Pack]. The zero value is ready for use.
type Options struct {
	// Device is used where the file's notes name none.
	Device zebin.Device

	// Assembler is the path of iga64. If it is empty, PATH is searched.
	Assembler string

	// Raw makes Unpack write kernels as bytes, without running the assembler.
	Raw bool

	// Force lets Unpack overwrite files that were edited.
	Force bool

	// KeepOffsets makes Pack take the offsets in the tables and in .ze_info as
	// right for the code as it is now, and move none.
	KeepOffsets bool
}

// A Problem is one thing wrong with a directory.
type Problem struct {
	File    string
	Line    int // zero if it is about the whole file
	Message string
}

func (p Problem) String() string {
	if p.Line == 0 {
		return p.File + ": " + p.Message
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
}

// Problems is the error of [Pack] for a directory that it cannot use. It lists
// all that is wrong.
type Problems []Problem

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i := range p {
		lines[i] = p[i].String()
	}
	return strings.Join(lines, "\n")
}

// Is marks problems as saying what to do: each names the place to correct.
func (Problems) Is(kind error) bool { return kind == advice.ErrAdvised }

// decode returns a text file's content without a byte order mark.
func decode(data []byte) []byte {
	if len(data) == 0 || data[0] < utf8.RuneSelf { // it has none, and needs no copy
		return data
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // no decoder here fails
	return text
}

// appendCanonical appends text without what an editor may add in saving it: carriage
// returns, trailing spaces and blank lines.
func appendCanonical(out, text []byte) []byte {
	out = slices.Grow(out, len(text)+1)
	for line := range bytes.Lines(text) {
		end := len(line)
		for end > 0 && (line[end-1] == '\n' || line[end-1] == '\r' || line[end-1] == ' ' || line[end-1] == '\t') {
			end--
		}
		if end > 0 {
			out = append(append(out, line[:end]...), '\n')
		}
	}
	return out
}

// Package report renders the models as text, JSON and HTML.
package report

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Schema is the value of "schema" in every JSON document.
const Schema = 1

// Safe escapes what a terminal would act on or hide: control characters,
// direction overrides and bytes that are not UTF-8. All text from a target passes through it.
func Safe(s string) string {
	if isPlain(s) {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if r >= ' ' && r <= '~' || unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out = append(out, s[i:i+size]...)
		} else {
			out = append(out, strings.Trim(strconv.QuoteToASCII(s[i:i+size]), `"`)...)
		}
		i += size
	}
	return string(out)
}

// isPlain reports whether all of a text is printable ASCII. A listing has a
// hundred megabytes of text, so it looks at eight bytes at once.
func isPlain(text string) bool {
	const ones = 0x0101010101010101
	var bad uint64
	for ; len(text) >= 8; text = text[8:] {
		word := binary.LittleEndian.Uint64([]byte(text[:8]))
		bad |= word | (word + ones) | (word - ' '*ones) // the top bit of a byte past 0x7e, or below a space
	}
	for i := range len(text) {
		b := text[i]
		bad |= uint64(b | (b + 1) | (b - ' '))
	}
	return bad&(0x80*ones) == 0
}

// A Style colours text if it is true.
type Style bool

func (s Style) paint(code, text string) string {
	if !s || text == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// bold marks a heading.
func (s Style) bold(text string) string { return s.paint("1", text) }

// dim marks a detail.
func (s Style) dim(text string) string { return s.paint("2", text) }

// red marks trouble, or what was removed.
func (s Style) red(text string) string { return s.paint("31", text) }

// green marks what was added.
func (s Style) green(text string) string { return s.paint("32", text) }

// yellow marks doubt.
func (s Style) yellow(text string) string { return s.paint("33", text) }

// cyan marks a place.
func (s Style) cyan(text string) string { return s.paint("36", text) }

// Hex is an address, which JSON carries as a hex string.
type Hex uint64

// MarshalText implements encoding.TextMarshaler.
func (h Hex) MarshalText() ([]byte, error) {
	return strconv.AppendUint(append(make([]byte, 0, 18), "0x"...), uint64(h), 16), nil
}

// JSON writes one document on one line. Give it a struct whose first field is "schema".
func JSON(w io.Writer, document any) error {
	encoder := json.NewEncoder(terminalSafe{w})
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// terminalSafe escapes the characters that encoding/json lets through and a
// terminal acts on: DEL, the C1 controls and direction overrides.
type terminalSafe struct{ w io.Writer }

func (t terminalSafe) Write(p []byte) (int, error) {
	done := 0
	for i := 0; i < len(p); i++ {
		if p[i] <= '~' {
			continue
		}
		r, size := utf8.DecodeRune(p[i:])
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			if _, err := fmt.Fprintf(t.w, `%s\u%04x`, p[done:i], r); err != nil {
				return done, err
			}
			done = i + size
		}
		i += size - 1
	}
	n, err := t.w.Write(p[done:])
	return done + n, err
}

// Plural counts a noun whose plural adds an s: "1 thread", "2 threads".
func Plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

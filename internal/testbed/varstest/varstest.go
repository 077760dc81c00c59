// Package varstest holds a dump's variables against what a test knows of them.
package varstest

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/stack"
)

// Dump takes one dump with variables, and waits as long as a loaded machine needs.
func Dump(t *testing.T, source string, options stack.VarOptions) *stack.Dump {
	t.Helper()
	dumps, err := sonde.Stacks(t.Context(), source, sonde.Options{}, sonde.StackOptions{Vars: &options, MaxPause: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	return dumps[0]
}

// Text has a line for each variable of a dump, such as "handle: limit = -12 (note)".
func Text(d *stack.Dump) string {
	var text strings.Builder
	for _, thread := range d.Threads {
		for _, f := range thread.Frames {
			for _, v := range f.Vars() {
				line := f.Function + ": " + v.Name + " = " + v.Value
				if v.Note != "" {
					line = strings.TrimSpace(line) + " (" + v.Note + ")"
				}
				text.WriteString(line + "\n")
			}
		}
	}
	return text.String()
}

// Want looks for lines of Text, in which "..." stands for anything.
func Want(t *testing.T, d *stack.Dump, lines string) {
	t.Helper()
	text := Text(d)
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		line = strings.TrimSpace(line)
		like := func(line string) *regexp.Regexp {
			return regexp.MustCompile("(?m)^" + strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*") + "$")
		}
		if !like(line).MatchString(text) {
			name, _, _ := strings.Cut(line, " = ")
			t.Errorf("want %s\ngot %q", line, like(name+" = ...").FindAllString(text, 5))
		}
	}
}

//go:build linux

package native_test

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/stack"
)

func dump(t *testing.T, source string, options ...sonde.Options) *stack.Dump {
	t.Helper()
	dumps, err := sonde.Stacks(t.Context(), source, append(options, sonde.Options{})[0], sonde.StackOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return dumps[0]
}

// chain writes a stack as its names, innermost first: "park inner* outer <signal> ?", with a star on what is inlined.
func chain(thread *stack.Thread) string {
	var names []string
	for _, f := range thread.Frames {
		switch name := strings.TrimSuffix(f.Function, "()"); {
		case f.Kind == stack.Signal:
			names = append(names, "<signal>")
		case name == "":
			names = append(names, "?")
		case f.Inlined:
			names = append(names, name+"*")
		default:
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

// find returns the first thread whose chain matches a pattern, in which "..." stands for any frames.
func find(d *stack.Dump, pattern string) *stack.Thread {
	expression := regexp.MustCompile(" " + strings.ReplaceAll(regexp.QuoteMeta(pattern), ` \.\.\. `, " (.* )?") + " ")
	for _, thread := range d.Threads {
		if expression.MatchString(" " + chain(thread) + " ") {
			return thread
		}
	}
	return nil
}

func describe(d *stack.Dump) (text string) {
	for _, thread := range d.Threads {
		text += fmt.Sprintf("\n%d %s: %.600s [%s]", thread.TID, thread.Name, chain(thread), thread.Truncated)
	}
	return text + "\n" + strings.Join(d.Warnings, "\n")
}

func want(t *testing.T, d *stack.Dump, pattern string) *stack.Thread {
	t.Helper()
	thread := find(d, pattern)
	if thread == nil {
		t.Fatalf("no thread has %q:%s", pattern, describe(d))
	}
	return thread
}

func wantWhole(t *testing.T, d *stack.Dump) {
	t.Helper()
	if len(d.Warnings) > 0 || slices.ContainsFunc(d.Threads, func(t *stack.Thread) bool { return t.Truncated != "" }) {
		t.Errorf("a walk did not reach the bottom, or there are warnings:%s", describe(d))
	}
}

func position(f stack.Frame) string {
	if f.Line == 0 {
		return ""
	}
	return fmt.Sprintf("%s:%d", path.Base(f.File), f.Line)
}

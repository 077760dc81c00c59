package report

import (
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/pattern"
	"github.com/sonde-tools/sonde/stack"
)

// A Selection picks threads. The zero value picks all.
type Selection struct {
	// Threads match a thread's name or ID.
	Threads pattern.Set
	// Text is in the function, file or module of one of its frames.
	Text string
}

func (s *Selection) isEmpty() bool { return len(s.Threads) == 0 && s.Text == "" }

func (s *Selection) matchesFrame(f *stack.Frame) bool {
	return s.Text != "" && (strings.Contains(f.Function, s.Text) || strings.Contains(f.File, s.Text) || f.Module != nil && strings.Contains(f.Module.Path, s.Text))
}

func (s *Selection) matches(t *stack.Thread) bool {
	if len(s.Threads) > 0 && !s.Threads.MatchText(t.Name) && !s.Threads.MatchText(string(t.ID)) {
		return false
	}
	for i := 0; i < len(t.Frames) && s.Text != ""; i++ {
		if s.matchesFrame(&t.Frames[i]) {
			return true
		}
	}
	return s.Text == ""
}

func (s *Selection) of(d *stack.Dump) []*stack.Thread {
	if s.isEmpty() {
		return d.Threads
	}
	return slices.DeleteFunc(slices.Clone(d.Threads), func(t *stack.Thread) bool { return !s.matches(t) })
}

// PicksAny reports whether any thread of the dumps is selected.
func (s *Selection) PicksAny(dumps []*stack.Dump) bool {
	return s.isEmpty() || slices.ContainsFunc(dumps, func(d *stack.Dump) bool { return slices.ContainsFunc(d.Threads, s.matches) })
}

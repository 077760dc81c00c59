//go:build linux

package golang_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

func dumpWith(t *testing.T, name string, options sonde.Options, how sonde.StackOptions) *stack.Dump {
	t.Helper()
	options.NamesOnly, how.MaxPause = true, time.Minute
	dumps, err := sonde.Stacks(context.Background(), name, options, how)
	if err != nil {
		t.Fatal(err)
	}
	return dumps[0]
}

func dump(t *testing.T, name string) *stack.Dump {
	t.Helper()
	return dumpWith(t, name, sonde.Options{}, sonde.StackOptions{})
}

// settled waits until every goroutine of the program's has blocked.
func settled(t *testing.T, p *testbed.Program) (d *stack.Dump) {
	t.Helper()
	testbed.Eventually(t, "no goroutine runs", func() bool {
		d = dump(t, p.Settle().Arg())
		return !slices.ContainsFunc(d.Threads, func(t *stack.Thread) bool { return strings.HasPrefix(t.ManagedState, "run") || t.State == "running" })
	})
	return d
}

// launch starts a program that leaves a core when it crashes.
func launch(t *testing.T, argv ...string) *testbed.Program {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), "GOTRACEBACK=crash")
	return testbed.Launch(t, cmd)
}

// chain writes a stack as its names, innermost first: "park inner* outer <signal> ?", with a star on what is inlined.
func chain(thread *stack.Thread) string {
	var names []string
	for _, f := range thread.Frames {
		switch {
		case f.Kind == stack.Signal:
			names = append(names, "<signal>")
		case f.Inlined:
			names = append(names, f.Function+"*")
		default:
			names = append(names, cmp.Or(f.Function, "?"))
		}
	}
	return strings.Join(names, " ")
}

func describe(d *stack.Dump) (text string) {
	seen := map[string]bool{}
	for _, thread := range d.Threads {
		if calls := chain(thread); !seen[calls] {
			seen[calls], text = true, text+fmt.Sprintf("\n%s (%s): %.900s [%s]", thread.Label(), thread.ManagedState, calls, thread.Truncated)
		}
	}
	return text + "\n" + findings(d) + strings.Join(d.Warnings, "\n")
}

func findings(d *stack.Dump) (text string) {
	for _, f := range d.Findings {
		text += fmt.Sprintf("%s: %s\n", f.Kind, strings.Join(append([]string{f.Text}, f.Details...), "\n"))
	}
	return text
}

// like makes a pattern in which "..." stands for any text within a line.
func like(pattern string) *regexp.Regexp {
	pattern = strings.ReplaceAll(regexp.QuoteMeta(pattern), ` \.\.\. `, " (.* )?")
	return regexp.MustCompile(strings.ReplaceAll(pattern, `\.\.\.`, ".*"))
}

// want returns the first thread whose chain is like a pattern.
func want(t *testing.T, d *stack.Dump, pattern string) *stack.Thread {
	t.Helper()
	expression := like(" " + pattern + " ")
	i := slices.IndexFunc(d.Threads, func(t *stack.Thread) bool { return expression.MatchString(" " + chain(t) + " ") })
	if i < 0 {
		t.Fatalf("no thread has %q:%s", pattern, describe(d))
	}
	return d.Threads[i]
}

func wantFinding(t *testing.T, d *stack.Dump, pattern string) {
	t.Helper()
	if !like(pattern).MatchString(findings(d)) {
		t.Errorf("no finding is like %q:%s", pattern, describe(d))
	}
}

func wantWhole(t *testing.T, d *stack.Dump) {
	t.Helper()
	if len(d.Warnings) > 0 || slices.ContainsFunc(d.Threads, func(t *stack.Thread) bool { return t.Truncated != "" }) {
		t.Errorf("a walk did not reach the bottom, or there are warnings:%s", describe(d))
	}
}

// An account is what runtime.Stack says of a goroutine. Calls are written "main.park target.go:41".
type account struct {
	state, createdAt string
	parent           uint64
	calls            []string
}

func askRuntime(p *testbed.Program) map[uint64]*account {
	fmt.Fprintln(p.Stdin, "stacks")
	accounts := map[uint64]*account{}
	var a *account
	position := func() string { return path.Base(strings.Fields(p.Await(""))[0]) }
	for line := p.Await("goroutine 1 "); line != "end"; line = p.Await("") { // the first is the one that tells
		var id uint64
		if n, _ := fmt.Sscanf(line, "goroutine %d", &id); n == 1 {
			a = &account{state: regexp.MustCompile(`\[(.*?)(,| labels|\])`).FindStringSubmatch(line)[1]}
			accounts[id] = a
		} else if a != nil && strings.HasPrefix(line, "created by ") {
			_, parent, _ := strings.Cut(line, " in goroutine ")
			_, _ = fmt.Sscan(parent, &a.parent)
			a.createdAt = position()
		} else if a != nil && line != "" {
			a.calls = append(a.calls, line[:strings.LastIndex(line, "(")]+" "+position())
		}
	}
	return accounts
}

// agree holds a dump against the runtime's own view, which hides only plumbing and C.
func agree(t *testing.T, d *stack.Dump, accounts map[uint64]*account) {
	t.Helper()
	wantWhole(t, d)
	seen := map[uint64]bool{}
	for _, thread := range d.Threads {
		if thread.Task == nil {
			continue
		}
		task, a := thread.Task, accounts[thread.Task.ID]
		if seen[task.ID] || a == nil && task.ID != 1 && thread.OwnFrame() != nil {
			t.Fatalf("%s is listed twice, or the runtime does not know it: %s", thread.Label(), chain(thread))
		}
		if seen[task.ID] = true; a == nil {
			continue
		}
		createdAt, rest := "", a.calls
		if by := task.CreatedBy; by != nil {
			createdAt = fmt.Sprintf("%s:%d", path.Base(by.File), by.Line)
		}
		for _, f := range thread.Frames {
			// The runtime shows where a system call was announced, and a thread where it was made.
			announces := a.state == "syscall" && len(rest) == len(a.calls) && f.Plumbing && strings.HasPrefix(rest[0], f.Function+" ")
			if announces || len(rest) > 0 && rest[0] == fmt.Sprintf("%s %s:%d", f.Function, path.Base(f.File), f.Line) {
				rest = rest[1:]
			} else if !f.Plumbing && f.Runtime == "go" {
				t.Fatalf("%s: the runtime does not show %s:%d in %q", thread.Label(), f.Function, f.Line, a.calls)
			}
		}
		if len(rest) > 0 || thread.ManagedState != a.state || createdAt != a.createdAt || task.Parent != a.parent {
			t.Fatalf("%s is %q, from %s in %d, at %s; the runtime says %+v", thread.Label(), thread.ManagedState, createdAt, task.Parent, chain(thread), a)
		}
	}
	for id, a := range accounts {
		if !seen[id] {
			t.Fatalf("goroutine %d is missing: %+v", id, a)
		}
	}
	if labels := want(t, d, "main.labelled").Task.Labels; len(accounts) < 40 || !slices.Equal(labels, []stack.Label{{Key: "request", Value: "42"}}) {
		t.Errorf("%d goroutines, and the labels %q", len(accounts), labels)
	}
}

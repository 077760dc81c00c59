//go:build linux && amd64

package main

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde/cmd/internal/cli"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// An example is a command line from the manual or from --help, and what it is shown to print.
type example struct {
	command string
	output  []string
}

var (
	inTable     = regexp.MustCompile("\\| `(sonde [a-z][^`]*)`")
	placeholder = regexp.MustCompile(`\b(SOURCE|NAME|PID|CORE)\b|\[-`)
	helpComment = regexp.MustCompile(` {3,}[a-z].*`)
	incidental  = regexp.MustCompile(`0x[0-9a-f]+|[0-9][0-9.]*( [mµ]?s\b)?|\.?/[\w./-]+`)
)

// examplesOf returns the examples of a page, or of a command's help and that of those below it.
func examplesOf(t *testing.T, name string) (all []example) {
	if !strings.HasSuffix(name, ".md") {
		cmd, _, _ := cli.Commands().Find(strings.Fields(name)[1:])
		commands := []*cobra.Command{cmd}
		if cmd.HasParent() {
			commands = append(commands, cmd.Commands()...)
		}
		for _, cmd := range commands {
			for line := range strings.Lines(cmd.Example) {
				all = append(all, example{command: helpComment.ReplaceAllString(strings.TrimSpace(line), "")})
			}
		}
		return all
	}
	inBlock, inSession := false, false
	for line := range strings.SplitSeq(string(testbed.Read(t, filepath.Join(testbed.Root(t), name))), "\n") {
		switch cell := inTable.FindStringSubmatch(line); {
		case strings.HasPrefix(line, "```"):
			inBlock, inSession = !inBlock, false
		case !inBlock && cell != nil:
			all = append(all, example{command: cell[1]})
		case !inBlock:
		case strings.HasPrefix(line, "$ "):
			all, inSession = append(all, example{command: line[2:]}), true
		case inSession:
			all[len(all)-1].output = append(all[len(all)-1].output, line)
		case strings.HasPrefix(line, "sonde "), strings.HasPrefix(line, "git "):
			command, _, _ := strings.Cut(line, " # ")
			all = append(all, example{command: command})
		}
	}
	return slices.DeleteFunc(all, func(e example) bool { return placeholder.MatchString(e.command) })
}

// gist leaves out what differs from run to run: numbers, addresses, folders and the width of columns.
func gist(text string) string {
	return strings.Join(strings.Fields(incidental.ReplaceAllString(text, "_")), " ")
}

func TestManualExamples(t *testing.T) {
	covered := map[string]bool{}
	for _, s := range scenes {
		for _, name := range s.pages {
			covered[name] = true
		}
		t.Run(s.name, func(t *testing.T) {
			dir := t.TempDir()
			stand := strings.NewReplacer(s.prepare(t, dir)...)
			for _, name := range s.pages {
				for _, e := range examplesOf(t, name) {
					run(t, dir, name, example{stand.Replace(e.command), e.output})
				}
			}
		})
	}
	pages, _ := filepath.Glob(filepath.Join(testbed.Root(t), "docs", "*.md"))
	var names []string
	for _, page := range pages {
		names = append(names, "docs/"+filepath.Base(page))
	}
	for _, cmd := range cli.Commands().Commands() {
		names = append(names, cmd.CommandPath())
	}
	for _, name := range names {
		if !covered[name] && len(examplesOf(t, name)) > 0 {
			t.Errorf("no scene runs the examples of %s", name)
		}
	}
}

func run(t *testing.T, dir, page string, e example) {
	cmd := exec.Command("sh", "-c", e.command)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if code := exitCode(err); code != 0 && (code != 1 || !strings.Contains(e.command, "diff") && !strings.Contains(e.command, "dotnet")) {
		t.Errorf("%s: %s: %v\n%.1000s", page, e.command, err, out)
	}
	got := gist(string(out))
	if strings.HasPrefix(e.command, "ls ") { // whose columns come only on a terminal
		e.output = strings.Fields(strings.Join(e.output, " "))
	}
	for _, line := range e.output {
		if !strings.Contains(line, "…") && !strings.Contains(got, gist(line)) {
			t.Errorf("%s: %s does not print\n%s\nbut\n%.3000s", page, e.command, line, out)
			return
		}
	}
}

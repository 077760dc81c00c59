package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func manual(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(testbed.Root(t), pattern))
		for _, path := range paths {
			pages[path] = string(testbed.Read(t, path))
		}
	}
	return pages
}

func walkCommands(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		walkCommands(sub, visit)
	}
}

// TestExamplesUseRealCommandsAndFlags reads every command line in the manual and in --help.
func TestExamplesUseRealCommandsAndFlags(t *testing.T) {
	texts := manual(t)
	walkCommands(Commands(), func(cmd *cobra.Command) {
		if texts[cmd.CommandPath()] = "```\n" + cmd.Example + "\n```"; cmd.Example == "" && !cmd.HasSubCommands() {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
	})
	code := regexp.MustCompile("(?s)```.*?```|`[^`]+`")
	invocation := regexp.MustCompile("(?m)(?:^ *|\\$ |`)sonde ([a-z]+[^`#|\n]*)")
	root, checked := Commands(), 0
	for name, text := range texts {
		for _, match := range invocation.FindAllStringSubmatch(strings.Join(code.FindAllString(text, -1), "\n"), -1) {
			words := strings.Fields(match[1])
			if end := slices.Index(words, "--"); end >= 0 {
				words = words[:end]
			}
			cmd, _, _ := root.Find(words)
			if checked++; cmd == root && words[0] != "completion" {
				t.Errorf("%s: no such command: sonde %s", name, match[1])
			}
			for _, word := range words {
				flag, isFlag := strings.CutPrefix(strings.Trim(word, "[]…"), "--")
				if flag, _, _ = strings.Cut(flag, "="); isFlag && flag != "help" && !cmd.DisableFlagParsing && cmd.Flag(flag) == nil {
					t.Errorf("%s: no flag --%s in: sonde %s", name, flag, match[1])
				}
			}
		}
	}
	if checked < 100 {
		t.Errorf("only %d command lines were found", checked)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
	for path, text := range manual(t) {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			content, err := os.ReadFile(target)
			heading := regexp.MustCompile(`(?mi)^#+ ` + strings.ReplaceAll(match[2], "-", `\W+`))
			if err != nil || match[2] != "" && !heading.Match(content) {
				t.Errorf("%s: the link %s leads nowhere", path, match[0])
			}
		}
	}
}

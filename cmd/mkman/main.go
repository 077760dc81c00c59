// Command mkman writes the manual pages and shell completions that go into a
// release. It is apart from sonde so that sonde does not carry a Markdown converter.
//
//	go run ./cmd/mkman DIR
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"github.com/sonde-tools/sonde/cmd/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: mkman DIR")
	}
	man, completions := filepath.Join(os.Args[1], "man"), filepath.Join(os.Args[1], "completions")
	root := cli.Commands()
	root.DisableAutoGenTag = true
	if err := errors.Join(
		os.MkdirAll(man, 0o755),
		os.MkdirAll(completions, 0o755),
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "sonde", Manual: "sonde manual"}, man),
		root.GenBashCompletionFileV2(filepath.Join(completions, "sonde.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_sonde")),
		root.GenFishCompletionFile(filepath.Join(completions, "sonde.fish"), true),
	); err != nil {
		log.Fatal(err)
	}
}

// Command sonde looks inside compiled code: on disk, running, or in a core file.
// Run sonde --help, or read the manual in docs/.
package main

import (
	"os"

	"github.com/sonde-tools/sonde/cmd/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }

package cli

import (
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/child"
	"github.com/sonde-tools/sonde/internal/report"
	"github.com/sonde-tools/sonde/internal/secret"
)

// targetFlags adds the flags that say where a target's files are.
func targetFlags(cmd *cobra.Command) *sonde.Options {
	options := new(sonde.Options)
	flags := cmd.Flags()
	flags.StringArrayVar(&options.DebugDirs, "debug-dir", nil, "look in `DIR` for separate debug files")
	flags.StringVar(&options.Exe, "exe", "", "a core's executable `FILE`, if it has moved")
	flags.StringVar(&options.Sysroot, "sysroot", "", "look under `DIR` for a core's files")
	flags.VarPF(debuginfodFlag{&options.Debuginfod}, "debuginfod", "", "fetch debug files from these servers, or from $DEBUGINFOD_URLS").NoOptDefVal = debuginfodFromEnvironment
	return options
}

const debuginfodFromEnvironment = "$DEBUGINFOD_URLS"

type debuginfodFlag struct{ urls *[]string }

func (f debuginfodFlag) Type() string   { return "URLS" }
func (f debuginfodFlag) String() string { return strings.Join(*f.urls, " ") }

func (f debuginfodFlag) Set(urls string) error {
	if urls == debuginfodFromEnvironment {
		urls = os.Getenv("DEBUGINFOD_URLS")
	}
	if *f.urls = append(*f.urls, strings.Fields(urls)...); len(*f.urls) == 0 {
		return errors.New("no server is named; set DEBUGINFOD_URLS, or write --debuginfod=URL")
	}
	return nil
}

// mask hides the secrets in a command line, unless the user asked to see them.
func (e *env) mask(command []string) []string {
	if e.showSecrets {
		return command
	}
	return secret.Args(command)
}

// output writes a result made from a process's memory to a file, or with no path to standard output.
func (e *env) output(path string, write func(io.Writer, report.Style) error) error {
	if path == "" {
		return errors.Join(write(e.out, e.style), e.out.Flush())
	}
	return atomicfile.Write(path, atomicfile.Private, func(w io.Writer) error { return write(w, false) })
}

// splitCommand separates a command's own arguments from the COMMAND after "--".
func splitCommand(cmd *cobra.Command, args []string) (own, command []string) {
	if at := cmd.ArgsLenAtDash(); at >= 0 {
		return args[:at], args[at:]
	}
	return args, nil
}

// commandStdout is where a COMMAND writes: standard error if standard output is to hold one JSON document.
func (e *env) commandStdout(outputPath string) *os.File {
	if e.json && outputPath == "" {
		return os.Stderr
	}
	return os.Stdout
}

// forwardSignals makes the signals that would end sonde end its COMMAND instead.
func (e *env) forwardSignals(c *child.Child) {
	forward := func(s os.Signal) {
		if s != os.Interrupt || !e.interactive { // a terminal sends Ctrl-C to both
			c.Signal(s)
		}
	}
	e.onInterrupt.Store(&forward)
}

package cli

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/inputs"
)

// outputFlag adds -o to a command that prints a result.
func (e *env) outputFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVarP(&e.outputPath, "output", "o", "", "write the result to `FILE`")
	return cmd
}

// protectInputs keeps every command from writing over a file that it reads or is
// given: see package inputs. Here it adds the files that the command line names.
func protectInputs(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		protectInputs(sub)
	}
	run := cmd.RunE
	if run == nil {
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		inputs.Track()
		for _, arg := range args {
			if !cmd.DisableFlagParsing { // unparsed, they include the output
				inputs.AddPath(arg)
			}
		}
		// Of two flags that name one file, one reads it, or the second result would replace the first.
		var named []string
		cmd.Flags().Visit(func(flag *pflag.Flag) {
			if kind, _ := pflag.UnquoteUsage(flag); kind == "FILE" {
				named = append(named, flag.Value.String())
			}
		})
		for i, path := range named {
			if slices.ContainsFunc(named[:i], func(other string) bool { return sameFile(path, other) }) {
				return usage(cmd, "two flags name the file "+path)
			}
		}
		return run(cmd, args)
	}
}

// sameFile reports whether two paths lead to one regular file, or would once it is written.
func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA != nil || errB != nil {
		return a != "" && filepath.Clean(a) == filepath.Clean(b)
	}
	return infoA.Mode().IsRegular() && os.SameFile(infoA, infoB)
}

// print writes the result to standard output, or to the file that -o names.
func (e *env) print(mode fs.FileMode, write func(*bufio.Writer, report.Style) error) error {
	if e.outputPath == "" {
		return errors.Join(write(e.out, e.style), e.out.Flush())
	}
	return atomicfile.Write(e.outputPath, mode, func(w io.Writer) error {
		buffer := bufio.NewWriter(w) // which is w itself
		return errors.Join(write(buffer, false), buffer.Flush())
	})
}

// printEither is print for a result that has one form in JSON and one in text.
func (e *env) printEither(mode fs.FileMode, json func(*bufio.Writer) error, text func(*bufio.Writer, report.Style)) error {
	return e.print(mode, func(w *bufio.Writer, style report.Style) error {
		if e.json {
			return json(w)
		}
		text(w, style)
		return nil
	})
}

// modeFor returns the mode of a file that was made from a process's memory, or was not.
func modeFor(fromMemory bool) fs.FileMode {
	if fromMemory {
		return atomicfile.Private
	}
	return atomicfile.Public
}

// checkOutput finds a file that cannot be written now, and not after a long wait.
// It starts to write it, and gives up before anything is replaced.
func (e *env) checkOutput() error {
	if info, err := os.Stat(e.outputPath); e.outputPath == "" || err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return nil // opening a pipe would be seen at its other end
	}
	writable := errors.New("writable")
	if err := atomicfile.Write(e.outputPath, atomicfile.Private, func(io.Writer) error { return writable }); !errors.Is(err, writable) {
		return err
	}
	return nil
}

package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/zebin/dump"
)

func init() { register("ocloc", newOclocCommand) }

const oclocFlagsHelp = `

  -dump DIR               the directory; the default is ./dump
  -device NAME            the device, for a file whose notes do not name it
  -q                      print nothing but errors
  -v                      say what was written
  -iga PATH               iga64, if it is not on PATH`

// oclocFlags are spelt as ocloc spells them, with one dash, which cobra cannot parse.
type oclocFlags struct {
	dump.Options
	file, dir      string
	quiet, verbose bool
}

func newOclocCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ocloc",
		Short: "Unpack and pack zebins, with ocloc's own flags",
	}
	cmd.AddCommand(
		newOclocVerb(e, "disasm", "Take a zebin apart, as 'sonde zebin unpack' does", `
  -skip-asm-translation   write kernels as bytes
  -force                  overwrite files that were edited
  -file FILE              the zebin to read`,
			func(cmd *cobra.Command, f *oclocFlags, warn func(...string)) (string, error) {
				return f.dir, unpackZebins(cmd.Context(), e, []string{f.file}, f.dir, f.Options, warn)
			}),
		newOclocVerb(e, "asm", "Put a zebin together, as 'sonde zebin pack' does", `
  -keep-offsets           move no relocation or symbol after an edit
  -file FILE              the zebin to write; as with ocloc, it goes inside DIR,
                          unless FILE is an absolute path`,
			func(cmd *cobra.Command, f *oclocFlags, warn func(...string)) (string, error) {
				if !filepath.IsAbs(f.file) {
					f.file = filepath.Join(f.dir, f.file)
				}
				return f.file, packZebin(cmd.Context(), e, f.dir, f.file, f.Options, warn)
			}),
	)
	return cmd
}

// newOclocVerb makes a command of run, which returns the path that it wrote.
func newOclocVerb(e *env, name, short, flagsHelp string, run func(*cobra.Command, *oclocFlags, func(...string)) (string, error)) *cobra.Command {
	return &cobra.Command{
		Use:                   name + " -file FILE [-dump DIR] [-device NAME] [-skip-asm-translation] [-q] [-v]",
		Short:                 short,
		Example:               "  sonde ocloc " + name + " -file kernels.bin -dump dump",
		Long:                  short + "." + oclocFlagsHelp + flagsHelp,
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			f, err := parseOclocFlags(args)
			if errors.Is(err, flag.ErrHelp) {
				return cmd.Help()
			} else if err != nil {
				return usage(cmd, err.Error())
			}
			warn := e.warn
			if f.quiet {
				warn = func(...string) {}
			}
			written, err := run(cmd, f, warn)
			if err == nil && f.verbose && !f.quiet {
				fmt.Fprintln(e.out, "wrote", report.Safe(written))
			}
			return err
		},
	}
}

func parseOclocFlags(args []string) (*oclocFlags, error) {
	f := new(oclocFlags)
	set := flag.NewFlagSet("", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.StringVar(&f.file, "file", "", "")
	set.StringVar(&f.dir, "dump", "dump", "")
	set.Var((*deviceFlag)(&f.Device), "device", "")
	set.BoolVar(&f.Raw, "skip-asm-translation", false, "")
	set.BoolVar(&f.quiet, "q", false, "")
	set.BoolVar(&f.verbose, "v", false, "")
	set.StringVar(&f.Assembler, "iga", "", "")
	set.BoolVar(&f.Force, "force", false, "")
	set.BoolVar(&f.KeepOffsets, "keep-offsets", false, "")
	switch err := set.Parse(args); {
	case err != nil:
		return nil, err
	case set.NArg() > 0:
		return nil, fmt.Errorf("unknown argument %q", set.Arg(0))
	case f.file == "":
		return nil, errors.New("-file is missing")
	}
	return f, nil
}

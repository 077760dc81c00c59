package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/dotnet"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/atomicfile"
)

func init() { register("dotnet", newDotnetCommand) }

func newDotnetCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dotnet",
		Short: "Check, resolve and symbolise .NET assemblies, with no .NET installed",
	}
	cmd.AddCommand(newDotnetCheckCommand(e), newDotnetDepsCommand(e), newDotnetResolveCommand(e), newDotnetLineCommand(e))
	return cmd
}

const dotnetPathHelp = `A PATH is a folder, an assembly or a single-file application. An application's
runtimeconfig.json and deps.json select its framework and files, as they do when it starts.`

func dotnetEnvironmentFlags(cmd *cobra.Command) *dotnet.Environment {
	environment := new(dotnet.Environment)
	flags := cmd.Flags()
	flags.StringArrayVar(&environment.Search, "search", nil, "also look for assemblies in `DIR`")
	flags.StringVar(&environment.DotnetRoot, "dotnet-root", "", "take frameworks from the .NET installation in `DIR` (default: this machine's)")
	flags.StringVar(&environment.RID, "rid", "", "choose files for the platform `RID`, such as win-x64 (default: this machine's)")
	return environment
}

// finishSurvey prints a survey's warnings, and makes trouble of what it could not read.
func finishSurvey(e *env, s *dotnet.Survey) error {
	e.warn(s.Warnings...)
	if len(s.Errors) == 0 {
		return nil
	}
	e.warn(s.Errors[1:]...)
	return errors.New(s.Errors[0])
}

func newDotnetCheckCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check PATH...",
		Short: "Find the references that will fail at run time",
		Long: `Find every assembly, type, method and field that is missing, or that has changed so that
the runtime will refuse it (access, inheritance, class or struct, constraints), and the
code that needs it.

` + dotnetPathHelp + `

Exit codes: 0 no problem; 1 a problem; 2 trouble, such as an assembly that is corrupt.`,
		Example: `  sonde dotnet check publish/
  sonde dotnet check publish/ --dotnet-root /mnt/image/usr/share/dotnet --rid linux-arm64
  sonde dotnet check plugins/Acme.Plugin.dll --search /opt/app`,
		Args: cobra.MinimumNArgs(1),
	}
	environment := dotnetEnvironmentFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, paths []string) error {
		collectSeldom()
		r, err := dotnet.Check(paths, *environment)
		if err != nil {
			return err
		}
		err = e.printEither(atomicfile.Public,
			func(w *bufio.Writer) error { return report.DotnetCheckJSON(w, r) },
			func(w *bufio.Writer, style report.Style) { report.DotnetCheckText(w, r, style) })
		if err != nil {
			return err
		}
		if err = finishSurvey(e, &r.Survey); len(r.Problems) > 0 {
			return exit{exitNo, err}
		}
		return err
	}
	return e.outputFlag(cmd)
}

func newDotnetDepsCommand(e *env) *cobra.Command {
	var dot, all bool
	cmd := &cobra.Command{
		Use:   "deps PATH...",
		Short: "Show which assembly pulls in which, and in what version",
		Long:  "Show the tree of references between assemblies.\n\n" + dotnetPathHelp,
		Example: `  sonde dotnet deps publish/App.dll
  sonde dotnet deps --dot publish/ | dot -Tsvg > deps.svg`,
		Args: cobra.MinimumNArgs(1),
	}
	environment := dotnetEnvironmentFlags(cmd)
	cmd.Flags().BoolVar(&dot, "dot", false, "print a Graphviz graph")
	cmd.Flags().BoolVar(&all, "all", false, "list the framework's assemblies too")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if dot && e.json {
			return usage(cmd, "give --dot or --json, not both")
		}
		g, err := dotnet.Dependencies(paths, *environment)
		if err != nil {
			return err
		}
		text := func(w *bufio.Writer, style report.Style) { report.DotnetDepsText(w, g, style, all) }
		if dot {
			text = func(w *bufio.Writer, _ report.Style) { report.DotnetDepsDot(w, g, all) }
		}
		err = e.printEither(atomicfile.Public, func(w *bufio.Writer) error { return report.DotnetDepsJSON(w, g) }, text)
		return cmp.Or(err, finishSurvey(e, &g.Survey))
	}
	return e.outputFlag(cmd)
}

func newDotnetResolveCommand(e *env) *cobra.Command {
	var search []string
	cmd := &cobra.Command{
		Use:   "resolve NAME --search DIR...",
		Short: "Find the file that an assembly's name resolves to",
		Long: `Look for an assembly in the given directories, in order, and nowhere else.

Exit codes: 0 found; 1 not found; 2 trouble.`,
		Example: `  sonde dotnet resolve Newtonsoft.Json --search publish/
  sonde dotnet resolve 'Acme.Core, Version=2.1' --search plugins --search /opt/app`,
		Args: cobra.MinimumNArgs(1),
	}
	cmd.Flags().StringArrayVar(&search, "search", nil, "look in `DIR`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(search) == 0 {
			return usage(cmd, "say where to look, with --search DIR")
		}
		name, err := dotnet.ParseAssemblyName(args[0])
		if err != nil {
			return err
		}
		resolver, err := dotnet.NewResolver(append(search, args[1:]...), dotnet.Options{})
		if err != nil {
			return err
		}
		m, err := resolver.Resolve(name)
		failure, _ := errors.AsType[*dotnet.ResolveError](err)
		err = e.printEither(atomicfile.Public,
			func(w *bufio.Writer) error { return report.DotnetResolveJSON(w, resolver.Directories(), m, failure) },
			func(w *bufio.Writer, _ report.Style) { report.DotnetResolveText(w, m, failure) })
		if err == nil && m == nil {
			return errNo
		}
		return err
	}
	return e.outputFlag(cmd)
}

// parseILNumber reads decimal, or hex after 0x. A leading zero does not mean octal.
func parseILNumber(what, text string) (uint32, error) {
	digits, base := strings.ToLower(text), 10
	for _, prefix := range []string{"0x", "il_"} {
		if rest, ok := strings.CutPrefix(digits, prefix); ok {
			digits, base = rest, 16
		}
	}
	n, err := strconv.ParseUint(digits, base, 32)
	if err != nil {
		return 0, fmt.Errorf("%s is %q, and must be decimal, or hex with 0x", what, text)
	}
	return uint32(n), nil
}

func newDotnetLineCommand(e *env) *cobra.Command {
	var pdb string
	cmd := &cobra.Command{
		Use:   "line ASSEMBLY TOKEN IL_OFFSET",
		Short: "Give the file and line for a method token and IL offset",
		Long: `Turn a frame that was logged without symbols into a file and line. TOKEN and
IL_OFFSET are decimal, or hex with 0x.

Exit codes: 0 found; 1 that code has no source line; 2 trouble, such as a missing or wrong PDB.`,
		Example: `  sonde dotnet line App.dll 0x06000012 0x1c
  sonde dotnet line App.dll 0x06000012 28 --pdb symbols/App.pdb`,
		Args: cobra.ExactArgs(3),
	}
	cmd.Flags().StringVar(&pdb, "pdb", "", "read symbols from `FILE` (default: those in or beside the assembly)")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		token, err := parseILNumber("TOKEN", args[1])
		if err != nil {
			return err
		}
		offset, err := parseILNumber("IL_OFFSET", args[2])
		if err != nil {
			return err
		}
		point, err := dotnet.Line(args[0], pdb, metadata.Token(token), offset)
		if errors.Is(err, dotnet.ErrNoLine) {
			err = exit{exitNo, err}
		} else if err != nil {
			return err
		}
		return cmp.Or(e.printEither(atomicfile.Public,
			func(w *bufio.Writer) error { return report.DotnetLineJSON(w, point) },
			func(w *bufio.Writer, _ report.Style) {
				if err == nil {
					fmt.Fprintf(w, "%s:%d\n", report.Safe(point.File), point.Line)
				}
			}), err)
	}
	return e.outputFlag(cmd)
}

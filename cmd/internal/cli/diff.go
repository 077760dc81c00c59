package cli

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/atomicfile"
)

func init() {
	register("diff", newDiffCommand)
	register("funcs", newFuncsCommand)
	register("disasm", newDisasmCommand)
}

const sourceHelp = `A SOURCE is a PID, a core, an ELF file or archive, a .NET assembly, a zebin, a
snapshot, or a directory or package (deb, rpm, tar, zip, saved image) of such files.
SOURCE:MEMBER is one file inside another.`

// facetsFlag is a flag.Value for a list of facets.
type facetsFlag struct{ code.Facets }

func (f *facetsFlag) Type() string { return "LIST" }

func (f *facetsFlag) Set(list string) (err error) {
	f.Facets, err = code.ParseFacets(list)
	return err
}

// percentFlag is a flag.Value for a percentage, with or without its sign.
type percentFlag struct {
	value float64
	text  string
}

func (p *percentFlag) Type() string   { return "N%" }
func (p *percentFlag) String() string { return p.text }

func (p *percentFlag) Set(text string) (err error) {
	p.text = text
	if p.value, err = strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64); err != nil || math.IsNaN(p.value) || math.IsInf(p.value, 0) {
		return fmt.Errorf("expected a percentage, such as 2%% or 0.5%%")
	}
	return nil
}

func newDiffCommand(e *env) *cobra.Command {
	var (
		options        diff.Options
		facets         = facetsFlag{code.Behaviour}
		maxGrowth      percentFlag
		stat           bool
		html, markdown string
	)
	cmd := &cobra.Command{
		Use:   "diff SOURCE SOURCE",
		Short: "Show which functions really changed between two builds",
		Long: `Compare the compiled code of two sources, function by function. What only moved is
the same; a call that now goes elsewhere, or a changed constant, is not.

` + sourceHelp + `

Exit codes: 0 nothing changed; 1 something changed, or sonde could not tell; 2 trouble.
With --max-growth, 1 means that the code grew by more than that, or that a file which may
hold code differs and was not read.`,
		Example: `  sonde diff old/libfoo.so new/libfoo.so
  sonde diff --stat --max-growth 2% app.snap build/app
  sonde diff --only 'parse*' --facets code a.o b.o
  sonde diff --html report.html old/ new/`,
		Args: cobra.ExactArgs(2),
	}
	sourceOptions := targetFlags(cmd)
	addAssemblerFlag(cmd, &options.Assembler)
	flags := cmd.Flags()
	flags.Var(&facets, "facets", "what to compare: all, or some of "+code.AllFacets.String())
	flags.StringArrayVar(&options.Only, "only", nil, "compare only names or files that match `GLOB`")
	flags.StringArrayVar(&options.Ignore, "ignore", nil, "leave out names or files that match `GLOB`")
	flags.Var(&maxGrowth, "max-growth", "exit 1 only if the total size of functions grew by more than this")
	flags.BoolVar(&options.IgnoreLineNumbers, "ignore-line-numbers", false, "let changes pass that are only source line numbers built into the program")
	flags.StringVar(&markdown, "markdown", "", "write a summary for a pull request to `FILE`, and print the summary")
	flags.BoolVar(&stat, "stat", false, "print the summary alone")
	flags.StringVar(&html, "html", "", "write a self-contained page to `FILE`, and print the summary")

	cmd.RunE = func(_ *cobra.Command, args []string) error {
		keepHeapTight(args[0])
		listings := !stat && !e.json && html == "" && markdown == ""
		options.Facets, options.Details = facets.Facets, listings || html != "" || markdown != ""
		if maxGrowth.text != "" {
			options.MaxGrowth = &maxGrowth.value
		}
		c, err := sonde.Diff(args[0], args[1], *sourceOptions, options)
		if err != nil {
			return err
		}
		defer c.Close()
		e.warn(c.Warnings...)
		mode := modeFor(c.FromMemory())
		if html != "" {
			if err := atomicfile.Write(html, mode, func(w io.Writer) error { return report.DiffHTML(w, c.Result) }); err != nil {
				return err
			}
		}
		if markdown != "" {
			if err := atomicfile.Write(markdown, mode, func(w io.Writer) error { return report.DiffMarkdown(w, c.Result) }); err != nil {
				return err
			}
		}
		err = e.print(mode, func(w *bufio.Writer, style report.Style) error {
			if e.json {
				return report.DiffJSON(w, c.Result)
			}
			return report.DiffText(w, c.Result, style, listings)
		})
		switch {
		case err != nil:
			return err
		case c.Passes():
			return nil
		case options.MaxGrowth != nil && c.Growth() > maxGrowth.value:
			return exit{exitNo, advice.Errorf("the code grew by %.2f%%, from %d to %d bytes; the limit is %g%%", c.Growth(), c.SizeA, c.SizeB, maxGrowth.value)}
		}
		return errNo
	}
	return e.outputFlag(cmd)
}

func newFuncsCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "funcs SOURCE",
		Short:   "List the functions of a file or process",
		Long:    "List each function's address, size in bytes and name. A cold part counts as its function's.\n\n" + sourceHelp,
		Example: "  sonde funcs libfoo.so\n  sonde funcs --json 4121",
		Args:    cobra.ExactArgs(1),
	}
	options := targetFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error { return e.listCode(args[0], options, nil, 0, "") }
	return e.outputFlag(cmd)
}

func newDisasmCommand(e *env) *cobra.Command {
	var facets facetsFlag
	cmd := &cobra.Command{
		Use:   "disasm SOURCE [FUNCTION...]",
		Short: "Disassemble functions, with names in place of addresses",
		Long: `Disassemble the named functions with all their facets, or every function's code and
constants. A FUNCTION is a name or a glob, and may name a variable too.

` + sourceHelp,
		Example: "  sonde disasm libfoo.so parse 'lex_*'\n  sonde disasm --facets code,eh a.o",
		Args:    cobra.MinimumNArgs(1),
	}
	options := targetFlags(cmd)
	var assembler string
	addAssemblerFlag(cmd, &assembler)
	cmd.Flags().Var(&facets, "facets", "what to print: all, or some of "+code.AllFacets.String())
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		switch {
		case facets.Facets != 0:
		case len(args) > 1:
			facets.Facets = code.AllFacets
		default:
			facets.Facets = code.Code.Set() | code.Data.Set()
		}
		return e.listCode(args[0], options, args[1:], facets.Facets, assembler)
	}
	return e.outputFlag(cmd)
}

func (e *env) listCode(name string, options *sonde.Options, only []string, facets code.Facets, assembler string) error {
	open := sonde.OpenSource
	if facets == 0 && !e.json {
		open = sonde.ListSource
		paceCollector(func(uint64) uint64 { return 60 << 20 }) // a list makes little garbage
	} else {
		keepHeapTight(name)
	}
	source, err := open(name, *options)
	if err != nil {
		return err
	}
	defer source.Close()
	return e.print(modeFor(source.FromMemory), func(w *bufio.Writer, style report.Style) error {
		r := report.CodeReport{Out: w, Style: style, JSON: e.json, Warn: e.warn, Only: only, Disassemble: facets, Assembler: assembler}
		return r.Write(source)
	})
}

package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/dump"
)

func init() { register("zebin", newZebinCommand) }

func newZebinCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "zebin",
		Short: "Describe, unpack and pack Intel GPU binaries",
		Example: `  sonde zebin info kernels.bin
  sonde zebin unpack kernels.bin -o dump
  sonde zebin pack dump -o edited.bin`,
	}
	cmd.AddCommand(newZebinInfoCommand(e), newZebinUnpackCommand(e), newZebinPackCommand(e))
	return cmd
}

// A deviceFlag is checked as it is parsed.
type deviceFlag zebin.Device

func (d *deviceFlag) String() string { return d.Name }
func (d *deviceFlag) Type() string   { return "NAME" }

func (d *deviceFlag) Set(name string) error {
	device, err := zebin.LookupDevice(name)
	*d = deviceFlag(device)
	return err
}

func addDeviceFlag(cmd *cobra.Command, device *zebin.Device) {
	cmd.Flags().Var((*deviceFlag)(device), "device", "the device, as ocloc names it or as a PCI ID, for a file whose notes do not")
}

const assemblerHelp = "the `PATH` of iga64, for Intel GPU code, if it is not on PATH"

// addAssemblerFlag is for the commands that print any source's instructions.
func addAssemblerFlag(cmd *cobra.Command, assembler *string) {
	cmd.Flags().Func("iga", assemblerHelp, func(path string) error {
		*assembler = path
		_, err := exec.LookPath(path)
		return err
	})
}

func addDumpFlags(cmd *cobra.Command, options *dump.Options, output *string, what string) {
	addDeviceFlag(cmd, &options.Device)
	cmd.Flags().StringVar(&options.Assembler, "iga", "", assemblerHelp)
	cmd.Flags().StringVarP(output, "output", "o", "", what)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if *output == "" {
			return usage(cmd, "say where to write, with -o")
		}
		return nil
	}
}

func newZebinInfoCommand(e *env) *cobra.Command {
	var device zebin.Device
	cmd := &cobra.Command{
		Use:     "info PATH...",
		Example: "  sonde zebin info kernels.bin\n  sonde zebin info --json cache/",
		Short:   "Show the device, and each kernel's resources and arguments",
		Long: `Show a zebin's device, and for each kernel its SIMD width, general registers (GRF),
shared local memory (SLM), spilled bytes, size and arguments.

A PATH is a zebin, a fat binary, FILE:MEMBER for one zebin of that, or a directory.`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error {
			results, err := zebin.Each(paths, func(in zebin.Input, data []byte) (report.ZebinInfo, error) {
				f, err := zebin.Parse(data)
				if err != nil {
					return report.ZebinInfo{}, err
				}
				kernels, err := f.Kernels()
				return report.ZebinInfo{File: in.Path, Device: f.Device(device), Kernels: kernels}, err
			})
			if err != nil {
				return err
			}
			done, failure := settle(e, results)
			infos := make([]report.ZebinInfo, len(done))
			for i, r := range done {
				infos[i] = r.Value
			}
			if len(done) == 0 {
				return failure
			}
			return cmp.Or(e.print(atomicfile.Public, func(w *bufio.Writer, style report.Style) error {
				switch {
				case !e.json:
					return report.ZebinText(w, infos, style)
				case done[0].Name == ".":
					return report.ZebinJSON(w, infos[0])
				}
				return report.ZebinsJSON(w, infos)
			}), failure)
		},
	}
	addDeviceFlag(cmd, &device)
	return e.outputFlag(cmd)
}

// settle reports the inputs that failed, and returns the others.
func settle[T any](e *env, results []zebin.Result[T]) (done []zebin.Result[T], failure error) {
	if len(results) == 1 && results[0].Err != nil {
		return nil, fmt.Errorf("%s: %w", results[0].Path, results[0].Err)
	}
	failed := 0
	for _, r := range results {
		switch {
		case r.Err == nil:
			done = append(done, r)
		case r.Skipped:
			e.warn(fmt.Sprintf("skipped %s: %v", r.Path, r.Err))
		default:
			failed++
			fmt.Fprintln(e.stderr, "sonde:", report.Safe(fmt.Sprintf("%s: %v", r.Path, r.Err)))
		}
	}
	switch {
	case failed > 0:
		failure = fmt.Errorf("%d of %s failed", failed, report.Plural(failed+len(done), "file"))
	case len(done) == 0:
		failure = errors.New("none of the files is a zebin")
	}
	return done, failure
}

func newZebinUnpackCommand(e *env) *cobra.Command {
	var options dump.Options
	var dir string
	cmd := &cobra.Command{
		Use:     "unpack PATH... -o DIR",
		Example: "  sonde zebin unpack kernels.bin -o dump\n  sonde zebin unpack --raw cache/ -o dumps",
		Short:   "Take zebins apart into files that can be edited",
		Long: `Take a zebin apart into DIR, in the format of 'ocloc disasm'. Most of the files'
names start with a dot. Packing DIR gives the same bytes again.

Several files, a fat binary or a directory get a folder in DIR for each zebin.
FILE:MEMBER names one zebin of a fat binary.`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			return unpackZebins(cmd.Context(), e, paths, dir, options, e.warn)
		},
	}
	addDumpFlags(cmd, &options, &dir, "the `DIR` to write")
	cmd.Flags().BoolVar(&options.Raw, "raw", false, "write kernels as bytes, without running iga64")
	cmd.Flags().BoolVar(&options.Force, "force", false, "overwrite files that were edited")
	return cmd
}

func unpackZebins(ctx context.Context, e *env, paths []string, dir string, options dump.Options, warn func(...string)) error {
	results, err := zebin.EachFile(paths, func(in zebin.Input, data []byte) ([]string, error) {
		return dump.Unpack(ctx, data, filepath.Join(dir, in.Name), options)
	})
	if err != nil {
		return err
	}
	done, failure := settle(e, results)
	// A missing or old iga64 would otherwise be reported for every file.
	count := make(map[string]int)
	for _, r := range done {
		for _, warning := range r.Value {
			count[warning]++
		}
	}
	for _, r := range done {
		for _, warning := range r.Value {
			if n := count[warning]; n == 1 {
				warn(r.Path + ": " + warning)
			} else if n > 1 {
				warn(fmt.Sprintf("%s and %d more: %s", r.Path, n-1, warning))
			}
			delete(count, warning)
		}
	}
	return failure
}

func newZebinPackCommand(e *env) *cobra.Command {
	var options dump.Options
	var file string
	cmd := &cobra.Command{
		Use:     "pack DIR -o FILE",
		Example: "  sonde zebin pack dump -o edited.bin",
		Short:   "Put a zebin together from what unpack or ocloc wrote",
		Long: `Put a zebin or a fat binary together from a directory that 'sonde zebin unpack' or
'ocloc disasm' wrote.

Only kernels whose text was edited are assembled, and their relocations and symbols
move with their instructions. Nothing is written unless the whole directory is sound.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return packZebin(cmd.Context(), e, args[0], file, options, e.warn)
		},
	}
	addDumpFlags(cmd, &options, &file, "the `FILE` to write")
	cmd.Flags().BoolVar(&options.KeepOffsets, "keep-offsets", false, "move nothing: the offsets in the tables are right for the edited code")
	return cmd
}

func packZebin(ctx context.Context, e *env, dir, file string, options dump.Options, warn func(...string)) error {
	data, warnings, err := dump.Pack(ctx, dir, options)
	if problems, ok := errors.AsType[dump.Problems](err); ok && len(problems) > 1 {
		for _, p := range problems {
			fmt.Fprintln(e.stderr, report.Safe(p.String()))
		}
		return advice.Errorf("%s in %s; nothing was written", report.Plural(len(problems), "problem"), dir)
	} else if err != nil {
		return err
	}
	warn(warnings...)
	return atomicfile.Write(file, atomicfile.Public, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

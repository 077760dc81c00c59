package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/cmd/internal/child"
	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/profile"
)

func init() { register("profile", newProfileCommand) }

const defaultProfileDuration = 10 * time.Second

type profileWriter = func(io.Writer, *profile.Profile, report.ProfileView) error

type profileCommand struct {
	*env
	options      *sonde.Options
	how          profile.Options
	view         report.ProfileView
	format, base string
	write        profileWriter
}

func newProfileCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:         "profile {PID | FILE | -- COMMAND...}",
		Annotations: map[string]string{runsCommand: "yes"},
		Short:       "Sample where a process spends its time",
		Long: `Sample the stacks of a running process, with inlined calls, across native, Go, Python,
Java, JavaScript and .NET code. It needs no frame pointers, JVM flags or agent.

It uses perf events where the kernel allows, so that the target is not stopped; otherwise it
briefly pauses the threads that run their own code. Ctrl-C ends it early, and still gives the result.

It prints the top functions. With -o it writes, by the file's extension, a flame graph
(.html), pprof (.pprof or .pb.gz), folded stacks (.folded), .json or .txt.

A FILE is a saved profile, as pprof or folded stacks; --base compares with an earlier one.
A COMMAND is sampled with its descendants until it ends; sonde then exits as it did.`,
		Example: `  sonde profile 4121
  sonde profile 4121 --duration 30s -o flame.html
  sonde profile 4121 --wall -o wall.pprof
  sonde profile 4121 --base wall.pprof --wall
  sonde profile -o build.folded -- make -j8`,
	}
	c := &profileCommand{env: e, options: debugFlags(cmd, new(sonde.Options))}
	flags := cmd.Flags()
	namesOnlyFlag(cmd, c.options)
	flags.DurationVar(&c.how.Duration, "duration", 0, "sample for `D`; 0 is until the end (default 10s for a PID, 0 for a COMMAND)")
	flags.IntVar(&c.how.Rate, "rate", profile.DefaultRate, "take `HZ` samples a second of each thread")
	flags.BoolVar(&c.how.Wall, "wall", false, "sample waiting threads too")
	flags.BoolVar(&c.how.Kernel, "kernel", false, "name the kernel's functions too")
	flags.StringVar(&c.base, "base", "", "compare with the earlier profile in `FILE`")
	flags.BoolVar(&c.how.Tree, "tree", false, "take the process's descendants too (the default for a COMMAND)")
	flags.StringVar((*string)(&c.how.Method), "method", "", "sample only by `METHOD`: perf or pause")
	flags.IntVar(&c.view.Top, "top", 20, "list `N` functions; 0, the default in JSON, is all")
	flags.BoolVar(&c.view.Threads, "threads", false, "start each folded stack with its thread")
	flags.StringVar(&c.format, "format", "", "write `FORMAT`, whatever the extension: html, pprof, folded, json or txt")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		own, command := splitCommand(cmd, args)
		err := c.check(cmd, own, command)
		switch {
		case err != nil:
			return err
		case len(command) > 0:
			c.how.Tree = c.how.Tree || !flags.Changed("tree")
			return c.runCommand(cmd.Context(), command)
		case !flags.Changed("duration"):
			c.how.Duration = defaultProfileDuration
		}
		if _, isProcess, err := sonde.ParsePID(own[0]); err == nil && !isProcess {
			return c.convert(cmd, own[0])
		}
		stop := c.showProgress()
		p, err := sonde.Profile(e.untilInterrupt(cmd.Context()), own[0], *c.options, c.how)
		if stop(); err != nil {
			return err
		}
		return c.printProfile(p)
	}
	return e.outputFlag(cmd)
}

// check finds now what would otherwise throw a finished profile away.
func (c *profileCommand) check(cmd *cobra.Command, own, command []string) error {
	if len(own)+min(len(command), 1) != 1 {
		return usage(cmd, "give one PID or FILE, or a command after --")
	}
	if c.how.Rate == 0 {
		c.how.Rate = -1
	}
	if err := c.how.Check(); err != nil {
		return usage(cmd, err.Error())
	}
	if c.view.Top < 0 {
		return usage(cmd, "--top cannot be negative")
	}
	name := strings.ToLower(c.outputPath)
	switch {
	case c.format != "":
		if c.json && c.outputPath == "" && c.format != "json" {
			return usage(cmd, "--json and --format both ask for standard output; add -o FILE")
		}
	case name == "" && c.json:
		c.format = "json"
	case name == "":
		c.format = "txt"
	case strings.HasSuffix(name, ".pb.gz"):
		c.format = "pprof"
	default:
		c.format = strings.TrimPrefix(filepath.Ext(name), ".")
	}
	c.write = map[string]profileWriter{
		"html": report.ProfileHTML, "pprof": report.ProfilePprof, "folded": report.ProfileFolded,
		"json": report.ProfileJSON, "txt": report.ProfileText,
	}[c.format]
	if c.write == nil {
		return usage(cmd, "the output must be .html, .pprof, .pb.gz, .folded, .json or .txt, by its extension or by --format")
	}
	if c.view.Secrets = c.secrets; (c.json || c.format == "json") && !cmd.Flags().Changed("top") {
		c.view.Top = 0
	}
	if err := c.checkOutput(); err != nil || c.base == "" {
		return err
	}
	if c.format == "pprof" || c.format == "folded" {
		return usage(cmd, "a comparison is written as .html, .json or .txt")
	}
	var err error
	if c.view.Base, err = sonde.ReadProfile(c.base, *c.options, c.how.Rate); err == nil {
		c.warn(c.view.Base.Warnings...)
	}
	return err
}

func (c *profileCommand) convert(cmd *cobra.Command, path string) error {
	for _, flag := range []string{"duration", "kernel", "tree", "method"} {
		if cmd.Flags().Changed(flag) {
			return usage(cmd, "--"+flag+" needs a PID, or a command after --")
		}
	}
	p, err := sonde.ReadProfile(path, *c.options, c.how.Rate)
	if errors.Is(err, profile.ErrNotProfile) || errors.Is(err, fs.ErrNotExist) {
		return advice.Errorf("%w; to run and profile a command, put -- before it", err)
	} else if err != nil {
		return err
	}
	p.Wall = p.Wall || c.how.Wall
	if len(p.Command) == 0 {
		p.Command = []string{path}
	}
	return c.printProfile(p)
}

func (c *profileCommand) runCommand(ctx context.Context, command []string) error {
	running, err := child.Start(childCommand(command, c.json || c.outputPath == "" && c.format != "txt"))
	if err != nil {
		return err
	}
	return c.beside(ctx, running, func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			<-running.Exited
			cancel()
		}()
		p, err := sonde.Profile(ctx, fmt.Sprintf("pid:%d", running.PID), *c.options, c.how)
		if errors.Is(err, process.ErrExited) {
			p = profile.Empty(running.PID, c.how)
		} else if err != nil {
			return err
		}
		p.Command = command
		return c.printProfile(p)
	})
}

func (c *profileCommand) printProfile(p *profile.Profile) error {
	if base := c.view.Base; base != nil && base.Wall != p.Wall {
		p.Warnings = append(p.Warnings, "one profile is of CPU time, and the other of wall time")
	}
	c.warn(p.Warnings...)
	err := c.print(atomicfile.Private, func(w *bufio.Writer, style report.Style) error {
		view := c.view
		view.Style = style
		return c.write(w, p, view)
	})
	switch {
	case err != nil:
		return err
	case c.outputPath != "" && c.json:
		return errors.Join(report.ProfileJSON(c.out, p, c.view), c.out.Flush())
	case c.outputPath != "" || c.format != "txt" && c.format != "json":
		fmt.Fprintln(c.stderr, "sonde:", report.ProfileSummary(p))
	}
	return nil
}

// showProgress shows the time that has passed, on a terminal, until stop is called.
func (c *profileCommand) showProgress() (stop func()) {
	if !c.interactive {
		return func() {}
	}
	total := int64(c.how.Duration)
	if total == 0 {
		total = -1 // a spinner
	}
	bar := progressbar.NewOptions64(total, progressbar.OptionSetWriter(c.stderr), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetDescription("sampling (Ctrl-C ends early)"), progressbar.OptionSetSpinnerChangeInterval(0))
	done, cleared := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(cleared)
		for start, tick := time.Now(), time.Tick(200*time.Millisecond); ; {
			select {
			case <-tick:
				_ = bar.Set64(min(int64(time.Since(start)), max(total-1, 1)))
			case <-done:
				_ = bar.Clear()
				return
			}
		}
	}()
	return func() {
		close(done)
		<-cleared
	}
}

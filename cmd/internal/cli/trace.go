package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/cmd/internal/child"
	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/probe"
)

func init() { register("trace", newTraceCommand) }

type traceCommand struct {
	*env
	options  sonde.Options
	what     probe.Options
	duration time.Duration
	clean    bool
}

func newTraceCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:         "trace {PID FUNCTION... | FUNCTION... -- COMMAND... | PID --clean}",
		Annotations: map[string]string{runsCommand: "yes"},
		Short:       "Count and time the calls of native functions in a running process",
		Long: `Count every call of some functions, in all threads, with their total time and a histogram.
A FUNCTION is a symbol, a demangled name or a glob, in any loaded module.

sonde patches a jump into each function, and puts the original bytes back when it ends:
on Ctrl-C, after --duration, or when the process exits. If sonde is suspended or killed the
process runs on correctly, and --clean removes what is left.

With a COMMAND, sonde exits as the command does (125 on its own trouble).`,
		Example: `  sonde trace 4121 malloc 'pool::*' --duration 5s
  sonde trace 4121 fsync --stacks 3
  sonde trace --count-only --module 'libz*' '*' -- ./unpack big.gz
  sonde trace 4121 --clean`,
	}
	t := &traceCommand{env: e}
	flags := cmd.Flags()
	flags.DurationVar(&t.duration, "duration", 0, "trace for `D`; 0 is until the end")
	flags.IntVar(&t.what.Stacks, "stacks", 0, "show the callers of the first `N` calls")
	flags.BoolVar(&t.what.CountOnly, "count-only", false, "count calls without timing them, which costs least")
	flags.StringArrayVar(&t.what.Modules, "module", nil, "look only in the modules whose path or name matches `GLOB`")
	flags.BoolVar(&t.clean, "clean", false, "remove what a killed sonde has left in the process")
	debugFlags(cmd, &t.options)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		collectSeldom()
		own, command := splitCommand(cmd, args)
		if cmd.ArgsLenAtDash() >= 0 {
			return t.runCommand(cmd, own, command)
		}
		return t.runPID(cmd, own)
	}
	return e.outputFlag(cmd)
}

// check finds now what would otherwise throw a finished trace away. It returns
// the PID that the arguments start with, or 0.
func (t *traceCommand) check(cmd *cobra.Command, args []string) (pid int, err error) {
	if t.duration < 0 {
		return 0, usage(cmd, "--duration cannot be negative")
	}
	if len(args) > 0 {
		pid, _, err = sonde.ParsePID(args[0])
	}
	return pid, cmp.Or(err, t.checkOutput())
}

func (t *traceCommand) runPID(cmd *cobra.Command, args []string) error {
	pid, err := t.check(cmd, args)
	switch {
	case err != nil:
		return err
	case t.clean && (pid == 0 || len(args) != 1):
		return usage(cmd, cleanUsage)
	case !t.clean && (pid == 0 || len(args) < 2):
		return usage(cmd, "give a PID and the functions to trace")
	}
	p, err := sonde.OpenPID(pid, t.options)
	if err != nil {
		return err
	}
	defer p.Close()
	if t.clean {
		return t.removeProbes(p)
	}
	t.what.Functions = args[1:]
	return t.attach(cmd.Context(), p)
}

const cleanUsage = "--clean takes one PID, and nothing else"

func (t *traceCommand) removeProbes(p *sonde.Process) error {
	traces, err := probe.Clean(p.Live)
	if err != nil {
		return err
	}
	return t.print(atomicfile.Private, func(w *bufio.Writer, _ report.Style) error { return report.TraceCleaned(w, p.PID, traces, t.json) })
}

func (t *traceCommand) attach(ctx context.Context, p *sonde.Process) error {
	ctx = t.untilInterrupt(ctx)
	trace, err := p.Trace(t.what)
	if err != nil {
		return err
	}
	// A script can wait for this line before it makes the process work.
	first := trace.Result()
	t.warn(report.TraceDoubts(first)...)
	fmt.Fprintf(t.stderr, "sonde: tracing %s in process %d; Ctrl-C ends it\n", report.Plural(len(first.Functions), "function"), p.PID)
	return t.follow(ctx, trace, t.interactive && os.Getenv("TERM") != "dumb")
}

func (t *traceCommand) runCommand(cmd *cobra.Command, functions, command []string) error {
	switch pid, err := t.check(cmd, functions); {
	case err != nil:
		return err
	case t.clean:
		return usage(cmd, cleanUsage)
	case len(functions) == 0 || len(command) == 0 || pid != 0:
		return usage(cmd, "give functions and then a command, as in: sonde trace malloc -- ls")
	}
	t.what.Functions = functions
	started := childCommand(command, t.printsJSON())
	trace, err := sonde.TraceCommand(started, t.options, t.what)
	if err != nil {
		return err
	}
	return t.beside(cmd.Context(), child.Adopt(started), func(ctx context.Context) error {
		t.warn(report.TraceDoubts(trace.Result())...)
		return t.follow(ctx, trace, false) // the terminal is the command's
	})
}

// follow waits for the trace's end, detaches, and prints the result.
func (t *traceCommand) follow(ctx context.Context, trace *probe.Trace, show bool) error {
	if t.duration > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, t.duration)
		defer cancel()
	}
	if show {
		t.showUntilEnd(ctx, trace)
	}
	trace.Wait(ctx)
	result, err := trace.Detach()
	t.warn(result.Warnings...)
	return cmp.Or(err, t.print(atomicfile.Private, func(w *bufio.Writer, style report.Style) error {
		if t.json {
			return report.TraceJSON(w, result)
		}
		return report.TraceText(w, result, report.StackView{Style: style, Secrets: t.secrets})
	}))
}

// showUntilEnd redraws as much of the result as the terminal has room for, and clears it at the end.
func (t *traceCommand) showUntilEnd(ctx context.Context, trace *probe.Trace) {
	const period, wrapOff, wrapOn = 250 * time.Millisecond, "\x1b[?7l", "\x1b[?7h"
	erase := "\r\x1b[J"
	for {
		tick, cancel := context.WithTimeout(ctx, period)
		ended := trace.Wait(tick)
		if cancel(); ended || ctx.Err() != nil {
			fmt.Fprint(t.stderr, erase)
			return
		}
		var frame bytes.Buffer
		_ = report.TraceText(&frame, trace.Result(), report.StackView{Style: t.style})
		_, height, _ := term.GetSize(int(os.Stderr.Fd()))
		lines := strings.Split(strings.TrimSuffix(frame.String(), "\n"), "\n")
		lines = lines[:min(len(lines), max(cmp.Or(height, 24)-2, 1))]
		fmt.Fprint(t.stderr, erase, wrapOff, strings.Join(lines, "\n"), "\n", wrapOn)
		erase = fmt.Sprintf("\r\x1b[%dA\x1b[J", len(lines))
	}
}

package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/child"
	"github.com/sonde-tools/sonde/internal/report"
	"github.com/sonde-tools/sonde/probe"
)

func init() { register(newTraceCommand) }

type traceCommand struct {
	*env
	options    sonde.Options
	what       probe.Options
	duration   time.Duration
	outputPath string
}

func newTraceCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trace {PID FUNCTION... | FUNCTION... -- COMMAND... | PID --clean}",
		Short: "Count and time the calls of native functions in a running process",
		Long: `Count every call of some functions, in all threads, with their total time and a histogram.
A FUNCTION is a symbol, a demangled name or a glob, in any loaded module. x86-64 only.

sonde patches a jump into each function, and puts the original bytes back when it ends:
on Ctrl-C, after --duration, or when the process exits. If sonde is killed the process
runs on correctly, and --clean removes what is left.

With a COMMAND, sonde exits as the command does (125 on its own trouble).`,
		Example: `  sonde trace 4121 malloc 'pool::*' --duration 5s
  sonde trace 4121 fsync --stacks 3
  sonde trace --count-only --module 'libz*' '*' -- ./unpack big.gz
  sonde trace 4121 --clean`,
	}
	t, clean := &traceCommand{env: e}, false
	flags := cmd.Flags()
	flags.DurationVar(&t.duration, "duration", 0, "stop tracing after `D`")
	flags.IntVar(&t.what.Stacks, "stacks", 0, "show the callers of the first `N` calls")
	flags.BoolVar(&t.what.CountOnly, "count-only", false, "count calls without timing them, which costs least")
	flags.StringArrayVar(&t.what.Modules, "module", nil, "look only in the modules whose path or name matches `GLOB`")
	flags.StringArrayVar(&t.options.DebugDirs, "debug-dir", nil, "look in `DIR` for separate debug files")
	flags.BoolVar(&clean, "clean", false, "remove what a killed sonde has left in the process")
	flags.StringVarP(&t.outputPath, "output", "o", "", "write the result to `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		own, command := splitCommand(cmd, args)
		hasCommand, pid := cmd.ArgsLenAtDash() >= 0, 0
		if len(own) > 0 {
			pid, _ = strconv.Atoi(strings.TrimPrefix(own[0], "pid:"))
		}
		var problem string
		switch {
		case flags.Changed("duration") && t.duration <= 0:
			problem = "--duration must be positive"
		case t.outputPath != "" && !isDirectory(filepath.Dir(t.outputPath)): // now, not after the trace
			problem = "-o: there is no directory " + filepath.Dir(t.outputPath)
		case clean && (hasCommand || len(own) != 1 || pid <= 0):
			problem = "--clean takes one PID, and nothing else"
		case clean:
			return t.clean(pid)
		case hasCommand && (len(own) == 0 || len(command) == 0 || pid > 0):
			problem = "give functions and then a command, as in: sonde trace malloc -- ls"
		case hasCommand:
			t.what.Functions = own
			return t.start(cmd.Context(), command)
		case pid <= 0 || len(own) < 2:
			problem = "give a PID and the functions to trace"
		default:
			t.what.Functions = own[1:]
			return t.attach(cmd.Context(), pid)
		}
		if hasCommand {
			return exit{exitOwnTrouble, usage(cmd, problem)}
		}
		return usage(cmd, problem)
	}
	return cmd
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (t *traceCommand) clean(pid int) error {
	p, err := sonde.OpenPID(pid, t.options)
	if err != nil {
		return err
	}
	defer p.Close()
	traces, err := probe.Clean(p.Live)
	if err != nil {
		return err
	}
	return t.output(t.outputPath, func(w io.Writer, _ report.Style) error { return report.TraceCleaned(w, p.PID, traces, t.json) })
}

func (t *traceCommand) attach(ctx context.Context, pid int) error {
	p, err := sonde.OpenPID(pid, t.options)
	if err != nil {
		return err
	}
	defer p.Close()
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

func (t *traceCommand) start(ctx context.Context, command []string) error {
	cmd := child.Command(command, t.commandStdout(t.outputPath))
	trace, err := sonde.TraceCommand(cmd, t.options, t.what)
	if err != nil {
		return exit{exitOwnTrouble, err}
	}
	c := child.Adopt(cmd)
	t.forwardSignals(c)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	forward := *t.onInterrupt.Load()
	t.onInterrupt.Store(new(func(s os.Signal) {
		forward(s)
		cancel()
	}))
	t.warn(report.TraceDoubts(trace.Result())...)
	err = t.follow(ctx, trace, false) // the terminal is the command's
	if code := c.Wait(); err == nil {
		return exit{code: code}
	}
	return exit{exitOwnTrouble, err}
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
	return cmp.Or(err, t.output(t.outputPath, func(w io.Writer, style report.Style) error {
		if t.json {
			return report.TraceJSON(w, result)
		}
		return report.TraceText(w, result, report.StackView{Style: style, ShowSecrets: t.showSecrets})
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

package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/cmd/internal/child"
	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/pattern"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

func init() { register("stack", newStackCommand) }

type stackCommand struct {
	*env
	options    *sonde.Options
	how        sonde.StackOptions
	after      time.Duration
	kill, full bool
	vars       bool
	threads    []string
	selection  report.Selection
}

func newStackCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:         "stack {PID | CORE | --after D -- COMMAND...}",
		Annotations: map[string]string{runsCommand: "yes"},
		Short:       "Show what every thread of a process or a core is doing",
		Long: `Show every thread's stack, with inlined calls, files and lines, across native, Go, Python,
Java, JavaScript and .NET code. What stands out comes first: a crash, deadlocks, queues, busy threads.
Threads that look the same are shown once, and the runtime's own frames are folded.

A blocked thread is read where it sleeps, and a running one from a perf sample. Where perf events
are denied, a thread that runs its own code is stopped for a moment.

With --vars, each frame has its arguments and locals. A blocked thread is then stopped for a moment
if they are in its registers and the stop is harmless. Values named like secrets are masked.

With a COMMAND, sonde is a watchdog: it dumps the command and its descendants if it is
still running after D, and exits as the command does (124 after --kill, 125 on its own trouble).`,
		Example: `  sonde stack 4121
  sonde stack --vars 4121
  sonde stack --repeat 5 --every 1s 4121
  sonde stack --sysroot ./image core.4121.zst
  sonde stack --after 10m --kill -- make test`,
	}
	s := &stackCommand{env: e, options: targetFlags(cmd)}
	flags := cmd.Flags()
	flags.BoolVar(&s.how.Tree, "tree", false, "take the process's descendants too")
	flags.IntVar(&s.how.Repeat, "repeat", 1, "look `N` times, and tell threads that never ran, spin or work")
	flags.DurationVar(&s.how.Every, "every", time.Second, "wait `D` between looks")
	flags.DurationVar(&s.how.MaxPause, "max-pause", process.DefaultMaxPause, "wait at most `D` for a running thread to get a processor")
	flags.BoolVar(&s.how.Pause, "pause", false, "hold a .NET process still while its heap is searched for waiting async methods")
	flags.DurationVar(&s.after, "after", 0, "dump COMMAND if it still runs after `D`")
	flags.BoolVar(&s.kill, "kill", false, "end COMMAND and its descendants after the dump")
	flags.BoolVar(&s.full, "full", false, "show each thread by itself, with every frame, address and path")
	flags.BoolVar(&s.vars, "vars", false, "show each frame's arguments and local variables")
	flags.StringArrayVar(&s.threads, "thread", nil, "show only the threads whose name or ID matches `GLOB`")
	flags.StringVar(&s.selection.Text, "grep", "", "show only the threads with `TEXT` in a frame's function, file or module")
	namesOnlyFlag(cmd, s.options)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		own, command := splitCommand(cmd, args)
		watchdog := flags.Changed("after")
		s.options.PlumbingNamesOnly = !s.full && !s.json && s.selection.Text == ""
		if s.vars {
			s.options.CacheDir = "" // the debug files must be read anyway, and without it that begins sooner
			s.how.Vars = &stack.VarOptions{ShowSecrets: s.secrets.Show, SkipPlumbing: s.options.PlumbingNamesOnly}
		}
		var problem string
		var err error
		s.selection.Threads, err = pattern.Compile(s.threads)
		switch {
		case err != nil:
			problem = err.Error()
		case s.how.Repeat < 1 || s.how.Every < 0 || s.how.MaxPause <= 0 || s.after < 0:
			problem = "--repeat and --max-pause must be positive, and no time negative"
		case s.vars && s.options.NamesOnly:
			problem = "--vars needs the debug information that --names-only leaves unread"
		case flags.Changed("every") && !flags.Changed("repeat"):
			problem = "--every needs --repeat"
		case watchdog && (len(command) == 0 || len(own) > 0):
			problem = "--after takes a command, as in: sonde stack --after 30s -- make test"
		case watchdog:
			return s.watch(cmd.Context(), command)
		case s.kill || len(command) > 1:
			problem = "a command and --kill need --after"
		case len(args) != 1:
			problem = "give one PID or core file"
		default:
			if err := s.checkOutput(); err != nil {
				return err
			}
			ctx := cmd.Context()
			if s.how.Repeat > 1 {
				ctx = e.untilInterrupt(ctx)
			}
			return s.dump(ctx, args[0])
		}
		return usage(cmd, problem)
	}
	return e.outputFlag(cmd)
}

func (s *stackCommand) dump(ctx context.Context, name string) error {
	collectWhenLarge()
	s.how.ShareFrames = true
	dumps, err := sonde.Stacks(ctx, name, *s.options, s.how)
	if err != nil {
		return err
	}
	return s.printDumps(dumps)
}

func (s *stackCommand) printDumps(dumps []*stack.Dump) error {
	for _, dump := range dumps {
		s.warn(dump.Warnings...)
	}
	if len(dumps) > 0 && !s.selection.PicksAny(dumps) {
		s.warn("no thread matches --thread and --grep")
	}
	return s.print(atomicfile.Private, func(w *bufio.Writer, style report.Style) error {
		view := report.StackView{Style: style, Full: s.full, Secrets: s.secrets, Select: s.selection}
		if s.json {
			return report.StacksJSON(w, dumps, view)
		}
		return report.StacksText(w, dumps, view)
	})
}

func (s *stackCommand) watch(ctx context.Context, command []string) error {
	if err := s.checkOutput(); err != nil {
		return err
	}
	c, err := child.Start(childCommand(command, s.printsJSON()))
	if err != nil {
		return err
	}
	// A command that ignores a signal is still to be dumped, so the context is not beside's.
	return s.beside(ctx, c, func(context.Context) error {
		select {
		case <-c.Exited:
			if s.json {
				return s.printDumps(nil)
			}
			return nil
		case <-time.After(s.after):
		}
		s.how.Tree = true
		err := s.dump(ctx, fmt.Sprintf("pid:%d", c.PID))
		if errors.Is(err, process.ErrExited) {
			return nil
		} else if s.kill {
			c.KillTree(process.Descendants)
			return exit{exitKilled, err}
		}
		return err
	})
}

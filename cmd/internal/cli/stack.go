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
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

func init() { register(newStackCommand) }

type stackCommand struct {
	*env
	options    *sonde.Options
	how        sonde.StackOptions
	after      time.Duration
	kill, full bool
}

func newStackCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stack {PID | CORE | --after D -- COMMAND...}",
		Short: "Show what every thread of a process or a core is doing",
		Long: `Show every thread's stack, with inlined calls, files and lines, across native, Java
and .NET code. Threads with the same stack are shown once; a crash and deadlocks come first.

A blocked thread is read without being stopped. A running one is stopped while its stack is copied.

With a COMMAND, sonde is a watchdog: it dumps the command and its descendants if it is
still running after D, and exits as the command does (124 after --kill, 125 on its own trouble).`,
		Example: `  sonde stack 4121
  sonde stack --repeat 5 --every 1s 4121
  sonde stack --sysroot ./image core.4121.zst
  sonde stack --after 10m --kill -- make test`,
	}
	s := &stackCommand{env: e, options: targetFlags(cmd)}
	flags := cmd.Flags()
	flags.BoolVar(&s.how.Tree, "tree", false, "take the process's descendants too")
	flags.IntVar(&s.how.Repeat, "repeat", 1, "look `N` times, and mark the threads that did not move")
	flags.DurationVar(&s.how.Every, "every", time.Second, "wait `D` between looks")
	flags.DurationVar(&s.how.MaxPause, "max-pause", process.DefaultMaxPause, "wait at most `D` for a running thread to stop")
	flags.DurationVar(&s.after, "after", 0, "dump COMMAND if it still runs after `D`")
	flags.BoolVar(&s.kill, "kill", false, "end COMMAND and its descendants after the dump")
	flags.BoolVar(&s.full, "full", false, "show each thread by itself, with every frame, address and path")
	namesOnlyFlag(cmd, s.options)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		own, command := splitCommand(cmd, args)
		watchdog := flags.Changed("after")
		var problem string
		switch {
		case s.how.Repeat < 1 || s.how.Every < 0 || s.how.MaxPause <= 0 || s.after < 0:
			problem = "--repeat and --max-pause must be positive, and no time negative"
		case flags.Changed("every") && !flags.Changed("repeat"):
			problem = "--every needs --repeat"
		case watchdog && (len(command) == 0 || len(own) > 0):
			problem = "--after takes a command, as in: sonde stack --after 30s -- make test"
		case watchdog:
			return ownTrouble(s.watch(cmd.Context(), command))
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
		if len(command) > 0 {
			return ownTrouble(usage(cmd, problem))
		}
		return usage(cmd, problem)
	}
	return e.outputFlag(cmd)
}

func (s *stackCommand) dump(ctx context.Context, name string) error {
	collectSeldom()
	s.how.ShareFrames = !s.json // only JSON has the stack pointers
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
	return s.print(atomicfile.Private, func(w *bufio.Writer, style report.Style) error {
		if s.json {
			return report.StacksJSON(w, dumps, s.secrets)
		}
		return report.StacksText(w, dumps, report.StackView{Style: style, Full: s.full, Secrets: s.secrets})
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

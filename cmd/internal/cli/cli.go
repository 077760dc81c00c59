// Package cli turns arguments into calls of the library, and results into
// output and an exit code. Each command has a file, which registers it.
package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/secret"
)

// Exit codes follow diff(1), and timeout(1) when sonde runs a command.
const (
	exitNo         = 1
	exitTrouble    = 2
	exitKilled     = 124
	exitOwnTrouble = 125
	exitBySignal   = 128 // plus the signal's number
)

// An exit ends a command with a code other than exitTrouble, and with a message if err is set.
type exit struct {
	code int
	err  error
}

func (e exit) Error() string { return fmt.Sprintf("exit %d: %v", e.code, e.err) }

// errNo is returned by a command that is done and whose answer is no.
var errNo = exit{code: exitNo}

// An env is what every command shares: its streams and the global flags.
type env struct {
	out         *bufio.Writer // standard output; flushed when the command returns
	stderr      io.Writer
	style       report.Style // of standard output
	interactive bool         // standard error is a terminal, so progress may show
	json        bool
	secrets     secret.Policy
	outputPath  string // from -o

	watching    sync.WaitGroup // done once signals are caught
	onInterrupt atomic.Pointer[func(os.Signal)]
}

type command struct {
	name  string
	build func(*env) *cobra.Command
}

var commands []command

// register adds a command. Call it from init.
func register(name string, build func(*env) *cobra.Command) {
	commands = append(commands, command{name, build})
}

// commandsFor returns the commands that some arguments need. To build them all is a tenth of a short run.
func commandsFor(args []string) []command {
	if slices.Equal(args, []string{"--version"}) {
		return nil
	}
	if i := slices.IndexFunc(commands, func(c command) bool { return len(args) > 0 && c.name == args[0] }); i >= 0 {
		return commands[i : i+1]
	}
	return commands
}

// warn prints warnings to standard error.
func (e *env) warn(warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(e.stderr, "sonde: warning:", report.Safe(warning))
	}
}

// untilInterrupt returns a context that the next Ctrl-C or SIGTERM cancels,
// for a command that ends early and still gives its result. A second signal ends sonde.
func (e *env) untilInterrupt(parent context.Context) context.Context {
	ctx, cancel := context.WithCancel(parent)
	handle := func(os.Signal) {
		e.onInterrupt.Store(nil)
		cancel()
	}
	e.onInterrupt.Store(&handle)
	e.watching.Wait()
	return ctx
}

// watchSignals makes an interrupt leave no half-written output behind. To catch signals
// takes two more threads, so that is done in the background, and only such output waits for it.
func (e *env) watchSignals() {
	allowOutput := atomicfile.Hold()
	e.watching.Add(1)
	go func() {
		signals := make(chan os.Signal, 1)
		for _, s := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
			if !signal.Ignored(s) { // as under nohup
				signal.Notify(signals, s)
			}
		}
		allowOutput()
		e.watching.Done()
		for s := range signals {
			if handle := e.onInterrupt.Load(); handle != nil {
				(*handle)(s)
				continue
			}
			atomicfile.Abandon(func() { os.Exit(exitBySignal + int(s.(syscall.Signal))) })
		}
	}()
}

func newRoot(e *env, commands []command) *cobra.Command {
	root := &cobra.Command{
		Use:   "sonde",
		Short: "Look inside compiled code: on disk, running, or in a core file",
		Long: `sonde looks inside compiled code: native, Go, Python, Node.js, Java, .NET and Intel GPU.
It says why a process is hung, slow, crashed or leaking, and whether code really changed.

Exit codes: 0 done; 1 done and the answer is no; 2 trouble.`,
		Example: `  sonde ps                 list what can be inspected
  sonde stack 4121         every thread of a live process
  sonde stack core.4121    the same from a core file
  sonde diff old new       the functions whose code changed`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().BoolVar(&e.json, "json", false, "print one JSON document")
	root.PersistentFlags().BoolVar(&e.secrets.Show, "show-secrets", false, "show whole command lines, and values that look like passwords, tokens or keys")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usage(cmd, err.Error()) })
	for _, c := range commands {
		root.AddCommand(c.build(e))
	}
	explainUsage(root)
	protectInputs(root)
	return root
}

// Commands returns the tree of commands, for the manual pages.
func Commands() *cobra.Command { return newRoot(new(env), commands) }

// Version is set by the linker in a release.
var Version string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && Version == "" {
		return info.Main.Version
	}
	return Version
}

// Main runs the command line and returns the exit code.
func Main(args []string) int {
	e := &env{
		out:         bufio.NewWriterSize(os.Stdout, 1<<16),
		stderr:      os.Stderr,
		style:       report.Style(term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"),
		interactive: term.IsTerminal(int(os.Stderr.Fd())),
	}
	advice.Spell(spellings())
	e.watchSignals()
	root := newRoot(e, commandsFor(args))
	root.SetArgs(args)
	root.SetOut(e.out)
	cmd := root
	err := mapfile.Guard(func() (err error) {
		cmd, err = root.ExecuteC()
		return err
	})
	if flushErr := e.out.Flush(); flushErr != nil {
		err = fmt.Errorf("cannot write the result: %w", flushErr)
	}
	if err == nil {
		return 0
	}
	result, ok := errors.AsType[exit](err)
	if !ok {
		result = exit{troubleCode(cmd), err}
	}
	if result.err != nil && result.code != exitNo {
		result.err = advise(cmd, result.err)
	}
	if result.err != nil {
		fmt.Fprintln(e.stderr, "sonde:", report.Safe(result.err.Error()))
	}
	return result.code
}

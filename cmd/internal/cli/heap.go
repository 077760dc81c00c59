package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/format/compressed"
	"github.com/sonde-tools/sonde/internal/format/hprof"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/process"
)

func init() { register("heap", newHeapCommand) }

type heapCommand struct {
	*env
	options     *sonde.Options
	how         sonde.HeapOptions
	top         int
	hprof, html string
}

func newHeapCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "heap [OLD] {PID | CORE | FILE.hprof}",
		Short: "Say what holds the memory of a Java or .NET program",
		Long: `Show the few places where memory accumulates, each with its path from a root, and then the
largest classes. With two sources, show what grew; OLD may be a saved 'sonde heap --json'.

A live process has to stand still while its heap is read, so it needs --pause.`,
		Example: `  sonde heap 4121 --pause
  sonde heap core.4121 --class 'Leak$*'
  sonde heap 4121 --pause --json -o before.json
  sonde heap before.json 4121 --pause`,
		Args: cobra.RangeArgs(1, 2),
	}
	c := &heapCommand{env: e, options: coreFlags(cmd, new(sonde.Options))}
	flags := cmd.Flags()
	flags.BoolVar(&c.how.Pause, "pause", false, "stop a live process while its heap is read")
	flags.IntVar(&c.top, "top", 8, "show `N` rows of each table; 0 is all, as in JSON by default")
	flags.StringArrayVar(&c.how.Classes, "class", nil, "say who holds the instances of the classes that match `GLOB`")
	flags.Func("object", "show the fields of the object at `ADDRESS`, and why it is alive", func(text string) error {
		addr, err := strconv.ParseUint(text, 0, 64)
		if c.how.Object = process.Addr(addr); err != nil || addr == 0 {
			return errors.New("write an address as 0x7ff01230")
		}
		return nil
	})
	flags.StringVar(&c.hprof, "hprof", "", "also write a JVM's heap to `FILE`, which VisualVM opens")
	flags.StringVar(&c.html, "html", "", "also write a page to explore, to `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case c.top < 0:
			return usage(cmd, "--top cannot be negative")
		case len(args) == 2 && c.how.Object != 0:
			return usage(cmd, "--object takes one source")
		case c.json && !flags.Changed("top"):
			c.top = 0
		}
		return c.run(cmd.Context(), args)
	}
	return e.outputFlag(cmd)
}

func (c *heapCommand) run(ctx context.Context, sources []string) (err error) {
	if err := c.checkOutput(); err != nil {
		return err
	}
	// Should memory run out after all, the kernel is to pick sonde, and not its target.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	var earlier, r *heap.Report
	if len(sources) == 2 {
		if earlier, err = c.earlier(ctx, sources[0]); err != nil {
			return err
		}
	}
	source := sources[len(sources)-1]
	c.how.Tree = c.html != ""
	if c.hprof == "" {
		r, err = c.analyze(ctx, source, c.how)
	} else {
		err = atomicfile.Write(c.hprof, atomicfile.Private, func(w io.Writer) (err error) {
			how := c.how
			how.HPROF = w
			r, err = c.analyze(ctx, source, how)
			return err
		})
	}
	if err != nil {
		return err
	}
	if earlier != nil {
		r.Compare(earlier)
	}
	c.warn(r.Warnings...)
	if c.html != "" {
		if err := atomicfile.Write(c.html, atomicfile.Private, func(w io.Writer) error { return report.HeapHTML(w, r, source) }); err != nil {
			return err
		}
	}
	return c.print(atomicfile.Private, func(w *bufio.Writer, style report.Style) error {
		view := report.HeapView{Style: style, Top: c.top, Secrets: c.secrets}
		if c.json {
			return report.HeapJSON(w, r, view)
		}
		report.HeapText(w, r, view)
		return nil
	})
}

// earlier reads the first of two sources, which may be a saved report.
func (c *heapCommand) earlier(ctx context.Context, source string) (*heap.Report, error) {
	if _, isProcess, err := sonde.ParsePID(source); isProcess || err != nil || process.IsCore(source) || hprof.Is(compressed.Head(source)) {
		r, err := c.analyze(ctx, source, c.how)
		if err == nil {
			c.warn(r.Warnings...)
		}
		return r, err
	}
	f, err := mapfile.OpenRegular(source)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r, partial, err := report.ReadHeapJSON(f)
	if err != nil {
		return nil, fmt.Errorf("%s is no core or HPROF file, and %w", source, err)
	}
	if partial {
		c.warn(source + " was saved with --top or --class, so what it left out counts as new")
	}
	if len(c.how.Classes) > 0 {
		return r, r.KeepClasses(c.how.Classes)
	}
	return r, nil
}

func (c *heapCommand) analyze(ctx context.Context, source string, how sonde.HeapOptions) (*heap.Report, error) {
	if c.interactive {
		bar := progressbar.NewOptions(1000, progressbar.OptionSetWriter(c.stderr), progressbar.OptionSetDescription("reading the heap"),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetPredictTime(false))
		defer func() { _ = bar.Clear() }()
		// It stays short of the end while the owners are worked out.
		how.Progress = func(done, total uint64) { _ = bar.Set(int(900 * min(done, total) / max(total, 1))) }
	}
	return sonde.Heap(ctx, source, *c.options, how)
}

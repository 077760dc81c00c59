package cli

import (
	"bufio"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/hotspot"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/atomicfile"
)

func init() { register("jvm", newJVMCommand) }

func newJVMCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "jvm",
		Short: "Read a HotSpot JVM's flags, properties, heap and types",
		Long: `Read a HotSpot JVM from outside, live or in a core. It needs no JDK, and works on a JVM
that cannot answer jcmd. For Java threads and locks, use 'sonde stack'.`,
	}
	cmd.AddCommand(newJVMInfo(e), newJVMFlags(e), newJVMProps(e), newJVMHisto(e), newJVMTypes(e))
	return cmd
}

// jvmView makes a command that opens one JVM and shows something of it.
func jvmView(e *env, name, short string, show func(*sonde.Process, *hotspot.JVM) error) *cobra.Command {
	cmd := &cobra.Command{
		Use:     name + " PID|CORE",
		Short:   short,
		Example: fmt.Sprintf("  sonde jvm %s 4121\n  sonde jvm %[1]s core.4121 --json", name),
	}
	options := coreFlags(cmd, new(sonde.Options))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usage(cmd, "give one PID or core")
		}
		p, err := sonde.Open(args[0], *options)
		if err != nil {
			return err
		}
		defer p.Close()
		jvm, err := p.JVM()
		if err != nil {
			return err
		}
		e.warn(p.Warnings()...)
		return show(p, jvm)
	}
	return e.outputFlag(cmd)
}

func newJVMInfo(e *env) *cobra.Command {
	return jvmView(e, "info", "Show the version, collector, heap use, code cache and uptime", func(_ *sonde.Process, jvm *hotspot.JVM) error {
		info := jvm.Info()
		e.warn(info.Unknown...)
		return e.printEither(atomicfile.Private,
			func(w *bufio.Writer) error { return report.JVMInfoJSON(w, info) },
			func(w *bufio.Writer, style report.Style) { report.JVMInfo(w, info, style) })
	})
}

func newJVMFlags(e *env) *cobra.Command {
	var all bool
	cmd := jvmView(e, "flags", "Show each -XX flag and who set it, the changed ones first", func(_ *sonde.Process, jvm *hotspot.JVM) error {
		flags, err := jvm.Flags()
		if err != nil {
			return err
		}
		flags = slices.DeleteFunc(flags, func(f hotspot.Flag) bool { return f.Locked && !all })
		for i, f := range flags {
			if strings.HasPrefix(f.Type, "ccstr") {
				flags[i].Value = e.secrets.Value(f.Name, f.Value)
			}
		}
		return e.printEither(atomicfile.Private,
			func(w *bufio.Writer) error { return report.JVMFlagsJSON(w, flags) },
			func(w *bufio.Writer, style report.Style) { report.JVMFlags(w, flags, style) })
	})
	cmd.Flags().BoolVar(&all, "all", false, "add the diagnostic and experimental flags that are not unlocked")
	return cmd
}

func newJVMProps(e *env) *cobra.Command {
	return jvmView(e, "props", "Show the system properties", func(p *sonde.Process, jvm *hotspot.JVM) error {
		properties, err := jvm.Properties()
		if err != nil {
			return err
		}
		for name, value := range properties {
			properties[name] = e.secrets.In(p.Dirs()).Value(name, value)
		}
		return e.printEither(atomicfile.Private,
			func(w *bufio.Writer) error { return report.JVMPropertiesJSON(w, properties) },
			func(w *bufio.Writer, _ report.Style) { report.JVMProperties(w, properties) })
	})
}

func newJVMHisto(e *env) *cobra.Command {
	var pause bool
	cmd := jvmView(e, "histo", "Count the heap's objects by class, garbage included", func(p *sonde.Process, jvm *hotspot.JVM) error {
		if p.Live != nil && !pause {
			return advice.Errorf("a live heap has to stand still to be counted; --pause allows stopping the JVM for that long")
		}
		h, err := jvm.Histogram(p.Live)
		if err != nil {
			return err
		}
		if h.WithoutGarbage {
			e.warn("garbage is not counted: with this collector, objects can only be found from the roots")
		}
		if h.Skipped > 0 {
			e.warn(fmt.Sprintf("%d bytes of the heap are not counted: they hold objects that were half made, or whose class is unloaded", h.Skipped))
		}
		return e.printEither(atomicfile.Private,
			func(w *bufio.Writer) error { return report.JVMHistogramJSON(w, h) },
			func(w *bufio.Writer, style report.Style) { report.JVMHistogram(w, h, style) })
	})
	cmd.Example = "  sonde jvm histo 4121 --pause\n  sonde jvm histo core.4121 --json"
	cmd.Flags().BoolVar(&pause, "pause", false, "stop a live JVM while its heap is walked")
	return cmd
}

func newJVMTypes(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "types PID|CORE|libjvm.so [NAME...]",
		Short:   "Show the layouts and constants that the VM exports",
		Example: "  sonde jvm types 4121 JavaThread nmethod\n  sonde jvm types $JAVA_HOME/lib/server/libjvm.so --json",
	}
	options := coreFlags(cmd, new(sonde.Options))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return usage(cmd, "give a PID, a core or a libjvm.so")
		}
		db, err := sonde.JVMTypes(args[0], *options)
		if err != nil {
			return err
		}
		selection, err := db.Select(args[1:]...)
		if err != nil {
			return err
		}
		if len(args) == 1 { // most JDKs repeat a few definitions, which is no news to one who asks for a type
			e.warn(db.Warnings...)
		}
		return e.printEither(atomicfile.Private,
			func(w *bufio.Writer) error { return report.JVMTypesJSON(w, selection, db.PointerSize, db.Warnings) },
			func(w *bufio.Writer, style report.Style) { report.JVMTypes(w, selection, style) })
	}
	return e.outputFlag(cmd)
}

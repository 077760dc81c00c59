package report

import (
	"bufio"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sonde-tools/sonde/hotspot"
)

// JVMInfo writes a JVM's summary, less what is unknown.
func JVMInfo(w *bufio.Writer, info *hotspot.Info, style Style) {
	row := func(known bool, label, format string, args ...any) {
		if known {
			fmt.Fprintf(w, "%s %s\n", style.bold(fmt.Sprintf("%-11s", label)), Safe(fmt.Sprintf(format, args...)))
		}
	}
	mib := func(bytes uint64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }
	row(true, "version", "JDK %d, HotSpot %s", info.Release, info.Version)
	row(info.Build != "", "build", "%s", info.Build)
	row(info.Collector != "", "collector", "%s, %s", info.Collector, Plural(int(info.Collections), "collection"))
	row(info.HeapCommitted > 0, "heap", "%s used, %s committed, %s at most", mib(info.HeapUsed), mib(info.HeapCommitted), mib(info.HeapMax))
	row(info.CodeReserved > 0, "code cache", "%s used of %s, %s", mib(info.CodeUsed), mib(info.CodeReserved), Plural(info.CompiledMethods, "compiled method"))
	row(info.Threads > 0, "threads", "%d", info.Threads)
	row(info.Uptime > 0, "uptime", "%v", info.Uptime.Round(100*time.Millisecond))
}

// JVMInfoJSON is JVMInfo for a script.
func JVMInfoJSON(w *bufio.Writer, info *hotspot.Info) error {
	return JSON(w, struct {
		Schema          int      `json:"schema"`
		Version         string   `json:"version"`
		Release         int      `json:"release"`
		Build           string   `json:"build,omitempty"`
		Collector       string   `json:"collector,omitempty"`
		Collections     uint64   `json:"collections"`
		HeapUsed        uint64   `json:"heap_used,omitempty"`
		HeapCommitted   uint64   `json:"heap_committed,omitempty"`
		HeapMax         uint64   `json:"heap_max,omitempty"`
		CodeUsed        uint64   `json:"code_cache_used,omitempty"`
		CodeReserved    uint64   `json:"code_cache_reserved,omitempty"`
		CompiledMethods int      `json:"compiled_methods"`
		Threads         int      `json:"threads,omitempty"`
		Uptime          int64    `json:"uptime_ms,omitempty"`
		Warnings        []string `json:"warnings,omitempty"`
	}{
		Schema, info.Version, info.Release, info.Build, info.Collector, info.Collections, info.HeapUsed, info.HeapCommitted, info.HeapMax,
		info.CodeUsed, info.CodeReserved, info.CompiledMethods, info.Threads, info.Uptime.Milliseconds(), info.Unknown,
	})
}

// JVMFlags writes one flag a line, with an origin unless it is the default.
func JVMFlags(w *bufio.Writer, flags []hotspot.Flag, style Style) {
	width := 0
	for _, f := range flags {
		width = max(width, min(len(f.Name), 48))
	}
	for _, f := range flags {
		name, value := fmt.Sprintf("%-*s", width, Safe(f.Name)), Safe(f.Value)
		if f.Origin == "default" {
			fmt.Fprintf(w, "%s = %s\n", name, value)
		} else {
			fmt.Fprintf(w, "%s = %-12s %s\n", style.bold(name), value, style.cyan("("+f.Origin+")"))
		}
	}
}

// JVMFlagsJSON is JVMFlags for a script.
func JVMFlagsJSON(w *bufio.Writer, flags []hotspot.Flag) error {
	type flag struct {
		Name   string `json:"name"`
		Type   string `json:"type"`
		Value  string `json:"value"`
		Origin string `json:"origin"`
	}
	list := make([]flag, len(flags))
	for i, f := range flags {
		list[i] = flag{f.Name, f.Type, f.Value, f.Origin}
	}
	return JSON(w, struct {
		Schema int    `json:"schema"`
		Flags  []flag `json:"flags"`
	}{Schema, list})
}

// JVMProperties writes one property a line, by name.
func JVMProperties(w *bufio.Writer, properties map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		w.WriteString(Safe(name) + "=" + Safe(properties[name]) + "\n")
	}
}

// JVMPropertiesJSON is JVMProperties for a script.
func JVMPropertiesJSON(w *bufio.Writer, properties map[string]string) error {
	return JSON(w, struct {
		Schema     int               `json:"schema"`
		Properties map[string]string `json:"properties"`
	}{Schema, properties})
}

// JVMHistogram writes a table of classes, and their total.
func JVMHistogram(w *bufio.Writer, h *hotspot.Histogram, style Style) {
	const row = "%12v %14v  %s"
	fmt.Fprintln(w, style.bold(fmt.Sprintf(row, "instances", "bytes", "class")))
	var instances, bytes uint64
	for _, c := range h.Classes {
		fmt.Fprintf(w, row+"\n", c.Instances, c.Bytes, Safe(c.Name))
		instances, bytes = instances+c.Instances, bytes+c.Bytes
	}
	fmt.Fprintln(w, style.bold(fmt.Sprintf(row, instances, bytes, "in all, of "+strconv.Itoa(len(h.Classes))+" classes")))
}

// JVMHistogramJSON is JVMHistogram for a script.
func JVMHistogramJSON(w *bufio.Writer, h *hotspot.Histogram) error {
	type class struct {
		Name      string `json:"name"`
		Instances uint64 `json:"instances"`
		Bytes     uint64 `json:"bytes"`
	}
	list := make([]class, len(h.Classes))
	for i, c := range h.Classes {
		list[i] = class(c)
	}
	return JSON(w, struct {
		Schema  int     `json:"schema"`
		Classes []class `json:"classes"`
		Skipped uint64  `json:"skipped_bytes,omitempty"`
		Pause   float64 `json:"pause_ms,omitempty"`
	}{Schema, list, h.Skipped, float64(h.Pause.Microseconds()) / 1e3})
}

//go:build linux

package hotspot_test

import (
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/hotspot"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
)

func checkFlags(t *testing.T, jdk testbed.JDK, jvm *hotspot.JVM, pid string) {
	flags, err := jvm.Flags()
	check(t, err)
	expect(t, flags[0].Origin != "default" && flags[len(flags)-1].Origin == "default", "changed flags are not first")
	ours := map[string]hotspot.Flag{}
	for _, f := range flags {
		if !f.Locked {
			ours[f.Name] = f
		}
	}
	// 8 marks a changed flag with ":=", and later releases name the origin.
	row := regexp.MustCompile(`(?m)^ *(\w+) (\w+) +(:?)= (.*?) *\{[^{}]*\}(?: \{(.*)\})?$`)
	for _, m := range row.FindAllStringSubmatch(jdk.Run("jcmd", pid, "VM.flags", "-all"), -1) {
		f := ours[m[2]]
		delete(ours, m[2])
		sameOrigin := f.Origin == m[5] || jdk.Release == 8 && (f.Origin == "default") == (m[3] == "")
		expect(t, f.Type == m[1] && f.Value == m[4] && sameOrigin, "got %+v, want %s", f, m[0])
	}
	expect(t, len(ours) == 0, "jcmd lacks %v", ours)
}

func checkProperties(t *testing.T, jdk testbed.JDK, jvm *hotspot.JVM, pid string) {
	ours, err := jvm.Properties()
	check(t, err)
	theirs := map[string]string{}
	unescape := strings.NewReplacer(`\:`, ":", `\=`, "=", `\n`, "\n", `\\`, `\`, `\#`, "#", `\!`, "!")
	for line := range strings.Lines(jdk.Run("jcmd", pid, "VM.system_properties")) {
		if name, value, ok := strings.Cut(strings.TrimSuffix(line, "\n"), "="); ok {
			theirs[name] = unescape.Replace(value)
		}
	}
	// Printing the date for jcmd sets the time zone.
	delete(ours, "user.timezone")
	delete(theirs, "user.timezone")
	expect(t, len(ours) > 30 && maps.Equal(ours, theirs), "got %v\nwant %v", ours, theirs)
}

func checkInfo(t *testing.T, jvm *hotspot.JVM, release int, collector string) {
	info := jvm.Info()
	expect(t, info.Release == release && info.Collector == collector && info.Threads > 10 && info.HeapMax%(64<<20) == 0 &&
		info.HeapUsed > 0 && info.HeapUsed <= info.HeapCommitted && info.HeapCommitted <= info.HeapMax &&
		info.CodeUsed > 0 && info.CodeUsed < info.CodeReserved && info.Uptime > 0 && len(info.Unknown) == 0, "%+v", info)
}

// checkHistogram requires the workload's objects to be counted exactly, with no byte unexplained.
func checkHistogram(t *testing.T, jvm *hotspot.JVM, live *process.Live, collector string) {
	h, err := jvm.Histogram(live)
	check(t, err)
	expect(t, h.WithoutGarbage == (collector == "ZGC" || collector == "Shenandoah"), "%s: without garbage: %v", collector, h.WithoutGarbage)
	counts := map[string]uint64{}
	for _, c := range h.Classes {
		counts[c.Name] += c.Instances
	}
	expect(t, counts["Target$Item"] == items && counts["Target$Item[]"] == 1 && h.Skipped == 0,
		"%d items, %d arrays of them, %d bytes skipped", counts["Target$Item"], counts["Target$Item[]"], h.Skipped)
}

func TestHistogramEqualsJhsdb(t *testing.T) {
	jdk := testbed.DebianJava(t)
	classes := classes(t)
	for _, collector := range []string{"G1", "Serial", "Parallel"}[:testbed.Rounds(1, 3)] {
		program := jdk.Start(classes, "-XX:+Use"+collector+"GC", "-Xint", "Target", "2", "3", "20000")
		core := program.Crash(syscall.SIGABRT)
		h, err := openJVM(t, open(t, core).Target).Histogram(nil)
		check(t, err)
		counts := map[string]int{}
		for _, c := range h.Classes {
			counts[fmt.Sprint(c.Instances, c.Bytes, " ", c.Name)]++
		}
		row := regexp.MustCompile(`(?m)^\d+:\s+(\d+)\s+(\d+)\s+(.*)$`)
		for _, m := range row.FindAllStringSubmatch(jdk.Run("jhsdb", "jmap", "--histo", "--exe", jdk.Tool("java"), "--core", core), -1) {
			counts[strings.Replace(strings.Join(m[1:], " "), "+0x", "/0x", 1)]--
		}
		maps.DeleteFunc(counts, func(_ string, n int) bool { return n == 0 })
		expect(t, len(counts) == 0 && len(h.Classes) > 100, "%s: ours less jhsdb's: %v", collector, counts)
	}
}

const items = 300000 // their array is humongous in G1

var targetArgs = []string{"Target", "3", strconv.Itoa(depth), strconv.Itoa(items)}

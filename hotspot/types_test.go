//go:build linux

package hotspot_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/hotspot"
	"github.com/sonde-tools/sonde/hotspot/typedb"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
)

// checkTypes compares the type database with what the Serviceability Agent dumps.
func checkTypes(t *testing.T, jdk testbed.JDK, target *process.Target) {
	db, err := hotspot.Types(target)
	check(t, err)
	cmd := exec.Command(jdk.Tool("jhsdb"), "-J-XX:TieredStopAtLevel=1", "clhsdb", "--pid", strconv.Itoa(target.PID))
	if jdk.Release == 8 {
		cmd = exec.Command(jdk.Tool("java"), "-cp", filepath.Join(jdk.Home, "lib", "sa-jdi.jar"), "sun.jvm.hotspot.CLHSDB", strconv.Itoa(target.PID))
	}
	cmd.Stdin = strings.NewReader("type\nfield\nintConstant\nlongConstant\nquit\n")
	theirs := map[string]bool{}
	word := regexp.MustCompile(`"[^"]*"|\S+`)
	for line := range strings.Lines(strings.ReplaceAll(testbed.Output(t, cmd), "hsdb> ", "")) {
		w := word.FindAllString(line, -1)
		for i := range w {
			w[i] = strings.Trim(w[i], `"`)
		}
		if len(w) < 3 {
			continue
		}
		key := w[0] + " " + w[1]
		var got any
		want := strings.Join(w[2:], " ")
		switch typ := db.Type(w[1]); {
		case w[0] == "intConstant":
			got = db.IntConstants[w[1]]
		case w[0] == "longConstant":
			if got = int64(db.LongConstants[w[1]]); jdk.Release == 8 {
				got = int32(db.LongConstants[w[1]]) // its agent drops the high half
			}
		case w[0] != "type" && w[0] != "field":
			continue
		case w[0] == "type" && (w[len(w)-1] == "-1" || w[1] == "markOop"):
			// The agent gives no size for a type that is only mentioned, and makes markOop an integer.
			theirs[key] = true
			continue
		case typ == nil:
			t.Errorf("missing: %s", line)
			continue
		case w[0] == "type":
			got = describeType(typ, w[2])
		default:
			key += " " + w[2]
			f := typ.Field(w[2])
			if f == nil {
				t.Errorf("missing: %s", line)
				continue
			}
			if f.Type != nil && f.Type != db.Type(w[3]) {
				t.Errorf("%v has the type %q: %s", f, f.TypeName, line)
			}
			address, _ := strconv.ParseUint(w[6], 0, 64)
			got, want = fmt.Sprint(f.Static, f.Offset, f.Address), fmt.Sprint(w[4], " ", w[5], " ", address)
		}
		if theirs[key] = true; fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, line)
		}
	}
	for _, typ := range db.Types {
		expect(t, theirs["type "+typ.Name], "the agent lacks the type %s", typ.Name)
		for _, f := range typ.Fields {
			expect(t, theirs["field "+typ.Name+" "+f.Name], "the agent lacks %v", f)
		}
	}
	for name := range db.IntConstants {
		expect(t, theirs["intConstant "+name], "the agent lacks %s", name)
	}
	for name := range db.LongConstants {
		expect(t, theirs["longConstant "+name], "the agent lacks %s", name)
	}
	checkTypesOnDisk(t, jdk, db)
}

func describeType(t *typedb.Type, theirSuper string) string {
	super := "null"
	// The agent copies the base's fields into each GrowableArray instead.
	if t.Super != nil && (theirSuper != "null" || !strings.HasPrefix(t.Name, "GrowableArray<")) {
		super = t.Super.Name
	}
	return fmt.Sprint(super, " ", t.Oop, t.Integer, t.Unsigned, t.Size)
}

// checkTypesOnDisk requires every value in the file to be the running VM's, or unknown.
func checkTypesOnDisk(t *testing.T, jdk testbed.JDK, live *typedb.DB) {
	disk, err := typedb.ReadFile(jdk.Library())
	check(t, err)
	heap := func(db *typedb.DB) uint64 { return db.Field("Universe", "_collectedHeap").Address }
	bias := heap(live) - heap(disk)
	expect(t, len(disk.Types) == len(live.Types), "%d types on disk, %d live", len(disk.Types), len(live.Types))
	for _, typ := range live.Types {
		expect(t, describeType(disk.Type(typ.Name), "") == describeType(typ, ""), "%s differs on disk", typ.Name)
		for _, want := range typ.Fields {
			got := disk.Field(typ.Name, want.Name)
			expect(t, !got.Unknown && (got.Static && got.Address+bias == want.Address || !got.Static && got.Offset == want.Offset), "on disk %+v, live %+v", got, want)
		}
	}
	for name, got := range disk.IntConstants {
		expect(t, got == live.IntConstants[name], "%s is %d on disk", name, got)
	}
	for name, got := range disk.LongConstants {
		expect(t, got == live.LongConstants[name], "%s is %d on disk", name, got)
	}
	known, unknown := len(disk.IntConstants)+len(disk.LongConstants), len(disk.UnknownConstants)
	expect(t, known+unknown == len(live.IntConstants)+len(live.LongConstants) && unknown > 0 && unknown < 20, "unknown on disk: %v", disk.UnknownConstants)
}

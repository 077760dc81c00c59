package coreclr_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// A reading is what sonde makes of a core: what it states, and what it says that it could not tell.
type reading struct{ facts, doubts map[string]bool }

func newReading() reading { return reading{map[string]bool{}, map[string]bool{}} }

func (r reading) fact(values ...any)  { r.facts[fmt.Sprint(values...)] = true }
func (r reading) doubt(values ...any) { r.doubts[fmt.Sprint(values...)] = true }

func readStacks(core string) reading {
	r := newReading()
	p, err := sonde.Open(core, sonde.Options{NamesOnly: true})
	if err != nil {
		r.doubt(err)
		return r
	}
	defer p.Close()
	d, err := p.Stack(0)
	if err != nil {
		r.doubt(err)
		return r
	}
	r.doubt(d.Warnings)
	for _, thread := range d.Threads {
		r.fact(describe(thread), thread.ManagedState, thread.Daemon, thread.Exception, thread.WaitingOn, thread.Holds)
		r.doubt(thread.Truncated)
		for _, f := range thread.Frames {
			r.doubt(f.Note, f.Tier == vm.UnknownTier)
		}
	}
	return r
}

func readCode(core string) reading {
	r := newReading()
	source, err := sonde.OpenSource(core, sonde.Options{})
	if err != nil {
		r.doubt(err)
		return r
	}
	defer source.Close()
	r.doubt(source.Warnings, source.Skipped)
	for i, symbol := range source.Symbols {
		var f code.Function
		err := source.Load(i, code.AllFacets, &f)
		names := targetNames(&f)
		r.fact(symbol.Name, names, f.Facts)
		unnamed := slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, "has no name") })
		if err != nil || f.Unknown != "" || len(unnamed) > 0 || strings.Contains(symbol.Name, "[jit") || strings.Contains(symbol.Name, "unknown load context") {
			r.doubt(symbol.Address, err, f.Unknown, len(unnamed))
		}
	}
	return r
}

// What comes of a wrong value.
const (
	noticed = "is noticed"
	silent  = "changes the result in silence"
	unused  = "changes nothing"
)

// number splits a cell such as "120" or "SyncTableEntries+3". It is not ok for one that is not hard-coded.
func number(cell vm.Cell) (anchor string, n int64, ok bool) {
	sign := max(strings.IndexAny(cell.Text, "+-"), 0)
	n, err := strconv.ParseInt(cell.Text[sign:], 0, 64)
	return cell.Text[:sign], n, err == nil
}

// misplace returns the table as it would be wrong if the runtime had gained a member
// just before a cell's, which moves all that follow. A cell that is no place changes alone.
func misplace(table string, cells []vm.Cell, first vm.Cell) string {
	firstAnchor, from, _ := number(first)
	for _, cell := range slices.Backward(cells) {
		anchor, n, ok := number(cell)
		wrong, isPlace := otherValue(cell.Field, n)
		_, firstIsPlace := otherValue(first.Field, from)
		follows := ok && isPlace && firstIsPlace && cell.Type == first.Type && anchor == firstAnchor && n >= from
		if cell != first && !follows {
			continue
		}
		text := fmt.Sprint(uint64(wrong))
		switch {
		case anchor != "":
			text = fmt.Sprintf("%s%+d", anchor, n-1)
		case cell.Type == "Global":
			text = fmt.Sprint(n - 1)
		}
		table = table[:cell.Offset] + text + table[cell.Offset+len(cell.Text):]
	}
	return table
}

func otherValue(field string, n int64) (wrong int64, isPlace bool) {
	switch field {
	case "ReadyToRun":
		return 26 - max(n, 10), false // the encodings change between 10 and 16
	case "NibbleMapPointers", "MultipurposeSlots":
		return 1 - n, false
	case "CollectibleFlag", "TypeDefShift":
		return 2 * n, false
	}
	return n - 8, true
}

// TestEachLayoutValue is the evidence for vm/layouts.txt. Other tests show that the table reads
// the runtime rightly. This one makes each number wrong in turn, as a servicing release might:
// sonde must then say that something is amiss. With -v it lists what came of each.
func TestEachLayoutValue(t *testing.T) {
	testbed.Soak(t)
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		p := start(t, command(dotnet, workload(t, "Corners")))
		settled(t, p, "waiter")
		corners := p.Crash(syscall.SIGSYS)
		compiled := start(t, command(dotnet, workload(t, "Jit"), "3", "DOTNET_TC_CallCountThreshold=2", "DOTNET_TC_CallCountingDelayMs=0")).Crash(syscall.SIGSYS)
		readers := []func() reading{
			func() reading { return readStacks(corners) },
			func() reading { return readCode(corners) },
			func() reading { return readCode(compiled) },
		}
		var right []reading
		for _, read := range readers {
			right = append(right, read())
		}
		outcome := func() string {
			for i, read := range readers {
				got := read()
				for doubt := range got.doubts {
					if !right[i].doubts[doubt] {
						return noticed
					}
				}
				if !maps.Equal(got.facts, right[i].facts) {
					return silent
				}
			}
			return unused
		}
		if outcome() != unused {
			t.Fatal("two readings differ with the right table")
		}
		table, counts := vm.Layouts, map[string]int{}
		defer func() { vm.Layouts = table }()
		cells := slices.Collect(vm.Column(dotnet.Major))
		for _, cell := range cells {
			if _, _, ok := number(cell); !ok {
				continue
			}
			t.Run(cell.Type+"."+cell.Field, func(t *testing.T) {
				vm.Layouts = misplace(table, cells, cell)
				got := outcome()
				counts[got]++
				report := t.Logf
				if got == silent {
					report = t.Errorf
				}
				report("a wrong %s.%s %s", cell.Type, cell.Field, got)
			})
		}
		t.Log(counts)
	})
}

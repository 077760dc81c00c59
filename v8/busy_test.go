package v8_test

import (
	"context"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/profile"
)

// A judge tells whether busy.js can have a stack.
type judge struct{ source []string }

func newJudge(t *testing.T) judge {
	return judge{strings.Split(string(testbed.Read(t, testbed.Workload(t, "node", "busy.js"))), "\n")}
}

// check takes calls from the innermost. A frame that is marked as unknown has no name, and excuses its neighbours.
func (j judge) check(calls []call, whole bool) error {
	callers := map[string][]string{
		"forever": {"<anonymous>"}, "split": {"forever"}, "churn": {"forever"},
		"seventy": {"split"}, "twenty": {"split"}, "ten": {"split"}, "work": {"seventy", "twenty", "ten"}, "mix": {"work"},
		"fresh": {"churn"}, "branch": {"fresh"}, "each": {"branch"}, "leaf": {"each"},
	}
	callSites := map[string]string{"split": "step(", "churn": "step(", "each": ".map("}
	for i, c := range calls {
		allowed, isOurs := callers[c.Function]
		if !isOurs || !strings.HasSuffix(c.File, ".js") {
			continue
		}
		if c.File != "fresh.js" && c.Line != 0 {
			first := slices.IndexFunc(j.source, func(line string) bool { return strings.Contains(line, "function "+c.Function+"(") })
			if length := slices.Index(j.source[first:], "}"); c.Line <= first || c.Line > first+length+1 {
				return fmt.Errorf("line %d is not in %s", c.Line, c.Function)
			}
		}
		if i+1 == len(calls) || calls[i+1].Function == "" {
			continue
		}
		caller, site := calls[i+1], c.Function+"("
		if other, found := callSites[c.Function]; found {
			site = other
		}
		if !slices.Contains(allowed, caller.Function) {
			return fmt.Errorf("%s does not call %s", caller.Function, c.Function)
		}
		if i == 0 || caller.File == "fresh.js" || caller.Line == 0 { // the innermost call may have only begun
			continue
		}
		// For the first statement of a loop's body, Maglev records the line of the loop.
		line := j.source[caller.Line-1]
		if strings.Contains(line, "for (") {
			line += j.source[caller.Line]
		}
		if !strings.Contains(line, site) {
			return fmt.Errorf("line %d does not call %s", caller.Line, c.Function)
		}
	}
	if whole && !slices.ContainsFunc(calls, func(c call) bool { return c.Function == "forever" || c.Function == "" }) {
		return fmt.Errorf("it is not in forever")
	}
	return nil
}

func TestBusyDumps(t *testing.T) {
	eachVersion(t, func(t *testing.T, node string) {
		p := testbed.Start(t, node, "--sparkplug", testbed.Workload(t, "node", "busy.js"), "churn")
		process, err := sonde.Open(p.Arg(), sonde.Options{NamesOnly: true})
		if err != nil {
			t.Fatal(err)
		}
		defer process.Close()
		j, rounds, marked := newJudge(t), testbed.Rounds(30, 1000), 0
		for range rounds {
			d, err := process.Stack(time.Minute)
			if err != nil {
				t.Fatal(err)
			}
			main := d.Threads[0]
			var calls []call
			for _, f := range main.Frames {
				if f.Runtime == "js" || f.Function == "" && f.Module == nil {
					calls = append(calls, call{f.Function, f.File, f.Line})
				}
			}
			if err := j.check(calls, main.Truncated == ""); err != nil {
				t.Errorf("%v:\n%s", err, text(main))
			}
			if main.Truncated != "" || slices.ContainsFunc(calls, func(c call) bool { return c.Function == "" }) {
				marked++
				t.Logf("marked:\n%s", text(main))
			}
		}
		if t.Logf("%d of %d dumps are marked as incomplete", marked, rounds); marked > 2+rounds/100 {
			t.Fail()
		}
	})
}

// record profiles busy.js until it has enough samples, and returns the number under each function.
func record(t *testing.T, node, mode string, enough int) map[string]int {
	p := testbed.Start(t, node, "--sparkplug", testbed.Workload(t, "node", "busy.js"), mode)
	defer p.Kill()
	j, under, samples, incomplete := newJudge(t), map[string]int{}, 0, 0
	for samples < enough {
		recorded, err := sonde.Profile(context.Background(), p.Arg(), sonde.Options{NamesOnly: true}, profile.Options{Duration: time.Second, Rate: 999})
		if err != nil {
			t.Fatal(err)
		}
		for _, s := range recorded.Stacks {
			if s.Thread.TID != p.PID {
				continue
			}
			var calls []call
			var names []string
			for _, f := range s.Frames {
				names = append(names, f.Function)
				if under[f.Function] += s.Count; f.Runtime == "js" {
					calls = append(calls, call{strings.TrimPrefix(f.Function, "[js code]"), path.Base(f.File), f.Line})
				} else if f.Function == "[unknown]" { // code that was freed before the sample was read
					calls = append(calls, call{})
				}
			}
			whole := !slices.Contains(names, "[truncated]")
			if err := j.check(calls, whole); err != nil {
				t.Errorf("%v: %.40q\n%v", err, names[:min(len(names), 12)], calls)
			}
			if samples += s.Count; !whole || slices.Contains(names, "[js code]") || slices.Contains(names, "[unknown]") {
				incomplete += s.Count
				t.Logf("incomplete: %.40q … %v", names[:min(len(names), 3)], calls[:min(len(calls), 6)])
			}
		}
	}
	if t.Logf("%d of %d samples are incomplete", incomplete, samples); incomplete*100 > samples {
		t.Fail()
	}
	return under
}

func TestProfileSplit(t *testing.T) {
	eachVersion(t, func(t *testing.T, node string) {
		under := record(t, node, "split", 4000) // at which 3 points are four standard deviations
		for name, want := range map[string]float64{"seventy": 70, "twenty": 20, "ten": 10} {
			if got := 100 * float64(under[name]) / float64(under["split"]); !(math.Abs(got-want) <= 3) {
				t.Errorf("%s has %.1f%%", name, got)
			}
		}
	})
}

func TestProfileChurn(t *testing.T) {
	eachVersion(t, func(t *testing.T, node string) {
		if under := record(t, node, "churn", testbed.Rounds(2000, 10000)); under["leaf"] == 0 {
			t.Error("no sample is in leaf")
		}
	})
}

package coreclr_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/secret"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

// knownVars has the values in Vars.cs, by thread and method. Optimised code need not keep
// a variable marked "?", and no code one marked "??"; but any value shown must be right.
var knownVars = map[[2]string]map[string]string{
	{"numbers", "Vars.Numbers"}: {
		"count": "-7", "big": "1099511627776", "level": "200", "urgent": "true", "letter": "'é'", "price": "2.5",
		"side": "Sell", "share": "Delete", "last": "-3", "twice": "-14", "?dead": "1099511627777", "??result": "0",
	},
	{"references", "Vars.References"}: {
		"name": `"naïve"`, "nothing": "null", "sizes": "[1, 2, 3]", "boxed": "99", "apiToken": secret.Mask,
		"greeting": `"hello"`, "?dead": `"dead"`, "??result": "0",
	},
	{"generic", "Order.Handle"}: {
		"this": `Workload.Order {Sku = "A-17", Password = ` + secret.Mask + `, Side = Sell, Id = 42}`, "item": `"pen"`, "weight": "12", "??result": "0",
	},
	{"structs", "Range.Length"}:           {"this": `{From = 5, To = 9, Unit = "cm"}`},
	{"structs", "Vars.ByReference"}:       {"total": "5", "within": `{From = 5, To = 9, Unit = "cm"}`, "??length": "0"},
	{"structs", "Vars.Structs"}:           {"?start": "5", "?range": `{From = 5, To = 9, Unit = "cm"}`},
	{"handler", "Vars.Handler"}:           {"?label": `"kept"`, "?attempt": "8"},
	{"handler", "Vars.Throw"}:             {"??reason": `"thrown"`, "?code": "404"},
	{"loop", "Vars.Loop"}:                 {"?label": `"looping"`, "?count": "100000", "?sum": "4999950000", "?i": "99999"},
	{"precompiled", "SemaphoreSlim.Wait"}: nil,
}

func dumpVars(t *testing.T, source string) *stack.Dump {
	t.Helper()
	return must(sonde.Stacks(t.Context(), source, sonde.Options{}, sonde.StackOptions{Vars: new(stack.VarOptions)}))(t)[0]
}

// checkVars returns the tiers in which it saw values.
func checkVars(t *testing.T, d *stack.Dump, debugBuild bool) (tiers []string) {
	t.Helper()
	for key, want := range knownVars {
		frames := slices.DeleteFunc(managed(threadNamed(t, d, key[0])), func(f stack.Frame) bool { return !strings.Contains(f.Function, "."+key[1]) })
		if len(frames) == 0 {
			t.Errorf("%s has no frame of %s", key[0], key[1])
		}
		for _, f := range frames {
			got := map[string]string{}
			for _, v := range f.Vars() {
				if got[v.Name] = v.Value; v.Value == "{…}" {
					got[v.Name] = ""
				} else if v.Value == "" && v.Note == "" {
					t.Errorf("%s: %s has no value and no reason", f.Function, v.Name)
				}
			}
			if want == nil { // the class library's own differ between versions
				if value := got["millisecondsTimeout"]; value == "3600000" {
					tiers = append(tiers, f.Tier)
				} else if value != "" {
					t.Errorf("%s [%s]: the timeout is %s", f.Function, f.Tier, value)
				}
				continue
			}
			unoptimized := strings.HasPrefix(f.Tier, "tier0") || debugBuild
			for marked, value := range want {
				name := strings.TrimLeft(marked, "?")
				optional := len(marked)-len(name) == 2 || name != marked && !unoptimized || debugBuild && name == "range"
				if got[name] != value && (got[name] != "" || !optional) {
					t.Errorf("%s [%s] %s: want %s = %s in %v; %s", f.Function, f.Tier, f.Note, name, value, f.Vars(), f.Scope.Note)
				} else if got[name] != "" {
					tiers = append(tiers, f.Tier)
				}
			}
		}
	}
	return tiers
}

func TestVars(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		release, debug := workload(t, "Vars"), workload(t, "Vars", "-optimize-")
		const atOnce = "DOTNET_TC_CallCountingDelayMs=0"
		for _, run := range []struct {
			assembly    string
			args, tiers []string
			core        bool
		}{
			{assembly: release, tiers: []string{"tier0", "tier1-osr", "r2r"}},
			{assembly: release, args: []string{"DOTNET_TieredCompilation=0"}, tiers: []string{"untiered"}, core: true},
			{assembly: release, args: []string{"50", atOnce}, tiers: []string{"tier0-instrumented"}},
			{assembly: release, args: []string{"30", atOnce, "DOTNET_TC_CallCountThreshold=2"}, tiers: []string{"tier1"}},
			{assembly: debug, tiers: []string{"untiered"}},
		} {
			// The runtime compiles in the background, and may not be done in time.
			testbed.Eventually(t, fmt.Sprint("there are values in ", run.tiers), func() bool {
				p := start(t, command(dotnet, run.assembly, run.args...))
				defer p.Kill()
				settled(t, p)
				seen := checkVars(t, dumpVars(t, p.Arg()), run.assembly == debug)
				if run.core {
					checkVars(t, dumpVars(t, p.Crash(syscall.SIGSYS)), false)
				}
				return t.Failed() || !slices.ContainsFunc(run.tiers, func(tier string) bool { return !slices.Contains(seen, tier) })
			})
		}
	})
}

// A running thread is caught at any instruction, while its objects move.
func TestVarsOfARunningThread(t *testing.T) {
	want := map[string]string{"seed": "12345", "limit": "34359738368", "label": `"spinning"`}
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		for _, setting := range []string{"DOTNET_TieredCompilation=0", "DOTNET_TC_CallCounting=0"} {
			p, values := start(t, command(dotnet, workload(t, "Vars"), "spin", setting)), 0
			for range testbed.Rounds(5, 200) {
				testbed.Eventually(t, "the thread shows a value", func() bool {
					before := values
					for _, f := range managed(dumpVars(t, p.Arg()).Threads[0]) {
						for _, v := range f.Vars() {
							if v.Value == "" || want[v.Name] == "" || !strings.HasPrefix(f.Function, "Workload.") {
								continue
							}
							if values++; v.Value != want[v.Name] {
								t.Errorf("%s [%s] at %v: %+v", f.Function, f.Tier, f.PC.Addr(), v)
							}
						}
					}
					return values > before
				})
			}
			t.Log(setting, values)
			p.Kill()
		}
	})
}

package v8_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

// A call is a JavaScript frame, as target.js reports it.
type call struct {
	Function, File string
	Line           int
}

func eachVersion(t *testing.T, test func(t *testing.T, node string)) {
	for _, version := range testbed.NodeVersions() {
		t.Run(version, func(t *testing.T) { test(t, testbed.Node(t, version)) })
	}
}

// targetArgs turn on the baseline compiler, which some builds have off.
func targetArgs(t *testing.T) []string {
	return []string{"--allow-natives-syntax", "--sparkplug", testbed.Workload(t, "node", "target.js")}
}

// startTarget returns target.js once its workers have arrived, and their stacks as JSON.
func startTarget(t *testing.T, node string, args ...string) (*testbed.Program, string) {
	p := testbed.Launch(t, exec.Command(node, append(targetArgs(t), args...)...))
	oracle := p.Await("stacks")
	p.Await("ready")
	return p, oracle
}

func dump(t *testing.T, source string, options sonde.Options) *stack.Dump {
	t.Helper()
	options.NamesOnly = true
	p, err := sonde.Open(source, options)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	d, err := p.Stack(0)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// settled dumps a process once none of its threads runs.
func settled(t *testing.T, p *testbed.Program) (d *stack.Dump) {
	testbed.Eventually(t, "all threads sleep", func() bool {
		d = dump(t, p.Arg(), sonde.Options{})
		return !slices.ContainsFunc(d.Threads, func(t *stack.Thread) bool { return !t.Asleep() || t.Syscall == nil })
	})
	return d
}

func callsOf(t *stack.Thread) (calls []call) {
	for _, f := range t.Frames {
		if f.Runtime == "js" {
			calls = append(calls, call{f.Function, f.File, f.Line})
		}
	}
	return calls
}

func text(threads ...*stack.Thread) string {
	var b strings.Builder
	for _, t := range threads {
		for _, f := range t.Frames {
			fmt.Fprintf(&b, "\t%s %.60s %s:%d %s %v %s\n", f.Runtime, f.Function, f.File, f.Line, f.Tier, f.Inlined, f.Note)
		}
		fmt.Fprintf(&b, "\t%s\n", t.Truncated)
	}
	return b.String()
}

// checkOracle finds each job's stack among the threads, and returns those.
func checkOracle(t *testing.T, d *stack.Dump, oracle string) map[string]*stack.Thread {
	t.Helper()
	var stacks map[string][]call
	if err := json.Unmarshal([]byte(oracle), &stacks); err != nil || len(stacks) == 0 {
		t.Fatalf("the oracle is %q: %v", oracle, err)
	}
	if len(d.Warnings) > 0 {
		t.Errorf("warnings: %q", d.Warnings)
	}
	for _, thread := range d.Threads {
		if thread.Truncated != "" {
			t.Errorf("a stack is truncated:\n%s", text(thread))
		}
	}
	threads := map[string]*stack.Thread{}
	for job, want := range stacks {
		i := slices.IndexFunc(d.Threads, func(t *stack.Thread) bool { return slices.Equal(callsOf(t), want) })
		if i >= 0 {
			threads[job] = d.Threads[i]
			continue
		}
		t.Errorf("no thread has the stack of %s", job)
		for _, thread := range d.Threads {
			if calls := callsOf(thread); slices.ContainsFunc(calls, func(c call) bool { return c.Function == job }) {
				for i := range min(len(calls), len(want)) {
					if calls[i] != want[i] {
						t.Logf("call %d is %v, not %v", i, calls[i], want[i])
					}
				}
			}
		}
	}
	return threads
}

func checkTarget(t *testing.T, d *stack.Dump, oracle string) {
	t.Helper()
	threads := checkOracle(t, d, oracle)
	has := func(job, what string, is func(f stack.Frame) bool) {
		t.Helper()
		if thread := threads[job]; thread != nil && !slices.ContainsFunc(thread.Frames, is) {
			t.Errorf("%s lacks %s:\n%s", job, what, text(thread))
		}
	}
	for _, tier := range []string{"baseline", "maglev", "turbofan"} {
		has(tier, "its tier", func(f stack.Frame) bool { return f.Function == "outer" && f.Tier == tier && !f.Inlined })
	}
	has("descend", "its tier", func(f stack.Frame) bool { return f.Function == "descend" && f.Tier == "interpreted" && !f.Plumbing })
	has("turbofan", "an inlined call", func(f stack.Frame) bool { return f.Function == "inner" && f.Inlined })
	has("sandwich", "the builtin", func(f stack.Frame) bool { return f.Function == "Builtins_ArrayPrototypeSort" })
	has("descend", "the builtin", func(f stack.Frame) bool { return f.Function == "Builtins_AtomicsWait" })
	has("wasm", "WebAssembly", func(f stack.Frame) bool { return f.Function == "[WebAssembly]" })
}

func TestFramesEqualV8s(t *testing.T) {
	eachVersion(t, func(t *testing.T, node string) {
		p, oracle := startTarget(t, node)
		d := settled(t, p)
		checkTarget(t, d, oracle)
		if len(d.Findings) > 0 {
			t.Errorf("findings: %v", d.Findings)
		}
		for _, thread := range d.Threads {
			if own := thread.OwnFrame(); own != nil && own.Function != "park" {
				t.Errorf("%s in %v is not plumbing", own.Function, own.Module)
			}
		}
	})
}

func TestListing(t *testing.T) {
	node := testbed.Node(t, "system")
	p := testbed.Start(t, node, testbed.Workload(t, "node", "server.js"))
	listings, _, err := sonde.Processes()
	if err != nil {
		t.Fatal(err)
	}
	i := slices.IndexFunc(listings, func(l sonde.Listing) bool { return l.PID == p.PID })
	if want := strings.TrimSpace(testbed.Run(t, node, "-p", "process.versions.node")); i < 0 || listings[i].Runtime != "node" || listings[i].Version != want {
		t.Errorf("want node %s at index %d of %v", want, i, listings)
	}
}

// The server never asks for a stack trace, so V8 has no table of its lines.
func TestHungServer(t *testing.T) {
	eachVersion(t, func(t *testing.T, node string) {
		for _, c := range []struct {
			route, place, under string
			kind                stack.FindingKind
		}{
			{"/regexp", "validateName (server.js:9)", "[regular expression]", stack.Busy},
			{"/child", "convertImage (server.js:14)", "spawnSync", stack.Blocked},
			{"/loop", "lastOf (server.js:19)", "lastOf", stack.Busy},
		} {
			p := testbed.Launch(t, exec.Command(node, "--no-regexp-tier-up", testbed.Workload(t, "node", "server.js")))
			conn, err := net.Dial("tcp", "127.0.0.1:"+p.Await("ready"))
			if err != nil {
				t.Fatal(err)
			}
			if d := settled(t, p); len(d.Findings) > 0 {
				t.Errorf("an idle server has findings: %v", d.Findings)
			}
			fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", c.route)
			var d *stack.Dump
			t.Cleanup(func() {
				if t.Failed() && d != nil {
					t.Logf("%v\n%s", d.Findings, text(d.Threads[0]))
				}
			})
			testbed.Eventually(t, c.route+" is found", func() bool {
				d = dump(t, p.Arg(), sonde.Options{})
				has := func(name string) bool {
					return slices.ContainsFunc(d.Threads[0].Frames, func(f stack.Frame) bool { return f.Function == name })
				}
				return has(c.under) && has("handle") && slices.ContainsFunc(d.Findings, func(f stack.Finding) bool {
					return f.Kind == c.kind && strings.Contains(f.Text, c.place) && strings.Contains(f.Text, "event loop")
				})
			})
			conn.Close()
			p.Kill()
		}
	})
}

// Flags that change what a frame is made of.
func TestFlags(t *testing.T) {
	eachVersion(t, func(t *testing.T, node string) {
		for _, flag := range []string{"--interpreted-frames-native-stack", "--always-sparkplug"} {
			p := testbed.Launch(t, exec.Command(node, slices.Concat([]string{flag}, targetArgs(t), []string{"names,sandwich"})...))
			oracle := p.Await("stacks")
			checkOracle(t, settled(t, p), oracle)
			p.Kill()
		}
	})
}

// Node.js reads its OpenSSL configuration before it starts V8, and a FIFO holds it there.
func TestStarting(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "openssl.cnf")
	testbed.Run(t, "mkfifo", fifo)
	p := testbed.Launch(t, exec.Command(testbed.Node(t, "system"), "--openssl-config="+fifo, "-e", "0")).Settle()
	d := dump(t, p.Arg(), sonde.Options{})
	if len(d.Warnings) != 1 || !strings.Contains(d.Warnings[0], "V8 has not started") || len(d.Threads[0].Frames) == 0 {
		t.Errorf("warnings %q, with:\n%s", d.Warnings, text(d.Threads[0]))
	}
}

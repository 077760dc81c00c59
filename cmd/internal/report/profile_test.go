package report

import (
	"bytes"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	pprof "github.com/google/pprof/profile"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/internal/testbed/browser"
	"github.com/sonde-tools/sonde/profile"
)

const hostileFunction = "</script><img src=x onerror=alert(1)>;{{data}}\x1b[2J\n"

func sampleProfile() *profile.Profile {
	native := func(name string, line int) *profile.Frame {
		return &profile.Frame{Function: name, Runtime: "native", Module: "/opt/app", File: "app.c", Line: line}
	}
	main, parse, parseElsewhere, hostile := native("main", 1), native("parse", 10), native("parse", 11), native(hostileFunction, 0)
	peek := native("peek", 20)
	peek.Inlined = true
	take := &profile.Frame{Function: "Queue.take", Runtime: "jvm"}
	one, two := profile.Thread{PID: 7, TID: 7, Name: "app"}, profile.Thread{PID: 7, TID: 8, Name: "worker"}
	return &profile.Profile{
		PID: 7, Exe: "/opt/app", Command: []string{"app", "--password=hunter2"}, Method: profile.Perf,
		Duration: time.Second, Period: 10 * time.Millisecond, Samples: 100, Lost: 2, Warnings: []string{"<b>a warning"},
		Stacks: []profile.Stack{
			{Thread: one, Frames: []*profile.Frame{peek, parse, main}, Count: 40},
			{Thread: two, Frames: []*profile.Frame{take, main}, Count: 25},
			{Thread: one, Frames: []*profile.Frame{parse, parse, main}, Count: 15},
			{Thread: two, Frames: []*profile.Frame{parseElsewhere, parse, main}, Count: 10},
			{Thread: one, Frames: []*profile.Frame{hostile, main}, Count: 10},
		},
	}
}

func renderProfile(t *testing.T, write func(io.Writer, *profile.Profile, ProfileView) error, p *profile.Profile, view ProfileView) string {
	t.Helper()
	var out bytes.Buffer
	if err := write(&out, p, view); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(out.String(), "hunter2") {
		t.Error("the password is in the output")
	}
	return out.String()
}

func TestProfileText(t *testing.T) {
	got := renderProfile(t, ProfileText, sampleProfile(), ProfileView{Top: 4})
	_, got, _ = strings.Cut(got, "\n")
	want := `100 samples of CPU time in 1.0 s at 100 Hz, by perf events; 2 lost, 0 truncated

  Self   Total  Function
 40.0%   40.0%  peek  app  ← parse
 25.0%   65.0%  parse  app  ← main
 25.0%   25.0%  Queue.take  jvm  ← main
 10.0%   10.0%  ` + Safe(hostileFunction) + `  app  ← main
and 1 more; --top 0 lists all, and -o FILE.html shows who calls them
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestWallTimeGoesToTheProgramsOwnCode(t *testing.T) {
	plumbing := func(name string) *profile.Frame { return &profile.Frame{Function: name, Plumbing: true} }
	futex, wait, start, take := plumbing("futex"), plumbing("pthread_cond_wait"), plumbing("start_thread"), &profile.Frame{Function: "take"}
	p := &profile.Profile{Wall: true, Period: 10 * time.Millisecond, Samples: 1000, Stacks: []profile.Stack{
		{Frames: []*profile.Frame{futex, wait, start}, Count: 800},
		{Frames: []*profile.Frame{futex, wait, take, start}, Count: 150},
		{Frames: []*profile.Frame{take, start}, Count: 50},
	}}
	want := `Left out: 80.0% of the time, in threads that had none of the program's own code.
 Share       Time  The program's function, and what it had called
 75.0%     1.50 s  take  in pthread_cond_wait
 25.0%     500 ms  take
`
	if got := renderProfile(t, ProfileText, p, ProfileView{}); !strings.HasSuffix(got, want) {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestPprofReadsBack(t *testing.T) {
	p := sampleProfile()
	back, err := profile.Read(strings.NewReader(renderProfile(t, ProfilePprof, p, ProfileView{})), 0)
	if err != nil {
		t.Fatal(err)
	}
	p.Stacks[4].Frames[0].Function = Safe(hostileFunction)
	if !reflect.DeepEqual(back.Stacks, p.Stacks) || back.Period != p.Period || back.Duration != p.Duration || back.Wall || back.Warnings != nil {
		t.Errorf("got %+v, want %+v", back, p)
	}
}

func TestProfileFolded(t *testing.T) {
	want := `main;</script><img src=x onerror=alert(1)>:{{data}}\x1b[2J\n 10
main;Queue.take 25
main;parse;parse 25
main;parse;peek 40
`
	if got := renderProfile(t, ProfileFolded, sampleProfile(), ProfileView{}); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if got := renderProfile(t, ProfileFolded, sampleProfile(), ProfileView{Threads: true}); !strings.Contains(got, "\nworker (8);main;parse;parse 10\n") {
		t.Errorf("got\n%s", got)
	}
}

func TestProfilePprof(t *testing.T) {
	p, err := pprof.ParseData([]byte(renderProfile(t, ProfilePprof, sampleProfile(), ProfileView{})))
	if err != nil {
		t.Fatal(err)
	}
	first := p.Sample[0]
	lines := first.Location[0].Line
	got := fmt.Sprintf("%v %v %d %s:%d %s:%d %s", first.Value, first.Label["thread"], len(first.Location),
		lines[0].Function.Name, lines[0].Line, lines[1].Function.Name, lines[1].Line, p.Mapping[0].File)
	if want := "[40 400000000] [app] 2 peek:20 parse:10 /opt/app"; got != want || strings.Contains(p.String(), "hunter2") {
		t.Errorf("got %s, want %s; comments %q", got, want, p.Comments)
	}
}

func TestEmptyProfile(t *testing.T) {
	p := profile.Empty(7, profile.Options{})
	if _, err := pprof.ParseData([]byte(renderProfile(t, ProfilePprof, p, ProfileView{}))); err != nil {
		t.Error(err)
	}
	page := browser.Open(t, testbed.Write(t, t.TempDir(), "flame.html", renderProfile(t, ProfileHTML, p, ProfileView{})))
	if got := browser.Eval[string](page, `document.getElementById("graph").textContent`); got != "There are no samples." {
		t.Errorf("got %q", got)
	}
}

package report

import (
	"bytes"
	"fmt"
	"io"
	"slices"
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
 40.0%   40.0%  peek  app
 25.0%   65.0%  parse  app
 25.0%   25.0%  Queue.take  jvm
 10.0%   10.0%  ` + Safe(hostileFunction) + `  app
and 1 more; --top 0 lists all, and -o FILE.html shows who calls them
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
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

func TestFlameGraph(t *testing.T) {
	page := browser.Open(t, testbed.Write(t, t.TempDir(), "flame.html", renderProfile(t, ProfileHTML, sampleProfile(), ProfileView{})))
	// check compares each box's row, name and share of the width.
	check := func(when string, want ...string) {
		t.Helper()
		got := browser.Eval[[]string](page, `[...document.querySelectorAll(".box")].map(b =>
			b.offsetTop / 20 + " " + b.textContent.slice(0, 10) + " " + Math.round(100 * b.offsetWidth / b.parentNode.offsetWidth))`)
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", when, got, want)
		}
	}
	text := func(id string) string {
		return browser.Eval[string](page, "document.getElementById('"+id+"').textContent")
	}
	choose := func(id, value string) {
		browser.Eval[bool](page, fmt.Sprintf(`(e => (e.value = %q, e.dispatchEvent(new Event("change"))))(document.getElementById(%q))`, value, id))
	}
	whole := []string{"0 all 100", "1 main 100", "2 parse 65", "2 Queue.take 25", "2 </script>< 10", "3 peek 40", "3 parse 25"}
	check("at first", whole...)
	hues := browser.Eval[[]string](page, `[...document.querySelectorAll(".box")].map(b => b.style.getPropertyValue("--hue"))`)
	if hues[1] != hues[2] || hues[2] == hues[3] || text("legend") != "nativejvm" || !strings.Contains(text("warnings"), "<b>a warning") {
		t.Errorf("hues %q, legend %q, warnings %q", hues, text("legend"), text("warnings"))
	}

	page.Click(".box:nth-child(3)")
	check("zoomed", "0 all 100", "1 main 100", "2 parse 100", "3 peek 62", "3 parse 38")
	page.Click("#reset")
	check("reset", whole...)
	page.Click(".box.inlined")
	browser.Eval[bool](page, `document.querySelector(".box.inlined").dispatchEvent(new Event("mouseover", {bubbles: true}))`)
	if got := text("detail"); !strings.HasPrefix(got, "peek\n40 samples, 40.0%") {
		t.Errorf("the detail is %q", got)
	}
	page.Type("#reset", "\x1b")
	check("after Escape", whole...)

	page.Type("#search", "PARS")
	if n := browser.Eval[int](page, `document.querySelectorAll(".match").length`); n != 2 || text("matched") != "65.0% of samples" {
		t.Errorf("%d boxes match, and %q", n, text("matched"))
	}
	page.Type("#search", "\b\b\b\b/^(peek|Queue)/")
	if got := text("matched"); got != "65.0% of samples" {
		t.Errorf("the pattern matches %q", got)
	}

	choose("colour", "thread")
	if got := text("legend"); got != "worker (8)app (7)" {
		t.Errorf("the legend is %q", got)
	}
	choose("thread", "1")
	page.Click("#by-thread")
	check("one thread", "0 all 100", "1 worker (8) 100", "2 main 100", "3 Queue.take 71", "3 parse 29", "4 parse 29")
	page.Click("#inverted")
	check("inverted", "0 all 100", "1 worker (8) 100", "2 Queue.take 71", "2 parse 29", "3 main 71", "3 parse 29", "4 main 29")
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

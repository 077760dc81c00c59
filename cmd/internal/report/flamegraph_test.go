package report

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/internal/testbed/browser"
	"github.com/sonde-tools/sonde/profile"
)

// flameBoxes gives each box's row, name and share of the width.
const flameBoxes = `[...document.querySelectorAll(".box")].map(b =>
	b.offsetTop / 20 + " " + b.textContent.slice(0, 10).replace(/^<.*/, "<") + " " + Math.round(100 * b.getBoundingClientRect().width / b.parentNode.offsetWidth)).join()`

func rowsOf(table string) string {
	return fmt.Sprintf(`[...document.getElementById(%q).rows].slice(1).map(r => [...r.cells].map(c => c.textContent.slice(0, 10)).join(" ")).join()`, table)
}

func TestFlameGraph(t *testing.T) {
	inBrowsers(t, renderProfile(t, ProfileHTML, sampleProfile(), ProfileView{}), func(t *testing.T, p *browser.Page) {
		const whole, zoomed = "0 all 100,1 main 100,2 parse 65,2 Queue.take 25,2 < 10,3 peek 40,3 parse 25", "0 all 100,1 main 100,2 parse 100,3 peek 62,3 parse 38"
		expectOnPage(t, p, flameBoxes, whole)
		expectOnPage(t, p, `(hues => hues[1] == hues[2] && Math.abs(hues[2] - hues[3]) > 90)([...document.querySelectorAll(".box")].map(b => parseFloat(b.style.getPropertyValue("--fill").split(" ")[2])))`, true)
		expectOnPage(t, p, textsOf("#legend, #warnings pre"), []string{"<b>a warning", "nativejvm"})
		expectOnPage(t, p, textsOf("kbd")+".join()", "/,Enter,n,N,Esc,c,t")
		expectOnPage(t, p, textsOf(".box")+`.some(name => /^<.scr.*….*\\n$/.test(name))`, true)
		expectContrast(t, p)

		p.Type(".box:nth-child(3)", browser.Enter)
		expectOnPage(t, p, "document.activeElement.textContent", "parse")
		p.Reload()
		expectOnPage(t, p, flameBoxes, zoomed)
		p.Click("#reset")
		expectOnPage(t, p, flameBoxes, whole)
		p.Back()
		expectOnPage(t, p, flameBoxes, zoomed)
		p.Click(".box.inlined")
		expectOnPage(t, p, `detail.textContent.startsWith("peek\n40 samples, 40.0%")`, true)
		p.Type("#reset", browser.Escape)
		expectOnPage(t, p, flameBoxes, whole)

		const where = `[graph.getBoundingClientRect().top, search.getBoundingClientRect().width]`
		before := browser.Eval[[]float64](p, where)
		p.Type("#search", "PARS")
		expectOnPage(t, p, `document.querySelectorAll(".match").length + " " + matched.textContent`, "2 65.0% of samples")
		p.Type("#search", "\b\b\b\b/(peek/")
		expectOnPage(t, p, `matched.textContent.startsWith("not a regular expression")`, true)
		expectOnPage(t, p, where, before)
		p.Type("#search", "\b|Queue)/"+browser.Enter)
		expectOnPage(t, p, `matched.textContent + " " + graph.lastChild.textContent`, "65.0% of samples, 100.0% of the zoom peek")
		p.Click("#next")
		expectOnPage(t, p, "graph.lastChild.textContent", "Queue.take")

		// The search, and then one function, as callers and callees.
		p.Click("#switch")
		expectOnPage(t, p, rowsOf("callers"), "40.0% parse,25.0% main")
		p.Back()
		p.Type("#search", strings.Repeat("\b", 14))
		p.Click("#reset")
		p.Type(".box:nth-child(3)", "c")
		p.Reload()
		expectOnPage(t, p, "chosen.textContent", "parse: 65.0% in all")
		expectOnPage(t, p, rowsOf("callers")+` + "; " + `+rowsOf("callees"), "65.0% main; 40.0% peek")
		p.Click("#functions th:nth-child(2) button")
		expectOnPage(t, p, rowsOf("functions")+".split(',').slice(0, 3).join()", "0.0% 100.0% main,25.0% 65.0% parse,40.0% 40.0% peek")
		expectOnPage(t, p, "document.activeElement.textContent", "total")
		p.Screenshot("flame-table")
		p.Click("#switch")

		choose(p, "colour", "thread")
		expectOnPage(t, p, "legend.textContent", "app (7)worker (8)")
		p.Click("#threads summary")
		expectOnPage(t, p, textsOf("#pools label"), []string{" app (7): 65", " worker (8): 35"})
		p.Click("#pools label:last-child input")
		p.Click("#threads summary")
		p.Click("#by-thread")
		expectOnPage(t, p, flameBoxes, "0 all 100,1 worker (8) 100,2 main 100,3 Queue.take 71,3 parse 29,4 parse 29")
		p.Click("#inverted")
		p.Reload()
		expectOnPage(t, p, flameBoxes, "0 all 100,1 worker (8) 100,2 Queue.take 71,2 parse 29,3 main 71,3 parse 29,4 main 29")
		p.Back()
		expectOnPage(t, p, `document.getElementById("inverted").checked`, false)
	})
}

// poolProfile has two workers that parse and wait, and a function too rare for a pixel.
func poolProfile(parsing int, period time.Duration) *profile.Profile {
	main, parse, rare := &profile.Frame{Function: "main"}, &profile.Frame{Function: "parse"}, &profile.Frame{Function: "rare"}
	wait, futex := &profile.Frame{Function: "wait", Plumbing: true}, &profile.Frame{Function: "futex", Plumbing: true}
	return &profile.Profile{Period: period, Samples: parsing + 10001, Stacks: []profile.Stack{
		{Thread: profile.Thread{Name: "worker-1"}, Frames: []*profile.Frame{parse, main}, Count: parsing},
		{Thread: profile.Thread{Name: "worker-2"}, Frames: []*profile.Frame{futex, wait, main}, Count: 10000},
		{Thread: profile.Thread{Name: "timer"}, Frames: []*profile.Frame{rare, main}, Count: 1},
	}}
}

func TestDifferentialFlameGraph(t *testing.T) {
	page := renderProfile(t, ProfileHTML, poolProfile(30000, time.Millisecond), ProfileView{Base: poolProfile(10000, time.Millisecond)})
	inBrowsers(t, page, func(t *testing.T, p *browser.Page) {
		expectOnPage(t, p, flameBoxes, "0 all 100,1 main 100,2 parse 75,2 wait 25,3 futex 25")
		expectOnPage(t, p, `[...document.querySelectorAll(".box")].map(b => b.style.getPropertyValue("--fill").endsWith(" 25)"))`, []bool{true, true, true, false, false})
		expectContrast(t, p)
		p.Click("#fold")
		choose(p, "side", "before")
		expectOnPage(t, p, flameBoxes, "0 all 100,1 main 100,2 parse 50,2 wait 50")

		const marked = `["marks", "ruler"].map(id => (c => c.getContext("2d").getImageData(0, 0, c.width, c.height).data.some(Boolean))(document.getElementById(id)))`
		expectOnPage(t, p, marked, []bool{false, false})
		p.Type("#search", "rare")
		expectOnPage(t, p, marked, []bool{true, true})
		p.Type("#search", "\b\b\b\b")

		p.Click("#threads summary")
		p.Click("#pools input")
		expectOnPage(t, p, `document.querySelector("#threads summary").textContent + pools.firstChild.textContent`, "2 of 3 threads worker, 2 threads: 40,000")
		p.Click("#switch")
		expectOnPage(t, p, rowsOf("functions")+".split(',')[0]", "+20.00 s 75.0% +20.00 s 75.0% parse")
	})
}

// BenchmarkFlameSearch times each key of a word, until it is laid out, at 100,000 stacks.
func BenchmarkFlameSearch(b *testing.B) {
	random, p := rand.New(rand.NewPCG(1, 2)), &profile.Profile{Period: time.Millisecond}
	frames := make([]*profile.Frame, 20000)
	for i := range frames {
		frames[i] = &profile.Frame{Function: fmt.Sprintf("service::module%d::handler_%d(Request const&)", i%97, i), Runtime: "native"}
	}
	for range 100_000 {
		stack := profile.Stack{Frames: make([]*profile.Frame, 30), Count: 1}
		for depth, at := 29, 0; depth >= 0; depth-- {
			at = (at*31 + 1 + int(random.ExpFloat64()/2)) % len(frames)
			stack.Frames[depth] = frames[at]
		}
		p.Stacks, p.Samples = append(p.Stacks, stack), p.Samples+1
	}
	var html strings.Builder
	if err := ProfileHTML(&html, p, ProfileView{}); err != nil {
		b.Fatal(err)
	}
	page, slowest := browser.Open(b, testbed.Write(b, b.TempDir(), "flame.html", html.String())), 0.0
	page.Screenshot("flame-large")
	for b.Loop() {
		const word = "handler_123"
		for i := range word {
			slowest = max(slowest, browser.Eval[float64](page, fmt.Sprintf(`(start => ((e => (e.value = %q, e.dispatchEvent(new Event("input"))))(document.getElementById("search")),
				document.body.offsetTop, performance.now() - start))(performance.now())`, word[:i+1])))
		}
	}
	b.ReportMetric(slowest, "ms/slowest-key")
}

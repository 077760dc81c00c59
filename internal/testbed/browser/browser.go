// Package browser opens sonde's pages in headless Chromium, for tests.
package browser

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/sonde-tools/sonde/internal/testbed"
)

const timeout = 3 * time.Minute

// A Page is a tab in a browser of its own, which is closed when the test ends.
// The test fails if the page throws or asks for any other file.
type Page struct {
	t   testbed.T
	ctx context.Context

	mu     sync.Mutex
	faults []string
}

// Open starts Chromium from PATH and loads an HTML file.
func Open(t testbed.T, file string) *Page {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(findChromium(t)),
		chromedp.WindowSize(1400, 900),
		chromedp.StartTimeout(timeout),
		chromedp.DisableGPU,
		// Left to itself, Chromium calls home at every start.
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // it will not start as root with one
	)
	ctx, stopTimer := context.WithTimeout(context.Background(), timeout)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	p := &Page{t: t, ctx: ctx}
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		stopTimer()
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.faults) > 0 {
			t.Fatalf("the page %s", strings.Join(p.faults, "; "))
		}
	})
	p.Do()
	address := (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(file), "/")}).String()
	p.check(chromedp.Listen(ctx, func(event any) { p.watch(address, event) }))
	p.Do(chromedp.Navigate(address))
	return p
}

func findChromium(t testbed.T) string {
	t.Helper()
	for _, name := range []string{"chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return testbed.Need(t, "chromium")
}

func (p *Page) watch(address string, event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		text := e.ExceptionDetails.Text
		if thrown := e.ExceptionDetails.Exception; thrown != nil {
			text = thrown.Description
		}
		p.faults = append(p.faults, "threw "+text)
	case *network.EventRequestWillBeSent:
		if asked := e.Request.URL; asked != address && !strings.HasPrefix(asked, "data:") {
			p.faults = append(p.faults, "asked for "+asked)
		}
	}
}

func (p *Page) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("browser: %v", err)
	}
}

// Do runs chromedp actions.
func (p *Page) Do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	p.check(chromedp.Do(p.ctx, actions...))
}

// Eval returns the value of a JavaScript expression.
func Eval[T any](p *Page, expression string) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	p.check(err)
	return value
}

// Wait waits until a JavaScript condition holds.
func (p *Page) Wait(condition string) {
	p.t.Helper()
	testbed.Eventually(p.t, condition, func() bool { return Eval[bool](p, "Boolean("+condition+")") })
}

// Click clicks the first element that a CSS selector matches, with the mouse.
func (p *Page) Click(selector string) {
	p.t.Helper()
	p.Do(chromedp.Click(chromedp.CSS(selector)))
}

// Type presses keys in the first element that a CSS selector matches.
func (p *Page) Type(selector, keys string) {
	p.t.Helper()
	p.Do(chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// Prefer sets the system's colour scheme, "light" or "dark".
func (p *Page) Prefer(scheme string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	p.check(err)
}

// Screenshot saves NAME.png in $SONDE_SCREENSHOTS, if that is set.
func (p *Page) Screenshot(name string) {
	p.t.Helper()
	if dir := os.Getenv("SONDE_SCREENSHOTS"); dir != "" {
		png, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		p.check(err)
		p.check(os.WriteFile(filepath.Join(dir, name+".png"), png, 0o666))
	}
}

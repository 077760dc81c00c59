// Package browser opens sonde's pages in headless browsers, for tests.
package browser

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
)

const timeout = 3 * time.Minute

// Keys that have no character, for Type.
const (
	Escape = "\x1b"
	Enter  = "\r"
	Down   = "\u0301"
	Up     = "\u0304"
)

// A driver is a browser with one tab.
type driver interface {
	visit(address string) error
	reload() error
	eval(expression string) (json.RawMessage, error)
	click(selector string) error
	press(selector, keys string) error
	// faults are what the page threw or asked for.
	faults() []string
}

// A Page is a tab in a browser of its own, which is closed when the test ends.
// The test fails if the page throws or, in Chromium, asks for any other file.
type Page struct {
	t testbed.T
	driver
}

// Open starts Chromium from PATH and loads an HTML file.
func Open(t testbed.T, file string) *Page { return open(t, startChromium(t), file) }

// OpenInFirefox is Open for Debian's firefox-esr.
func OpenInFirefox(t testbed.T, file string) *Page { return open(t, startFirefox(t), file) }

func open(t testbed.T, d driver, file string) *Page {
	t.Helper()
	p := &Page{t, d}
	t.Cleanup(func() {
		if faults := d.faults(); len(faults) > 0 {
			t.Fatalf("the page %s", strings.Join(faults, "; "))
		}
	})
	p.Visit(file)
	return p
}

func (p *Page) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("browser: %v", err)
	}
}

// Visit loads another HTML file.
func (p *Page) Visit(file string) {
	p.t.Helper()
	p.check(p.visit((&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(file), "/")}).String()))
}

// Reload loads the page's address again.
func (p *Page) Reload() {
	p.t.Helper()
	p.check(p.reload())
}

// Back goes to the page's view before this one.
func (p *Page) Back() {
	p.t.Helper()
	Eval[bool](p, `new Promise(done => { addEventListener("popstate", () => done(true), {once: true}); history.back(); })`)
}

// Eval returns the value of a JavaScript expression.
func Eval[T any](p *Page, expression string) (value T) {
	p.t.Helper()
	raw, err := p.eval(expression)
	p.check(err)
	p.check(json.Unmarshal(raw, &value))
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
	p.check(p.click(selector))
}

// Type presses keys in the first element that a CSS selector matches.
func (p *Page) Type(selector, keys string) {
	p.t.Helper()
	p.check(p.press(selector, keys))
}

// Prefer sets the system's colour scheme, "light" or "dark". It needs Chromium.
func (p *Page) Prefer(scheme string) {
	p.t.Helper()
	p.check(p.driver.(*chromium).prefer(scheme))
}

// Screenshot saves NAME.png from Chromium in $SONDE_SCREENSHOTS, if that is set.
func (p *Page) Screenshot(name string) {
	p.t.Helper()
	if c, ok := p.driver.(*chromium); ok && os.Getenv("SONDE_SCREENSHOTS") != "" {
		png, err := c.screenshot()
		p.check(err)
		p.check(os.WriteFile(filepath.Join(os.Getenv("SONDE_SCREENSHOTS"), name+".png"), png, 0o666))
	}
}

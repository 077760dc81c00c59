package browser

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/sonde-tools/sonde/internal/testbed"
)

type chromium struct {
	ctx context.Context

	mu      sync.Mutex
	address string
	seen    []string
}

func startChromium(t testbed.T) *chromium {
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
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		stopTimer()
	})
	c := &chromium{ctx: ctx}
	err := chromedp.Do(ctx)
	if err == nil {
		err = chromedp.Listen(ctx, c.watch)
	}
	if err != nil {
		t.Fatalf("chromium: %v", err)
	}
	return c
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

func (c *chromium) watch(event any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		text := e.ExceptionDetails.Text
		if thrown := e.ExceptionDetails.Exception; thrown != nil {
			text = thrown.Description
		}
		c.seen = append(c.seen, "threw "+text)
	case *network.EventRequestWillBeSent:
		if asked := e.Request.URL; asked != c.address && !strings.HasPrefix(asked, "data:") {
			c.seen = append(c.seen, "asked for "+asked)
		}
	}
}

func (c *chromium) faults() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seen
}

func (c *chromium) visit(address string) error {
	c.mu.Lock()
	c.address = address
	c.mu.Unlock()
	return chromedp.Do(c.ctx, chromedp.Navigate(address))
}

// reload waits for a page without the old one's mark. chromedp's own wait ends
// early if it is told late of a change that the old page made to its history.
func (c *chromium) reload() error {
	if _, err := c.eval("window.isOld = true"); err != nil {
		return err
	}
	if err := chromedp.Do(c.ctx, chromedp.Reload()); err != nil {
		return err
	}
	for ; c.ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		// Between the two pages there is none to ask.
		if done, err := c.eval(`!window.isOld && document.readyState == "complete"`); err == nil && string(done) == "true" {
			return nil
		}
	}
	return c.ctx.Err()
}

func (c *chromium) eval(expression string) (json.RawMessage, error) {
	return chromedp.Run(c.ctx, chromedp.Evaluate[json.RawMessage](expression, chromedp.EvalAwaitPromise))
}

func (c *chromium) click(selector string) error {
	return chromedp.Do(c.ctx, chromedp.Click(chromedp.CSS(selector)))
}

func (c *chromium) press(selector, keys string) error {
	return chromedp.Do(c.ctx, chromedp.SendKeys(chromedp.CSS(selector), keys))
}

func (c *chromium) prefer(scheme string) error {
	_, err := chromedp.Call(c.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	return err
}

func (c *chromium) screenshot() ([]byte, error) {
	return chromedp.Run(c.ctx, chromedp.CaptureScreenshot())
}

package browser

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// firefox speaks Marionette: WebDriver's commands as JSON, each after its length and a colon.
type firefox struct {
	out io.Writer
	in  *bufio.Reader
}

// Without names to look up, Firefox cannot call home.
const firefoxSettings = `user_pref("marionette.port", 0);
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("network.trr.mode", 5);
user_pref("general.smoothScroll", false);
`

func startFirefox(t testbed.T) *firefox {
	t.Helper()
	profile := t.TempDir()
	testbed.Write(t, profile, "user.js", firefoxSettings)
	cmd := exec.Command(testbed.Need(t, "firefox-esr"), "--headless", "--marionette", "--no-remote", "--profile", profile)
	cmd.Env = append(os.Environ(), "HOME="+profile, "MOZ_HEADLESS_WIDTH=1400", "MOZ_HEADLESS_HEIGHT=900")
	testbed.Launch(t, cmd)
	var conn net.Conn
	testbed.Eventually(t, "Firefox listens", func() bool {
		port, err := os.ReadFile(filepath.Join(profile, "MarionetteActivePort"))
		if err == nil {
			conn, err = net.Dial("tcp", "127.0.0.1:"+strings.TrimSpace(string(port)))
		}
		return err == nil
	})
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(timeout))
	f := &firefox{conn, bufio.NewReader(conn)}
	err := f.read(new(any)) // its greeting
	if err == nil {
		_, err = f.call("NewSession", nil)
	}
	if err != nil {
		t.Fatalf("firefox: %v", err)
	}
	return f
}

func (f *firefox) read(into any) error {
	var size int
	if _, err := fmt.Fscanf(f.in, "%d:", &size); err != nil {
		return err
	}
	message := make([]byte, size)
	if _, err := io.ReadFull(f.in, message); err != nil {
		return err
	}
	return json.Unmarshal(message, into)
}

func (f *firefox) call(command string, parameters map[string]any) (json.RawMessage, error) {
	if parameters == nil {
		parameters = map[string]any{}
	}
	request, _ := json.Marshal([]any{0, 1, "WebDriver:" + command, parameters})
	if _, err := fmt.Fprintf(f.out, "%d:%s", len(request), request); err != nil {
		return nil, err
	}
	var failure struct{ Error, Message string }
	var result struct{ Value json.RawMessage }
	if err := f.read(&[]any{new(int), new(int), &failure, &result}); err != nil {
		return nil, err
	}
	if failure.Error != "" {
		return nil, fmt.Errorf("%s: %s: %s", command, failure.Error, failure.Message)
	}
	return result.Value, nil
}

// load runs a command that loads a page, which must have thrown nothing by its end, and watches that page for errors.
func (f *firefox) load(command string, parameters map[string]any) error {
	if faults := f.faults(); len(faults) > 0 {
		return fmt.Errorf("the page %s", faults[0])
	}
	if _, err := f.call(command, parameters); err != nil {
		return err
	}
	_, err := f.eval(`window.thrown = [], addEventListener("error", e => thrown.push("threw " + e.message))`)
	return err
}

func (f *firefox) visit(address string) error {
	return f.load("Navigate", map[string]any{"url": address})
}
func (f *firefox) reload() error { return f.load("Refresh", nil) }

func (f *firefox) faults() (thrown []string) {
	if raw, err := f.eval("window.thrown ?? []"); err == nil {
		_ = json.Unmarshal(raw, &thrown)
	}
	return thrown
}

func (f *firefox) eval(expression string) (json.RawMessage, error) {
	return f.call("ExecuteScript", map[string]any{"script": "return (" + expression + ");", "args": []any{}})
}

func (f *firefox) onElement(selector, command, text string) error {
	raw, err := f.call("FindElement", map[string]any{"using": "css selector", "value": selector})
	var reference map[string]string
	if err == nil {
		err = json.Unmarshal(raw, &reference)
	}
	for _, id := range reference {
		_, err = f.call(command, map[string]any{"id": id, "text": text})
	}
	return err
}

func (f *firefox) click(selector string) error { return f.onElement(selector, "ElementClick", "") }

func (f *firefox) press(selector, keys string) error {
	return f.onElement(selector, "ElementSendKeys", strings.NewReplacer("\b", "\ue003", Enter, "\ue007", Escape, "\ue00c", Up, "\ue013", Down, "\ue015").Replace(keys))
}

package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// recorder keeps the failure that a page's cleanup reports.
type recorder struct {
	*testing.T
	failure string
}

func (r *recorder) Fatalf(format string, args ...any) { r.failure += fmt.Sprintf(format, args...) }

func TestFaultsFailTheTest(t *testing.T) {
	file := testbed.Write(t, t.TempDir(), "page.html", `<img src="other.png"><input><button onclick="undefinedName()">go</button>`)
	var r *recorder
	t.Run("page", func(t *testing.T) {
		r = &recorder{T: t}
		p := Open(r, file)
		p.Type("input", "abc")
		p.Click("button")
		p.Prefer("dark")
		p.Wait(`document.querySelector("input").value == "abc" && matchMedia("(prefers-color-scheme: dark)").matches`)
	})
	if findChromium(t); !strings.Contains(r.failure, "other.png") || !strings.Contains(r.failure, "undefinedName") {
		t.Errorf("reported %q, want the request and the exception", r.failure)
	}
}

func TestReloadWaitsForTheNewPage(t *testing.T) {
	// The filler makes a load take a while.
	page := strings.Repeat("<p>filler", 5000) + `<script>var state = "loaded"</script>`
	p := Open(t, testbed.Write(t, t.TempDir(), "page.html", page))
	for range 5 {
		Eval[bool](p, `state = "old", addEventListener("beforeunload", () => history.pushState(null, "", "#late")), true`)
		p.Reload()
		if got := Eval[string](p, `window.state ?? "loading"`); got != "loaded" {
			t.Fatalf("after a reload the page is %s", got)
		}
	}
}

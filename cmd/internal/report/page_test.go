package report

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/internal/testbed/browser"
)

func inBrowsers(t *testing.T, page string, test func(*testing.T, *browser.Page)) {
	file := testbed.Write(t, t.TempDir(), "page.html", page)
	t.Run("Chromium", func(t *testing.T) { test(t, browser.Open(t, file)) })
	t.Run("Firefox", func(t *testing.T) { test(t, browser.OpenInFirefox(t, file)) })
}

func expectOnPage[T any](t *testing.T, p *browser.Page, expression string, want T) {
	t.Helper()
	if got := browser.Eval[T](p, expression); !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %#v, want %#v", expression, got, want)
	}
}

func textsOf(selector string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent)", selector)
}

func choose(p *browser.Page, id, value string) {
	browser.Eval[bool](p, fmt.Sprintf(`(e => (e.value = %q, e.dispatchEvent(new Event("input"))))(document.getElementById(%q))`, value, id))
}

// expectContrast checks all text in view against WCAG AA, in both themes, and that the theme is part of the view.
func expectContrast(t *testing.T, p *browser.Page) {
	t.Helper()
	const faint = `(() => {
		const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
		const rgba = colour => (pen.clearRect(0, 0, 1, 1), pen.fillStyle = colour, pen.fillRect(0, 0, 1, 1), pen.getImageData(0, 0, 1, 1).data);
		const light = c => [0.2126, 0.7152, 0.0722].reduce((sum, weight, i) => sum + weight * (c[i] <= 10 ? c[i] / 3294.6 : ((c[i] / 255 + 0.055) / 1.055) ** 2.4), 0.05);
		const behind = e => (c => c[3] ? c : behind(e.parentElement))(rgba(getComputedStyle(e).backgroundColor));
		return [...document.body.querySelectorAll("*")].filter(e => e.offsetWidth && [...e.childNodes].some(n => n.data?.trim()) &&
			Math.abs(Math.log(light(rgba(getComputedStyle(e).color)) / light(behind(e)))) < Math.log(4.5)).map(e => e.textContent);
	})()`
	const background = "getComputedStyle(document.body).backgroundColor"
	first := browser.Eval[string](p, background)
	expectOnPage(t, p, faint, []string{})
	p.Click("#theme")
	expectOnPage(t, p, fmt.Sprintf("%s != %q", background, first), true)
	expectOnPage(t, p, faint, []string{})
	p.Back()
	expectOnPage(t, p, background, first)
}

package report

import (
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/internal/testbed/browser"
	"github.com/sonde-tools/sonde/process"
)

func TestHeapPage(t *testing.T) {
	const hostile = "</script><img src=x>"
	var b heap.Builder
	s, list, item := b.Segment(), b.Class(heap.Class{Name: "List", Extent: heap.Extent{Base: 4000, Alignment: 8}, Counting: &heap.Counting{}}), b.Class(heap.Class{Name: hostile})
	for at, label := range map[process.Addr]string{0x100000: "static App.cache", 0x300000: "static App.queue"} {
		b.Root(heap.Root{Object: at, Label: label})
		s.Numbered(at, list, 10)
		for i := range 10 {
			s.Ref(i, at+process.Addr(i+1)<<16)
		}
		for i := range 10 {
			s.Object(at+process.Addr(i+1)<<16, item, uint64(at)/64)
		}
	}
	g, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	r, err := heap.Analyze(t.Context(), g, heap.Options{Tree: true})
	var page strings.Builder
	if err != nil || HeapHTML(&page, r, hostile) != nil {
		t.Fatal(err)
	}
	inBrowsers(t, page.String(), func(t *testing.T, p *browser.Page) { exploreHeap(t, p, hostile) })
}

func exploreHeap(t *testing.T, p *browser.Page, hostile string) {
	const boxes = `[...document.querySelectorAll("#tree button:not(.above)")].map(e => e.ariaLabel.split(": retains")[0])`
	whole, zoomed := []string{"everything reachable", "List", "10 × " + hostile, "List", "10 × " + hostile}, []string{"List", "10 × " + hostile}
	expectOnPage(t, p, boxes, whole)
	expectOnPage(t, p, textsOf("#owners td button"), []string{"static App.queue", "static App.cache"})
	expectOnPage(t, p, textsOf("#owners td small")+`.map(text => text.split(":")[0])`, []string{"List of 10 entries", "List of 10 entries"})
	p.Screenshot("heap")
	expectContrast(t, p)

	p.Type("#filter", "CACHE")
	p.Click("#owners td button")
	p.Reload()
	expectOnPage(t, p, boxes, zoomed)
	expectOnPage(t, p, textsOf("#owners td button"), []string{"static App.cache"})
	p.Type("#tree button", browser.Escape)
	expectOnPage(t, p, boxes, whole)
	p.Back()
	p.Wait(`location.hash.includes("zoom") && document.querySelector("#tree .above")`)
	expectOnPage(t, p, boxes, zoomed)
}

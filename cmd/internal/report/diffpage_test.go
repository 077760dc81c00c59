package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/internal/testbed/browser"
)

// pageFunction is `mov eax, value`, then pushes, then `ret`.
func pageFunction(name string, value, pushes int) *code.Function {
	f := &code.Function{Name: name, Arch: code.AMD64}
	text := []byte{0xb8, byte(value), byte(value >> 8), 0, 0}
	f.AddBlock("", 0x1000, append(append(text, bytes.Repeat([]byte{0x50}, pushes)...), 0xc3))
	return f
}

func openDiffPage(t *testing.T, a, b *code.Source) (*browser.Page, *diff.Result) {
	t.Helper()
	page, r := diffPage(t, a, b)
	return browser.Open(t, testbed.Write(t, t.TempDir(), "diff.html", page)), r
}

func diffPage(t *testing.T, a, b *code.Source) (string, *diff.Result) {
	t.Helper()
	r, err := diff.Sources(a, b, diff.Options{Details: true})
	if err != nil {
		t.Fatal(err)
	}
	var page strings.Builder
	if err := DiffHTML(&page, r); err != nil {
		t.Fatal(err)
	}
	return page.String(), r
}

func awaitListing(p *browser.Page, name string) {
	quoted, _ := json.Marshal(name)
	p.Wait(`detail.dataset.shows && document.querySelector("h2").textContent == ` + string(quoted))
}

func TestDiffPage(t *testing.T) {
	const markup = `</script><img src=x onerror="document.title='ran'"><!--{{script}}`
	doubt := pageFunction("doubt", 5, 0)
	doubt.Unknown = "cannot tell <b>why</b>"
	table := func(middle byte) *code.Function {
		data := make([]byte, 1<<20)
		data[len(data)/2] = middle
		return &code.Function{Name: "table", Blocks: []code.Block{{Bytes: data}}}
	}
	a := code.NewSource("<i>old</i>", code.AMD64, pageFunction("same", 1, 0), pageFunction("parse", 2, 30), pageFunction(markup, 3, 9),
		pageFunction("legacy", 4, 1), doubt, table(1))
	b := code.NewSource("new", code.AMD64, pageFunction("same", 1, 0), pageFunction("parse", 0x77, 50), pageFunction(markup, 3, 0),
		pageFunction("fresh\u202e", 6, 2), doubt, table(2))
	a.Warnings, b.Skipped = []string{"<u>careful</u>"}, []code.Skip{{File: "x.o", Reason: "damaged"}}
	p, r := openDiffPage(t, a, b)
	awaitListing(p, "parse")
	p.Screenshot("diff-light")

	// The verdict is that of the text and of the JSON.
	var text, document bytes.Buffer
	var parsed struct {
		Functions, Data []struct{ Name, Status string }
	}
	if DiffText(&text, r, false, false) != nil || DiffJSON(&document, r) != nil || json.Unmarshal(document.Bytes(), &parsed) != nil {
		t.Fatal("cannot write the other reports")
	}
	var names, statuses []string
	for _, c := range append(parsed.Functions, parsed.Data...) {
		names, statuses = append(names, Safe(c.Name)), append(statuses, c.Status)
	}
	if totals := browser.Eval[string](p, "totals.textContent"); len(names) != 6 || !strings.HasSuffix(text.String(), "\n"+totals+"\n") {
		t.Errorf("the page says %q, and the text:\n%s", totals, &text)
	}
	expectOnPage(t, p, "verdict.textContent", "Changed")
	expectOnPage(t, p, `[...document.querySelectorAll(".entry")].map(e => e.title)`, names)
	expectOnPage(t, p, textsOf(".entry .status"), statuses)
	expectOnPage(t, p, textsOf("details pre"), []string{"x.o: damaged", Safe(r.Warnings[0])})

	// Side by side, with the changed word marked and equal lines folded.
	expectOnPage(t, p, textsOf("mark"), []string{"0x2", "0x77"})
	expectOnPage(t, p, `document.querySelectorAll("td.text.absent").length`, 20)
	p.Click(".fold button")
	expectOnPage(t, p, `document.querySelectorAll("tbody tr").length`, 52)

	// The chart has a bar for each change in size, to scale, and selects.
	expectOnPage(t, p, `[...document.querySelectorAll(".bar")].map(b => Math.round(b.offsetHeight * 29 / chart.offsetHeight))`, []int{20, 8, 7, 9})
	p.Click(".column:last-child")
	awaitListing(p, markup)
	expectOnPage(t, p, `document.querySelectorAll("img, i, b, u").length`, 0)
	expectOnPage(t, p, "document.title", "sonde diff: <i>old</i> → new")

	p.Type("#search", "TAB")
	awaitListing(p, "table")
	expectOnPage(t, p, textsOf(".entry .name"), []string{"table"})
	expectOnPage(t, p, `document.querySelectorAll("tbody tr").length < 20 && document.querySelectorAll("td.text.old").length == 1`, true)

	const background = "getComputedStyle(document.body).backgroundColor"
	p.Prefer("dark")
	expectOnPage(t, p, background, "rgb(20, 23, 28)")
	p.Click("#theme")
	expectOnPage(t, p, background, "rgb(255, 255, 255)")
}

func TestDiffPageOfNoChange(t *testing.T) {
	source := code.NewSource("a", code.AMD64, pageFunction("f", 1, 0))
	p, _ := openDiffPage(t, source, source)
	expectOnPage(t, p, textsOf("#verdict, #totals, #detail"), []string{"Nothing changed", "functions: 1 same", "There is no change to show."})
}

func TestDiffPageNamesItsFilters(t *testing.T) {
	source := code.NewSource("a", code.AMD64, pageFunction("f", 1, 0))
	r, err := diff.Sources(source, source, diff.Options{Facets: code.Code.Set(), Only: []string{"f"}, Ignore: []string{"<b>"}, MaxGrowth: new(2.5)})
	var page strings.Builder
	if err != nil || DiffHTML(&page, r) != nil {
		t.Fatal("cannot write the page", err)
	}
	p := browser.Open(t, testbed.Write(t, t.TempDir(), "diff.html", page.String()))
	expectOnPage(t, p, "filters.innerText", "--facets code --only 'f' --ignore '<b>' --max-growth 2.5%")
}

func TestDiffPageOfManyChanges(t *testing.T) {
	var a, b []*code.Function
	for i := range 10000 {
		name := fmt.Sprintf("function_%04d", i)
		a, b = append(a, pageFunction(name, i, i%37)), append(b, pageFunction(name, i+1, i%23))
	}
	p, r := openDiffPage(t, code.NewSource("a", code.AMD64, a...), code.NewSource("b", code.AMD64, b...))
	awaitListing(p, r.Functions[0].Name)
	expectOnPage(t, p, "count.textContent", "10,000 of 10,000")
	expectOnPage(t, p, `document.querySelectorAll("main *, figure *").length < 1500`, true)

	browser.Eval[int](p, "list.scrollTop = list.scrollHeight")
	last := r.Functions[len(r.Functions)-1].Name
	p.Wait(fmt.Sprintf(`entries.lastChild.title == %q`, last))
	p.Click(".entry:last-child")
	awaitListing(p, last)
	p.Type("#list", browser.Up)
	awaitListing(p, r.Functions[len(r.Functions)-2].Name)

	p.Type("#search", "n_4095")
	awaitListing(p, "function_4095")
	expectOnPage(t, p, textsOf("mark"), []string{"0xfff", "0x1000"})
}

func TestDiffPageOfPackage(t *testing.T) {
	long := "begin_" + strings.Repeat("x", 200) + "_end"
	build := func(version int) *code.Source {
		parse := pageFunction("parse", 1, 5+version)
		parse.Facts = []code.Fact{{Facet: code.Boundaries, Name: code.SourceLine, Value: "grammar.y:7", Targets: []code.Target{code.At(0, 0)}}}
		table := &code.Function{Name: "table", Blocks: []code.Block{{Bytes: []byte{byte(version)}}}}
		member := func(path string, functions ...*code.Function) code.Member {
			return code.Member{Path: path, Open: func() (*code.Source, error) { return code.NewSource(path, code.AMD64, functions...), nil }}
		}
		return &code.Source{Members: []code.Member{
			member("usr/bin/tool", pageFunction("huge", 1, 24000*version), pageFunction(long, version, 0)),
			member("usr/lib/x/liba.so", parse), member("usr/lib/x/libb.so", table),
		}}
	}
	page, _ := diffPage(t, build(0), build(1))
	inBrowsers(t, page, func(t *testing.T, p *browser.Page) {
		const count = `document.querySelectorAll(".entry").length`
		awaitListing(p, "usr/bin/tool: huge")
		expectOnPage(t, p, textsOf("#files button"), []string{"usr (4)", "bin/tool (2)", "lib/x (2)", "liba.so (1)", "libb.so (1)"})
		expectOnPage(t, p, textsOf(".entry .name")+`.some(name => /^usr.*….*_end$/.test(name))`, true)
		p.Screenshot("diff-package")

		// The arrows scroll a listing that has the focus, and it goes on with no click.
		p.Type("#detail", browser.Down)
		p.Wait(`detail.scrollTop > 0 && location.hash == ""`)
		p.Wait(`(detail.scrollTop = 1e9, document.querySelectorAll("td.text.new").length > 3000)`)

		const where = `[list.getBoundingClientRect().top, search.getBoundingClientRect().width]`
		before := browser.Eval[[]float64](p, where)
		p.Type("#search", "grammar")
		awaitListing(p, "usr/lib/x/liba.so: parse")
		expectOnPage(t, p, where, before)
		expectOnPage(t, p, textsOf("td.new .source"), []string{"grammar.y:7"})
		expectContrast(t, p)
		p.Reload()
		awaitListing(p, "usr/lib/x/liba.so: parse")
		expectOnPage(t, p, "search.value", "grammar")

		p.Type("#search", strings.Repeat("\b", 7))
		p.Click(`#files button[value="usr/lib/x"]`)
		expectOnPage(t, p, count, 2)
		choose(p, "kind", "data")
		awaitListing(p, "usr/lib/x/libb.so: table")
		p.Back()
		expectOnPage(t, p, `kind.value + `+count, "2")
	})
}

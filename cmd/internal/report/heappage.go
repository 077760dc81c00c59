package report

import (
	_ "embed"
	"encoding/json"
	"html"
	"io"

	"github.com/sonde-tools/sonde/heap"
)

var (
	//go:embed heappage.html
	heapPageHTML string
	//go:embed heappage.css
	heapPageStyle string
	//go:embed heappage.js
	heapPageScript string
)

// A heapBranch is a heap.Branch as the page's script reads it.
type heapBranch struct {
	Class    string       `json:"class"`
	Step     string       `json:"step"`
	Address  Hex          `json:"address"`
	Count    uint64       `json:"count"`
	Retained uint64       `json:"retained"`
	Branches []heapBranch `json:"branches"`
}

func heapBranchOf(b *heap.Branch) heapBranch {
	out := heapBranch{Safe(b.Class), Safe(b.Step), Hex(b.Address), b.Count, b.Retained, []heapBranch{}}
	for _, child := range b.Branches {
		out.Branches = append(out.Branches, heapBranchOf(child))
	}
	return out
}

// A heapRow is a row of either table: its text, and its numbers.
type heapRow struct {
	Name    string  `json:"name"`
	Detail  string  `json:"detail,omitempty"`
	Address Hex     `json:"address,omitempty"`
	Numbers []int64 `json:"numbers"`
}

// HeapHTML writes one page with the dominator tree and the tables. The report must have its Tree. It holds none of the program's data.
func HeapHTML(w io.Writer, r *heap.Report, source string) error {
	data := struct {
		Tree     heapBranch `json:"tree"`
		Owners   []heapRow  `json:"owners"`
		Classes  []heapRow  `json:"classes"`
		Compared bool       `json:"compared"`
		Warnings []string   `json:"warnings"`
	}{heapBranchOf(r.Tree), []heapRow{}, []heapRow{}, r.Compared, []string{}}
	for _, o := range r.Owners {
		detail := Safe(o.Class) + ownerEntries(&o) + heapContents(&o)
		for _, path := range o.SharedWith {
			detail += "; shared with " + heapPath(path)
		}
		data.Owners = append(data.Owners, heapRow{heapPath(o.Path), detail, Hex(o.Address), []int64{int64(o.Count), int64(o.Retained), o.Growth}})
	}
	for _, c := range r.Classes {
		data.Classes = append(data.Classes, heapRow{Name: Safe(c.Name), Numbers: []int64{int64(c.Instances), int64(c.Bytes), int64(c.Retained), int64(c.UnreachableBytes), c.Growth}})
	}
	for _, warning := range r.Warnings {
		data.Warnings = append(data.Warnings, Safe(warning))
	}
	text, err := json.Marshal(data) // escapes < and >, so no name can end its element
	if err != nil {
		return err
	}
	return page{"sonde heap: {{source}}", heapPageHTML, heapPageStyle, heapPageScript}.write(w,
		"{{source}}", html.EscapeString(Safe(source)), "{{summary}}", heapSummary(r), "{{data}}", string(text))
}

package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sonde-tools/sonde/heap"
)

type heapJSON struct {
	Schema      int               `json:"schema"`
	Objects     uint64            `json:"objects"`
	Bytes       uint64            `json:"bytes"`
	Unreachable uint64            `json:"unreachable_bytes"`
	Pause       float64           `json:"pause_ms"`
	Growth      *int64            `json:"growth,omitempty"`
	Classes     []heapClassJSON   `json:"classes"`
	Owners      []heapOwnerJSON   `json:"owners"`
	Holders     []heapHoldingJSON `json:"holders,omitempty"`
	Object      *heapObjectJSON   `json:"object,omitempty"`
	// Partial says that --top or --class has left rows out.
	Partial  bool     `json:"partial,omitempty"`
	Warnings []string `json:"warnings"`
}

type heapClassJSON struct {
	Name                 string `json:"name"`
	Instances            uint64 `json:"instances"`
	Bytes                uint64 `json:"bytes"`
	Retained             uint64 `json:"retained"`
	UnreachableInstances uint64 `json:"unreachable_instances,omitempty"`
	UnreachableBytes     uint64 `json:"unreachable_bytes,omitempty"`
	Growth               *int64 `json:"growth,omitempty"`
}

type heapOwnerJSON struct {
	Address       string            `json:"address,omitempty"`
	Class         string            `json:"class"`
	Count         uint64            `json:"count"`
	Retained      uint64            `json:"retained"`
	Objects       uint64            `json:"objects"`
	Entries       *uint64           `json:"entries,omitempty"`
	Path          []string          `json:"path"`
	SharedWith    [][]string        `json:"shared_with,omitempty"`
	Contents      []heapContentJSON `json:"contents,omitempty"`
	Growth        *int64            `json:"growth,omitempty"`
	EntriesGrowth *int64            `json:"entries_growth,omitempty"`
	New           bool              `json:"new,omitempty"`
}

type heapContentJSON struct {
	Class     string `json:"class"`
	Instances uint64 `json:"instances"`
	Bytes     uint64 `json:"bytes"`
}

type heapHoldingJSON struct {
	heapContentJSON
	Example Hex      `json:"example"`
	Path    []string `json:"path"`
}

type heapObjectJSON struct {
	Address  Hex             `json:"address"`
	Class    string          `json:"class"`
	Bytes    uint64          `json:"bytes"`
	Retained uint64          `json:"retained"`
	Entries  *uint64         `json:"entries,omitempty"`
	Paths    [][]string      `json:"paths"`
	Fields   []heapFieldJSON `json:"fields"`
}

type heapFieldJSON struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	Value   string `json:"value,omitempty"`
	Address Hex    `json:"address,omitempty"`
}

// HeapJSON writes a heap's report for a script, or for a later comparison.
func HeapJSON(w io.Writer, r *heap.Report, view HeapView) error {
	ifCompared := func(growth int64) *int64 {
		if !r.Compared {
			return nil
		}
		return &growth
	}
	d := heapJSON{
		Schema: Schema, Objects: r.Objects, Bytes: r.Bytes, Unreachable: r.UnreachableBytes, Pause: milliseconds(r.Pause), Growth: ifCompared(r.Growth),
		Classes: []heapClassJSON{}, Owners: []heapOwnerJSON{}, Warnings: append([]string{}, r.Warnings...),
	}
	for _, c := range top(r.Classes, view.Top) {
		d.Classes = append(d.Classes, heapClassJSON{c.Name, c.Instances, c.Bytes, c.Retained, c.UnreachableInstances, c.UnreachableBytes, ifCompared(c.Growth)})
	}
	for _, o := range top(r.Owners, view.Top) {
		owner := heapOwnerJSON{"", o.Class, o.Count, o.Retained, o.Objects, o.Entries, o.Path, o.SharedWith, nil, ifCompared(o.Growth), o.EntriesGrowth, o.New}
		if o.Address != 0 {
			owner.Address = o.Address.String()
		}
		for _, c := range o.Contents {
			owner.Contents = append(owner.Contents, heapContentJSON(c))
		}
		d.Owners = append(d.Owners, owner)
	}
	for _, h := range top(r.Holdings, view.Top) {
		d.Holders = append(d.Holders, heapHoldingJSON{heapContentJSON{h.Class, h.Instances, h.Bytes}, Hex(h.Example), h.Path})
	}
	d.Partial = len(d.Classes) < len(r.Classes) || len(d.Owners) < len(r.Owners) || r.Holdings != nil
	if o := r.Object; o != nil {
		d.Object = &heapObjectJSON{Hex(o.Address), o.Class, o.Bytes, o.Retained, o.Entries, append([][]string{}, o.Paths...), []heapFieldJSON{}}
		for _, f := range o.Fields {
			d.Object.Fields = append(d.Object.Fields, heapFieldJSON{f.Name, f.Type, fieldValue(f, view.Secrets), Hex(f.Target)})
		}
	}
	return JSON(w, d)
}

// ErrNotHeapJSON is the result of reading another kind of file as a saved report.
var ErrNotHeapJSON = errors.New("it is not what 'sonde heap --json' writes")

// ReadHeapJSON reads as much of a saved report as a comparison needs. It says whether rows were left out of it.
func ReadHeapJSON(saved io.Reader) (r *heap.Report, partial bool, err error) {
	var d struct {
		Schema  int
		Bytes   uint64
		Partial bool
		Classes []heapClassJSON
		Owners  []heapOwnerJSON
	}
	// PowerShell's > writes UTF-16.
	if err := json.NewDecoder(transform.NewReader(saved, unicode.BOMOverride(transform.Nop))).Decode(&d); err != nil {
		return nil, false, fmt.Errorf("%w: %w", ErrNotHeapJSON, err)
	}
	if d.Schema != Schema || d.Classes == nil || d.Owners == nil {
		return nil, false, ErrNotHeapJSON
	}
	r = &heap.Report{Bytes: d.Bytes}
	for _, c := range d.Classes {
		r.Classes = append(r.Classes, heap.ClassTotal{Name: c.Name, Bytes: c.Bytes})
	}
	for _, o := range d.Owners {
		r.Owners = append(r.Owners, heap.Owner{Class: o.Class, Path: o.Path, Retained: o.Retained, Entries: o.Entries})
	}
	return r, d.Partial, nil
}

package report

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"html"
	"io"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/profile"
)

var (
	//go:embed flamegraph.html
	flameGraphHTML string
	//go:embed flamegraph.css
	flameGraphStyle string
	//go:embed flametree.js
	flameTreeScript string
	//go:embed flamegraph.js
	flameGraphScript string
	//go:embed flamepage.js
	flamePageScript string
)

// flameData is a profile as the page's script reads it; see flametree.js.
type flameData struct {
	Functions []flameFunction `json:"functions"`
	Threads   []flameThread   `json:"threads"`
	Calls     []int           `json:"calls"`
	Samples   []int           `json:"samples"`
	Base      []int           `json:"base"`
	Periods   []float64       `json:"periods"`
	Warnings  []string        `json:"warnings"`

	// byName pairs the functions and threads of two profiles, whose paths and IDs differ.
	byName    bool
	functions map[flameFunction]int
	frames    map[*profile.Frame]int
	threads   map[profile.Thread]int
	calls     map[[2]int]int
}

type flameFunction struct {
	Name     string `json:"name"`
	Runtime  string `json:"runtime,omitempty"`
	Module   string `json:"module,omitempty"`
	File     string `json:"file,omitempty"`
	Inlined  bool   `json:"inlined,omitempty"`
	Plumbing bool   `json:"plumbing,omitempty"`
}

type flameThread struct {
	Name string `json:"name"`
	// Pool is the name without its last number.
	Pool string `json:"pool"`
}

// intern returns the number of a key, and whether it is the first of its kind.
func intern[K comparable](numbers map[K]int, key K) (number int, first bool) {
	number, known := numbers[key]
	if !known {
		number = len(numbers)
		numbers[key] = number
	}
	return number, !known
}

func (d *flameData) function(frame *profile.Frame) int {
	if number, known := d.frames[frame]; known {
		return number
	}
	whole := flameFunction{Name: Safe(frame.Function), Runtime: Safe(frame.Runtime), Module: Safe(frame.Module)}
	key := whole
	if d.byName {
		key = flameFunction{Name: key.Name}
	}
	number, first := intern(d.functions, key)
	if first {
		whole.Inlined, whole.Plumbing = true, frame.Plumbing
		d.Functions = append(d.Functions, whole)
	}
	// It is shown as inlined only if it always is, so that each function has one box.
	f := &d.Functions[number]
	if f.Inlined = f.Inlined && frame.Inlined; f.File == "" {
		f.File = Safe(frame.File)
	}
	d.frames[frame] = number
	return number
}

// add returns a profile's samples.
func (d *flameData) add(p *profile.Profile) []int {
	samples := make([]int, 0, 3*len(p.Stacks))
	for _, stack := range p.Stacks {
		call := -1
		for _, frame := range slices.Backward(stack.Frames) {
			function := d.function(frame)
			callee, first := intern(d.calls, [2]int{call, function})
			if first {
				d.Calls = append(d.Calls, call, function)
			}
			call = callee
		}
		if d.byName {
			stack.Thread = profile.Thread{Name: stack.Thread.Name}
		}
		thread, first := intern(d.threads, stack.Thread)
		if first {
			pool := strings.TrimRight(Safe(stack.Thread.Name), "0123456789-_#: ")
			d.Threads = append(d.Threads, flameThread{cmp.Or(threadLabel(stack.Thread), "unnamed"), cmp.Or(pool, "unnamed")})
		}
		samples = append(samples, thread, call, stack.Count)
	}
	d.Periods = append(d.Periods, p.Period.Seconds())
	for _, warning := range p.Warnings {
		d.Warnings = append(d.Warnings, Safe(warning))
	}
	return samples
}

// ProfileHTML writes a flame graph as one page that needs no other file. With a base, its colours show the change.
func ProfileHTML(w io.Writer, p *profile.Profile, view ProfileView) error {
	d := &flameData{
		Functions: []flameFunction{}, Threads: []flameThread{}, Calls: []int{}, Warnings: []string{}, byName: view.Base != nil,
		functions: map[flameFunction]int{}, frames: map[*profile.Frame]int{}, threads: map[profile.Thread]int{}, calls: map[[2]int]int{},
	}
	summary := ProfileSummary(p)
	if d.Samples = d.add(p); view.Base != nil {
		d.Base, summary = d.add(view.Base), summary+". "+baseSummary(view.Base, p)
	}
	data, err := json.Marshal(d) // escapes < and >, so no name can end its element
	if err != nil {
		return err
	}
	return page{"sonde profile: {{command}}", flameGraphHTML, flameGraphStyle, flameTreeScript + flameGraphScript + flamePageScript}.write(w,
		"{{command}}", html.EscapeString(view.command(p)),
		"{{summary}}", summary,
		"{{data}}", string(data),
	)
}

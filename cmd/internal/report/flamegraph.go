package report

import (
	_ "embed"
	"encoding/json"
	"html"
	"io"
	"slices"

	"github.com/sonde-tools/sonde/profile"
)

var (
	//go:embed flamegraph.html
	flameGraphHTML string
	//go:embed flamegraph.css
	flameGraphStyle string
	//go:embed flamegraph.js
	flameGraphScript string
)

// flameData is a profile as the page's script reads it.
type flameData struct {
	Functions []flameFunction `json:"functions"`
	Threads   []string        `json:"threads"`
	// Calls is a tree, as pairs of a caller's place in it (-1 for none) and a function.
	Calls []int `json:"calls"`
	// Samples are triples of a thread, the innermost call and a count.
	Samples  []int    `json:"samples"`
	Warnings []string `json:"warnings"`
}

type flameFunction struct {
	Name    string `json:"name"`
	Runtime string `json:"runtime,omitempty"`
	Module  string `json:"module,omitempty"`
	File    string `json:"file,omitempty"`
	Inlined bool   `json:"inlined,omitempty"`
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

func flameDataOf(p *profile.Profile) flameData {
	data := flameData{[]flameFunction{}, []string{}, []int{}, []int{}, []string{}}
	functions, frames := map[flameFunction]int{}, map[*profile.Frame]int{}
	threads, calls := map[profile.Thread]int{}, map[[2]int]int{}
	for _, stack := range p.Stacks {
		call := -1
		for _, frame := range slices.Backward(stack.Frames) {
			function, known := frames[frame]
			if !known {
				key := flameFunction{Name: Safe(frame.Function), Runtime: frame.Runtime, Module: Safe(frame.Module)}
				var first bool
				if function, first = intern(functions, key); first {
					key.Inlined = true
					data.Functions = append(data.Functions, key)
				}
				// It is shown as inlined only if it always is, so that each function has one box.
				f := &data.Functions[function]
				if f.Inlined = f.Inlined && frame.Inlined; f.File == "" {
					f.File = Safe(frame.File)
				}
				frames[frame] = function
			}
			callee, first := intern(calls, [2]int{call, function})
			if first {
				data.Calls = append(data.Calls, call, function)
			}
			call = callee
		}
		thread, first := intern(threads, stack.Thread)
		if first {
			data.Threads = append(data.Threads, threadLabel(stack.Thread))
		}
		data.Samples = append(data.Samples, thread, call, stack.Count)
	}
	for _, warning := range p.Warnings {
		data.Warnings = append(data.Warnings, Safe(warning))
	}
	return data
}

// ProfileHTML writes a flame graph as one page that needs no other file.
func ProfileHTML(w io.Writer, p *profile.Profile, view ProfileView) error {
	data, err := json.Marshal(flameDataOf(p)) // escapes < and >, so no name can end its element
	if err != nil {
		return err
	}
	return page{"sonde profile: {{command}}", flameGraphHTML, flameGraphStyle, flameGraphScript}.write(w,
		"{{command}}", html.EscapeString(view.command(p)),
		"{{summary}}", ProfileSummary(p),
		"{{data}}", string(data),
	)
}

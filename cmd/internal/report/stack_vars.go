package report

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sonde-tools/sonde/stack"
)

type varJSON struct {
	Name     string `json:"name"`
	Type     string `json:"type,omitempty"`
	Value    string `json:"value,omitempty"`
	Argument bool   `json:"argument,omitempty"`
	Note     string `json:"note,omitempty"`
}

// appendVars appends a frame's keys for its variables.
func appendVars(dst []byte, s *stack.Scope) []byte {
	vars := make([]varJSON, len(s.Vars))
	for i, v := range s.Vars {
		vars[i] = varJSON(v)
	}
	dst = appendJSON(append(dst, `,"vars":`...), vars)
	if s.Note != "" {
		dst = appendJSON(append(dst, `,"vars_note":`...), s.Note)
	}
	return dst
}

// A call is one of the frames that a printed row stands for: a group has one in each thread, and recursion several.
type call struct {
	thread *stack.Thread
	row
}

// groupRows returns the rows of each of a group's threads, or nil if there are no variables to show.
func (p *stackPrinter) groupRows(threads []*stack.Thread) (all [][]row) {
	if !slices.ContainsFunc(threads[0].Frames, func(f stack.Frame) bool { return f.Scope != nil }) {
		return nil
	}
	for _, t := range threads {
		all = append(all, p.appendRows(nil, t))
	}
	return all
}

// callsAt lists the calls with variables that the row at an index of a run stands for.
func callsAt(threads []*stack.Thread, rows [][]row, at int, r run) (calls []call) {
	for i := range rows {
		for n := range r.times {
			if same := rows[i][at+n*r.period]; same.Scope != nil {
				calls = append(calls, call{threads[i], same})
			}
		}
	}
	return calls
}

// A variant is one value of a variable, with the calls that have it.
type variant struct {
	stack.Var
	first call
	count int
}

// variantsOf yields the values of each variable, the commonest first. They are valid until the next.
func variantsOf(calls []call) iter.Seq[[]*variant] {
	if len(calls) != 1 {
		return slices.Values(gatherVariants(calls))
	}
	return func(yield func([]*variant) bool) {
		only := []*variant{{first: calls[0], count: 1}}
		for _, only[0].Var = range calls[0].Scope.Vars {
			if !yield(only) {
				return
			}
		}
	}
}

func gatherVariants(calls []call) (vars [][]*variant) {
	type name struct {
		text string
		nth  int // an inner block may declare a name again
	}
	type value struct {
		name
		stack.Var
	}
	places, known, seen := map[name]int{}, map[value]*variant{}, map[string]int{}
	for _, c := range calls {
		clear(seen)
		for _, v := range c.Scope.Vars {
			key := value{name{v.Name, seen[v.Name]}, v}
			seen[v.Name]++
			if _, ok := places[key.name]; !ok {
				places[key.name], vars = len(vars), append(vars, nil)
			}
			if known[key] == nil {
				known[key] = &variant{Var: v, first: c}
				vars[places[key.name]] = append(vars[places[key.name]], known[key])
			}
			known[key].count++
		}
	}
	for _, variants := range vars {
		slices.SortStableFunc(variants, func(a, b *variant) int { return cmp.Compare(b.count, a.count) })
	}
	return vars
}

// vars prints the variables of a row, and how they differ among its calls.
func (p *stackPrinter) vars(calls []call, threads, times int) {
	const indent, most = "         ", 4
	for variants := range variantsOf(calls) {
		p.varsNote = ""
		label := "var "
		if variants[0].Argument {
			label = "arg "
		}
		name := Safe(variants[0].Name)
		if p.Full && variants[0].Type != "" {
			name += ": " + Safe(variants[0].Type)
		}
		lead := p.dim(label) + name + " = "
		for i, v := range variants {
			if i == 1 {
				lead = strings.Repeat(" ", len(label)+utf8.RuneCountInString(name)) + " | "
			}
			if i == most-1 && len(variants) > most {
				fmt.Fprintf(p, "%s%s%s\n", indent, lead, p.dim(fmt.Sprintf("… %d other values", len(variants)-i)))
				break
			}
			text, notes := Safe(v.Value), []string{}
			if v.Value == "" {
				text = p.dim("<" + Safe(v.Note) + ">")
			} else if v.Note != "" {
				notes = append(notes, Safe(v.Note))
			}
			if v.count < threads*times {
				notes = append(notes, v.where(threads, times))
			}
			if len(notes) > 0 {
				text += "  " + p.dim("("+strings.Join(notes, "; ")+")")
			}
			for _, part := range [...]string{indent, lead, text, "\n"} {
				p.WriteString(part)
			}
		}
	}
	if note := whyMissing(calls); note != "" && note != p.varsNote {
		p.varsNote = note
		fmt.Fprintf(p, "%s%s\n", indent, p.dim("("+Safe(note)+")"))
	}
}

func whyMissing(calls []call) string {
	for _, c := range calls {
		if c.Scope.Skipped {
			return "--full shows the variables of the runtime's frames"
		}
		if c.Scope.Note != "" {
			return c.Scope.Note
		}
	}
	return ""
}

// where says which calls have a value that not all do.
func (v *variant) where(threads, times int) string {
	switch {
	case v.count > 1 && times == 1:
		return "in " + Plural(v.count, "thread")
	case v.count > 1:
		return "in " + Plural(v.count, "call")
	case times == 1:
		return "in thread " + Safe(string(v.first.thread.ID))
	case threads == 1:
		return fmt.Sprintf("in #%d", v.first.number)
	}
	return fmt.Sprintf("in #%d of thread %s", v.first.number, Safe(string(v.first.thread.ID)))
}

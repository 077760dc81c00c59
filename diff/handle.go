package diff

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/symbols"
)

// A Handle is what a function without a name can be recognised by. Each list has the first few.
type Handle struct {
	// Strings are those that it uses, and Calls the named functions that it calls, with the imports that it reads.
	Strings, Calls []string
	// ReachedFrom are the nearest named functions that lead to it.
	ReachedFrom []string
}

// mostHandles bounds the nameless changes of one file that get a handle. Nobody reads more, and finding callers means loading every function.
const mostHandles = 500

// addHandles gives handles to the changes of nameless functions. They are as on side B, unless only A has the function.
func addHandles(p *pairing, entries []entry, changes []Change) error {
	var wanted [2][]int // by side
	for i, e := range entries {
		if _, b := e.symbols(p); b.Anonymous && !b.Datum && !changes[i].OnlyLines && e.b == none {
			wanted[0] = append(wanted[0], i)
		} else if b.Anonymous && !b.Datum && !changes[i].OnlyLines {
			wanted[1] = append(wanted[1], i)
		}
	}
	if len(wanted[0])+len(wanted[1]) > mostHandles {
		return nil
	}
	for side, s := range [2]*code.Source{p.a.source, p.b.source} {
		if len(wanted[side]) == 0 {
			continue
		}
		callers, err := callersIn(s)
		if err != nil {
			return err
		}
		err = inBatches(len(wanted[side]), func(f *code.Function, i int) {
			e := entries[wanted[side][i]]
			symbol := [2]int32{e.a, e.b}[side]
			handle := &Handle{ReachedFrom: nearestNamed(s, callers, symbol)}
			if s.Load(int(symbol), code.Code.Set()|code.Data.Set(), f) == nil {
				handle.addUses(s, f)
			}
			changes[wanted[side][i]].Handle = handle
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// callersIn lists what refers to each symbol. Data count, since a table of functions leads to them.
func callersIn(s *code.Source) ([][]int32, error) {
	callees, callers := make([][]int32, len(s.Symbols)), make([][]int32, len(s.Symbols))
	err := inBatches(len(s.Symbols), func(f *code.Function, i int) {
		if s.Symbols[i].Alias || s.Load(i, code.Code.Set(), f) != nil {
			return
		}
		for _, blocks := range [2][]code.Block{f.Blocks, f.Constants} {
			for _, b := range blocks {
				for j := range b.Refs {
					if t := &b.Refs[j].Target; t.Kind == code.Defined && s.Symbols[t.Index].Anonymous {
						callees[i] = append(callees[i], t.Index)
					}
				}
			}
		}
	})
	for caller := range callees {
		for _, callee := range callees[caller] {
			callers[callee] = append(callers[callee], int32(caller))
		}
	}
	return callers, err
}

func addName(names []string, name string) []string {
	const most = 3
	if len(names) == most || slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

func nearestNamed(s *code.Source, callers [][]int32, start int32) (names []string) {
	const mostSeen = 2000
	seen := map[int32]bool{start: true}
	for level := []int32{start}; len(level) > 0 && len(names) == 0 && len(seen) < mostSeen; {
		var next []int32
		for _, callee := range level {
			for _, caller := range callers[callee] {
				if symbol := &s.Symbols[caller]; !symbol.Anonymous && !symbol.Datum {
					names = addName(names, symbols.Demangle(symbol.Name))
				} else if !seen[caller] {
					seen[caller], next = true, append(next, caller)
				}
			}
		}
		level = next
	}
	return names
}

func (h *Handle) addUses(s *code.Source, f *code.Function) {
	const shortest, longest = 4, 60
	for _, b := range f.Blocks {
		for i := range b.Refs {
			switch t := &b.Refs[i].Target; {
			case t.Kind == code.Named && !strings.HasPrefix(t.Name, "__stack_chk"):
				name, _, _ := strings.Cut(t.Name, "@")
				h.Calls = addName(h.Calls, symbols.Demangle(name))
			case t.Kind == code.Defined && !s.Symbols[t.Index].Anonymous && !s.Symbols[t.Index].Datum:
				h.Calls = addName(h.Calls, symbols.Demangle(s.Symbols[t.Index].Name))
			case t.Kind == code.Constant && len(f.Constants[t.Index].Refs) == 0:
				text, _, _ := bytes.Cut(stringAt(f, t), []byte{0})
				isText := !bytes.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsPrint(r) && !unicode.IsSpace(r) })
				if isText && len(text) >= shortest {
					h.Strings = addName(h.Strings, string(text[:min(len(text), longest)]))
				}
			}
		}
	}
}

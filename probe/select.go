package probe

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/internal/pattern"
	"github.com/sonde-tools/sonde/internal/symbols"
	"github.com/sonde-tools/sonde/internal/wiring/pinned"
	"github.com/sonde-tools/sonde/probe/internal/arena"
	"github.com/sonde-tools/sonde/probe/internal/plan"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/world"
)

// A selection is what the options name, sorted into what can be traced and what cannot.
type selection struct {
	searched  []*group
	unmatched []Refusal

	groups    []*group   // those with a probe
	functions []Function // by arena.Probe's Index
	refused   []Refusal
}

// A group is the probes of one module, which share an arena.
type group struct {
	module  *process.Module
	code    *plan.Module
	matches []match
	probes  []arena.Probe
}

// A match is a function that a pattern names.
type match struct {
	symbols.Symbol
	plan *plan.Function
	err  error
}

func selectFunctions(target *process.Target, options *Options) (*selection, error) {
	patterns, err := pattern.Compile(options.Functions)
	if err != nil {
		return nil, err
	}
	modules, err := pattern.Compile(options.Modules)
	if err != nil {
		return nil, err
	}
	var groups []*group
	for _, m := range target.Modules() {
		if m.Path != "[vdso]" && (len(modules) == 0 || modules.MatchFile(m.Path)) {
			groups = append(groups, &group{module: m})
		}
	}
	if len(groups) == 0 {
		return nil, fmt.Errorf("process %d has no module that matches %s", target.PID, strings.Join(options.Modules, " or "))
	}
	words := keywords(options.Functions)
	wanted := func(symbol string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(symbol, word) }) && patterns.Match("", symbol)
	}
	search := &symbols.Search{Open: target.Open, Dirs: options.DebugDirs, Debuginfod: options.Debuginfod}
	if err := parallel.For(len(groups), func(i int) error { return groups[i].find(target, search, options.Worlds, wanted) }); err != nil {
		return nil, err
	}

	s := &selection{searched: groups}
	for i, text := range options.Functions {
		if !slices.ContainsFunc(groups, func(g *group) bool {
			return slices.ContainsFunc(g.matches, func(m match) bool { return patterns[i:i+1].Match("", m.Name) })
		}) {
			s.unmatched = append(s.unmatched, Refusal{Name: text, Reason: whyNotFound(options.Worlds, target)})
		}
	}
	for _, g := range groups {
		if err := g.plan(target, !options.CountOnly); err != nil {
			return nil, err
		}
		g.refuseOverlaps()
	}
	return s, s.sort()
}

// sort numbers the functions that can be traced, and fails if there are none.
func (s *selection) sort() error {
	s.groups, s.functions, s.refused = nil, nil, slices.Clone(s.unmatched)
	for _, g := range s.searched {
		s.add(g)
	}
	if len(s.functions) == 0 {
		return nothingToTrace(s.refused)
	}
	return nil
}

// refuse takes all of a group's functions out.
func (s *selection) refuse(g *group, why error) error {
	for i := range g.matches {
		g.matches[i].err = cmp.Or(g.matches[i].err, why)
	}
	return s.sort()
}

// keywords returns, for each pattern, text that any symbol it names must hold,
// which saves demangling the others. Mangling keeps an identifier as it is, but
// for the names of the standard library that it abbreviates.
func keywords(patterns []string) []string {
	words := make([]string, len(patterns))
	for i, pattern := range patterns {
		isPlain := !strings.ContainsFunc(pattern, func(r rune) bool {
			return r > unicode.MaxASCII || r != '_' && r != ':' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
		})
		if isPlain && !strings.HasPrefix(pattern, "std::") {
			words[i] = pattern[strings.LastIndexByte(pattern, ':')+1:]
		}
	}
	return words
}

func whyNotFound(worlds []*world.World, target *process.Target) string {
	if slices.ContainsFunc(worlds, func(w *world.World) bool { return w.JIT != nil && w.Detect(target) }) {
		return "no native function has that name, and JIT code cannot be traced: its runtime moves and rewrites it"
	}
	return "no loaded module has such a function; it may have been inlined or stripped ('sonde funcs' lists what a file has)"
}

func nothingToTrace(refused []Refusal) error {
	const mostShown = 3
	var reasons []string
	for _, r := range refused[:min(len(refused), mostShown)] {
		reasons = append(reasons, fmt.Sprintf("cannot trace %s: %s", r.Name, r.Reason))
	}
	if len(refused) > mostShown {
		reasons = append(reasons, fmt.Sprintf("nor %d more", len(refused)-mostShown))
	}
	return errors.New(strings.Join(reasons, "; "))
}

// find matches the module's functions, under all their names.
func (g *group) find(target *process.Target, search *symbols.Search, worlds []*world.World, wanted func(symbol string) bool) error {
	file, err := modulefile.Of(g.module)
	if err != nil {
		return nil //nolint:nilerr // the target has a warning about it
	}
	table := symbols.New(file, g.module.Path, search)
	defer table.Close()
	all := slices.Collect(table.Functions())
	for _, symbol := range all {
		if !plan.IsColdPart(symbol.Name) && wanted(symbol.Name) {
			symbol.Name = strings.Clone(symbol.Name) // it may lie in the debug file
			g.matches = append(g.matches, match{Symbol: symbol, err: forbidden(worlds, g.module, symbol)})
		}
	}
	if !slices.ContainsFunc(g.matches, func(m match) bool { return m.err == nil }) {
		return nil
	}
	code, err := plan.NewModule(file, all)
	for i := range g.matches {
		m := &g.matches[i]
		if m.err = cmp.Or(m.err, err); m.err == nil && m.Indirect {
			m.err = g.resolve(target, code, table, m)
		}
	}
	// Of a function's names, the plainest comes first.
	underscores := func(name string) int { return len(name) - len(strings.TrimLeft(name, "_")) }
	slices.SortFunc(g.matches, func(a, b match) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), underscores(a.Name)-underscores(b.Name), len(a.Name)-len(b.Name), cmp.Compare(a.Name, b.Name))
	})
	g.code = code
	return nil
}

// forbidden says why a function must not be moved, whatever its instructions are.
func forbidden(worlds []*world.World, module *process.Module, symbol symbols.Symbol) error {
	if symbol.Runtime != "" { // which holds even if no world is given
		return fmt.Errorf("it is %s code, whose runtime must know every instruction that it interrupts", symbol.Runtime)
	}
	knows := func(w *world.World) bool { return w.KnowsByAddress != nil && w.KnowsByAddress(module, symbol.Name) }
	if len(worlds) == 0 && pinned.Any(module, symbol.Name) || slices.ContainsFunc(worlds, knows) {
		return errors.New("its runtime knows its instructions by their addresses")
	}
	return nil
}

// resolve replaces an IFUNC's resolver with the function that it chose.
func (g *group) resolve(target *process.Target, code *plan.Module, table *symbols.Table, m *match) error {
	slot, unset, known := code.Choice(m.Start)
	r := process.Reader{Memory: target.NewCache()}
	chosen := r.Pointer(process.Addr(slot) + g.module.Bias)
	if !known || uint64(chosen) == unset || !g.module.Contains(chosen) {
		return advice.Errorf("the loader picks one of several versions of it (IFUNC); name those, as in '*%s_*'", m.Name)
	}
	m.Start, m.Size = uint64(chosen-g.module.Bias), 0
	if start, size, ok := table.Function(m.Start); ok && start == m.Start {
		m.Size = size
	}
	return nil
}

// plan plans each matched function once, and checks it against the process's memory.
func (g *group) plan(target *process.Target, exits bool) error {
	const perTask = 64
	g.matches = slices.CompactFunc(g.matches, func(a, b match) bool { return a.Start == b.Start })
	return parallel.ForWith((len(g.matches)+perTask-1)/perTask, func(buffer *[]byte, task int) error {
		var parts []plannedPart
		for i := task * perTask; i < min((task+1)*perTask, len(g.matches)); i++ {
			m := &g.matches[i]
			if m.err == nil {
				m.plan, m.err = g.code.Plan(m.Start, m.Size, exits)
			}
			if m.err == nil {
				for _, part := range m.plan.Parts {
					parts = append(parts, plannedPart{part, m})
				}
			}
		}
		g.refuseChanged(target, parts, buffer)
		return nil
	})
}

type plannedPart struct {
	plan.Part
	of *match
}

// refuseChanged reads parts that lie close together at once.
func (g *group) refuseChanged(target *process.Target, parts []plannedPart, buffer *[]byte) {
	slices.SortFunc(parts, func(a, b plannedPart) int { return cmp.Compare(a.Addr, b.Addr) })
	for len(parts) > 0 {
		start, end, n := parts[0].Addr, parts[0].Addr, 0
		for ; n < len(parts) && parts[n].Addr < end+plan.PageSize; n++ {
			end = max(end, parts[n].Addr+uint64(len(parts[n].Code)))
		}
		*buffer = slices.Grow((*buffer)[:0], int(end-start))[:end-start]
		err := target.Read(*buffer, process.Addr(start)+g.module.Bias)
		for _, part := range parts[:n] {
			if err != nil || !bytes.HasPrefix((*buffer)[part.Addr-start:], part.Code) {
				part.of.err = advice.Errorf("its code in memory differs from the file's: it has a breakpoint, or another trace's probe (%v removes that)", advice.Clean)
			}
		}
		parts = parts[n:]
	}
}

// refuseOverlaps refuses each function that shares displaced code with an earlier one.
func (g *group) refuseOverlaps() {
	type claim struct {
		start, end uint64
		by         *match
	}
	var claims []claim
	for i := range g.matches {
		if m := &g.matches[i]; m.err == nil {
			for _, w := range m.plan.Windows {
				claims = append(claims, claim{w.Start, w.End, m})
			}
		}
	}
	slices.SortStableFunc(claims, func(a, b claim) int { return cmp.Compare(a.start, b.start) })
	var last claim
	for _, c := range claims {
		switch {
		case c.by.err != nil:
		case c.start < last.end:
			c.by.err = fmt.Errorf("it shares code with %s", symbols.Demangle(last.by.Name))
		default:
			last = c
		}
	}
}

func (s *selection) add(g *group) {
	g.probes, s.functions = make([]arena.Probe, 0, len(g.matches)), slices.Grow(s.functions, len(g.matches))
	for _, m := range g.matches {
		name := symbols.Demangle(m.Name)
		if m.err != nil {
			s.refused = append(s.refused, Refusal{name, g.module.Path, m.err.Error()})
			continue
		}
		g.probes = append(g.probes, arena.Probe{Name: name, Index: len(s.functions), Plan: m.plan})
		s.functions = append(s.functions, Function{
			Name: name, Module: g.module.Path, Address: process.Addr(m.Start) + g.module.Bias, Untimed: m.plan.Untimed,
		})
	}
	if len(g.probes) > 0 {
		s.groups = append(s.groups, g)
	}
}

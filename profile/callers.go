package profile

import (
	"cmp"
	"slices"
)

// A Call is the samples in which one function had called another.
type Call struct {
	Caller, Callee string
	Count          int
}

func sortedCalls(counts map[[2]string]int) (calls []Call) {
	for names, count := range counts {
		calls = append(calls, Call{names[0], names[1], count})
	}
	slices.SortFunc(calls, func(a, b Call) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Callee, b.Callee))
	})
	return calls
}

// Callers returns, by a function's name, who had called it while it was innermost, the most frequent first.
func (p *Profile) Callers() map[string][]Call {
	counts := map[[2]string]int{}
	for _, stack := range p.Stacks {
		name := stack.Frames[0].Function
		if i := slices.IndexFunc(stack.Frames, func(f *Frame) bool { return f.Function != name }); i >= 0 {
			counts[[2]string{stack.Frames[i].Function, name}] += stack.Count
		}
	}
	callers := map[string][]Call{}
	for _, call := range sortedCalls(counts) {
		callers[call.Callee] = append(callers[call.Callee], call)
	}
	return callers
}

// Waits divides the samples by the innermost function of the program's own, and the plumbing that
// this had called, if any. Those that are plumbing throughout are idle.
func (p *Profile) Waits() (waits []Call, idle int) {
	counts := map[[2]string]int{}
	for _, stack := range p.Stacks {
		own := slices.IndexFunc(stack.Frames, func(f *Frame) bool { return !f.Plumbing })
		if own < 0 {
			idle += stack.Count
			continue
		}
		key := [2]string{stack.Frames[own].Function}
		for _, f := range slices.Backward(stack.Frames[:own]) {
			if key[1] = f.Function; !f.Relay {
				break
			}
		}
		counts[key] += stack.Count
	}
	return sortedCalls(counts), idle
}

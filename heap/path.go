package heap

import (
	"fmt"
	"math"
	"slices"
)

// findPaths searches breadth first. Weak roots come last, so that what a static field holds is
// explained by that, and not by a thread that happens to be using it.
func (t *tree) findPaths() {
	const unseen = math.MaxUint32
	for o := range t.referrer {
		t.referrer[o] = unseen
	}
	t.referrer[top] = top
	reach := func(from, o object) {
		if t.referrer[o] == unseen {
			t.referrer[o], t.nearestFirst = from, append(t.nearestFirst, o)
		}
	}
	done := 0
	for _, rank := range []Root{{}, {Weak: true}, {Guess: true}} {
		for i, root := range t.roots {
			if root.Guess == rank.Guess && (root.Guess || root.Weak == rank.Weak) {
				reach(top, t.target[i])
			}
		}
		for ; done < len(t.nearestFirst); done++ {
			from := t.nearestFirst[done]
			for _, o := range t.refs(from) {
				reach(from, o)
			}
		}
	}
}

// A reference is an index into a Graph's target and slot, with the object that has it.
type reference struct {
	from object
	at   uint32
}

// firstReference returns the reference by which an object's path reaches it.
func (t *tree) firstReference(o object) reference {
	from := t.referrer[o]
	if from == top {
		for at, root := range t.roots {
			if t.target[at] == o && !root.Weak && !root.Guess {
				return reference{top, uint32(at)}
			}
		}
	}
	return reference{from, t.first[from] + uint32(slices.Index(t.refs(from), o))}
}

// element is the step into an array, where the index is left out.
const element = "[]"

// step names a reference.
func (t *tree) step(r reference, withIndex bool) string {
	switch fields, slot := t.classOf(r.from).Fields, int(t.slot[r.at]); {
	case r.from == top:
		return t.roots[r.at].Label
	case slot < len(fields):
		return fields[slot]
	case withIndex && slot < lastSlot:
		return fmt.Sprintf("[%d]", slot)
	}
	return element
}

// startsPath reports whether the references of an object are where a reader's path begins.
func (t *tree) startsPath(o object) bool { return o == top || t.classOf(o).Statics }

// path names the steps from a root or a static field through a reference. A step that repeats, as a list's does, is counted.
func (t *tree) path(last reference, withIndexes bool) []string {
	const longest = 40
	var steps []string
	var times []int
	for r := last; ; r = t.firstReference(r.from) {
		if step := t.step(r, withIndexes); len(steps) > 0 && step == steps[len(steps)-1] {
			times[len(times)-1]++
		} else {
			steps, times = append(steps, step), append(times, 1)
		}
		if t.startsPath(r.from) {
			break
		}
	}
	for i := range steps {
		if times[i] > 1 {
			steps[i] += fmt.Sprintf(" × %d", times[i])
		}
	}
	slices.Reverse(steps)
	if len(steps) > longest {
		steps = slices.Concat(steps[:longest/2], []string{fmt.Sprintf("… %d steps", len(steps)-longest)}, steps[len(steps)-longest/2:])
	}
	return steps
}

// otherPaths finds, for each of some objects, a few more ways to it than its own path. They come
// from outside what it retains, and start elsewhere, so each would keep it alive by itself.
func (t *tree) otherPaths(objects []object) map[object][][]string {
	const mostTried, most = 16, 3
	wanted := make([]uint64, len(t.class)/64+1)
	for _, o := range objects {
		wanted[o/64] |= 1 << (o % 64)
	}
	references := map[object][]reference{}
	for from, n := range t.nodeOf {
		for at := t.first[from]; n != unreachable && at < t.first[from+1]; at++ {
			if o := t.target[at]; wanted[o/64]&(1<<(o%64)) != 0 && !t.dominates(t.nodeOf[o], object(from)) && len(references[o]) < mostTried {
				references[o] = append(references[o], reference{object(from), at})
			}
		}
	}
	paths := map[object][][]string{}
	for _, o := range objects {
		starts := []string{t.path(t.firstReference(o), false)[0]}
		for _, r := range references[o] {
			if path := t.path(r, false); !slices.Contains(starts, path[0]) && len(paths[o]) < most {
				starts, paths[o] = append(starts, path[0]), append(paths[o], path)
			}
		}
	}
	return paths
}

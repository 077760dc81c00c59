package heap

import "github.com/sonde-tools/sonde/process"

// NeededGuesses returns the objects of the roots that are a guess, and that no other root keeps alive.
// A format that cannot mark a guess must have only those, or its reader would take objects from their owners.
func (g *Graph) NeededGuesses() map[process.Addr]bool {
	guesses := g.roots[g.certainRoots:]
	if len(guesses) == 0 {
		return nil
	}
	alive := make([]bool, len(g.class))
	var pending []object
	reach := func(o object) {
		if o != top && !alive[o] {
			alive[o], pending = true, append(pending, o)
		}
	}
	for _, root := range g.roots[:g.certainRoots] {
		reach(g.index.find(root.Object))
	}
	for len(pending) > 0 {
		o := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		for _, next := range g.refs(o) {
			reach(next)
		}
	}
	needed := map[process.Addr]bool{}
	for _, root := range guesses {
		if !alive[g.index.find(root.Object)] {
			needed[root.Object] = true
		}
	}
	return needed
}

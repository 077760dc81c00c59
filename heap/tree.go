package heap

import (
	"context"
	"iter"
	"math"
)

// A node is an object's place in the dominator tree's preorder. What it retains
// is the nodes from it up to its span. top's is 0.
type node = uint32

// unreachable is the node of an object that no root leads to.
const unreachable node = math.MaxUint32

// A tree is the dominator tree of a graph, with a shortest path to each object.
type tree struct {
	*Graph
	objectAt []object // by node
	span     []uint32 // by node
	// bytesBefore sums the sizes of all earlier nodes.
	bytesBefore []uint64
	nodeOf      []node // by object
	// referrer is the object before each on its path, and nearestFirst has the objects in order of their paths.
	referrer, nearestFirst []object
}

func newTree(ctx context.Context, g *Graph) (*tree, error) {
	s := newSearch(g)
	s.visit()
	s.findSemidominators(ctx)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.fromLater = nil
	dominator := s.findDominators()

	// A dominator has a lower number than what it dominates, so two sweeps lay the tree out.
	span, nextChild := s.semi, s.label
	for w := range s.count + 1 {
		span[w] = 1
	}
	for w := s.count; w > 1; w-- {
		span[dominator[w]] += span[w]
	}
	t := &tree{Graph: g, span: s.parent[:s.count], nodeOf: s.number[:len(g.class)]}
	for o := range t.nodeOf {
		t.nodeOf[o] = unreachable
	}
	t.nodeOf[top], t.span[0], nextChild[1] = 0, s.count, 1
	for w := vertex(2); w <= s.count; w++ {
		n := nextChild[dominator[w]]
		nextChild[dominator[w]], nextChild[w] = n+span[w], n+1
		t.nodeOf[s.objectAt[w]], t.span[n] = n, span[w]
	}
	t.objectAt, t.referrer, t.nearestFirst = dominator[:s.count], span[:len(g.class)], nextChild[:0]
	for o, n := range t.nodeOf {
		if n != unreachable {
			t.objectAt[n] = object(o)
		}
	}
	*s = search{}
	release(uint64(len(g.class)))

	t.bytesBefore = newArray[uint64](len(t.objectAt) + 1)
	for n, o := range t.objectAt {
		t.bytesBefore[n+1] = t.bytesBefore[n] + g.bytes(o)
	}
	t.findPaths()
	return t, ctx.Err()
}

func (t *tree) retained(n node) uint64 { return t.bytesBefore[n+t.span[n]] - t.bytesBefore[n] }

func (t *tree) classAt(n node) *Class { return t.classOf(t.objectAt[n]) }

// dominates reports whether an object is n's, or is retained by it.
func (t *tree) dominates(n node, o object) bool { return t.nodeOf[o]-n < t.span[n] }

func (t *tree) children(n node) iter.Seq[node] {
	return func(yield func(node) bool) {
		for child := n + 1; child < n+t.span[n] && yield(child); {
			child += t.span[child]
		}
	}
}

package heap

import (
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/process"
)

// A Branch is a part of the dominator tree: the objects of one class that are each
// retained by an object of the branch above. What is too small to see is left out.
type Branch struct {
	Class string
	// Step is the reference that leads to the largest of the Count, which is at Address.
	Step            string
	Address         process.Addr
	Count, Retained uint64
	Branches        []*Branch
}

func (t *tree) branches() *Branch {
	root := &Branch{Count: 1, Retained: t.retained(0)}
	t.branchOut(root, []node{0}, 0)
	return root
}

// branchOut merges an object into one of its own class above it, so that a list or a tree is one branch.
func (t *tree) branchOut(b *Branch, nodes []node, depth int) {
	const deepest, leastShare = 32, 4000
	least := max(t.retained(0)/leastShare, 1)
	type key struct {
		class string
		apart node // for a large one that a field names
	}
	var keys []key
	groups := map[key]*accumulation{}
	for i := 0; i < len(nodes) && depth < deepest; i++ {
		for child := range t.children(nodes[i]) {
			k := key{class: t.classAt(child).Name}
			if k.class == b.Class && !t.classAt(child).Statics {
				nodes = append(nodes, child)
				continue
			}
			if b.Count == 1 && len(nodes) == 1 && t.retained(child) >= 8*least && (nodes[0] == 0 || t.classAt(nodes[0]).Fields != nil) {
				k.apart = child
			}
			if groups[k] == nil {
				groups[k], keys = new(accumulation), append(keys, k)
			}
			groups[k].add(t, child)
		}
	}
	for _, k := range keys {
		if group := groups[k]; group.retained >= least {
			o := t.objectAt[group.nodes[0]]
			child := &Branch{Class: k.class, Step: t.step(t.firstReference(o), false), Address: t.index.address(o), Count: uint64(len(group.nodes)), Retained: group.retained}
			b.Branches = append(b.Branches, child)
			t.branchOut(child, group.nodes, depth+1)
		}
	}
	slices.SortStableFunc(b.Branches, func(x, y *Branch) int { return cmp.Compare(y.Retained, x.Retained) })
}

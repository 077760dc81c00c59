package vm

import (
	"iter"

	"github.com/sonde-tools/sonde/process"
)

const concurrentMap = "java.util.concurrent.ConcurrentHashMap"

// Entries yields the keys and values of a ConcurrentHashMap or a Hashtable.
func (r *Reader) Entries(m Object) iter.Seq2[Object, Object] {
	return func(yield func(key, value Object) bool) {
		nodeClass, value := concurrentMap+"$Node", "val"
		owner, concurrent := r.As(m, concurrentMap)
		if !concurrent {
			owner, nodeClass, value = r.Must(m, "java.util.Hashtable"), "java.util.Hashtable$Entry", "value"
		}
		next := func(node process.Addr) process.Addr { return process.Addr(r.Must(Object(node), nodeClass).Ref("next")) }
		tables := []Object{owner.Ref("table")}
		if concurrent {
			tables = append(tables, owner.Ref("nextTable")) // holds the bins that a resize has moved
		}
		seen := map[Object]bool{0: true}
		for _, table := range tables {
			if table == 0 {
				continue
			}
			for _, first := range r.Elements(table) {
				if bin, ok := r.As(first, concurrentMap+"$TreeBin"); ok {
					first = bin.Ref("first")
				}
				for addr := range r.chain("hash table", process.Addr(first), next) {
					node := r.Must(Object(addr), nodeClass)
					if key := node.Ref("key"); !seen[key] {
						if seen[key] = true; !yield(key, node.Ref(value)) {
							return
						}
					}
				}
			}
		}
	}
}

// members yields the elements of a ConcurrentHashMap's key set, and nothing for
// any other object.
func (r *Reader) members(set Object) iter.Seq2[Object, Object] {
	view, ok := r.As(set, concurrentMap+"$KeySetView")
	if !ok {
		return func(func(_, _ Object) bool) {}
	}
	return r.Entries(view.Ref("map"))
}

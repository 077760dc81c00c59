package heap

import "slices"

// A Counting says how many entries an object of a collection's class has: its own number, if
// its class has an Extent, and what the fields below add. They name the first such of the class's Fields.
type Counting struct {
	// Next leads to an object that has more of them, as a HashSet's map or a queue's next segment does. An array has its length.
	Next string
	// Cells leads to an array of objects whose numbers all count, as a ConcurrentHashMap's counterCells.
	Cells string
	// Slots leads to an array that has an entry wherever it is not null.
	Slots string
	// Item is an entry, unless it is null.
	Item string
	// Part marks a class that is no collection, but counts for one.
	Part bool
}

// References returns the names of the fields that it goes by, which the standard class must declare.
func (c *Counting) References() []string {
	return slices.DeleteFunc([]string{c.Next, c.Cells, c.Slots, c.Item}, func(name string) bool { return name == "" })
}

// An entryCount follows collections through the graph.
type entryCount struct {
	*Graph
	// steps bounds the objects that are visited, since a damaged chain may have no end.
	steps  int
	failed bool
}

// entries returns how many some collections or arrays have together, or nil if that is not known of each.
func (g *Graph) entries(count int, objectAt func(int) object) *uint64 {
	const mostWrappers = 8
	e := entryCount{Graph: g, steps: len(g.class) + mostWrappers*count}
	var total uint64
	for i := range count {
		o := objectAt(i)
		if c := g.classOf(o).Counting; c != nil && c.Part {
			return nil
		}
		if total += e.of(o); e.failed {
			return nil
		}
	}
	return &total
}

func (e *entryCount) of(o object) uint64 {
	if e.classOf(o).isArray() {
		return uint64(e.number[o])
	}
	// Only the low half of a long is kept. A counter's cells may each be anything, but their sum comes out right.
	var sum uint32
	for ; o != top && !e.failed; e.steps-- {
		class := e.classOf(o)
		if class.isArray() {
			sum += e.number[o]
			break
		}
		if class.Counting == nil || e.steps <= 0 {
			e.failed = true
			break
		}
		sum += e.own(o, class.Counting)
		o = e.field(o, class.Counting.Next)
	}
	e.failed = e.failed || int32(sum) < 0
	return uint64(sum)
}

// own returns what an object counts without its Next.
func (e *entryCount) own(o object, c *Counting) (sum uint32) {
	if e.classOf(o).Extent != (Extent{}) {
		sum = e.number[o]
	}
	if e.field(o, c.Item) != top {
		sum++
	}
	if slots := e.field(o, c.Slots); slots != top {
		sum, e.failed = sum+uint32(len(e.refs(slots))), e.failed || !e.classOf(slots).isArray()
	}
	if cells := e.field(o, c.Cells); cells != top {
		for _, cell := range e.refs(cells) {
			class := e.classOf(cell)
			sum, e.steps = sum+e.number[cell], e.steps-1
			e.failed = e.failed || class.Counting == nil || class.Extent == (Extent{})
		}
	}
	return sum
}

// field returns what a field refers to. That is top for null, and for the empty name.
func (e *entryCount) field(o object, name string) object {
	if name == "" {
		return top
	}
	slot := slices.Index(e.classOf(o).Fields, name)
	if slot < 0 || slot >= lastSlot {
		e.failed = true
		return top
	}
	i := slices.Index(e.slot[e.first[o]:e.first[o+1]], uint16(slot))
	if i < 0 {
		return top
	}
	target := e.refs(o)[i]
	e.failed = e.failed || target == top
	return target
}

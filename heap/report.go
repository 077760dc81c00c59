package heap

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/internal/pattern"
	"github.com/sonde-tools/sonde/process"
)

// Options say what a Report has besides owners and classes.
type Options struct {
	// Classes are globs. If there are any, the report has only those classes, and who holds their instances.
	Classes []string
	// Object, if not 0, is the address of an object to describe.
	Object process.Addr
	// Tree asks for the upper part of the dominator tree.
	Tree bool
}

// A Report says what holds a heap's memory. Sizes are in bytes.
type Report struct {
	// Objects and Bytes count what is strongly reachable.
	Objects, Bytes, UnreachableBytes uint64
	// Pause is how long a live process was held still.
	Pause time.Duration
	// Owners are the places where memory accumulates, largest first. No byte is in two of them.
	Owners []Owner
	// Classes are by their Bytes, largest first.
	Classes  []ClassTotal
	Holdings []Holding
	Object   *Object
	Tree     *Branch
	// Compared says that Compare has set each Growth, and sorted by it.
	Compared bool
	Growth   int64
	Warnings []string
}

// An Owner is an object that retains much, or many like objects that do together.
type Owner struct {
	// Address and Path are those of the largest of the Count.
	Address process.Addr
	Class   string
	Count   uint64
	// Retained is what would be freed with them, and Objects counts that.
	Retained, Objects uint64
	// Entries is how many the Count have together, if they are standard collections or arrays. It is nil otherwise.
	Entries *uint64
	// Path names a root or a static field, and then each field.
	Path []string
	// SharedWith has other paths, each of which would keep it alive too.
	SharedWith [][]string
	// Contents are the largest classes of what is retained.
	Contents []Content
	Growth   int64
	// EntriesGrowth is set by Compare if both heaps give the Entries.
	EntriesGrowth *int64
	// New says that the earlier heap had no such owner, or one too small to name.
	New bool
}

// A Content is the instances of one class within an owner.
type Content struct {
	Class            string
	Instances, Bytes uint64
}

// A ClassTotal counts a class's instances. Retained is what they each retain, with nothing counted twice.
type ClassTotal struct {
	Name                                   string
	Instances, Bytes, Retained             uint64
	UnreachableInstances, UnreachableBytes uint64
	Growth                                 int64
}

// A Holding is the instances of a class that are held in one way. Path leads to the nearest, which is Example.
type Holding struct {
	Class            string
	Instances, Bytes uint64
	Example          process.Addr
	Path             []string
}

// An Object is one object, and why it is alive.
type Object struct {
	Address         process.Addr
	Class           string
	Bytes, Retained uint64
	// Entries is as an Owner's.
	Entries *uint64
	Fields  []Field
	// Paths lead to it from different roots. There is none if it is garbage.
	Paths [][]string
}

// Analyze finds the owners. It takes time and memory in proportion to the objects and references.
func Analyze(ctx context.Context, g *Graph, options Options) (*Report, error) {
	classes, err := pattern.Compile(options.Classes)
	if err != nil {
		return nil, err
	}
	if options.Object != 0 && g.index.find(options.Object) == top {
		return nil, fmt.Errorf("no object starts at %v; a collection may have moved it since that address was seen", options.Object)
	}
	t, err := newTree(ctx, g)
	if err == nil {
		err = t.checkSizes()
	}
	if err != nil {
		return nil, err
	}
	r := &Report{Objects: uint64(len(t.objectAt) - 1), Bytes: t.retained(0), UnreachableBytes: g.UnlistedBytes, Pause: g.Pause, Warnings: slices.Clone(g.Warnings)}
	names := newClassNames(g.classes)
	_ = parallel.Do(
		func() error { r.Owners = t.owners(names); return nil },
		func() error { r.Classes = t.classTotals(names); return nil },
	)
	for _, c := range r.Classes {
		r.UnreachableBytes += c.UnreachableBytes
	}
	if dangling := t.countDangling(); dangling > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%d references lead to no object that could be read, so some sizes are too small", dangling))
	}
	if len(classes) > 0 {
		r.Holdings = t.holders(classes.MatchText)
		r.keepClasses(classes)
		if len(r.Classes) == 0 {
			r.Warnings = append(r.Warnings, "the heap has no instance of such a class")
		}
	}
	if options.Object != 0 {
		r.Object = t.describe(g.index.find(options.Object))
	}
	if options.Tree {
		r.Tree = t.branches()
	}
	return r, ctx.Err()
}

// KeepClasses leaves only the classes that match a glob, as Options.Classes does.
func (r *Report) KeepClasses(globs []string) error {
	classes, err := pattern.Compile(globs)
	if err == nil {
		r.keepClasses(classes)
	}
	return err
}

func (r *Report) keepClasses(classes pattern.Set) {
	r.Classes = slices.DeleteFunc(r.Classes, func(c ClassTotal) bool { return !classes.MatchText(c.Name) })
}

func (t *tree) describe(o object) *Object {
	d := &Object{Address: t.index.address(o), Class: t.classOf(o).Name, Bytes: t.bytes(o), Fields: t.Fields}
	d.Entries = t.entries(1, func(int) object { return o })
	if n := t.nodeOf[o]; n != unreachable {
		d.Retained = t.retained(n)
		d.Paths = append([][]string{t.path(t.firstReference(o), true)}, t.otherPaths([]object{o})[o]...)
	}
	return d
}

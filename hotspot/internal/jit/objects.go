package jit

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

// An objectUse is a place where a method has a reference to a Java object.
type objectUse struct {
	at      process.Addr
	size    int
	targets []code.Target // its names, the best first
}

// unnamedObject is the Kind of a target that waits for nameObjects.
const unnamedObject = code.TargetKind(0xff)

// object stands in for the name of the object that a relocation refers to.
func (l *linker) object(reloc vm.Relocation, at process.Addr, size int) code.Target {
	index := int(reloc.Index)
	if index == 0 || index >= len(l.c.objects) {
		index, l.c.objects = len(l.c.objects), append(l.c.objects, objectUse{at: at, size: size})
	}
	return code.Target{Kind: unnamedObject, Index: int32(index)}
}

// nameObjects names the objects of all methods between two collections, reading
// each reference again because the collector may have changed it since the copy.
func nameObjects(r *vm.Reader, all []*compiled) error {
	var classes []process.Addr
	r.Forget()
	err := r.Try(func() { classes = r.AllClasses() })
	if err == nil {
		names := newClassNames(r)
		err = r.Stable(func(vm.Collections) { (&objectNames{classNames: names}).nameAll(all, classes) })
	}
	for _, c := range all {
		for i := range c.objects {
			if err != nil || c.objects[i].targets == nil {
				// The place differs between runs, so the verdict is unknown.
				c.objects[i].targets = []code.Target{{Kind: code.Address, Offset: int64(c.objects[i].at), Name: "refers to a Java object that could not be read"}}
			}
		}
		for _, b := range [...]*code.Block{&c.blocks[0], &c.blocks[1], &c.constants} {
			for i := range b.Refs {
				if ref := &b.Refs[i]; ref.Target.Kind == unnamedObject {
					targets := c.objects[ref.Target.Index].targets
					ref.Target, ref.Or = targets[0], targets[1:]
				}
			}
		}
	}
	return err
}

type objectNames struct {
	*classNames
	// statics has the static final fields that hold each object.
	statics map[vm.Object][]staticField
	known   map[vm.Object][]code.Target
	// contents has the digests of objects that are known by their content.
	contents map[vm.Object]string
}

type staticField struct{ class, at process.Addr }

func (n *objectNames) nameAll(all []*compiled, classes []process.Addr) {
	r := n.r
	n.statics, n.known, n.contents = map[vm.Object][]staticField{}, map[vm.Object][]code.Target{}, map[vm.Object]string{}
	for _, class := range classes {
		_ = r.Try(func() { // it may be half loaded, or unloaded by now
			refs := r.StaticRefs(class)
			for at := refs.Start; at < refs.End && r.OK(); at += r.Heap.RefSize() {
				if o := r.RefAt(at); o != 0 {
					n.statics[o] = append(n.statics[o], staticField{class, at})
				}
			}
		})
	}
	for _, c := range all {
		for i := 1; i < len(c.objects); i++ {
			use := &c.objects[i]
			err := r.Try(func() {
				if ref := r.Uint(use.at, use.size); use.size < vm.Word {
					use.targets = n.targets(r.Narrow(uint32(ref)))
				} else {
					use.targets = n.targets(r.InCode(process.Addr(ref)))
				}
			})
			if err != nil {
				use.targets = nil
			}
		}
		// A method that was freed meanwhile may have had other references there.
		current := r.Still || len(c.objects) == 1
		if _ = r.Try(func() { current = current || r.Unchanged(c.blob) }); !current {
			for i := range c.objects {
				c.objects[i].targets = nil
			}
		}
	}
}

// targets names an object: a string or a class by itself, and another by the
// constants that hold it, or failing that by its content if that is all it is.
func (n *objectNames) targets(o vm.Object) (targets []code.Target) {
	if targets = n.known[o]; targets != nil {
		return targets
	}
	for _, name := range n.names(o) {
		targets = append(targets, code.Name(name))
	}
	if targets == nil {
		class := n.r.ClassOf(o)
		if content := n.content(o, 0); content != "" {
			targets = []code.Target{code.Name(n.className(class) + " " + content)}
		} else {
			targets = []code.Target{{Kind: code.Address, Offset: int64(o), Name: "refers to a " + stem(class.Name) + " that no constant names"}}
		}
	}
	if n.r.OK() {
		n.known[o] = slices.Clip(targets)
	}
	return targets
}

func (n *objectNames) names(o vm.Object) (names []string) {
	r := n.r
	if o == 0 {
		return []string{"null"}
	}
	switch r.ClassOf(o).Name {
	case "java.lang.String":
		return []string{strconv.Quote(r.String(o))}
	case "java.lang.Class":
		if class := r.Mirrored(o); class != nil {
			return []string{n.className(class) + ".class"}
		}
	}
	for _, holder := range n.statics[o] {
		class := r.Class(holder.class)
		for name, f := range r.DeclaredFields(class) {
			if f.Static && f.Final && process.Addr(r.Mirror(class))+f.Offset == holder.at {
				names = append(names, n.className(class)+"."+name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// content describes an object whose identity does not matter, by its final
// fields: a box, the value of a string, a lambda, or a part of a method handle. The compilers fold
// those fields, so such objects are often reached through no constant of their own.
// It is empty for any other object.
func (n *objectNames) content(o vm.Object, depth int) string {
	const deepest = 12
	r := n.r
	class := r.ClassOf(o)
	if known, ok := n.contents[o]; ok || depth > deepest || !isValue(class, depth) {
		return known
	}
	n.contents[o] = "a cycle"
	hash := fnv.New64a()
	add := func(part vm.Object) {
		if names := n.names(part); part == 0 || len(names) > 0 && !isValue(r.ClassOf(part), depth+1) {
			fmt.Fprintln(hash, names[0])
		} else {
			fmt.Fprintln(hash, n.className(r.ClassOf(part)), n.content(part, depth+1))
		}
	}
	if isText(class) {
		data, _ := r.ArrayBytes(o)
		hash.Write(data)
	} else if class.Layout.IsArray() {
		for _, element := range r.Elements(o) {
			add(element)
		}
	}
	for c := range r.Hierarchy(class) {
		fields := r.DeclaredFields(c)
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			f := fields[name]
			// A MemberName's fields, and a call site's target, are set once but are not final.
			if f.Static || !f.Final && !slices.Contains([]string{"clazz", "name", "target"}, name) || name == "form" {
				continue
			}
			if size, primitive := primitiveSizes[r.Descriptor(f)]; primitive {
				fmt.Fprintln(hash, r.Uint(process.Addr(o)+f.Offset, size))
			} else if r.Descriptor(f) != "" {
				add(r.RefAt(process.Addr(o) + f.Offset))
			}
		}
	}
	n.contents[o] = fmt.Sprintf("#%016x", hash.Sum64())
	return n.contents[o]
}

var primitiveSizes = map[string]int{"Z": 1, "B": 1, "C": 2, "S": 2, "I": 4, "F": 4, "J": 8, "D": 8}

var boxes = []string{"Boolean", "Byte", "Character", "Short", "Integer", "Long", "Float", "Double"}

// isText reports whether the class is that of a string's value.
func isText(class *vm.Class) bool { return class.Name == "byte[]" || class.Name == "char[]" }

func isValue(class *vm.Class, depth int) bool {
	if class.Layout.IsArray() {
		return isText(class) || class.Name == "java.lang.Class[]" && depth > 0
	}
	return class.Hidden() || strings.HasPrefix(class.Name, "java.lang.invoke.") || slices.Contains(boxes, strings.TrimPrefix(class.Name, "java.lang."))
}

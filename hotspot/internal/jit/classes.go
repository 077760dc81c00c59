package jit

import (
	"fmt"
	"hash/fnv"
	"strings"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
)

// classNames names classes and loaders in ways that do not depend on the run.
type classNames struct {
	r       *vm.Reader
	classes map[*vm.Class]string
	loaders map[*vm.Class]string
}

func newClassNames(r *vm.Reader) *classNames {
	return &classNames{r, map[*vm.Class]string{}, map[*vm.Class]string{}}
}

// stem removes the address and the counter from a hidden class's name.
func stem(name string) string {
	name, _, _ = strings.Cut(name, "/")
	if before, _, lambda := strings.Cut(name, "$$Lambda"); lambda {
		return before + "$$Lambda"
	}
	return name
}

// className tells hidden classes of one stem apart by the names in their
// constant pools, which include the method that a lambda calls.
func (n *classNames) className(c *vm.Class) string {
	if !c.Hidden() || c.Layout.IsArray() {
		return c.Name
	}
	if name, ok := n.classes[c]; ok {
		return name
	}
	name, hash := stem(c.Name), fnv.New32a()
	own := strings.ReplaceAll(name, ".", "/")
	for text := range n.r.Texts(c) {
		// JDK 8 describes a constant object in a placeholder, with its address.
		if !strings.Contains(text, own) && !strings.HasPrefix(text, "CONSTANT_PLACEHOLDER_") {
			hash.Write(append([]byte(text), 0))
		}
	}
	if name = fmt.Sprintf("%s/%08x", name, hash.Sum32()); n.r.OK() {
		n.classes[c] = name
	}
	return name
}

// loaderName is empty for the JDK's own loaders, between which a class can move
// with the way it is started.
func (n *classNames) loaderName(c *vm.Class) (name string) {
	if name, ok := n.loaders[c]; ok {
		return name
	}
	r := n.r
	r.Fail(r.Stable(func(vm.Collections) {
		loader, ok := r.As(r.Loader(c), "java.lang.ClassLoader")
		if name = ""; !ok || vm.BuiltInLoader(r.ClassOf(loader.Object)) {
			return
		}
		if name = r.ClassOf(loader.Object).Name; loader.Has("name") && loader.Ref("name") != 0 {
			name += " " + r.String(loader.Ref("name"))
		}
	}))
	if r.OK() {
		n.loaders[c] = name
	}
	return name
}

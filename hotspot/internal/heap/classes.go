package heap

import (
	"slices"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

// A placement is a loaded class's objects, which a collection may move.
type placement struct {
	mirror, loader, constants process.Addr
	// unloadable says that the class lives only as long as something refers to it, as each of its instances does.
	unloadable bool
}

// learnClasses reads ahead what does not change, so that a pause has less to do.
func (c *census) learnClasses() {
	_ = c.r.Try(func() { // the pause reads whatever this misses
		for _, addr := range c.roots.Classes() {
			c.shapeAt(addr)
		}
	})
}

// placeClasses finds each loaded class's objects, and what each loader keeps alive.
func (c *census) placeClasses() {
	r := c.roots
	all := r.Classes()
	isOther := func(addr process.Addr) bool {
		return c.shapes[addr] != nil && c.shapes[addr].identity != r.Identity(addr)
	}
	if slices.ContainsFunc(all, isOther) {
		r.Forget()
		clear(c.shapes)
	}
	c.mirrors, c.loaded = make(map[process.Addr]*shape, len(all)), map[process.Addr][]process.Addr{}
	holders := map[process.Addr]process.Addr{} // by ClassLoaderData
	var datas []process.Addr
	for _, addr := range all {
		s := c.shapeAt(addr)
		if s == nil {
			c.unread++
			continue
		}
		_ = r.Try(func() { // one that is being unloaded has lost its objects
			if s.mirror = process.Addr(r.Mirror(s.class)); s.mirror == 0 {
				return
			}
			c.classes, c.mirrors[s.mirror] = append(c.classes, s), s
			if s.class.Layout.IsArray() {
				return
			}
			data, own := r.LoaderData(s.class)
			s.loader, s.constants = process.Addr(r.Loader(s.class)), process.Addr(r.Constants(s.class))
			holder := s.loader
			switch {
			case own:
				holder, s.unloadable = s.mirror, true
			case holder == 0:
				boot, _ := r.LoaderData(r.WellKnown("Object"))
				s.unloadable = data != boot
			default:
				s.unloadable = !vm.BuiltInLoader(r.ClassOf(vm.Object(holder)))
				c.loaded[holder] = append(c.loaded[holder], s.mirror)
			}
			if _, seen := holders[data]; !seen && (holder != 0 || !s.unloadable) {
				holders[data], datas = holder, append(datas, data)
			}
		})
	}
	// A class is the one to hold its own constants.
	placed := make(map[process.Addr]bool, len(c.classes))
	for _, s := range c.classes {
		if placed[s.constants] = true; s.kind == objectArray {
			if element := c.shapes[r.InnermostElement(s.class)]; element != nil {
				s.loader, s.unloadable = element.loader, element.unloadable
			}
		}
	}
	for _, data := range datas {
		holder := holders[data]
		c.try("a class loader's handles", func() {
			for _, o := range r.LoaderHandles(data) {
				// Another loader's class is there as a dependency.
				if s := c.mirrors[process.Addr(o)]; !placed[process.Addr(o)] && (s == nil || s.unloadable && s.mirror != holder && s.loader != holder) {
					c.loaded[holder] = append(c.loaded[holder], process.Addr(o))
				}
			}
		})
	}
}

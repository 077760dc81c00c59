package vm

import (
	"math/bits"
	"slices"

	"github.com/sonde-tools/sonde/process"
)

type zPagesLayout struct {
	Table Field `vm:"ZHeap::_page_table"`
	Map   Field `vm:"ZGranuleMapForPageTable::_map"`
	Top   Field `vm:"ZPage::_top"`
}

type xPagesLayout struct {
	Table Field `vm:"XHeap::_page_table"`
	Map   Field `vm:"XGranuleMapForPageTable::_map"`
	Top   Field `vm:"XPage::_top"`
}

// pageTop returns where the objects end in the page that has an address, or 0 if no page is in use there.
func (z *zgc) pageTop(addr process.Addr) process.Addr {
	r := z.r
	if z.pages == nil {
		pages := new(zPagesLayout)
		if r.OlderZGC() {
			r.Fail(r.Bind((*xPagesLayout)(pages)))
		} else {
			r.Fail(r.Bind(pages))
		}
		if !r.OK() {
			return 0
		}
		z.pages = pages
	}
	page := r.Pointer(r.Addr(z.heap+z.pages.Table.At, z.pages.Map) + (addr&z.mask)>>zGranuleShift*Word)
	if page == 0 {
		return 0
	}
	return addr&^z.mask + r.Addr(page, z.pages.Top)
}

// ZPageTop is pageTop, if the collector is a ZGC that tells. Beyond the top,
// memory still holds the old copies of objects, to which a dead word of a stack may lead.
func (r *Reader) ZPageTop(addr process.Addr) (top process.Addr, known bool) {
	if r.Heap.Collector != "ZGC" {
		return 0, false
	}
	err := r.Try(func() {
		z := r.zgc()
		known = z.first == nil // which kept freed pages in its table
		if known {
			top = z.pageTop(addr)
		}
	})
	return top, known && err == nil
}

// staleColour returns the colour that was good when a thread last ran, or 0 if it still is. One that has run since
// brings its frames up to date as it returns to them. Its ZThreadLocalData, which is not exported, starts with the good and the bad mask.
func (z *zgc) staleColour(thread process.Addr) process.Addr {
	const within = 256
	for at := thread; thread != 0 && at < thread+within; at += Word {
		if good := z.r.Pointer(at); z.isLoadMask(good) && z.r.Pointer(at+Word) == good^zRemappedMask {
			if good == z.global(z.LoadGood) {
				break
			}
			return good
		}
	}
	return 0
}

// onStack is for Roots.OnStack. With generations, a frame's reference has no colour
// to say whether it is stale, unless it is in a chunk that the collector has seen.
func (z *zgc) onStack(thread, word process.Addr) []Object {
	base := z.mask + 1
	if !z.LoadGood.OK {
		if colour := word &^ z.mask; bits.OnesCount64(uint64(colour)) != 1 || colour > 4*base {
			return nil
		}
		return []Object{z.load(word)}
	}
	candidates := []Object{Object(word)}
	if colour := z.staleColour(thread); word&^z.mask == base && colour != 0 {
		candidates[0] = z.loadAs(word, colour)
	} else if word&^z.mask == base {
		for _, table := range [...]process.Addr{z.young, z.old} {
			if moved := base | z.forward(table, word&z.mask); moved != word {
				candidates = append(candidates, Object(moved))
			}
		}
	} else if z.isLoadMask(word&zRemappedMask) && word>>z.shiftOf(word)&^z.mask == base {
		candidates[0] = z.load(word)
	} else {
		return nil
	}
	return slices.DeleteFunc(candidates, func(o Object) bool { return process.Addr(o) >= z.pageTop(process.Addr(o)) })
}

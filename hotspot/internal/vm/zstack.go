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
	if z.pages == nil {
		z.pages = new(zPagesLayout)
		z.r.Fail(z.r.Bind(z.pages))
	}
	pages := z.r.Addr(z.heap+z.pages.Table.At, z.pages.Map)
	return slices.DeleteFunc(candidates, func(o Object) bool {
		offset := process.Addr(o) & z.mask
		page := z.r.Pointer(pages + offset>>zGranuleShift*Word)
		return page == 0 || offset >= z.r.Addr(page, z.pages.Top)
	})
}

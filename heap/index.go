package heap

import (
	"math/bits"
	"sort"

	"github.com/sonde-tools/sonde/process"
)

// An addressIndex numbers objects in order of address. It has a bit for each
// granule of the pages in which objects start, and the count of bits before each word.
type addressIndex struct {
	directories []*[1 << directoryBits]*page // by the top bits of an address
	pages       []*page                      // in order, once sealed
	cost        uint64                       // in bytes
}

const (
	addressBits   = 48
	pageBits      = 16
	directoryBits = 14
	wordsInPage   = 1 << pageBits / granule / 64
)

type page struct {
	start process.Addr
	words [wordsInPage]struct {
		starts uint64
		before object
	}
}

// place splits an address below 1<<addressBits.
func place(addr process.Addr) (directory, pageIndex, word int, bit uint64) {
	return int(addr >> (pageBits + directoryBits)), int(addr >> pageBits & (1<<directoryBits - 1)), int(addr / granule / 64 % wordsInPage), 1 << (addr / granule % 64)
}

// add reports whether the address is new.
func (x *addressIndex) add(addr process.Addr) bool {
	d, p, w, bit := place(addr)
	if d >= len(x.directories) {
		x.directories = append(x.directories, make([]*[1 << directoryBits]*page, d+1-len(x.directories))...)
	}
	if x.directories[d] == nil {
		x.directories[d], x.cost = new([1 << directoryBits]*page), x.cost+8<<directoryBits
	}
	if x.directories[d][p] == nil {
		x.directories[d][p], x.cost = &page{start: addr &^ (1<<pageBits - 1)}, x.cost+16*wordsInPage
	}
	word := &x.directories[d][p].words[w]
	isNew := word.starts&bit == 0
	word.starts |= bit
	return isNew
}

// seal numbers the objects, from 1.
func (x *addressIndex) seal() {
	next := top + 1
	for _, directory := range x.directories {
		for p := 0; directory != nil && p < len(directory); p++ {
			if page := directory[p]; page != nil {
				x.pages = append(x.pages, page)
				for w := range page.words {
					page.words[w].before = next
					next += object(bits.OnesCount64(page.words[w].starts))
				}
			}
		}
	}
}

// find returns the object that starts at an address, or top.
func (x *addressIndex) find(addr process.Addr) object {
	d, p, w, bit := place(addr)
	if addr%granule != 0 || d >= len(x.directories) || x.directories[d] == nil || x.directories[d][p] == nil {
		return top
	}
	word := x.directories[d][p].words[w]
	if word.starts&bit == 0 {
		return top
	}
	return word.before + object(bits.OnesCount64(word.starts&(bit-1)))
}

// address is the reverse of find.
func (x *addressIndex) address(o object) process.Addr {
	page := x.pages[sort.Search(len(x.pages), func(p int) bool { return x.pages[p].words[0].before > o })-1]
	w := sort.Search(wordsInPage, func(w int) bool { return page.words[w].before > o }) - 1
	starts := page.words[w].starts
	for range o - page.words[w].before {
		starts &= starts - 1
	}
	return page.start + process.Addr((64*w+bits.TrailingZeros64(starts))*granule)
}

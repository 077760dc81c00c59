package vm

import "github.com/sonde-tools/sonde/process"

// An shash is the header of an SHash of pointers (inc/shash.h).
type shash struct {
	entries               Addr
	size, count, occupied uint32
}

// An shashCopy is a running process's table, as read since it had a header.
type shashCopy struct {
	shash
	memory process.Memory
}

func (v *View) shashIn(memory process.Memory, table Addr) shash {
	r := process.Reader{Memory: memory, Err: v.Err}
	h := shash{r.Pointer(table), r.U32(table + 8), r.U32(table + 12), r.U32(table + 16)}
	v.Err = r.Err
	countsFit, hasArray := h.count <= h.occupied && h.occupied <= h.size && h.size != 1, h.entries != 0
	if !countsFit || hasArray != (h.size > 0) {
		v.notA("hash table", table)
	}
	return h
}

// shashNow reads a header through no cache.
func (v *View) shashNow(table Addr) shash {
	data := make([]byte, 20)
	if err := v.Target.Read(data, table); err != nil {
		v.failf("%w", err)
	}
	return v.shashIn(process.Copy(table, data), table)
}

// search calls match for the entries of an SHash that may have a hash, until it returns true.
//
// The runtime frees the array of a table that grows, and allocates entries on pages
// that a cache may have from before. Either would hide an entry, and no check can tell
// a hidden entry from an absent one. So a running process's table is read through a
// cache of its own, which lasts only as long as the header stays the same.
func (v *View) search(table Addr, hash uint32, match func(v *View, entry Addr) bool) {
	if v.Target.Core != "" {
		v.probe(v.shashIn(v.Memory, table), hash, match)
		return
	}
	known, isOld := v.shashes.Load(table)
	if !isOld {
		known, isOld = v.shashes.LoadOrStore(table, &shashCopy{v.shashNow(table), v.Target.NewCache()})
	}
	copied := known.(*shashCopy)
	through := v.View(copied.memory)
	through.probe(copied.shash, hash, match)
	if v.inBatch && through.Err == nil && v.Err == nil {
		return
	}
	switch now := v.shashNow(table); {
	case v.Err != nil:
	case through.Err == nil && now == copied.shash:
		return
	case through.Err == nil && !isOld && now.entries == copied.entries && now.size == copied.size:
		return // what was added meanwhile is newer than the code that is being looked up
	default:
		v.failf("the hash table at %v is changing", table)
	}
	if !v.inBatch {
		v.shashes.Delete(table)
	}
}

// Batch calls read, which may look up the tiers of many methods that were compiled before.
// It saves a system call for each by checking the tables once, afterwards; if one has
// changed it calls read again. Nothing else may use the VM meanwhile.
func (vm *VM) Batch(read func() error) error {
	vm.shashes.Clear()
	vm.inBatch = true
	err := read()
	vm.inBatch = false
	for table, copied := range vm.shashes.Range {
		if err == nil && vm.View(nil).shashNow(table.(Addr)) != copied.(*shashCopy).shash {
			return read()
		}
	}
	return err
}

func (v *View) probe(h shash, hash uint32, match func(v *View, entry Addr) bool) {
	const deleted = ^Addr(0)
	for i := uint64(0); h.size > 1 && i < uint64(min(h.size, maxProbes)) && v.Err == nil; i++ {
		index := (uint64(hash%h.size) + i*uint64(hash%(h.size-1)+1)) % uint64(h.size)
		entry := v.Pointer(h.entries + 8*Addr(index))
		if entry == 0 || entry != deleted && match(v, entry) {
			return
		}
	}
}

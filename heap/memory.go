package heap

import (
	"os"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/cgroup"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// What an object and a reference take: in a Segment, and at the peak of building and analysing.
const (
	loggedObject, loggedReference = 16, 8
	peakObject, peakReference     = 42, 14
)

// Need returns about how many bytes a heap of so many objects and references takes to read and analyse.
func Need(objects, references uint64) uint64 { return objects*peakObject + references*peakReference }

// Spare returns how many more bytes can be taken now, within the machine's memory and
// the limits of the caller's cgroups, without getting the target or another process killed.
func (r *Request) Spare() uint64 { return r.room().Bytes }

// Afford fails if so many bytes are more than Spare. A world asks it with its estimate, before it pauses a process.
func (r *Request) Afford(bytes uint64) error {
	room := r.room()
	if bytes <= room.Bytes {
		return nil
	}
	remedy := "use a machine with more"
	if r.Live != nil {
		remedy = "run sonde outside that limit, or take a core with gcore and read it elsewhere"
	}
	return advice.Errorf("reading the heap needs about %d MB more memory, and %s can spare %d MB; %s", bytes/1e6+1, room.Of, room.Bytes/1e6, remedy)
}

func (r *Request) room() cgroup.Room {
	root := r.system
	if root == nil {
		root = os.DirFS("/")
	}
	if r.Live == nil {
		return cgroup.FreeMemory(root, 0)
	}
	return cgroup.FreeMemory(root, r.Live.PID)
}

// NewBuilder returns a builder that gives up, with Afford's error, when an estimate proves too low.
func (r *Request) NewBuilder() *Builder { return &Builder{request: r} }

// Err returns why the builder has given up, if it has. It then keeps nothing more, and Build fails.
func (b *Builder) Err() error {
	if err := b.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// take reports whether the builder may have so many more bytes. It asks the system now and then.
func (b *Builder) take(bytes uint64) bool {
	const step = 16 << 20
	if taken := b.taken.Add(bytes); b.request != nil && taken/step != (taken-bytes)/step {
		// What is logged so far will take at least half as much again.
		if err := b.request.Afford(max(bytes, (taken-bytes)/2) + step); err != nil {
			b.failure.CompareAndSwap(nil, &err)
		}
	}
	return b.Err() == nil
}

// Reserve takes the memory for listing about so many objects and references in one piece.
// For a live process it also touches it, so that the pause takes no page faults.
func (b *Builder) Reserve(objects, references uint64) {
	const part, page = 1 << 20, 4096 / 8 // words
	b.reserved = objects*loggedObject + references*loggedReference
	b.reserve = newArray[uint64](b.reserved / 8)
	if b.request != nil && b.request.Live != nil {
		_ = parallel.For(len(b.reserve)/part+1, func(i int) error {
			for at := i * part; at < min((i+1)*part, len(b.reserve)); at += page {
				b.reserve[at] = 1
			}
			return b.request.Context.Err()
		})
	}
}

// block returns room for up to so many words.
func (b *Builder) block(words int) []uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.reserve) < 2 {
		return newArray[uint64](words)[:0]
	}
	words = min(words, len(b.reserve))
	block := b.reserve[:0:words]
	b.reserve = b.reserve[words:]
	return block
}

func newArray[T any, N int | uint64](length N) []T {
	array := make([]T, length)
	preferHugePages(array)
	return array
}

// logged returns the bytes in the segments.
func (b *Builder) logged() (bytes uint64) {
	for _, s := range b.segments {
		bytes += 8 * uint64(len(s.words))
		for _, words := range s.full {
			bytes += 8 * uint64(len(words))
		}
	}
	return bytes
}

// rest returns what building and analysing take beyond the segments.
func (b *Builder) rest() uint64 {
	var objects uint64
	for _, s := range b.segments {
		objects += s.objects
	}
	logged := b.logged()
	return Need(objects, (logged-min(objects*loggedObject, logged))/loggedReference) - logged
}

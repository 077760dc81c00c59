package heap

import (
	"os"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/cgroup"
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

package hotspot

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/hotspot/internal/walk"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// newRuntime returns the stack.Runtime for a target's Java frames, threads and
// locks. It does nothing for a process that has no JVM, until it loads one.
func newRuntime(target *process.Target) stack.Runtime { return &runtime{target: target} }

// A runtime reads Java objects while the collector may be moving them. What it
// needs as of a thread's capture is therefore located first, copied with the
// stack, and believed only if no collection came between.
type runtime struct {
	target *process.Target
	code   *walk.Code // nil until a JVM is found

	mu      sync.Mutex
	r       *vm.Reader // for threads and objects
	threads map[int]*javaThread
	// relist is the earliest time to look for threads that have started since.
	relist time.Time
	// virtual says that the program uses virtual threads.
	virtual bool
	// snapshot is that of the latest walk. What is known of code is no older.
	snapshot *process.Snapshot
	// refreshed is a time since which r has dropped its cache.
	refreshed time.Time
}

var _ interface {
	stack.Copier
	stack.Finisher
	stack.Sharer
} = (*runtime)(nil)

// A javaThread is what is known of one JavaThread since the last Prepare.
type javaThread struct {
	vm.Thread
	// java is its java.lang.Thread as read at epoch, or zero if that failed.
	java      vm.JavaThread
	epoch     vm.Collections
	described bool
	// planned is when its ranges were last asked for, and plannedIn the collector's state then.
	planned   time.Time
	plannedIn vm.Collections
	// before is what was on it then, and captured what was on it during the pause,
	// or both before and after its sample.
	before   mounted
	captured *mounted

	// The latest walk.
	walked  *stack.Thread
	stepper *walk.Stepper
	mounted *mounted
}

func (rt *runtime) Prepare() error {
	if rt.code == nil {
		if err := rt.open(); errors.Is(err, ErrNoJVM) {
			return nil
		} else if err != nil {
			return fmt.Errorf("no Java frames: %w", err)
		}
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.r.Forget()
	rt.code.Refresh()
	rt.threads = nil
	if !rt.virtual {
		_ = rt.r.Try(func() { rt.virtual = rt.r.HasVirtualThreads() }) // not yet, in a VM that is starting
	}
	return nil
}

func (rt *runtime) open() error {
	j, err := Open(rt.target)
	if err != nil {
		return err
	}
	r, err := j.reader(vm.Classes, vm.Methods, vm.Objects, vm.Threads, vm.Code)
	if err != nil {
		return err
	}
	code, err := walk.NewCode(r)
	if err == nil {
		rt.code = code
		rt.r, _ = j.reader()
	}
	return err
}

// list reads the VM's threads, and keeps what is known of those it had before.
func (rt *runtime) list() {
	r, earlier := rt.r, rt.threads
	// The VM's own threads are never in the list, and must not keep it being read.
	const leastInterval, shareOfTime = 50 * time.Millisecond, 30
	defer func(began time.Time) { rt.relist = time.Now().Add(max(leastInterval, shareOfTime*time.Since(began))) }(time.Now())
	rt.threads = map[int]*javaThread{}
	r.Refresh()
	var addrs []process.Addr
	if err := r.Try(func() { addrs = r.ThreadAddrs() }); err != nil {
		rt.target.Warnf("cannot list the Java threads, so some lack names and locks: %v", err)
	}
	r.PrefetchThreads(addrs)
	for _, addr := range addrs {
		var thread vm.Thread
		if r.Try(func() { thread = r.Thread(addr) }) != nil {
			continue // it has just ended, or is corrupt; its stack is walked all the same
		}
		if known := earlier[thread.TID]; known != nil && known.Thread == thread {
			rt.threads[thread.TID] = known
		} else {
			rt.threads[thread.TID] = &javaThread{Thread: thread}
		}
	}
}

// find returns the JavaThread on a kernel thread, or nil. It must be called with the lock held.
func (rt *runtime) find(thread *process.Thread) *javaThread {
	tid := thread.NSTID
	if tid == 0 {
		tid = thread.TID
	}
	if rt.threads == nil || rt.threads[tid] == nil && !rt.r.Still && time.Now().After(rt.relist) {
		rt.list()
	}
	t := rt.threads[tid]
	if t != nil && !t.described {
		t.described = true
		err := rt.r.Stable(func(epoch vm.Collections) {
			if platform, _ := rt.r.ThreadObjects(t.Addr); platform != 0 {
				t.java, t.epoch = rt.r.JavaThread(platform), epoch
			}
		})
		if err != nil {
			if t.java = (vm.JavaThread{}); rt.r.Still || rt.listedNow(t.Addr) {
				rt.target.Warnf("thread %d has no Java name or state: %v", thread.TID, err)
			}
		}
	}
	return t
}

// listedNow reports whether a thread has not ended.
func (rt *runtime) listedNow(addr process.Addr) (listed bool) {
	_ = rt.r.Try(func() { listed = slices.Contains(rt.r.ThreadAddrs(), addr) })
	return listed
}

func span(addr, size process.Addr) process.Range {
	return process.Range{Start: addr, End: addr + size}
}

func (rt *runtime) Ranges(thread *process.Thread) []process.Range {
	if rt.code == nil {
		return nil
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	t := rt.find(thread)
	if t == nil {
		return nil
	}
	t.planned = time.Now()
	if rt.virtual {
		_ = rt.r.Try(func() { // or else no virtual thread is believed to be on it
			if t.plannedIn = rt.r.Collections(); thread.State == process.Running {
				rt.r.Refresh()
				t.before = rt.readMounted(t) // so too that a pause finds the classes already read
			}
		})
	}
	entering, waiting := rt.r.MonitorFields(t.Addr)
	first := min(entering, waiting)
	ranges := []process.Range{span(rt.r.AnchorOf(t.Addr), vm.AnchorSize), span(first, max(entering, waiting)+vm.Word-first)}
	if t.java.StatusAt != 0 {
		ranges = append(ranges, span(t.java.StatusAt, 4), span(t.java.BlockerAt, rt.r.Heap.RefSize()))
	}
	return ranges
}

// Capture copies what a running virtual thread has in the heap, which it takes
// from there as it returns.
func (rt *runtime) Capture(snapshot *process.Snapshot) {
	if !rt.virtual || rt.r.Still {
		return
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.r.Refresh()
	for _, thread := range snapshot.Threads {
		t := rt.threads[thread.NSTID]
		if t == nil {
			continue
		}
		t.captured = nil
		if thread.Stack == nil || thread.State != process.Running {
			continue
		}
		var m mounted
		collecting := true
		err := rt.r.Try(func() { m, collecting = rt.readMounted(t), rt.r.Collections().Active })
		if err == nil && !collecting && (thread.Sample == nil || m.equal(&t.before)) {
			t.captured = &m
		}
	}
}

func (rt *runtime) Stepper(snapshot *process.Snapshot, thread *stack.Thread) stack.Stepper {
	if rt.code == nil {
		return nil
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if snapshot != rt.snapshot {
		rt.snapshot = snapshot
		rt.code.Refresh()
	}
	s := rt.code.NewStepper(thread.Copied)
	s.Moved = func() bool { return rt.target.Moved(&thread.Thread) }
	t := rt.find(&thread.Thread)
	if thread.WantsVars {
		s.Inspect = rt.inspectPlatform(thread, t).add
	}
	if t == nil {
		return s
	}
	if t.java.Name != "" {
		thread.Name, thread.Daemon = t.java.Name, t.java.Daemon
	}
	if t.planned.IsZero() && !rt.r.Still || thread.Stack == nil {
		return s
	}
	copied := process.Reader{Memory: thread.Stack}
	s.Anchor = rt.r.DecodeAnchor(copied.Bytes(rt.r.AnchorOf(t.Addr), vm.AnchorSize))
	s.AnchorInDoubt = thread.Sample != nil
	if rt.virtual && !thread.Copied.Before(t.planned) || rt.r.Still {
		s.Carrier = &carrier{rt: rt, t: t, thread: thread}
	}
	t.walked, t.stepper, t.mounted = thread, s, nil
	return s
}

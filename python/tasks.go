package python

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/internal/cycles"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/python/internal/cpython"
	"github.com/sonde-tools/sonde/stack"
)

const taskKind = "async"

// A task is an asyncio task or a greenlet, on its way into a dump.
type task struct {
	cpython.Task
	// view is the memory that it was read from.
	view   *cpython.View
	calls  []call
	gone   bool
	err    error
	thread *stack.Thread
	// awaits is the one task that it waits for directly.
	awaits *task
}

// A taskReader reads the object at an address, and reports whether it is a task that is to be shown.
type taskReader func(*cpython.Reader, cpython.Object) (cpython.Task, bool)

// listSteadily lists objects from structures that the program may be changing.
func (f *finisher) listSteadily(what string, list func(*cpython.Reader, []cpython.Object) []cpython.Object) (found []cpython.Object) {
	const tries = 4
	var err error
	for try, view := 0, f.view; try < tries; try, view = try+1, f.py.NewView(f.target.NewCache()) {
		r := view.Reader()
		found = list(r, found)
		if err = r.Err; err == nil || f.idle() {
			break
		}
	}
	if err != nil {
		f.target.Warnf("some %s may be missing: %v", what, err)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// readTasks reads each object. If the program is running, it does so until two readings agree.
func (f *finisher) readTasks(objects []cpython.Object, read taskReader) []*task {
	tasks := make([]*task, len(objects))
	readAll := func(view *cpython.View, which []int) (differ []int) {
		same := make([]bool, len(which))
		_ = parallel.For(len(which), func(i int) error {
			r, before := view.Reader(), tasks[which[i]]
			found, ok := read(r, objects[which[i]])
			t := &task{Task: found, view: view, gone: !ok, err: r.Err}
			if same[i] = before != nil && before.gone == t.gone && (before.err == nil) == (t.err == nil) && before.Equal(&t.Task); !same[i] {
				tasks[which[i]] = t
				t.describe()
			}
			return nil
		})
		for i, index := range which {
			if !same[i] {
				differ = append(differ, index)
			}
		}
		return differ
	}
	unsure := make([]int, len(objects))
	for i := range unsure {
		unsure[i] = i
	}
	if readAll(f.view, unsure); len(objects) > 0 && !f.idle() {
		const mostReadings = 4
		for range mostReadings {
			unsure = readAll(f.py.NewView(f.target.NewSparseCache()), unsure)
		}
		for _, i := range unsure {
			tasks[i].Running = true
		}
	}
	if i := slices.IndexFunc(tasks, func(t *task) bool { return t.gone && t.err != nil && !t.Running }); i >= 0 && f.idle() {
		f.target.Warnf("some tasks are unreadable, and left out: %v", tasks[i].err)
	}
	tasks = slices.DeleteFunc(tasks, func(t *task) bool { return t.gone })
	slices.SortStableFunc(tasks, func(a, b *task) int { return cmp.Or(len(a.Name)-len(b.Name), strings.Compare(a.Name, b.Name)) })
	return tasks
}

func (t *task) describe() {
	r := t.view.Reader()
	t.calls = make([]call, 0, len(t.Frames))
	for i := 0; i < len(t.Frames) && r.Err == nil; i++ {
		if c := r.Call(&t.Frames[i]); c != nil {
			t.calls = append(t.calls, call{Frame: &t.Frames[i], Call: c})
		}
	}
	t.err = cmp.Or(t.err, r.Err)
}

// add gives tasks their entries in the dump. Those that are in the same calls share their frames.
func (f *finisher) add(tasks []*task) {
	shared := map[string][]stack.Frame{}
	var key []byte
	for _, t := range tasks {
		if t.thread != nil {
			continue
		}
		t.thread = &stack.Thread{ID: stack.ID("a" + strconv.FormatUint(uint64(t.Addr), 16)), Task: &stack.Task{Kind: taskKind, ID: uint64(t.Addr)}}
		t.thread.Name = t.Name
		f.dump.Threads = append(f.dump.Threads, t.thread)
		switch {
		case t.Running:
			t.thread.Truncated, t.calls, t.Waiter = "it ran while it was read", nil, 0
		case t.err != nil:
			t.thread.Truncated = "some of its frames are unreadable: " + t.err.Error()
		case len(t.calls) == 0:
			t.thread.Truncated = "its coroutine is not written in Python"
		}
		key = key[:0]
		for _, c := range t.calls {
			key = binary.LittleEndian.AppendUint64(key, uint64(c.Instr))
		}
		if t.thread.Frames = shared[string(key)]; t.thread.Frames != nil {
			continue
		}
		for i := range t.calls {
			frame := frameOf(t.calls[i].Call, isMachinery(t.calls[i].File))
			if f.dump.WantsVars {
				frame.Scope = scopeOf(t.view, &t.calls[i], f.idle)
			}
			t.thread.Frames = append(t.thread.Frames, frame)
		}
		if !f.dump.WantsVars {
			shared[string(key)] = t.thread.Frames
		}
	}
}

// addTasks adds the tasks of every event loop.
func (f *finisher) addTasks() {
	tasks := f.readTasks(f.listSteadily("asyncio tasks", func(r *cpython.Reader, found []cpython.Object) []cpython.Object {
		for interpreter, modules := range f.imported() {
			if module := modules["asyncio.tasks"]; module != 0 {
				found = r.Tasks(found, interpreter, module, f.threads)
			}
		}
		return found
	}), (*cpython.Reader).TaskAt)
	if len(tasks) == 0 {
		return
	}
	f.mount(tasks)
	f.add(tasks)
	byAddr := make(map[cpython.Object]*task, len(tasks))
	for _, t := range tasks {
		byAddr[t.Addr] = t
	}
	names := map[process.Addr]string{}
	var latest *stack.Lock // which a crowd shares
	for _, t := range tasks {
		if t.thread.TID != 0 || t.Running {
			continue
		}
		if t.thread.ManagedState = "ready"; t.Waiter == 0 {
			continue
		}
		t.thread.ManagedState = "suspended"
		if lock := f.awaitOf(t, byAddr); lock.Class != "" {
			if _, known := names[lock.Addr]; !known {
				names[lock.Addr] = f.nameOf(&lock, t.calls)
			}
			lock.Name = names[lock.Addr]
			if latest == nil || *latest != lock || t.awaits != nil { // doubtCycles changes those
				latest = new(lock)
			}
			t.thread.WaitingOn = latest
		}
	}
	f.doubtCycles(tasks)
}

// mount finds the tasks that threads were running: a thread's calls then have the task's own coroutine.
func (f *finisher) mount(tasks []*task) {
	byFrame := make(map[process.Addr]*task, len(tasks))
	for _, t := range tasks {
		if len(t.Frames) > 0 {
			byFrame[t.Frames[len(t.Frames)-1].Addr] = t
		}
	}
	for _, w := range f.walks {
		for _, c := range w.calls {
			if t := byFrame[c.Addr]; t != nil && t.thread == nil && c.IsSameFrame(t.Frames[len(t.Frames)-1]) {
				t.thread, w.thread.Task = w.thread, &stack.Task{Kind: taskKind, ID: uint64(t.Addr)}
				w.thread.ManagedState = `runs task "` + t.Name + `"`
				break
			}
		}
	}
}

// isInCallback reports whether the innermost event loop of some calls is running the program's own code.
func isInCallback(calls []call) (own bool) {
	for _, c := range calls {
		if c.isEventLoop() {
			return own
		}
		own = own || !isMachinery(c.File)
	}
	return false
}

func (c *call) isEventLoop() bool {
	return strings.HasSuffix(c.Name, "_run_once") && inStandardLibrary(c.File) == "asyncio/base_events.py"
}

// awaitOf says what a suspended task waits for, and tells the tasks among that who awaits them.
func (f *finisher) awaitOf(t *task, byAddr map[cpython.Object]*task) stack.Lock {
	r := t.view.Reader()
	if other := byAddr[t.Waiter]; other != nil {
		t.awaits, other.thread.Task.AwaitedBy = other, append(other.thread.Task.AwaitedBy, t.thread.ID)
		lock := stack.Lock{Class: "task", Thing: "the task"}
		lock.HeldBy(other.thread)
		return lock
	}
	count := 0
	for _, o := range groupOf(r, t) {
		if other := byAddr[o]; other != nil {
			other.thread.Task.AwaitedBy = append(other.thread.Task.AwaitedBy, t.thread.ID)
			count++
		}
	}
	if count > 0 {
		return stack.Lock{Class: "group of tasks", Thing: "a group of tasks", Detail: strconv.Itoa(count) + " not done"}
	}
	return f.conditionOf(r, t.calls)
}

// groupOf returns what a task waits for through gather, wait, wait_for or a TaskGroup.
func groupOf(r *cpython.Reader, t *task) []cpython.Object {
	if r.TypeOf(t.Waiter).Name == "_GatheringFuture" {
		return slices.Collect(r.Elements(r.Attr(t.Waiter, "_children")))
	}
	if len(t.calls) == 0 {
		return nil
	}
	switch top := &t.calls[0]; inStandardLibrary(top.File) {
	case "asyncio/tasks.py":
		return slices.AppendSeq([]cpython.Object{r.Local(top.Frame, "fut")}, r.Elements(r.Local(top.Frame, "fs")))
	case "asyncio/taskgroups.py":
		return slices.Collect(r.Elements(r.Attr(r.Local(top.Frame, "self"), "_tasks")))
	}
	return nil
}

// doubtCycles marks the tasks that await each other as ones whose waits may end, unless their loop has no timer that could cancel one.
func (f *finisher) doubtCycles(tasks []*task) {
	r := f.view.Reader()
	for _, cycle := range cycles.Find(tasks, func(t *task) *task { return t.awaits }) {
		for _, t := range cycle {
			timers := r.Attr(t.Loop, "_scheduled")
			t.thread.WaitingOn.Timed = timers == 0 || r.U64(timers+r.Object.Length) > 0
		}
	}
}

// addGreenlets adds those that are switched out. One that runs is in its thread's frames.
func (f *finisher) addGreenlets() {
	objects := f.listSteadily("greenlets", func(r *cpython.Reader, found []cpython.Object) []cpython.Object {
		for interpreter, modules := range f.imported() {
			switch {
			case modules["greenlet"] == 0:
			case f.py.FreeThreaded:
				f.target.Warnf("greenlets that are switched out are missing: sonde cannot list them in a free-threaded Python")
			default:
				found = r.Greenlets(found, interpreter)
			}
		}
		return found
	})
	greenlets := f.readTasks(objects, func(r *cpython.Reader, o cpython.Object) (cpython.Task, bool) {
		g, ok := r.GreenletAt(o)
		if !ok {
			return cpython.Task{}, false
		}
		class := r.TypeOf(o).Name
		return cpython.Task{Addr: o, Name: cmp.Or(r.Text(r.Attr(o, "name")), class[strings.LastIndexByte(class, '.')+1:]), Frames: g.Frames}, true
	})
	f.add(greenlets)
	for _, g := range greenlets {
		g.thread.ManagedState = "suspended greenlet"
	}
}

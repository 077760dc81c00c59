package cpython

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/process"
)

// A Task is an asyncio task that is not done.
type Task struct {
	Addr Object
	Name string
	// Waiter is the future that it awaits, or 0 if it is ready to run.
	Loop, Waiter Object
	// Frames are its chain of awaits, innermost first. If it is Running, they have only its own coroutine's.
	Frames  []Frame
	Running bool
}

// Equal reports whether two readings of a task agree.
func (t *Task) Equal(other *Task) bool {
	return t.Waiter == other.Waiter && t.Running == other.Running && t.Name == other.Name && slices.Equal(t.Frames, other.Frames)
}

// Tasks appends the tasks of an interpreter, some of which may be done. tasks is its module asyncio.tasks.
func (r *Reader) Tasks(found []Object, interpreter process.Addr, tasks Object, threads []Thread) []Object {
	for _, name := range []string{"_all_tasks", "_scheduled_tasks"} { // a WeakSet
		refs := slices.Collect(r.Elements(r.Attr(r.Attr(tasks, name), "data")))
		r.prefetch(refs, r.Object.Size+8)
		for _, ref := range refs {
			found = append(found, r.referent(ref))
		}
	}
	found = slices.AppendSeq(found, r.Elements(r.Attr(tasks, "_eager_tasks")))
	if r.Task.Node == 0 {
		return found
	}
	// From 3.14, those that are written in C are in a list of their thread's, or once that has ended of the interpreter's.
	offsets := r.asyncioDebug()
	if offsets == 0 {
		return found
	}
	heads := []process.Addr{interpreter + r.Pointer(offsets+r.AsyncioDebug.InterpreterTasks)}
	for _, t := range threads {
		if t.Interpreter == interpreter {
			heads = append(heads, t.Addr+r.Pointer(offsets+r.AsyncioDebug.ThreadTasks))
		}
	}
	for _, head := range heads {
		r.ring(head, func(node process.Addr) { found = append(found, node-r.Task.Node) })
	}
	return found
}

func (p *Python) asyncioDebug() process.Addr {
	for _, m := range p.Target.Modules() {
		if m == p.Module || strings.HasPrefix(path.Base(m.Path), "_asyncio.") {
			if at := sectionAddr(m, ".AsyncioDebug"); at != 0 {
				return at
			}
		}
	}
	return 0
}

// ring visits the nodes of a circular list, whose first two words are the next node and the
// one before. Each link is checked from both ends, so a list that changes is an error and never a cycle.
func (r *Reader) ring(head process.Addr, visit func(node process.Addr)) {
	const flags, most = 7, 1 << 27 // the collector keeps flags in its links
	for at, steps := head, 0; r.Err == nil; steps++ {
		next := r.Pointer(at) &^ flags
		if next == head {
			return
		}
		if next == 0 || r.Pointer(next+8)&^flags != at || steps == most {
			r.failf("the list at %v changed while it was read", head)
			return
		}
		at = next
		visit(at)
	}
}

// TaskAt reads a task, and reports whether it is one that is not done.
func (r *Reader) TaskAt(o Object) (t Task, ok bool) {
	var name, coro Object
	if t.Addr = o; r.IsA(o, "_asyncio.Task") {
		const pending = 0
		ok = r.U32(o+r.Task.State) == pending
		t.Loop, t.Waiter, name, coro = r.Pointer(o+r.Task.Loop), r.Pointer(o+r.Task.Waiter), r.Pointer(o+r.Task.Name), r.Pointer(o+r.Task.Coro)
	} else { // the class in Python, which nest_asyncio puts in its place
		state := r.Attr(o, "_state")
		t.Loop, t.Waiter, name, coro = r.Attr(o, "_loop"), r.Attr(o, "_fut_waiter"), r.Attr(o, "_name"), r.Attr(o, "_coro")
		ok = coro != 0 && (state == 0 || r.Text(state) == "PENDING")
	}
	if !ok {
		return t, false
	}
	if r.TypeOf(t.Waiter).Name == "NoneType" {
		t.Waiter = 0
	}
	if t.Name = r.Text(name); r.TypeOf(name).Is(Int) { // its name is made only on demand
		t.Name = "Task-" + strconv.FormatUint(r.Uint(name), 10)
	}
	t.Frames, t.Running = r.awaits(coro)
	return t, true
}

// awaits follows a coroutine to what it awaits, which is on top of its value stack, and so on.
func (r *Reader) awaits(o Object) (frames []Frame, running bool) {
	frames = make([]Frame, 0, 4)
	for steps := 0; o != 0 && r.Err == nil; steps++ {
		const deepest = 1 << 14
		if steps == deepest {
			r.failf("the chain of awaits has no end")
		}
		switch r.TypeOf(o).Name {
		case "coroutine_wrapper", "async_generator_asend", "async_generator_athrow", "anext_awaitable":
			o = r.referent(o)
		case "coroutine", "async_generator", "generator":
			f, isRunning := r.frameOfGenerator(o)
			if f.Addr != 0 {
				frames = append(frames, f)
			}
			if running = isRunning; f.Addr == 0 || running {
				o = 0
			} else {
				o = r.awaited(o, &f)
			}
		default:
			o = 0
		}
	}
	slices.Reverse(frames)
	return frames, running
}

// frameOfGenerator returns the zero Frame for one that has ended.
func (r *Reader) frameOfGenerator(o Object) (f Frame, running bool) {
	if r.hasFrameObjects() {
		if addr := r.Pointer(o + r.Generator.Frame); addr != 0 {
			f, _ = r.frameAt(addr)
			stack := r.valueStack(&f)
			running = stack.End < stack.Start
		}
		return f, running
	}
	state, executing := int8(r.U8(o+r.Generator.State)), int8(r.Generator.Executing)
	if state <= executing {
		f, _ = r.frameAt(o + r.Generator.Frame)
	}
	return f, state == executing
}

// awaited returns what a suspended generator awaits or yields from, or 0.
func (r *Reader) awaited(o Object, f *Frame) Object {
	if !r.isDelegating(o, f) {
		return 0
	}
	top := r.valueStack(f).End - 8
	return cmp.Or(r.slot(top), r.slot(top-8)) // 3.15 keeps an index above it
}

func (r *Reader) isDelegating(o Object, f *Frame) bool {
	const yieldFrom, resumeAfterYieldFrom = 72, 2 // an opcode, and the least such argument of RESUME
	switch minor := r.Version.Minor(); {
	case minor >= 13:
		return int8(r.U8(o+r.Generator.State)) >= int8(r.Generator.Delegating)
	case minor >= 11:
		return r.valueStack(f).Size() != 0 && r.U8(f.instr+unit+1) >= resumeAfterYieldFrom
	}
	call := r.Call(f)
	return call != nil && call.Bytecode.Contains(call.Instr) && r.U8(call.Instr+unit) == yieldFrom
}

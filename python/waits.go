package python

import (
	"bytes"
	"strings"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/python/internal/cpython"
	"github.com/sonde-tools/sonde/stack"
)

// A wait is a lock, and the Ident of its owner if that is recorded.
type wait struct {
	stack.Lock
	owner uint64
	// waiter is the thread as of before that was read.
	waiter *process.Thread
}

// findWaits says what each thread that is blocked in Python code waits for.
func (f *finisher) findWaits() {
	found := map[*stack.Thread]*wait{}
	names := map[process.Addr]string{}
	for _, w := range f.walks {
		if t := w.thread; w.mayWaitForLock() {
			waiter := f.target.Resettled(&t.Thread)
			if wait := f.waitOf(w); wait != nil {
				wait.waiter = waiter
				if _, known := names[wait.Addr]; !known {
					names[wait.Addr] = f.nameOf(&wait.Lock, w.calls)
				}
				wait.Name, wait.Timed = names[wait.Addr], t.Syscall.IsTimedFutex()
				found[t], t.WaitingOn = wait, &wait.Lock
			}
		}
	}
	// An owner counts only if its waiter slept from before the read until after
	// every other. A cycle is then one that held at a single instant.
	for _, w := range f.walks {
		switch wait := found[w.thread]; {
		case wait == nil || wait.owner == 0:
		case f.target.Moved(wait.waiter): // it is changing hands
			wait.Exclusive = false
		case f.byIdent[wait.owner] != nil:
			wait.heldBy(f.byIdent[wait.owner])
		case wait.Class != "thread" && f.err == nil:
			wait.OwnerName = "a thread that has exited, or was left behind by fork"
		}
	}
}

func (w *wait) heldBy(owner *stack.Thread) {
	w.HeldBy(owner)
	for _, held := range owner.Holds {
		if held.Addr == w.Addr {
			return
		}
	}
	if w.Class != "thread" {
		owner.Holds = append(owner.Holds, w.Shared())
	}
}

func (w *walk) mayWaitForLock() bool {
	return futexOf(w.thread) != 0 && w.thread.WaitingOn == nil && len(w.calls) > 0 && w.exact
}

// keepTop copies the frames that lead from the evaluator to a wait, which are few and small.
func (w *walk) keepTop() {
	if w.topCopy != nil {
		return
	}
	const mostUsed = 4096
	sp, _ := w.thread.Regs.Get(w.target.Arch.SP)
	w.top = process.Range{Start: process.Addr(sp), End: process.Addr(sp) + mostUsed}
	if host := w.calls[0].host; host < len(w.machine) && w.machine[host].End != 0 {
		w.top.End = min(w.top.End, w.machine[host].End)
	}
	view, _ := w.thread.Stack.View(w.top.Start) // a stack is read in larger pieces than that
	w.topCopy = process.Copy(w.top.Start, bytes.Clone(view[:min(uint64(len(view)), w.top.Size(), mostUsed)]))
}

// waitOf returns nil for a wait on anything but Python's own locks.
func (f *finisher) waitOf(w *walk) *wait {
	r, top := w.reader(), &w.calls[0]
	w.keepTop()
	word := futexOf(w.thread)
	futex := w.view.With(w.topCopy).FutexAt(word, w.top.Contains(word))
	method := inStandardLibrary(top.File) + " " + top.Name[strings.LastIndexByte(top.Name, '.')+1:]
	switch method {
	case "threading.py join", "threading.py _wait_for_tstate_lock":
		return &wait{Lock: stack.Lock{Class: "thread", Action: "to join", Thing: "thread"}, owner: r.Uint(r.Attr(r.Local(top.Frame, "self"), "_ident"))}
	case "threading.py _shutdown":
		return &wait{Lock: stack.Lock{Class: "thread", Action: "for", Thing: "the other threads to end"}}
	case "threading.py wait":
		if _, ok := r.LockOf(futex, r.Local(top.Frame, "waiter")); ok {
			return &wait{Lock: f.conditionOf(r, w.calls)}
		}
	}
	now := f.view.Reader()
	lock, ok := findLock(now, futex, w)
	switch {
	case ok && lock.Reentrant:
		return &wait{Lock: stack.Lock{Addr: lock.Addr, Class: "threading.RLock", Exclusive: true}, owner: lock.Owner}
	case ok && method == "importlib/_bootstrap.py acquire":
		self := r.Local(top.Frame, "self")
		thing := "the import of " + now.Text(now.Attr(self, "name"))
		return &wait{Lock: stack.Lock{Addr: self, Class: "_ModuleLock", Thing: thing, Exclusive: true}, owner: now.Uint(now.Attr(self, "owner"))}
	case ok:
		// A function that acquires a lock and never releases it waits to be woken, as idle workers do.
		isSignal := r.Mentions(top.Code, "acquire") && !r.Mentions(top.Code, "release")
		return &wait{Lock: stack.Lock{Addr: lock.Addr, Class: "threading.Lock", Exclusive: !isSignal}}
	}
	return f.importWait(futex, w, method)
}

// findLock finds the object behind a wait. Unless the wait leads to it, it is an operand of the call, or the native frames have saved it.
func findLock(r *cpython.Reader, futex cpython.Futex, w *walk) (cpython.Lock, bool) {
	if lock, ok := r.LockOf(futex, 0); ok {
		return lock, true
	}
	for operand := range w.reader().Operands(w.calls[0].Frame) {
		if lock, ok := r.LockOf(futex, operand); ok {
			return lock, true
		}
	}
	saved := process.Reader{Memory: w.topCopy}
	for at := w.top.Start; at < w.top.End; at += 8 {
		if word := saved.Pointer(at); word != 0 && !w.top.Contains(word) {
			if lock, ok := r.LockOf(futex, word); ok {
				return lock, true
			}
		}
	}
	return cpython.Lock{}, false
}

func (f *finisher) importWait(futex cpython.Futex, w *walk, method string) *wait {
	lock := stack.Lock{Class: "import lock", Thing: "the import lock", Exclusive: true}
	for _, state := range w.states {
		if owner, ok := f.view.Reader().ImportLock(futex, state.Interpreter); ok {
			return &wait{Lock: lock, owner: owner}
		}
	}
	if strings.HasPrefix(method, "importlib/") && f.view.Reader().Mentions(w.calls[0].Code, "acquire_lock") {
		return &wait{Lock: lock}
	}
	return nil
}

// primitives lists the standard library's classes that threads and tasks wait on, each before any that it is built on.
func primitives(file string) []string {
	switch file {
	case "threading.py", "asyncio/locks.py":
		return []string{"Event", "Semaphore", "Barrier", "Condition", "Lock"}
	case "queue.py", "asyncio/queues.py":
		return []string{"Queue"}
	case "concurrent/futures/_base.py":
		return []string{"Future"}
	}
	return nil
}

// conditionOf names what the innermost calls wait on: the outermost of the standard library's objects that they are methods of.
func (f *finisher) conditionOf(r *cpython.Reader, calls []call) (lock stack.Lock) {
	for i := range calls {
		c := &calls[i]
		file := inStandardLibrary(c.File)
		classes := primitives(file)
		if classes == nil {
			break
		}
		self := r.Local(c.Frame, "self")
		for _, class := range classes {
			if r.IsA(self, class) {
				module := strings.TrimSuffix(strings.Split(file, "/")[0], ".py")
				if class == "Future" {
					module += ".futures"
				}
				lock = stack.Lock{Addr: self, Class: module + "." + class, Exclusive: class == "Lock"}
				lock.Counted = class == "Semaphore" || class == "Queue" && strings.HasSuffix(c.Name, "put")
				break
			}
		}
	}
	return lock
}

// nameOf looks for a lock among the globals of the program's innermost call. One
// that threads contend for may also be named as an attribute of a method's object.
func (f *finisher) nameOf(lock *stack.Lock, calls []call) string {
	if lock.Addr == 0 || lock.Thing != "" {
		return ""
	}
	r := f.view.Reader()
	for i := range calls {
		c := &calls[i]
		if self := r.Local(c.Frame, "self"); lock.Exclusive && self != lock.Addr {
			for key, value := range r.Attrs(self) {
				if value == lock.Addr {
					return r.TypeOf(self).Name + "." + r.Text(key)
				}
			}
		}
		if isMachinery(c.File) {
			continue
		}
		dict := r.Globals(c.Frame)
		if f.globals[dict] == nil {
			f.globals[dict] = map[cpython.Object]cpython.Object{}
			for key, value := range r.Items(dict) {
				f.globals[dict][value] = key
			}
		}
		return r.Text(f.globals[dict][lock.Addr])
	}
	return ""
}

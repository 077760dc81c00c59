package native

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/symbols"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A futexWaiter is a thread that sleeps on a word of memory (futex(2)).
type futexWaiter struct {
	*stack.Thread
	word process.Addr
	// expected is the value that the word had.
	expected uint32
	command  uint64
}

func asFutexWaiter(t *stack.Thread) (futexWaiter, bool) {
	// A timed wait that a stop once woke goes on as restart_syscall, with its arguments still in their registers.
	if t.TID == 0 || t.WaitingOn != nil || t.Syscall == nil || t.Syscall.Name != "futex" && t.Syscall.Name != "restart_syscall" {
		return futexWaiter{}, false
	}
	args := t.Syscall.Args
	w := futexWaiter{t, process.Addr(args[0]), uint32(args[2]), args[1] & futexCommand}
	return w, w.command == futexWait || w.command == futexWaitBitset || w.isPI()
}

func (w *futexWaiter) isPI() bool { return w.command == futexLockPI || w.command == futexLockPI2 }

// topFrames is how deep in a stack the function of a lock is looked for.
const topFrames = 8

// frameIn returns the index of the innermost frame whose name has all these parts, or -1.
func (w *futexWaiter) frameIn(parts ...string) int {
	return slices.IndexFunc(w.Frames[:min(len(w.Frames), topFrames)], func(f stack.Frame) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(f.Function, part) })
	})
}

func (w *futexWaiter) isIn(parts ...string) bool { return w.frameIn(parts...) >= 0 }

// hasNamedTop reports whether the names would have shown a lock's function, had there been one.
func (w *futexWaiter) hasNamedTop() bool {
	return len(w.Frames) >= 2 && w.Frames[0].Function != "" && w.Frames[1].Function != ""
}

// findWaits sets WaitingOn for the threads that are blocked on a lock of the C library's, C++'s or Rust's.
func (r *Runtime) findWaits(threads []*stack.Thread) {
	byNSTID := map[int]*stack.Thread{}
	var waiters []futexWaiter
	for _, t := range threads {
		if t.TID != 0 {
			byNSTID[t.NSTID] = t
		}
		if w, ok := asFutexWaiter(t); ok {
			waiters = append(waiters, w)
		}
	}
	findOwnedLocks(r.target, waiters, byNSTID)
	variables := map[process.Addr]variable{}
	for i := range waiters {
		w := &waiters[i]
		if w.WaitingOn == nil {
			w.WaitingOn = w.lockWithoutRecord(threads, byNSTID)
		}
		if lock := w.WaitingOn; lock != nil {
			lock.Timed = w.Syscall.IsTimedFutex()
			if _, known := variables[lock.Addr]; !known {
				variables[lock.Addr] = r.variableAt(lock.Addr)
			}
			variables[lock.Addr].name(lock)
		}
	}
	for _, t := range threads {
		for i := range t.Holds {
			variables[t.Holds[i].Addr].name(&t.Holds[i])
		}
	}
}

// conditionClass stands for a pthread_cond_t by its futex, whose place in it differs between versions of glibc.
const conditionClass = "condition variable's futex"

// lockWithoutRecord tells by the frames what a thread waits on, where that does not record an owner.
func (w *futexWaiter) lockWithoutRecord(threads []*stack.Thread, byNSTID map[int]*stack.Thread) *stack.Lock {
	if len(w.Frames) == 0 {
		return nil
	}
	lock := &stack.Lock{Addr: w.word, Exclusive: true}
	var owner *stack.Thread
	switch joined := byNSTID[int(w.expected)]; {
	case joined != nil && joined != w.Thread && (w.isIn("pthread", "join") || w.expected > 3 && w.Syscall.Args[1]&futexPrivate == 0 && !w.hasNamedTop()):
		lock, owner = &stack.Lock{Class: "thread", Action: "to join", Thing: "thread"}, joined
	case w.isIn("std::", "Mutex", "lock_contended"):
		lock.Class = "Mutex"
	case w.isIn("std::", "RwLock", "read_contended"):
		lock.Class = "RwLock"
	case w.isIn("std::", "RwLock", "write_contended"): // writers sleep on its second word
		lock.Class, lock.Addr = "RwLock", w.word-4
	case w.isIn("pthread_once"):
		lock.Class, owner = "pthread_once_t", w.runsOnce(threads)
	case w.isIn("__cxa_guard_acquire"):
		lock.Class, owner = "static guard", w.initializer(threads)
	case !w.isCalledByProgram():
		return nil // a runtime's own way to wait, of which its world says more
	case w.isIn("sem_", "wait"):
		lock = &stack.Lock{Addr: w.word, Class: "sem_t", Counted: true}
	case w.isIn("pthread_cond_", "wait"): // its two groups of waiters sleep on adjacent words
		lock = &stack.Lock{Addr: w.word &^ 7, Class: conditionClass}
	case w.isIn("std::", "Condvar", "wait"):
		lock = &stack.Lock{Addr: w.word, Class: "Condvar"}
	default:
		return nil
	}
	if owner != nil {
		lock.HeldBy(owner)
	}
	return lock
}

// isCalledByProgram reports whether only the C library and the like stand between the program's own native code and the wait.
func (w *futexWaiter) isCalledByProgram() bool {
	for i := range w.Frames {
		if f := &w.Frames[i]; !isPlumbing(f) {
			return !f.Plumbing && f.Runtime == "native"
		}
	}
	return false
}

// MayShare implements stack.Sharer. Only runsOnce reads a stack that has not crashed.
func (r *Runtime) MayShare(t *stack.Thread) bool {
	for i := range t.Frames {
		isRepeat := i > 0 && t.Frames[i].Function == t.Frames[i-1].Function
		if !isRepeat && strings.Contains(t.Frames[i].Function, "pthread_once") {
			return false
		}
	}
	return true
}

// runsOnce finds the thread in the function that pthread_once calls. glibc keeps the
// control's address in that frame, for the handler that resets it if the thread is cancelled.
func (w *futexWaiter) runsOnce(threads []*stack.Thread) *stack.Thread {
	const largestFrame = 512
	return theOne(threads, func(t *stack.Thread, i int) bool {
		if !strings.Contains(t.Frames[i].Function, "pthread_once") || t.Frames[i].Inlined || t.Frames[i-1].Module == t.Frames[i].Module {
			return false
		}
		in := process.Reader{Memory: t.Stack}
		for at := t.Frames[i].SP; at < min(t.Frames[i+1].SP, t.Frames[i].SP+largestFrame); at += 8 {
			if in.Pointer(at) == w.word {
				return true
			}
		}
		return false
	})
}

// initializer finds the thread that is past the guard of a function's static: at its very line, in another call.
func (w *futexWaiter) initializer(threads []*stack.Thread) *stack.Thread {
	at := w.frameIn("__cxa_guard_acquire") + 1
	if at == len(w.Frames) || w.Frames[at].Line == 0 {
		return nil
	}
	caller := &w.Frames[at]
	return theOne(threads, func(t *stack.Thread, i int) bool {
		f := &t.Frames[i]
		return f.Line == caller.Line && f.Function == caller.Function && f.Module == caller.Module && !strings.Contains(t.Frames[i-1].Function, "__cxa_guard_")
	})
}

// theOne returns the only thread that has a frame which fits, between two others.
func theOne(threads []*stack.Thread, fits func(t *stack.Thread, frame int) bool) (found *stack.Thread) {
	for _, t := range threads {
		for i := 1; i < len(t.Frames)-1 && found != t && t.Stack != nil; i++ {
			if !fits(t, i) {
				continue
			}
			if found != nil {
				return nil
			}
			found = t
		}
	}
	return found
}

// A variable is a global one, in the process.
type variable struct {
	process.Range
	symbol string
}

func (r *Runtime) variableAt(addr process.Addr) variable {
	for _, m := range r.target.Modules() {
		if !m.Contains(addr) {
			continue
		}
		if s, ok := r.module(m).names().Variable(uint64(addr - m.Bias)); ok {
			start := process.Addr(s.Start) + m.Bias
			return variable{process.Range{Start: start, End: start + process.Addr(s.Size)}, symbols.Demangle(s.Name)}
		}
	}
	return variable{}
}

// name gives a lock the name of the variable that it is in.
func (v variable) name(lock *stack.Lock) {
	const sizeOfCondition = 48
	switch {
	case v.symbol == "":
	case lock.Class == conditionClass && v.Size() == sizeOfCondition:
		lock.Class, lock.Addr, lock.Name = "pthread_cond_t", v.Start, v.symbol
	case v.symbol == "_rtld_global" || v.symbol == "_rtld_local":
		lock.Name, lock.Thing = "_rtld_global", "the dynamic loader's lock"
	case lock.Addr == v.Start:
		lock.Name = strings.TrimPrefix(v.symbol, "guard variable for ")
	default:
		lock.Name = fmt.Sprintf("%s+%d", v.symbol, lock.Addr-v.Start)
	}
}

package cpython

import (
	"github.com/sonde-tools/sonde/process"
)

// A Futex is what a blocked thread's system call shows of the lock that it waits for.
type Futex struct {
	// Word is where it sleeps, which is the start of a semaphore.
	Word process.Addr
	// Mutex is the PyMutex that it is parked on, if the semaphore is its own.
	Mutex process.Addr
}

// FutexAt works out a wait on a word. From 3.13, a thread that parks sleeps on a word in its own stack.
func (r *Reader) FutexAt(word process.Addr, inStack bool) Futex {
	f := Futex{Word: word}
	if inStack && r.Parked.Semaphore != 0 {
		f.Mutex = r.Pointer(word - r.Parked.Semaphore + r.Parked.Mutex)
	}
	return f
}

// isOn reports whether a field is the lock that a wait is on, or points to it.
func (f Futex) isOn(r *Reader, field process.Addr) bool {
	if field == f.Mutex {
		return true
	}
	pointer := (&process.Reader{Memory: r.Memory}).Pointer(field)
	return pointer != 0 && (pointer == f.Word || pointer == f.Mutex)
}

// A Lock is a threading.Lock or RLock.
type Lock struct {
	Addr      Object
	Reentrant bool
	// Owner is the Ident of the thread that holds an RLock, or 0.
	Owner uint64
}

// LockOf returns the lock that a wait is on, if that is an object or the owner of a
// bound method. The object may be any number: this never fails the reader.
func (r *Reader) LockOf(f Futex, o Object) (Lock, bool) {
	r = r.view.With(r.Memory)
	if f.Mutex != 0 && o == 0 {
		o = f.Mutex - r.Lock
	}
	if m := r.Target.MappingAt(o); o%8 != 0 || m == nil || !m.Writable {
		return Lock{}, false
	}
	if !f.isOn(r, o+r.Lock) {
		if o = r.Pointer(o + r.MethodSelf); !f.isOn(r, o+r.Lock) {
			return Lock{}, false
		}
	}
	if r.IsA(o, "_thread.RLock") {
		return Lock{o, true, r.U64(o + r.RLock.Owner)}, r.Err == nil
	}
	return Lock{Addr: o}, r.IsA(o, "_thread.lock")
}

// ImportLock reports whether a wait is on an interpreter's one lock for all imports, and the
// Ident of its owner. Before 3.12 that is a static variable, which only a symbol table shows.
func (r *Reader) ImportLock(f Futex, interpreter process.Addr) (owner uint64, ok bool) {
	imports := interpreter + r.Interpreter.Modules
	lock, ownerAt := imports+r.Imports.Lock, imports+r.Imports.LockOwner
	if r.Imports.Lock == 0 {
		lock, ownerAt = r.static("import_lock"), r.static("import_lock_thread")
	}
	if lock == 0 || ownerAt == 0 || !f.isOn(r, lock) {
		return 0, false
	}
	const nobody = 1<<64 - 1
	if owner = r.U64(ownerAt); owner == nobody {
		owner = 0
	}
	return owner, true
}

func (p *Python) static(name string) process.Addr {
	addr, ok := p.Module.Lookup(name)
	if !ok {
		addr, _ = p.Module.Lookup(name + ".lto_priv.0")
	}
	return addr
}

package vm

// ThreadStatics lists the thread-static fields of a type that refer to objects. It leaves out those of a
// type that can be unloaded, which its LoaderAllocator holds.
func (v *View) ThreadStatics(t *Type) (fields []Field) {
	for f := range v.Fields(t) {
		if f.ThreadLocal && f.HoldsObject() && !t.collectible {
			fields = append(fields, f)
		}
	}
	return fields
}

// ThreadStaticArrays returns the array that holds all of a thread's statics, from .NET 9, or 0.
func (v *View) ThreadStaticArrays(thread *Thread) Addr {
	const arrays, owner = 8, 24 // of a ThreadLocalData (vm/threadstatics.h)
	if v.l.Thread.ThreadLocalDataPtr == absent {
		return 0
	}
	data := v.Pointer(thread.Addr + v.l.Thread.ThreadLocalDataPtr)
	if data == 0 {
		return 0
	}
	if v.Pointer(data+owner) != thread.Addr {
		v.notA("record of thread statics", data)
	}
	return v.Pointer(data + arrays)
}

// ThreadStaticBase returns what the offsets of a type's ThreadStatics count from in a thread, or 0 if it has not used them.
func (v *View) ThreadStaticBase(thread *Thread, t *Type) Addr {
	if v.l.Thread.ThreadLocalBlock != absent {
		if array := v.moduleThreadStatics(thread, t); array != 0 {
			return array + 16
		}
		return 0
	}
	// A ThreadStaticsInfo lies before the auxiliary data. Its indexes count from the array's address.
	const index, header = 36, 2
	arrays := v.ThreadStaticArrays(thread)
	i := v.U32(v.Pointer(t.Addr+v.l.MethodTable.AuxiliaryData)-index) - header
	if arrays == 0 || i >= v.U32(arrays+8) {
		return 0
	}
	return v.Pointer(arrays + 16 + 8*Addr(i))
}

// moduleThreadStatics returns the array in which .NET 8 keeps them. A thread has a ThreadLocalModule for each module.
func (v *View) moduleThreadStatics(thread *Thread, t *Type) Addr {
	const dynamicClasses, dynamicCount, references = 0, 8, 16
	block := thread.Addr + v.l.Thread.ThreadLocalBlock
	module := v.Pointer(v.Pointer(t.Addr+v.l.MethodTable.Module) + v.l.Module.DomainLocalModule)
	index := v.Pointer(module + v.l.DomainLocalModule.ModuleIndex)
	if index >= v.Pointer(block+8) {
		return 0
	}
	local := v.Pointer(v.Pointer(block) + 8*index)
	switch {
	case local == 0:
		return 0
	case len(t.Arguments) == 0:
		return v.handle(local + references)
	}
	id := v.dynamicClassID(t.Addr)
	if id >= v.Pointer(local+dynamicCount) {
		return 0
	}
	if entry := v.Pointer(v.Pointer(local+dynamicClasses) + 16*id); entry != 0 {
		return v.handle(entry)
	}
	return 0
}

// ThreadObject returns a thread's System.Threading.Thread, or 0.
func (v *View) ThreadObject(t *Thread) Addr { return v.handle(t.Addr + v.l.Thread.GCHandle) }

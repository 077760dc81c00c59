package vm

import (
	"slices"

	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/process"
)

// A Lock is an object's monitor, or an object of one of the class library's locks.
type Lock struct {
	Object Addr
	Class  string
	// A lock records its owner by one number or the other. Both are zero if it has none, or many.
	OwnerOSID, OwnerID int
}

// Entering returns the monitor that a thread is blocked in entering. Object is 0 if there is none.
func (v *View) Entering(t *Thread) Lock {
	item := v.Pointer(t.Addr + v.l.Thread.BlockingItem)
	if item == 0 {
		return Lock{}
	}
	if !t.Stack.Contains(item) {
		v.notA("record of a wait", item)
	}
	if block := v.awaitedBlock(item); block != 0 {
		return v.Monitor(v.Pointer(v.syncEntry(v.U32(block+v.l.SyncBlock.SyncIndex)) + 8))
	}
	return Lock{}
}

// awaitedBlock returns the sync block that a DebugBlockingItem waits to enter, or 0.
func (v *View) awaitedBlock(item Addr) Addr {
	const criticalSection, monitorWait = 0, 1 // the second waits for a pulse, and no owner
	l := &v.l.BlockingItem
	kind := v.U32(item + l.Kind)
	if v.Pointer(item+l.AppDomain) != v.Pointer(v.l.Global.AppDomain) || kind > monitorWait {
		v.notA("record of a wait", item)
	}
	if kind != criticalSection {
		return 0
	}
	block := v.Pointer(item + l.Monitor)
	if v.Pointer(v.syncEntry(v.U32(block+v.l.SyncBlock.SyncIndex))) != block {
		v.notA("sync block", block)
	}
	return block
}

// HasWaitRecord reports whether a thread points to a record of a wait on a monitor.
func (v *View) HasWaitRecord(t *Thread) bool { return v.Pointer(t.Addr+v.l.Thread.BlockingItem) != 0 }

// FindsWaitRecord searches part of a stack for the record of a wait to enter a monitor which
// counts a waiter. If there is one, and no thread points to any, then that pointer is misread.
func (v *View) FindsWaitRecord(stack process.Memory, within process.Range) bool {
	const waiterShift = 6 // in AwareLock::LockState
	domain, words := v.Pointer(v.l.Global.AppDomain), process.Reader{Memory: stack}
	for at := within.Start &^ 7; at < within.End && words.Err == nil && v.Err == nil; at += 8 {
		if words.Pointer(at) != domain {
			continue
		}
		try := v.Fork()
		if block := try.awaitedBlock(at - v.l.BlockingItem.AppDomain); block != 0 && try.U32(block+v.l.SyncBlock.LockState)>>waiterShift != 0 {
			return true
		}
	}
	return false
}

// syncEntry returns a SyncTableEntry, which is a sync block and its object.
func (v *View) syncEntry(index uint32) Addr {
	const indexMask = 1<<26 - 1
	return v.Pointer(v.l.Global.SyncTableEntries) + 16*Addr(index&indexMask)
}

// Monitor reads the lock of an object from its header (vm/syncblk.h).
func (v *View) Monitor(object Addr) Lock {
	const hashOrIndex, isHash, ownerMask, locked = 1 << 27, 1 << 26, 0xffff, 1
	m := Lock{Object: object, Class: v.TypeOf(object).Name}
	switch header := v.U32(object - 4); {
	case header&hashOrIndex == 0:
		m.OwnerID = int(header & ownerMask)
	case header&isHash == 0:
		entry := v.syncEntry(header)
		if v.Pointer(entry+8) != object {
			v.notA("object", object)
		}
		if block := v.Pointer(entry); v.U32(block+v.l.SyncBlock.LockState)&locked != 0 {
			m.OwnerOSID = int(v.U32(block + v.l.SyncBlock.HoldingOSId))
		}
	}
	return m
}

// IsA reports whether an object is of a class, or of one derived from it.
func (v *View) IsA(object Addr, class *Type) bool {
	t := v.Ancestor(v.TypeOf(object), func(t *Type) bool { return t.Addr == class.Addr || v.IsCore(t, "System.Object") })
	return t.Addr == class.Addr
}

// StaticHolding names the static field that refers to an object, as in "Acme.Queue.gate".
// It looks in some types and those that they are nested in, and returns "" if none has it.
func (v *View) StaticHolding(object Addr, types []*Type) string {
	const mostTypes = 64
	for i := 0; i < min(len(types), mostTypes); i++ {
		t, try := types[i], v.Fork()
		if t.Module == nil || t.Module.Metadata == nil || t.Token.IsNil() {
			continue
		}
		for _, p := range try.Places(t.Addr) {
			if p.Role == "" && p.Field.Element == metadata.Class && try.Pointer(p.Start) == object {
				return t.Name + "." + sourceName(t.FieldName(p.Field))
			}
		}
		if parent := t.Module.Metadata.Parent(t.Token); !parent.IsNil() {
			if outer := try.DefinedType(t.Module, parent); outer != nil && try.Err == nil && !slices.Contains(types, outer) {
				types = append(slices.Clip(types), outer)
			}
		}
	}
	return ""
}

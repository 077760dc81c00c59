package vm

import (
	"encoding/binary"
	"iter"
)

// maxListed bounds the assemblies of a process, and the types of one.
const maxListed = 1 << 22

// Modules lists the loaded modules, from the domain's ArrayList of assemblies.
func (v *View) Modules() (modules []*Module) {
	const first, next, size, items = 8, 0, 8, 16
	list := v.Pointer(v.l.Global.AppDomain) + v.l.AppDomain.DomainAssemblyList
	left := min(v.U32(list), maxListed)
	for block := list + first; block != 0 && left > 0; block = v.Pointer(block + next) {
		count := min(max(v.U32(block+size), 1), left)
		for addr := range v.pointers(block+items, count) {
			// One that is still loading, or is being unloaded, is left out.
			one := v.Fork()
			assembly := one.Pointer(addr + v.l.DomainAssembly.Assembly)
			if m := one.module(one.Pointer(assembly + v.l.Assembly.Module)); one.Err == nil {
				modules = append(modules, m)
			}
		}
		left -= count
	}
	if len(modules) == 0 || modules[0].Addr != v.coreLib.Addr {
		v.failf("the list of assemblies is not laid out as sonde expects")
	}
	return modules
}

// pointers yields the entries of an array that are not null.
func (v *View) pointers(at Addr, count uint32) iter.Seq[Addr] {
	return func(yield func(Addr) bool) {
		for data := v.Bytes(at, 8*int(min(count, maxListed))); len(data) > 0; data = data[8:] {
			if p := Addr(binary.LittleEndian.Uint64(data)); p != 0 && !yield(p) {
				return
			}
		}
	}
}

// MethodTables lists the types that a module's loader has loaded: those it defines,
// and its instantiations and arrays.
func (v *View) MethodTables(m *Module) (tables []Addr) {
	l := &v.l.ModuleLookupMap
	blocks := 0
	for block := m.Addr + v.l.Module.TypeDefToMethodTableMap; block != 0 && len(tables) < maxListed && blocks < maxProbes; blocks++ {
		for table := range v.pointers(v.Pointer(block+l.TableData), v.U32(block+l.Count)) {
			tables = append(tables, table&^7)
		}
		block = v.Pointer(block + l.Next)
	}
	hash := v.Pointer(m.Addr + v.l.Module.AvailableTypeParams)
	if hash == 0 {
		return tables
	}
	if v.Pointer(hash) != m.Addr {
		v.failf("the types of %s are not laid out as sonde expects", m.Name)
	}
	// The array of buckets starts with its length, and a chain ends in an
	// odd number (vm/dacenumerablehash.h).
	entries := &v.l.EETypeHashTable
	buckets := v.Pointer(hash + entries.Buckets)
	for entry := range v.pointers(buckets+entries.FirstBucket, v.U32(buckets)) {
		for ; entry != 0 && entry&1 == 0 && len(tables) < maxListed; entry = v.Pointer(entry + entries.VolatileEntryNextEntry) {
			tables = append(tables, v.Pointer(entry+entries.VolatileEntryValue)&^1)
		}
	}
	return tables
}

// LoadContext names the AssemblyLoadContext of a module, or returns "" for the default one.
func (v *View) LoadContext(m *Module) string {
	host := v.Pointer(v.Pointer(m.Addr+v.l.Module.PEAssembly) + v.l.PEAssembly.HostAssembly)
	if host == 0 || v.isCoreLib(m) {
		return ""
	}
	binder := v.Pointer(host + v.l.HostAssembly.Binder)
	if !v.Library.Contains(v.Pointer(binder)) { // its vtable
		v.notA("binder", binder)
	}
	context := v.handle(binder + v.l.AssemblyBinder.AssemblyLoadContext)
	if context == 0 {
		return ""
	}
	class := v.TypeOf(context).Name
	if class == "System.Runtime.Loader.DefaultAssemblyLoadContext" {
		return ""
	}
	if name := v.TextMember(context, "System.Runtime.Loader.AssemblyLoadContext", "_name"); name != "" {
		return name
	}
	return class
}

// isCoreLib reports whether m is System.Private.CoreLib.
func (vm *VM) isCoreLib(m *Module) bool { return m.Addr == vm.coreLib.Addr }

package coreclr

import (
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// A managedThread is a thread that the runtime knows.
type managedThread struct {
	vm.Thread
	name string
}

// A threadList is the managed threads at one moment.
type threadList struct {
	all    []managedThread // in the order of their stacks
	byOSID map[int]*managedThread
	core   bool
}

func listThreads(runtime *vm.VM) threadList {
	threads := runtime.View(runtime.Target.NewCache()).Threads()
	slices.SortFunc(threads, func(a, b vm.Thread) int { return cmp.Compare(a.Stack.End, b.Stack.End) })
	var misread, confirmed bool
	names, settled := vm.Steady(runtime, len(threads), func(v *vm.View, i int) string {
		name, hasObject := v.ThreadName(&threads[i])
		misread, confirmed = misread || v.Err != nil && !v.LeftOut(), confirmed || hasObject && v.Err == nil
		return name
	})
	if misread && !confirmed {
		runtime.Target.Warnf("cannot read the managed names of threads")
	}
	list := threadList{make([]managedThread, len(threads)), make(map[int]*managedThread, len(threads)), runtime.Target.Core != ""}
	for i, t := range threads {
		list.all[i].Thread = t
		if settled[i] {
			list.all[i].name = names[i]
		}
		list.byOSID[t.OSID] = &list.all[i]
	}
	return list
}

// find returns the runtime's record of a thread, or nil.
func (l *threadList) find(thread *process.Thread) *managedThread {
	if !l.core {
		return l.byOSID[thread.NSTID]
	}
	// A core that was taken from outside a container has other numbers than the runtime.
	sp, _ := thread.Regs.Get(arch.RSP)
	i, _ := slices.BinarySearchFunc(l.all, process.Addr(sp), func(t managedThread, sp process.Addr) int { return cmp.Compare(t.Stack.End, sp) })
	if i < len(l.all) && l.all[i].Stack.Contains(process.Addr(sp)) {
		return &l.all[i]
	}
	if thread.Signal != nil { // it may be on its signal stack
		return l.byOSID[thread.TID]
	}
	return nil
}

// describe gives a thread its managed details, in the words of System.Threading.ThreadState.
func (m *managedThread) describe(thread *stack.Thread) {
	if m.name != "" {
		thread.Name = m.name
	}
	thread.Daemon, thread.ManagedState = m.Background, "Running"
	if m.Waiting {
		thread.ManagedState = "WaitSleepJoin"
	}
}

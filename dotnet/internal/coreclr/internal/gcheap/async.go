package gcheap

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/heap"
)

// A Call is a call of an async method that has had to wait, and has not ended.
type Call struct {
	// Box is the object that holds its state machine, and that its callers await.
	Box     vm.Addr
	Machine *vm.Type
	// Await numbers the await at which it waits, within its method. It is negative while the method runs.
	Await int32
	// Awaited is a task or a source of one. It is 0 for an awaiter that has none, such as Task.Yield's.
	Awaited     vm.Addr
	AwaitedType *vm.Type
	// Ready says that Awaited has completed, so that the call only waits for a thread.
	Ready bool
	// Continuation is what is told when the call ends.
	Continuation vm.Addr
}

const (
	taskClass = "System.Threading.Tasks.Task"
	// The second is for the methods that take their boxes from a pool.
	taskBox   = "System.Runtime.CompilerServices.AsyncTaskMethodBuilder`1+AsyncStateMachineBox`1"
	pooledBox = "System.Runtime.CompilerServices.PoolingAsyncValueTaskMethodBuilder`1+StateMachineBox`1"
	debugBox  = "System.Runtime.CompilerServices.AsyncTaskMethodBuilder`1+DebugFinalizableAsyncStateMachineBox`1"
)

// MayHaveCalls reports whether the process has loaded a type of box.
func MayHaveCalls(v *vm.View) bool {
	return v.CoreType("", "AsyncStateMachineBox`1") != nil || v.CoreType("", "StateMachineBox`1") != nil
}

// Calls finds the calls on a heap, in the order of their addresses.
func Calls(v *vm.View, request *heap.Request) (calls []Call, warnings []string, err error) {
	const isBox = 1
	c := newCensus(v, request, func(c *class) uint32 {
		if v.IsCore(c.Type, taskBox) || v.IsCore(c.Type, pooledBox) || v.IsCore(c.Type, debugBox) {
			return isBox
		}
		return 0
	})
	var boxes []vm.Addr
	err = c.each(func(w *worker, span vm.Span) {
		w.walk(span.Range, span.End, func(o *object) {
			if o.note == isBox {
				c.mu.Lock()
				defer c.mu.Unlock()
				boxes = append(boxes, o.addr)
			}
		})
	})
	if err != nil {
		return nil, nil, err
	}
	slices.Sort(boxes)
	r, warnings := callReader{census: c, machines: map[vm.Addr]*machine{}}, c.doubts()
	var failure error
	for _, box := range boxes {
		one := v.Fork()
		if call, ok := r.read(one, box); one.Err != nil {
			failure = cmp.Or(failure, one.Err)
		} else if ok {
			calls = append(calls, call)
		}
	}
	if failure != nil {
		warnings = append(warnings, failure.Error())
	}
	return calls, warnings, nil
}

type callReader struct {
	*census
	machines map[vm.Addr]*machine
}

// A machine has the offsets in a state machine of its state, and of the references in its awaiters.
type machine struct {
	state    vm.Addr
	awaiters []vm.Addr
	// isKnown says that it has the fields which the C# compiler makes.
	isKnown bool
}

func (r *callReader) machine(v *vm.View, t *vm.Type) *machine {
	if m := r.machines[t.Addr]; m != nil {
		return m
	}
	m, leaves := new(machine), v.Leaves(t)
	for _, leaf := range leaves {
		if leaf.Name == "<>1__state" {
			m.state, m.isKnown = leaf.Offset, true
		}
	}
	for _, offset := range v.Class(t.Addr).References {
		if leaf := vm.LeafAt(leaves, offset-8); leaf != nil && strings.HasPrefix(leaf.Name, "<>u__") {
			m.awaiters = append(m.awaiters, offset-8)
		}
	}
	if v.Err == nil {
		r.machines[t.Addr] = m
	}
	return m
}

func (r *callReader) read(v *vm.View, box vm.Addr) (_ Call, ok bool) {
	t := v.TypeOf(box)
	if len(t.Arguments) != 2 {
		return Call{}, false
	}
	call, pooled, class := Call{Box: box, Machine: t.Arguments[1]}, v.IsCore(t, pooledBox), taskBox
	if pooled {
		class = pooledBox
	} else if isCompleted(v, box) {
		return Call{}, false
	} else {
		call.Continuation = v.Pointer(v.Member(box, taskClass, "m_continuationObject"))
	}
	fields := v.Member(box, class, "StateMachine")
	if v.ShapeOf(call.Machine).Element == metadata.Class { // as in a debug build
		object := v.Pointer(fields)
		if object == 0 {
			return Call{}, false
		}
		call.Machine, fields = v.TypeOf(object), object+8
	}
	m := r.machine(v, call.Machine)
	if !m.isKnown {
		r.Target.Warnf("waiting async methods that are not written in C# are not shown")
		return Call{}, false
	}
	// An awaiter is cleared as its method goes on.
	call.Await = int32(v.U32(fields + m.state))
	for _, offset := range m.awaiters {
		call.Awaited = cmp.Or(call.Awaited, v.Pointer(fields+offset))
	}
	if call.Awaited != 0 {
		try := v.Fork() // it may be no Task
		call.AwaitedType, call.Ready = v.TypeOf(call.Awaited), isCompleted(try, call.Awaited) && try.Err == nil
	}
	// Lower states are those of a method that has ended, or of an iterator between two elements. A box in the pool is all zeros.
	const running = -1
	unused := pooled && call.Await == 0 && call.Awaited == 0
	return call, call.Await >= running && !unused
}

func isCompleted(v *vm.View, task vm.Addr) bool {
	const faulted, canceled, ranToCompletion = 0x200000, 0x400000, 0x1000000
	return v.U32(v.Member(task, taskClass, "m_stateFlags"))&(faulted|canceled|ranToCompletion) != 0
}
